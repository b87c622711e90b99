import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["detect", "x", "--format", "xml"], "Invalid value for '--format': 'xml' is not one of"),
        (["detect"], "Missing argument"),
        (["detct"], "No such command 'detct'"),
    ],
)
def test_a_wrong_command_line_gets_one_line(greywatch, arguments, cause):
    done = greywatch(*arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.startswith(f"greywatch: {cause}")


def test_help_has_whole_summaries_and_the_version_is_told(greywatch):
    assert greywatch().stderr == greywatch("-h").stdout
    assert not [line for line in greywatch("-h").stdout.splitlines()[1:] if line.endswith("...")]
    assert greywatch("--version").stdout == f"greywatch {version('greywatch')}\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_the_output_gets_one_line():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-E", "-m", "greywatch", "--version"]  # -E, so that output is buffered
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "greywatch: No space left on device\n")
