"""Times `Detector.classify` beside XGBoost. Each side has a process of its own, and every core."""

import json
import statistics
import subprocess
import sys
import time
from functools import partial
from itertools import cycle
from pathlib import Path

import workload
from processes import forget_peak, megabytes
from standings import Standing

SIZES = {"classify": (1, 64, 16_384, 163_840), "explain": (1, 64, 1000, 10_000)}
TITLES = {"classify": "`Detector.classify`", "explain": "`explain`"}
FRAMES = 32
SECONDS = 0.5


def call_of(side, job, folder):
    if side == "peer":
        from peer import Peer

        return getattr(Peer(folder), job)
    from greywatch import Detector

    return partial(Detector.load("kdd99", "cpu").classify, explain=job == "explain")


def measure(side, job, folder):
    """For each size, the median seconds of a call and the peak memory. Calls take turns among some frames."""
    call = call_of(side, job, folder)
    call(workload.distinct(folder, 2))
    for size in SIZES[job]:
        rows = workload.distinct(folder, size * (FRAMES if size <= 1000 else 1))
        frames = cycle([rows[start : start + size].copy() for start in range(0, len(rows), size)])
        forget_peak("self")
        times = []
        while sum(times) < SECONDS:
            frame, started = next(frames), time.perf_counter()
            call(frame)
            times.append(time.perf_counter() - started)
        yield statistics.median(times), megabytes("self")


def standings(job, folder, rounds):
    def measured(side):
        return json.loads(subprocess.check_output([sys.executable, __file__, side, job, folder]))

    turns = [(measured("ours"), measured("peer")) for _ in range(rounds)]
    for place, size in enumerate(SIZES[job]):
        seconds, memory = (
            tuple(statistics.median(turn[side][place][figure] for turn in turns) for side in (0, 1))
            for figure in (0, 1)
        )
        yield Standing(TITLES[job], f"{size:,} row{'s' * (size > 1)}", seconds, memory, 2)


if __name__ == "__main__":
    print(json.dumps(list(measure(sys.argv[1], sys.argv[2], Path(sys.argv[3])))))
