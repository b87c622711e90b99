"""Writes the large captures that the benchmarks read. They are files only; nothing is sent.

python benchmarks/large_captures.py mixed|varied OUT.pcap [small|usual|"ten times" [SEED]]
python benchmarks/large_captures.py flood OUT.pcap [PACKETS [PACKETS_A_SECOND]]
"""

import logging
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import numba
import numpy as np
from flood import FILE_HEADER, write_flood
from public_data import DATA

from greywatch_sensor.captures import read_frames
from greywatch_training.traffic import scenarios
from greywatch_training.traffic.scene import EPOCH

SPREAD = 300 * 10**6  # each copy of each capture begins at some moment in these five minutes
LONGEST_GAP = 10**6
DAY = 86400

# How many stretches of traffic, a day apart, and the packets in each.
SIZES = {"small": (1, 20_000), "usual": (1, 2_000_000), "ten times": (10, 2_000_000)}


def write_timed(path: Path, kind: str, size: str, seed: int) -> None:
    """The capture on which `detect` is timed: `kind` is one of KINDS, and `size` one of SIZES."""
    days, packets = SIZES[size]
    with path.open("wb") as file, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        file.write(FILE_HEADER)
        for day in range(days):
            KINDS[kind](part := Path(folder, "day.pcap"), packets, [seed, day], EPOCH + day * DAY)
            with part.open("rb") as records:
                records.seek(len(FILE_HEADER))
                shutil.copyfileobj(records, file, 1 << 20)


def write_varied(path: Path, packets: int, seed: list[int], epoch: int) -> None:
    """A generated working day of a 300-host office, with an attack for every 50,000 packets."""
    scene = scenarios.office_day(seed, connections=packets // 10)
    scenarios.play_some(scene, scenarios.ATTACKS, max(packets // 50_000, 1), largest=packets // 50)
    scene.write(path, epoch)


def write_mixed(path: Path, packets: int, seed: list[int], epoch: int) -> None:
    """Copies of the public captures, each under its own addresses, merged by time."""
    data, captures = public_captures()
    random, copies, count = np.random.default_rng(seed), [], 0
    while count < packets:
        for number in random.permutation(len(captures)):
            if count >= packets:
                break
            begin, mask = epoch * 10**6 + random.integers(SPREAD), random.integers(1 << 16)
            copies.append(captures[number][: packets - count] + np.array([begin, 0, 0, 0, mask]))
            count += len(copies[-1])
    frames = np.concatenate(copies)
    with path.open("wb") as file:
        file.write(FILE_HEADER)
        file.write(pcap_records(data, frames[np.argsort(frames[:, 0], kind="stable")]).data)


@cache
def public_captures() -> tuple[np.ndarray, list[np.ndarray]]:
    """The bytes of the ordinary and attack captures, and each one's Ethernet frames.

    A frame is a row of microseconds from its capture's start, offset, bytes captured, length and 0.
    """
    data, captures = bytearray(), []
    for path in sorted(DATA.glob("captures/[ab]*/*/*")):
        if path.suffix == ".list":
            continue
        blocks = []
        for block, index in read_frames([path]):
            blocks.append(index.copy())
            blocks[-1]["offset"] += len(data)
            data += block.data
        index = np.concatenate(blocks)
        gaps = np.clip(np.diff(index["time"], prepend=index["time"][0]) // 1000, 0, LONGEST_GAP)
        columns = gaps.cumsum(), index["offset"], index["captured"], index["length"], 0 * gaps
        captures.append(np.column_stack(columns)[index["link"] == 1])
    if not captures:
        sys.exit(f"{DATA} has no captures; set GREYWATCH_TEST_DATA")
    return np.frombuffer(data, np.uint8), captures


@numba.njit
def pcap_records(data, frames):
    """The last number of a frame's row is combined with two bytes of each of its addresses."""
    records, at = np.empty(frames[:, 2].sum() + 16 * len(frames), np.uint8), 0
    for time, offset, captured, length, mask in frames:
        for value in (time // 10**6, time % 10**6, captured, length):
            for shift in range(4):
                records[at] = value >> 8 * shift & 0xFF
                at += 1
        frame = records[at : at + captured]
        for place in range(captured):
            frame[place] = data[offset + place]
        at += captured
        ether_type = frame[12] * 256 + frame[13] if captured >= 14 else 0
        if ether_type in (0x0800, 0x86DD):
            for place in (27, 31) if ether_type == 0x0800 else (26, 42):
                if place + 2 <= captured:
                    frame[place] ^= mask >> 8
                    frame[place + 1] ^= mask & 0xFF
    return records


KINDS = {"mixed": write_mixed, "varied": write_varied}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    match sys.argv[1:]:
        case ["flood", name, *numbers]:
            write_flood(Path(name), *map(int, numbers))
        case ["mixed" | "varied" as kind, name, *rest]:
            write_timed(Path(name), kind, rest[0] if rest else "usual", int(rest[1]) if rest[1:] else 0)
        case _:
            sys.exit(__doc__)
