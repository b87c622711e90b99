"""The child process of POST /analyze. Its argument is a `Job`, its input the file, its output an `Outcome`."""

import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from greywatch.detector import Detector
from greywatch.errors import GreywatchError, LimitError
from greywatch.incidents import Policy, Watch
from greywatch.incidents.classes import SEVERITIES
from greywatch.records.streams import open_file
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.reading import Reading
from greywatch_sensor.records import schemas_measuring
from greywatch_service.console.job import Job, Outcome, over_limit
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
    schemas = ("live", *schemas_measuring(detector.manifest.mask, detector.name))
    reading = Reading(sys.stdin.buffer, MeterSettings(schemas=schemas))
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


def _check_expansion(limit_mb: int) -> None:
    """Damage is left to the reading proper, which can say after how many packets it comes."""
    size = 0
    with suppress(GreywatchError), open_file(Path("-")) as (_, content):
        while size <= limit_mb * MB and (block := content.read(MB)):
            size += len(block)
    if size > limit_mb * MB:
        raise LimitError(over_limit(limit_mb, " once decompressed"))
    sys.stdin.buffer.seek(0)


def _give_way() -> None:
    """Classification has the processor first, and this process is the one to end if memory runs out."""
    with suppress(AttributeError, OSError):  # Windows has neither, and macOS only the first
        os.nice(19)
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    _give_way()
    try:
        outcome = Outcome(msgspec.Raw(report(msgspec.json.decode(sys.argv[1], type=Job))))
    except GreywatchError as error:
        outcome = Outcome(reason=Refusal.of(error).reason.name, detail=str(error))
    sys.stdout.buffer.write(msgspec.json.encode(outcome))


if __name__ == "__main__":
    main()
