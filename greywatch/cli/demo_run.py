"""Runs the demo in one process: generated packets, down a pipe to the sensor, over HTTP to the service.

Neither reads a GREYWATCH_* variable here, so the demo never touches a real store or spool.
"""

import logging
import math
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import httpx
from prometheus_client import CollectorRegistry

from greywatch.cli.demo_traffic import Packet, packets, pcap_record
from greywatch.errors import GreywatchError
from greywatch_sensor.daemon import run_sensor
from greywatch_sensor.live.stop import Stop
from greywatch_sensor.meter import Meter
from greywatch_sensor.settings import SensorSettings
from greywatch_service.app import create_app
from greywatch_service.server import Server, listen
from greywatch_service.settings import Settings
from greywatch_training.traffic.wire import PCAP_HEADER

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
LOOPBACK = "127.0.0.1"


def run_demo(port: int | None, seconds: float | None, seed: int, stop: Stop) -> None:
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="greywatch-demo-")))
        listener = running.enter_context(_listener(port))
        url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        log.info("Starting. The first start on a machine compiles the sensor, which takes about a minute.")
        with stop.interruptible():
            Meter.warm_up()
            traffic = packets(seed, folder / "scene.pcap")
            first = next(traffic)
        running.enter_context(_service(listener, folder / "store"))
        board = _Board(running.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=30)))
        board.show()  # waits for the service
        log.info("Streaming generated traffic, which reaches no network. Ctrl-C stops.")
        log.info("Open the console at %s/ (the API is at /docs, the metrics at /metrics)\n", url)
        with _sensor(url, folder / "spool", stop) as pipe:
            _stream(first, traffic, pipe, seconds or math.inf, board, stop)
        board.show()
    log.info("Stopped, and removed the temporary store.")


def _stream(
    packet: Packet, rest: Iterator[Packet], pipe: BinaryIO, seconds: float, board: _Board, stop: Stop
) -> None:
    """Writes each packet once the clock has reached its time."""
    pipe.write(PCAP_HEADER)
    start, began = time.time(), time.monotonic()
    elapsed = 0.0
    while elapsed < seconds and not stop.requests:
        time.sleep(TICK_SECONDS)
        elapsed = min(time.monotonic() - began, seconds)
        while packet[0] <= elapsed and not stop.requests:
            pipe.write(pcap_record(packet, start))
            packet = next(rest)
        pipe.flush()
        board.show()


class _Board:
    """Prints each incident when the service first has it."""

    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._shown: set[str] = set()

    def show(self) -> None:
        for incident in reversed(self._client.get("/incidents").raise_for_status().json()["incidents"]):
            if incident["id"] not in self._shown:
                self._shown.add(incident["id"])
                line = "{severity:8}  {label:5}  {summary}".format_map(incident)
                print(f"{time.strftime('%H:%M:%S')}  {line}", flush=True)


def _listener(port: int | None) -> socket.socket:
    if port is None:
        with suppress(GreywatchError):
            return listen(Settings(LOOPBACK))
    return listen(Settings(LOOPBACK, port or 0))


@contextmanager
def _service(listener: socket.socket, store: Path) -> Iterator[None]:
    settings = Settings(device="cpu", data_dir=store)
    server = Server(create_app(settings), settings)
    with ThreadPoolExecutor(1, "service") as thread:
        serving = thread.submit(server.run, [listener])
        try:
            yield
        finally:
            server.should_exit = True
            serving.result()


@contextmanager
def _sensor(url: str, spool: Path, stop: Stop) -> Iterator[BinaryIO]:
    """A sensor that reads a capture from the pipe that this gives, and ends when that is closed."""
    reading, writing = os.pipe()
    settings = SensorSettings(
        url, files=(Path(f"/dev/fd/{reading}"),), name="demo", spool=spool, metrics="off"
    )
    with ThreadPoolExecutor(1, "sensor") as thread:
        sensing = thread.submit(run_sensor, settings, CollectorRegistry(), stop)
        sensing.add_done_callback(lambda _: os.close(reading))  # or a write would wait on a dead sensor
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            yield pipe
        sensing.result()
