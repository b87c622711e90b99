import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from greywatch import Detector
from greywatch.kdd99 import SCHEMA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets and captures, which is no part of the repository."""
    folder = Path(os.environ.get("GREYWATCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data is absent; point GREYWATCH_TEST_DATA at it")
    return folder


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """No test writes to the user's own data folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data-home")))
        yield


@pytest.fixture(scope="session")
def detector():
    return Detector.load("kdd99", "cpu")


@pytest.fixture
def examples():
    """One made-up record of each class, keyed by the class that its description makes it."""
    quiet = dict.fromkeys(SCHEMA.names, 0) | {
        "protocol_type": "tcp",
        "flag": "SF",
        "count": 1,
        "srv_count": 1,
    }
    quiet |= {
        "same_srv_rate": 1.0,
        "dst_host_count": 3,
        "dst_host_srv_count": 3,
        "dst_host_same_srv_rate": 1.0,
    }
    unanswered = dict.fromkeys((name for name in SCHEMA.names if "serror" in name), 1.0)
    refused = dict.fromkeys((name for name in SCHEMA.names if "rerror" in name), 1.0)
    busy_host = {"dst_host_count": 255, "service": "private"}
    return {
        "normal": quiet
        | {"service": "http", "src_bytes": 260, "dst_bytes": 3900, "logged_in": 1, "dst_host_srv_count": 255},
        "DoS": quiet
        | unanswered
        | busy_host
        | {"flag": "S0", "count": 240, "srv_count": 12, "same_srv_rate": 0.05, "diff_srv_rate": 0.06}
        | {"dst_host_srv_count": 12, "dst_host_same_srv_rate": 0.05, "dst_host_diff_srv_rate": 0.07},
        "Probe": quiet
        | refused
        | busy_host
        | {"flag": "REJ", "count": 480, "same_srv_rate": 0.0, "diff_srv_rate": 1.0, "dst_host_srv_count": 1}
        | {"dst_host_same_srv_rate": 0.0, "dst_host_diff_srv_rate": 1.0},
        "R2L": quiet
        | refused
        | {
            "service": "telnet",
            "flag": "RSTO",
            "src_bytes": 124,
            "dst_bytes": 180,
            "hot": 1,
            "num_failed_logins": 1,
        },
        "U2R": quiet
        | {
            "service": "telnet",
            "duration": 120,
            "src_bytes": 1600,
            "dst_bytes": 3500,
            "logged_in": 1,
            "hot": 3,
        }
        | {"root_shell": 1, "num_compromised": 4, "num_file_creations": 1},
    }


@pytest.fixture(scope="session")
def greywatch(detector):
    """Runs the command in a process of its own, and returns the finished process.

    `detector` has compiled what every model needs, so that no command says on standard error that it does.
    """

    def run(*arguments, **options):
        command = [sys.executable, "-m", "greywatch", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run
