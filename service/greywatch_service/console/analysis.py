"""The child process of POST /analyze. It takes a `Job` and the file, and prints an `Outcome`."""

import faulthandler
import io
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from greywatch.detector import Detector
from greywatch.errors import GreywatchError, LimitError
from greywatch.incidents import Policy, Watch
from greywatch.incidents.classes import SEVERITIES
from greywatch_sensor.reading import reading_for
from greywatch_sensor.sources import Source
from greywatch_service.console.job import ANALYSIS_SECONDS, Job, Outcome, over_limit
from greywatch_service.refusals import Refusal
from greywatch_service.settings import MB

MOST_INCIDENTS = 500
MOST_WARNINGS = 20


class _Warnings(logging.Handler):
    """Keeps what `greywatch detect` would print of a file's faults."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.messages) < MOST_WARNINGS:
            self.messages.append(record.getMessage())


def report(job: Job) -> bytes:
    _check_expansion(job.limit_mb)
    warnings = _Warnings()
    logging.getLogger().addHandler(warnings)
    detector = Detector.load(Path(job.bundle), "cpu", threads=1)  # a GPU's memory is the service's
    reading = reading_for(detector, _upload())
    watch = Watch(detector, Policy(job.home_nets, job.allow))
    watch.add_all(reading.until_damage())
    if reading.damage and not watch.reports:
        raise reading.damage
    if reading.damage:
        warnings.messages.append(f"{reading.damage}; only what came before was analysed")
    incidents = sorted(watch.illustrated(), key=lambda incident: -SEVERITIES.index(incident.severity))
    return msgspec.json.encode(
        {
            "model": detector.name,
            "summary": reading.summary(),
            "flagged": watch.flagged,
            "suppressed": watch.suppressed,
            "warnings": warnings.messages,
            "total": len(incidents),
            "incidents": incidents[:MOST_INCIDENTS],
        }
    )


def _upload() -> io.BufferedReader:
    """From its start. A decompressor may close what it is given, so each pass has a file of its own."""
    file = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    file.seek(0)
    return file


def _check_expansion(limit_mb: int) -> None:
    """A pass of its own, which costs far less than judging packets up to the limit."""
    source, size = Source(_upload(), "the file"), 0
    while count := len(source.extend(np.empty(0, np.uint8), MB, MB)):
        size += count
        if size > limit_mb * MB:
            raise LimitError(over_limit(limit_mb, " once decompressed"))


def _give_way() -> None:
    """Classification has the processor first, and this process is the one to end if memory runs out."""
    with suppress(AttributeError, OSError):  # Windows has neither, and macOS only the first
        os.nice(10)
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    _give_way()
    faulthandler.dump_traceback_later(2 * ANALYSIS_SECONDS, exit=True)  # in case the service has been killed
    try:
        outcome = Outcome(msgspec.Raw(report(msgspec.json.decode(sys.argv[1], type=Job))))
    except GreywatchError as error:
        outcome = Outcome(reason=Refusal.of(error).reason.name, detail=str(error))
    sys.stdout.buffer.write(msgspec.json.encode(outcome))


if __name__ == "__main__":
    main()
