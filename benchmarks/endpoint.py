"""Times /classify beside the peer's service: each server on one core, and wrk on another."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import pyarrow as pa
import workload
from processes import GREYWATCH, LOAD_CORE, forget_peak, megabytes, serving
from standings import Standing

from greywatch.records import ipc

HERE = Path(__file__).parent
STARTED = int(time.time())


class Form(NamedTuple):
    title: str
    media_type: str
    write: Callable
    goal: float


def as_json(rows):
    return rows.to_json(orient="records").encode()


def as_irregular_json(rows):
    """The last record has its keys in another order, so the quick reader gives up after all its work."""
    return as_json(rows[:-1])[:-1] + b"," + as_json(rows.iloc[-1:, ::-1])[1:]


def as_addressed_json(rows):
    """A minute in which 300 hosts call 20. Those judged an attack are filed in the store."""
    random, count = np.random.default_rng(rows.index[0]), len(rows)
    ends = {
        "ts": STARTED + random.integers(60_000, size=count) / 1000,
        "src_ip": [f"10.0.{host // 100}.{host % 100 + 1}" for host in random.integers(300, size=count)],
        "src_port": random.integers(1024, 1 << 16, size=count),
        "dst_ip": [f"192.0.2.{host + 1}" for host in random.integers(20, size=count)],
        "dst_port": 80,
    }
    return as_json(rows.assign(**ends))


def as_arrow(rows):
    return ipc.write_stream(pa.RecordBatch.from_pandas(rows, preserve_index=False))


JSON = Form("JSON", "application/json", as_json, 5)
IRREGULAR = JSON._replace(title="irregular JSON", write=as_irregular_json)
ADDRESSED = JSON._replace(title="JSON with addresses", write=as_addressed_json)
CSV = Form("CSV", "text/csv", lambda rows: rows.to_csv(index=False).encode(), 10)
ARROW = Form("Arrow", ipc.MEDIA_TYPE, as_arrow, 10)
# By records a request: connections, seconds of a run, and our forms. The peer takes JSON of as many records.
CASES = {
    1: (32, 2, [JSON._replace(goal=4), ADDRESSED._replace(goal=4)]),
    100: (8, 2, [JSON, ADDRESSED, CSV, ARROW]),
    1000: (4, 2, [JSON, IRREGULAR, ADDRESSED, CSV, ARROW]),
    10_000: (2, 5, [JSON, ADDRESSED, CSV, ARROW]),
}
MOST_BODIES = 200


def write_bodies(rows, form, size, path):
    ends = range(size, len(rows) + 1, size)[:MOST_BODIES]
    bodies = (form.write(rows[end - size : end]) for end in ends)
    path.write_bytes(b"".join(b"%d\n%s" % (len(body), body) for body in bodies))
    return path


def load(server, bodies, form, connections, seconds):
    """The seconds for which a request has the server, and the server's peak memory."""
    forget_peak(server.pid)
    wrk = ["taskset", "-c", LOAD_CORE, "wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s"]
    command = [*wrk, "-s", HERE / "post.lua", f"{server.url}/classify", "--", bodies, form.media_type]
    result = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    if result["errors"]:
        sys.exit(f"{result['errors']} requests to {server.url} failed")
    httpx.get(f"{server.url}/readyz")  # waits out what wrk left unanswered, which would slow the next run
    return 1 / result["rate"], megabytes(server.pid)


def standings(folder, rounds):
    rows = workload.distinct(folder)
    uvicorn = [sys.executable, "-m", "uvicorn", "--no-access-log", "--app-dir", HERE, "--factory"]
    with (
        tempfile.TemporaryDirectory(dir=folder) as data,
        serving([*GREYWATCH, "serve", "--device", "cpu", "--data-dir", data]) as ours,
        serving([*uvicorn, "peer_service:create_app"], {"PEER_FOLDER": str(folder)}) as peer,
    ):
        for size, (*run, forms) in CASES.items():
            files = {form: write_bodies(rows, form, size, Path(data, form.title)) for form in forms}
            sides = [(peer, forms[0]), *((ours, form) for form in forms)]
            turns = [[load(to, files[form], form, *run) for to, form in sides] for _ in range(rounds)]
            theirs, *mine = (
                list(map(statistics.median, zip(*side, strict=True))) for side in zip(*turns, strict=True)
            )
            records = f"{size:,} record{'s' * (size > 1)}"
            for form, figures in zip(forms, mine, strict=True):
                seconds, memory = zip(figures, theirs, strict=True)
                yield Standing(f"`/classify`, {form.title}", records, seconds, memory, form.goal)
