"""Times whole `greywatch flows` processes: beside Argus on mixed traffic, on SYN floods, and on a small file.

    python benchmarks/capture_speed.py FOLDER [mixed] [flood] [small]

The captures are written to FOLDER unless they are there already; they take 2 GB. All output is discarded.
"""

import logging
import sys
from pathlib import Path

from flood import write_flood
from large_captures import write_timed
from processes import GREYWATCH, Run, in_turns, run


def flows(path: Path, model: str = "live") -> list[str]:
    return [*GREYWATCH, "flows", str(path), "--format", "csv", "--model", model]


def show(name: str, run: Run) -> Run:
    print(f"{name}: {run.wall:.2f} s, {run.cpu:.2f} s of CPU, {run.megabytes:.0f} MB. {run.said}", flush=True)
    return run


def mixed(folder: Path) -> None:
    path = folder / "mixed.pcap"
    if not path.exists():
        write_timed(path, "mixed", "usual", 0)
    commands = {
        "kdd99": flows(path, "kdd99"),
        "live": flows(path),
        "argus": ["argus", "-r", str(path), "-w", "-"],
    }
    *ours, peer = map(show, commands, in_turns(commands.values(), 3), strict=True)
    for model, own in zip(commands, ours, strict=False):
        print(
            f"{model}: {peer.wall / own.wall:.2f} times as fast, on {own.cpu / peer.cpu:.0%} of the CPU time"
        )


def flood(folder: Path) -> None:
    for millions in (5, 20):
        path = folder / f"flood-{millions}.pcap"
        if not path.exists():
            write_flood(path, millions * 10**6)
        show(f"{millions} M forged SYNs", run(flows(path)))


def small(folder: Path) -> None:
    show("1,000 packets", *in_turns([flows(folder / "small.pcap")], 5))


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
