import io
import logging

import pytest

from greywatch import logs


@pytest.fixture
def log():
    log, handler = logging.Logger("test"), logging.StreamHandler(io.StringIO())
    handler.addFilter(logs.Throttle())
    handler.setFormatter(logs.SafeFormatter(["hooks.example/T0/secret", "tiny"]))
    log.addHandler(handler)
    log.lines = lambda: handler.stream.getvalue().splitlines()
    return log


def test_a_repeated_error_is_cut_to_a_line_a_minute_and_hides_no_other(log, monkeypatch):
    for tenth in range(36_000 + 1):
        monkeypatch.setattr(logs.time, "monotonic", lambda now=tenth / 10: now)
        log.error("refused request %d", tenth)
    log.error("the disk is full")
    assert len(log.lines()) == 10 + 60 + 1
    assert log.lines()[-2:] == [
        "refused request 36000 (599 more like this were left out)",
        "the disk is full",
    ]


def test_a_message_is_one_bounded_line_and_a_traceback_is_indented(log):
    forged = "x\nreloaded the models\x1b[2J" + "y" * 100_000
    try:
        raise ValueError(forged[:50])
    except ValueError:
        log.exception("sensor %s", forged)
    first, *rest = log.lines()
    assert (len(first), first.isprintable()) == (1000, True)
    assert rest and all(line.startswith("    ") and line.isprintable() for line in rest)


def test_secrets_that_an_exception_quotes_are_hidden(log):
    log.error("tiny: %s", OSError("https://hooks.example/T0/secret and postgresql://me:p@ss@db/name"))
    assert log.lines() == ["tiny: https://*** and postgresql://me:***@db/name"]
