"""What the service and the process that analyses a file say to each other."""

import msgspec

ANALYSIS_SECONDS = 300  # the first on a machine spends about a minute compiling the sensor
ALTERNATIVE = "run `greywatch detect` on it, which has no such limit"


class Job(msgspec.Struct):
    bundle: str  # its folder
    home_nets: list[str]
    allow: list[str]
    limit_mb: int


class Outcome(msgspec.Struct):
    """A report in JSON, or else the name of a `Reason` to refuse the file, and the cause."""

    report: msgspec.Raw = msgspec.Raw(b"null")
    reason: str | None = None
    detail: str = ""


def over_limit(limit_mb: int, when: str = "") -> str:
    return f"the file is over the limit of {limit_mb} MB{when} (--max-capture-mb); {ALTERNATIVE}"
