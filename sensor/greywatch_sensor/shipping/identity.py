"""Names a run. Its flow ids and Idempotency-Keys follow from the name, and the service counts each once."""

import hashlib
import re
import secrets
import stat
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from greywatch.errors import GreywatchError
from greywatch.paths import data_dir
from greywatch_sensor.settings import SensorSettings

HEAD_BYTES = 1 << 20


class Run(NamedTuple):
    name: str  # 32 hexadecimal digits
    repeatable: bool  # running it again gives the same batches under the same keys

    @property
    def first_flow_id(self) -> int:
        """62 bits, which leaves as many again to count up through."""
        return int(self.name[:16], 16) >> 2


def name_run(settings: SensorSettings) -> Run:
    """Files are named by what they hold, so reading them again, as after a kill, counts nothing twice."""
    marks = [_mark(path) for path in settings.files]
    if not marks or None in marks:
        return Run(secrets.token_hex(16), repeatable=False)
    shaping = (settings.metering, settings.batch_records, version("greywatch"))
    return Run(digest(marks, settings.name, settings.model, shaping), repeatable=True)


def default_spool(settings: SensorSettings, run: Run, service: str) -> Path:
    """The same command finds its spool again; no other does, so records never reach the wrong service."""
    source = settings.source
    owner = digest(settings.name, source, run.name if run.repeatable else "", service)
    return data_dir() / "spool" / f"{re.sub(r'[^A-Za-z0-9.+-]', '-', source)[:48]}-{owner[:12]}"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _mark(path: Path) -> tuple[int, int, str] | None:
    """Tells a file's content apart without reading all of it. A pipe has none."""
    if str(path) == "-":
        return None
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return None
        with path.open("rb") as file:
            return status.st_size, status.st_mtime_ns, hashlib.sha256(file.read(HEAD_BYTES)).hexdigest()
    except OSError as error:
        raise GreywatchError(f"{path}: {error.strerror}") from error
