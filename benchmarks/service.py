"""Times /classify beside the peer: each server on one core, wrk on another. Linux only.

    python benchmarks/service.py [--seconds 5] [--rounds 3]

Bodies are made of KDD99 rows that all draw different images, so no work is saved on repeats within a batch.
Neither server remembers anything between batches.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import peer
import pyarrow as pa

from greywatch import Detector
from greywatch.kdd99 import CLASSES, SCHEMA
from greywatch.records import ipc
from greywatch.records.arrays import distinct_rows
from greywatch_training.datasets import class_of

HERE = Path(__file__).parent
DATA = Path(os.environ.get("GREYWATCH_TEST_DATA", "../shared/data")) / "kdd99" / "kddcup.data_10_percent.gz"
SERVER_CORE, LOAD_CORE = map(str, sorted(os.sched_getaffinity(0))[:2])
BODY_LIMIT = 64 << 20

WRITERS = {
    "application/json": lambda rows: rows.to_json(orient="records").encode(),
    "text/csv": lambda rows: rows.to_csv(index=False).encode(),
    ipc.MEDIA_TYPE: lambda rows: ipc.write_stream(pa.RecordBatch.from_pandas(rows, preserve_index=False)),
}
# Title, media type, records a request, connections. The peer takes JSON of as many records.
CASES = (
    ("JSON, 1,000 records a request", "application/json", 1000, 4),
    ("CSV, 1,000 records a request", "text/csv", 1000, 4),
    ("Arrow, 1,000 records a request", ipc.MEDIA_TYPE, 1000, 4),
    ("JSON, 1 record a request", "application/json", 1, 32),
)


@contextmanager
def running(arguments, folder):
    """Yields the server's URL, its process id, and the seconds it took to be ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = ["taskset", "-c", SERVER_CORE, sys.executable, "-m", *arguments, "--port", str(port)]
    with httpx.Client() as client:
        started = time.perf_counter()
        server = subprocess.Popen(
            command, env=os.environ | {"PEER_FOLDER": str(folder)}, stderr=subprocess.DEVNULL
        )
        try:
            while not answers(client, f"{url}/readyz"):
                if server.poll() is not None or time.perf_counter() - started > 60:
                    sys.exit(f"{arguments[0]} did not start")
                time.sleep(0.02)
            yield url, server.pid, time.perf_counter() - started
        finally:
            server.terminate()
            server.wait()


def answers(client, url):
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False


def megabytes(pid, measure):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[measure].split()[0]) / 1024


def write_bodies(rows, media_type, size, folder):
    path = folder / f"{media_type.replace('/', '-')}-{size}"
    if not path.exists():
        if size == 1:
            bodies = [
                f"[{line}]".encode() for line in rows.to_json(orient="records", lines=True).splitlines()
            ]
        else:
            bodies = [WRITERS[media_type](rows[end - size : end]) for end in range(size, len(rows), size)]
        path.write_bytes(b"".join(b"%d\n%s" % (len(body), body) for body in bodies))
    return path


def load(url, bodies, media_type, connections, seconds):
    command = [
        "taskset",
        "-c",
        LOAD_CORE,
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "-s",
        HERE / "post.lua",
    ]
    output = subprocess.check_output([*command, f"{url}/classify", "--", bodies, media_type], text=True)
    result = json.loads(output.splitlines()[-1])
    if result["errors"]:
        sys.exit(f"{result['errors']} requests to {url} failed")
    return result


def post_largest(url, rows, media_type):
    """Posts as many records as the default limits let through."""
    fit = min(int(0.99 * BODY_LIMIT / len(WRITERS[media_type](rows)) * len(rows)), 1_000_000)
    body = WRITERS[media_type](rows.iloc[np.arange(fit) % len(rows)])
    headers = {"Content-Type": media_type}
    httpx.post(
        f"{url}/classify?probabilities=true", content=body, headers=headers, timeout=60
    ).raise_for_status()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--model", default="kdd99")
    options = parser.parse_args()

    frame = pd.read_csv(DATA, names=[*SCHEMA.names, "label"])
    labels = frame.pop("label").map(class_of).map(CLASSES.index)
    detector = Detector.load(options.model, "cpu")
    _, first = np.unique(distinct_rows(detector.images(frame))[1], return_index=True)
    rows = frame.iloc[first].sample(frac=1, random_state=0)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peer.train(frame, labels, folder)
        ours = ["greywatch", "serve", "--device", "cpu", "--model", options.model, "--data-dir", name]
        theirs = ["uvicorn", "--factory", "peer:create_app", "--app-dir", HERE, "--no-access-log"]
        with running(theirs, folder) as (peer_url, _, _), running(ours, folder) as (url, pid, ready):
            print(f"ready in {ready:.2f} s, idle in {megabytes(pid, 'VmRSS'):.0f} MB; {len(rows):,} rows")
            print(
                "| body | records/s | peer, JSON | ratio | p99, ms | peer's p99 |\n|---|---|---|---|---|---|"
            )
            for title, media_type, size, connections in CASES:
                sides = (url, media_type), (peer_url, "application/json")
                rounds = [
                    [
                        load(to, write_bodies(rows, kind, size, folder), kind, connections, options.seconds)
                        for to, kind in sides
                    ]
                    for _ in range(options.rounds)
                ]
                rate, peer_rate, p99, peer_p99 = (
                    statistics.median(pair[side][key] for pair in rounds)
                    for key in ("rate", "p99_ms")
                    for side in (0, 1)
                )
                print(
                    f"| {title} | {rate * size:,.0f} | {peer_rate * size:,.0f} | {rate / peer_rate:.1f}x "
                    f"| {p99:.1f} | {peer_p99:.1f} |",
                    flush=True,
                )
            for media_type in WRITERS:
                post_largest(url, rows[list(detector.manifest.mask)], media_type)
            print(f"peak after the largest body of each form: {megabytes(pid, 'VmHWM'):.0f} MB")


if __name__ == "__main__":
    main()
