"""Times the access layer, and tries probes and reloads on a service under load. Linux only; needs wrk.

python benchmarks/access.py
"""

import json
import secrets
import statistics
import subprocess
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import httpx
from processes import GREYWATCH, LOAD_CORE, serving

from greywatch.bundle import load_manifest
from greywatch_service.access import Gate
from greywatch_service.settings import Settings
from greywatch_service.tokens import Tokens, load_tokens

CALLS = 100_000
LOAD_SECONDS = 8
# Records a request, and connections.
LOADS = ((1, 32), (1000, 256))


def gate_microseconds(tokens, token):
    headers = {"host": "127.0.0.1:8000", "user-agent": "curl", "accept": "*/*", "content-length": "900"}
    headers |= {"content-type": "application/json", "authorization": f"Bearer {token}"}
    scope = {"type": "http", "http_version": "1.1", "method": "POST", "path": "/classify"}
    scope |= {"client": ("127.0.0.1", 1), "headers": [(k.encode(), v.encode()) for k, v in headers.items()]}
    call = partial(Gate(None, lambda *_: "admitted", tokens, None), scope, None, None)
    assert call() == "admitted"
    return min(timeit.repeat(call, timer=time.process_time, number=CALLS)) / CALLS * 1e6


def under_load(url, bodies, connections, asks):
    """wrk's result, and the milliseconds that each ask took meanwhile."""
    command = f"taskset -c {LOAD_CORE} wrk -t1 -c{connections} -d{LOAD_SECONDS}s --timeout=60s".split()
    command += [
        "-s",
        Path(__file__).with_name("post.lua"),
        f"{url}/classify",
        "--",
        bodies,
        "application/json",
    ]
    times = {ask: [] for ask in asks}
    with (
        httpx.Client(base_url=url, timeout=60) as client,
        subprocess.Popen(command, stdout=subprocess.PIPE) as wrk,
    ):
        while wrk.poll() is None:
            for ask in asks:
                response = client.request(*ask.split(), headers={"Connection": "close"}).raise_for_status()
                times[ask].append(response.elapsed.total_seconds() * 1e3)
            time.sleep(0.1)
        return json.loads(wrk.stdout.readlines()[-1]), times


def main():
    token = secrets.token_hex(32)
    costs = {
        "local": gate_microseconds(Tokens(), token),
        "token": gate_microseconds(load_tokens(Settings(send_token=token)), token),
    }
    example = load_manifest("kdd99").example
    with tempfile.TemporaryDirectory() as name:
        bodies = Path(name) / "bodies"
        with serving([*GREYWATCH, "serve", "--device", "cpu", "--data-dir", name]) as (url, _, _):
            for records, connections in LOADS:
                body = json.dumps([example | {"src_bytes": n * n} for n in range(records)]).encode()
                bodies.write_bytes(b"%d\n%s" % (len(body), body))
                result, times = under_load(url, bodies, connections, ("GET /healthz", "GET /metrics"))
                print(f"{connections} connections of {records:,} records: {result['rate']:,.0f} requests/s")
                for ask, taken in times.items():
                    print(f"  {ask}: median {statistics.median(taken):.0f} ms, longest {max(taken):.0f} ms")
                if records == 1:
                    for way, cost in costs.items():
                        print(f"  {way} check: {cost:.1f} us, {cost * result['rate'] / 1e6:.1%} of a request")
                    result, times = under_load(url, bodies, connections, ("POST /models/reload",))
                    (taken,) = times.values()
                    print(
                        f"  {len(taken)} reloads, median {statistics.median(taken):.0f} ms; "
                        f"{result['errors']} of {result['rate'] * LOAD_SECONDS:,.0f} requests failed"
                    )


if __name__ == "__main__":
    main()
