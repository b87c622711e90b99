"""Times /classify beside the peer's service: each server on one core, and wrk on another."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import workload
from processes import GREYWATCH, LOAD_CORE, forget_peak, megabytes, serving
from standings import Standing

from greywatch.records import ipc

HERE = Path(__file__).parent
JSON, CSV, ARROW = "application/json", "text/csv", ipc.MEDIA_TYPE
WRITERS = {
    JSON: lambda rows: rows.to_json(orient="records").encode(),
    CSV: lambda rows: rows.to_csv(index=False).encode(),
    ARROW: lambda rows: ipc.write_stream(pa.RecordBatch.from_pandas(rows, preserve_index=False)),
}
# By records a request: the connections, and each form's title and goal. The peer takes JSON of as many.
BATCHES = {JSON: ("JSON", 5), CSV: ("CSV", 10), ARROW: ("Arrow", 10)}
CASES = {1: (32, {JSON: ("JSON", 4)}), 100: (8, BATCHES), 1000: (4, BATCHES), 10_000: (2, BATCHES)}
MOST_BODIES = 200
SECONDS = 3


def write_bodies(rows, media_type, size, path):
    ends = range(size, len(rows) + 1, size)[:MOST_BODIES]
    bodies = (WRITERS[media_type](rows[end - size : end]) for end in ends)
    path.write_bytes(b"".join(b"%d\n%s" % (len(body), body) for body in bodies))
    return path


def load(server, bodies, media_type, connections):
    """The seconds for which a request has the server, and the server's peak memory."""
    forget_peak(server.pid)
    wrk = ["taskset", "-c", LOAD_CORE, "wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "--timeout=10s"]
    command = [*wrk, "-s", HERE / "post.lua", f"{server.url}/classify", "--", bodies, media_type]
    result = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    if result["errors"]:
        sys.exit(f"{result['errors']} requests to {server.url} failed")
    return 1 / result["rate"], megabytes(server.pid)


def standings(folder, rounds):
    rows = workload.distinct(folder)
    uvicorn = [sys.executable, "-m", "uvicorn", "--no-access-log", "--app-dir", HERE, "--factory"]
    with (
        tempfile.TemporaryDirectory(dir=folder) as data,
        serving([*GREYWATCH, "serve", "--device", "cpu", "--data-dir", data]) as ours,
        serving([*uvicorn, "peer_service:create_app"], {"PEER_FOLDER": str(folder)}) as peer,
    ):
        for size, (connections, forms) in CASES.items():
            files = {
                form: write_bodies(rows, form, size, Path(data, name)) for form, (name, _) in forms.items()
            }
            sides = [(peer, JSON), *((ours, form) for form in forms)]
            turns = [[load(to, files[form], form, connections) for to, form in sides] for _ in range(rounds)]
            theirs, *mine = (
                list(map(statistics.median, zip(*side, strict=True))) for side in zip(*turns, strict=True)
            )
            for (name, goal), figures in zip(forms.values(), mine, strict=True):
                seconds, memory = zip(figures, theirs, strict=True)
                yield Standing(
                    f"`/classify`, {name}", f"{size:,} record{'s' * (size > 1)}", seconds, memory, goal
                )
