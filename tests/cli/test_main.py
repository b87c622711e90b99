import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.testing import CliRunner

from greywatch.cli.commands import app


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


def test_closed_standard_streams_are_as_empty_ones(greywatch):
    done = greywatch("classify", "-", preexec_fn=lambda: os.closerange(0, 2))
    assert (done.returncode, done.stderr) == (2, greywatch("classify", "-", input="").stderr)


def test_help_shows_no_python_types():
    names = [[each.callback.__name__] for each in app.registered_commands]
    for words in (*names, ["data", "fetch"], ["data", "generate"]):
        text = CliRunner().invoke(app, [*words, "--help"]).output
        assert "Options:" in text and not re.findall(r"<[\w \[\]]+>", text), words
    assert "Arguments:\n  FAMILY  What happens" in text


INTERRUPTED = """
import signal, sys
sys.addaudithook(lambda event, about: event == "import" and about[0] == "typer" and signal.raise_signal(2))
signal.signal(2, signal.default_int_handler)
from greywatch.cli import main
main()
"""


def test_ctrl_c_while_the_parser_loads_is_quiet():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
