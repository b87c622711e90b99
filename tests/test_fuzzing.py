import os
import re
import subprocess
import sys
from pathlib import Path

FUZZER = Path(__file__).parents[1] / "benchmarks" / "fuzz_parsers.py"


def test_every_parser_survives_a_little_fuzzing_with_bounds_checks_on():
    own_seeds_only = os.environ | {"GREYWATCH_TEST_DATA": os.devnull}
    command = [sys.executable, FUZZER, "--cases", "40"]
    run = subprocess.run(command, env=own_seeds_only, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    past_first_check = re.findall(r"([\d,]+) \| 0 \|$", run.stdout, re.MULTILINE)
    assert len(past_first_check) == 8 and "0" not in past_first_check
