"""A model's drift. A share cannot be summed over workers, so each shares the counts that it is made of."""

import hashlib
import struct
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from greywatch.detector import Detector
from greywatch.drift import Codes, Familiar, Reading, Sampler, drift

READING = struct.Struct("3d")


class Drift:
    """With a `folder`, workers keep their readings there. The monotonic clock is the same for all of them."""

    def __init__(self, detector: Detector, folder: str | None) -> None:
        manifest = detector.manifest
        self._sampler = Sampler(Familiar(manifest.encoder.fields, manifest.familiar))
        # Named for the bundle's content, so that readings from before a reload do not count after it.
        identity = detector.fingerprint + manifest.familiar + detector.name.encode(errors="replace")
        self._prefix = f"drift-{hashlib.sha256(identity).hexdigest()[:16]}-"
        self._path = None
        if folder:
            with tempfile.NamedTemporaryFile(prefix=self._prefix, dir=folder, delete=False) as file:
                file.write(READING.pack(*Reading()))
            self._path = Path(file.name)

    def observe(self, codes: Codes) -> None:
        if self._sampler.observe(codes, time.monotonic()) and self._path:
            # In place, so that a scrape never finds it empty. A gauge must not fail a request.
            with suppress(OSError), self._path.open("r+b", buffering=0) as file:
                file.write(READING.pack(*self._sampler.reading))

    def share(self) -> float:
        readings = [self._sampler.reading]
        if self._path:
            shared = (path.read_bytes() for path in self._path.parent.glob(f"{self._prefix}*"))
            readings = [Reading(*READING.unpack(content)) for content in shared if content]
        return drift(readings, time.monotonic())
