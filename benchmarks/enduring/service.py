"""The service under test, seen from outside: through /proc, its data folder, its log and /metrics."""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
from processes import GREYWATCH, megabytes, serving
from prometheus_client.parser import text_string_to_metric_families

from enduring import Finding

# Most systems start a process with this limit on open files.
LAUNCHER = ("sh", "-c", 'ulimit -Sn 1024; exec "$@" 2>"$0"')


class Sample(NamedTuple):
    megabytes: float
    files: int
    data_megabytes: float
    cpu_seconds: float


class Service(NamedTuple):
    url: str
    pid: int
    folder: Path

    @property
    def address(self) -> tuple[str, int]:
        url = httpx.URL(self.url)
        return url.host, url.port

    def sample(self) -> Sample:
        """Of all its processes together."""
        memory = files = cpu = 0
        for pid in (family := [self.pid]):
            with suppress(OSError, KeyError):  # a thread or a child has just ended
                memory += megabytes(pid, "VmRSS")
                files += len(list(Path(f"/proc/{pid}/fd").iterdir()))
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    family += map(int, (thread / "children").read_text().split())
                    cpu += int((thread / "schedstat").read_text().split()[0]) / 1e9
        stored = sum(path.stat().st_size for path in (self.folder / "data").glob("*"))
        return Sample(memory, files, stored / 1e6, cpu)

    def metrics(self) -> Counter[tuple[str, ...]]:
        """By a sample's name without its prefix, and then its labels' values in the order of their names."""
        families = text_string_to_metric_families(httpx.get(f"{self.url}/metrics", timeout=60).text)
        return Counter(
            {
                (name.removeprefix("greywatch_"), *(labels[key] for key in sorted(labels))): value
                for family in families
                for name, labels, value, *_ in family.samples
            }
        )

    def logged_errors(self) -> Finding:
        log = (self.folder / "log").read_text()
        if count := log.count("Traceback"):
            print(log, file=sys.stderr)
        return Finding("tracebacks in the log", str(count), "0", not count)


@contextmanager
def started() -> Iterator[Service]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [*GREYWATCH, "serve", "--device", "cpu", "--data-dir", folder / "data"]
        with serving([*LAUNCHER, folder / "log", *command]) as server:
            yield Service(server.url, server.pid, folder)
