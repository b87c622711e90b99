"""Times whole `greywatch flows` processes: beside Argus on mixed traffic, on SYN floods, and on a small file.

    python benchmarks/capture_speed.py FOLDER [mixed] [flood] [small]

The captures are written to FOLDER unless they are there already; they take 2 GB. All output is discarded.
"""

import logging
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from large_captures import write_flood, write_timed


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    said: str


def run(command: list[str]) -> Run:
    """GNU time does the measuring, since a child of this process would start with this one's memory."""
    with tempfile.NamedTemporaryFile("r") as times:
        timed = ["/usr/bin/time", "-o", times.name, "-f", "%e %U %S %M", *command]
        done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
        wall, user, system, kibibytes = map(float, times.read().split())
    return Run(wall, user + system, kibibytes * 1024 / 1e6, done.stderr.strip())


def flows(path: Path, model: str = "live") -> list[str]:
    return [sys.executable, "-m", "greywatch", "flows", str(path), "--format", "csv", "--model", model]


def show(name: str, runs: list[Run]) -> Run:
    wall, cpu, megabytes = (statistics.median(one[field] for one in runs) for field in range(3))
    print(f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU, {megabytes:.0f} MB. {runs[0].said}", flush=True)
    return Run(wall, cpu, megabytes, "")


def mixed(folder: Path) -> None:
    path = folder / "mixed.pcap"
    if not path.exists():
        write_timed(path, "mixed", "usual", 0)
    commands = {
        "kdd99": flows(path, "kdd99"),
        "live": flows(path),
        "argus": ["argus", "-r", str(path), "-w", "-"],
    }
    rounds = [{name: run(command) for name, command in commands.items()} for _ in range(3)]
    *ours, peer = (show(name, [runs[name] for runs in rounds]) for name in commands)
    for model, own in zip(commands, ours, strict=False):
        print(
            f"{model}: {peer.wall / own.wall:.2f} times as fast, on {own.cpu / peer.cpu:.0%} of the CPU time"
        )


def flood(folder: Path) -> None:
    for millions in (5, 20):
        path = folder / f"flood-{millions}.pcap"
        if not path.exists():
            write_flood(path, millions * 10**6)
        show(f"{millions} M forged SYNs", [run(flows(path))])


def small(folder: Path) -> None:
    show("1,000 packets", [run(flows(folder / "small.pcap")) for _ in range(5)])


def main() -> None:
    logging.disable(logging.WARNING)
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    write_flood(folder / "small.pcap", 1000)
    run(flows(folder / "small.pcap"))  # compiles, if that is still to do
    for benchmark in (mixed, flood, small):
        if benchmark.__name__ in sys.argv[2:] or not sys.argv[2:]:
            benchmark(folder)


if __name__ == "__main__":
    main()
