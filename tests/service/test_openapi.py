"""schemathesis makes requests of every route and media type in /openapi.json, and holds the answers to it.

GREYWATCH_TEST_EXAMPLES=1000 makes a long run of it, with every boundary value and chains of requests too.
"""

import os
import subprocess
import sys
from pathlib import Path

import httpx

EXAMPLES = os.environ.get("GREYWATCH_TEST_EXAMPLES")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
CONFIG = """
hooks = "serializers"
[[operations]]
include-path = "/incidents/{{id}}"
parameters = {{ id = "{incident}" }}
[[operations]]  # each request starts a process, or loads the models
include-name = ["POST /analyze", "POST /models/reload"]
generation.max-examples = {few}
phases.stateful.enabled = false
"""


def test_no_request_gets_500_or_an_answer_that_the_document_does_not_describe(in_thread, examples, tmp_path):
    with in_thread() as address:
        url = "http://{}:{}".format(*address)
        flood = [examples["DoS"] | {"src_ip": "203.0.113.9", "dst_ip": "10.0.0.1", "sensor": "edge"}] * 500
        httpx.post(f"{url}/classify", json=flood, timeout=120).raise_for_status()
        (incident,) = httpx.get(f"{url}/incidents").json()["incidents"]
        config = CONFIG.format(incident=incident["id"], few=20 if EXAMPLES else 1)
        (tmp_path / "schemathesis.toml").write_text(config)
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{url}/openapi.json",
            f"--checks={CHECKS}",
        ]
        command += [
            "--seed=0",
            "--request-timeout=120",
            "--generation-database=none",
            "--suppress-health-check=all",
            "--no-shrink",
        ]
        command += (
            [f"--max-examples={EXAMPLES}"] if EXAMPLES else ["--max-examples=10", "--phases=examples,fuzzing"]
        )
        paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        run = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths})
    assert run.returncode == 0
