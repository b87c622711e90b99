"""Times whole `greywatch` processes beside what one would run instead."""

import gzip
import sys
from pathlib import Path

import workload
from large_captures import write_timed
from processes import GREYWATCH, in_turns, run
from standings import Standing

PEER = Path(__file__).with_name("peer.py")
SMALL_ROWS = 1000
LONG_SECONDS = 2  # a longer run evens out more of the noise by itself
CAPTURE_SEED = 20_271


def beside(interface, title, ours, theirs, goal, rounds):
    first = run(ours)  # brings the file into memory, and compiles what is not yet cached
    mine, peer = in_turns([ours, theirs], rounds if first.wall < LONG_SECONDS else min(rounds, 3))
    return Standing(interface, title, (mine.wall, peer.wall), (mine.megabytes, peer.megabytes), goal)


def classify(folder, rounds, file):
    text = gzip.decompress(file.read_bytes())
    count = text.count(b"\n")
    varied = workload.distinct(folder, count).to_csv(header=False, index=False).encode()
    path = folder / "records.csv"
    for title, content, times in (
        (f"{SMALL_ROWS:,} rows", b"".join(text.splitlines(keepends=True)[:SMALL_ROWS]), 1),
        (f"{count:,} rows", text, 1),
        (f"{10 * count:,} rows", text, 10),
        ("as many, no repeats", varied, 10),
    ):
        path.write_bytes(content * times)
        ours = [*GREYWATCH, "classify", path, "--format", "csv", "--device", "cpu"]
        yield beside("`classify`, CSV", title, ours, [sys.executable, PEER, folder, path], 3, rounds)
    path.unlink()


def detect(folder, rounds):
    for kind in ("mixed", "varied"):
        for size in ("small", "usual", "ten times"):
            path = folder / f"{kind}-{size.replace(' ', '-')}.pcap"
            if not path.exists():
                write_timed(path, kind, size, CAPTURE_SEED)
            ours, argus = [*GREYWATCH, "detect", path, "--device", "cpu"], ["argus", "-r", path, "-w", "-"]
            yield beside(f"`detect`, {kind}", f"{path.stat().st_size / 1e6:,.0f} MB", ours, argus, 2, rounds)


def help_line(rounds):
    (usual,) = in_turns([[*GREYWATCH, "--help"]], 3 * rounds)
    return f"`greywatch --help`: {usual.wall:.2f} s, {usual.megabytes:.0f} MB"
