"""Runs and measures the processes that benchmarks compare. Linux only; needs GNU time."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

GREYWATCH = (sys.executable, "-m", "greywatch")
SERVER_CORE, LOAD_CORE = map(str, sorted(os.sched_getaffinity(0))[:2])
START_SECONDS = 60


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    said: str = ""  # on standard error


def run(command, stdin=None) -> Run:
    """Discards the output. GNU time reads peak memory, which in our own child would start at ours."""
    with tempfile.NamedTemporaryFile("r") as times:
        timed = ["/usr/bin/time", "-o", times.name, "-f", "%U %S %M", *command]
        started = time.perf_counter()
        done = subprocess.run(
            timed, stdin=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        wall = time.perf_counter() - started
        if done.returncode:
            sys.exit(f"{command} failed: {done.stderr}")
        user, system, kibibytes = map(float, times.read().split())
    return Run(wall, user + system, kibibytes * 1024 / 1e6, done.stderr.strip())


def median(runs) -> Run:
    return Run(*(statistics.median(one[field] for one in runs) for field in range(3)), runs[0].said)


def in_turns(commands, rounds) -> list[Run]:
    """Each command's median. They take turns, so that a machine whose speed drifts favours none."""
    turns = [list(map(run, commands)) for _ in range(rounds)]
    return list(map(median, zip(*turns, strict=True)))


class Server(NamedTuple):
    url: str
    pid: int
    ready: float  # seconds from its start


@contextmanager
def serving(command, environment=None):
    """Runs a server, which takes `--port` and has /readyz, on loopback and on SERVER_CORE alone."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    pinned = ["taskset", "-c", SERVER_CORE, *command, "--port", str(port)]
    with httpx.Client() as client:
        started = time.perf_counter()
        server = subprocess.Popen(pinned, env=os.environ | (environment or {}), stderr=subprocess.DEVNULL)
        try:
            while not _answers(client, f"{url}/readyz"):
                if server.poll() is not None or time.perf_counter() - started > START_SECONDS:
                    sys.exit(f"{command} did not start")
                time.sleep(0.02)
            yield Server(url, server.pid, time.perf_counter() - started)
        finally:
            server.terminate()
            server.wait()


def _answers(client, url):
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False


def megabytes(pid, measure="VmHWM"):
    """A running process's peak memory, or with "VmRSS" its memory now."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[measure].split()[0]) * 1024 / 1e6


def forget_peak(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")
