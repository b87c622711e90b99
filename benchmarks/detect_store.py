"""Times a service on sensors' batches, with and without its store.

    python benchmarks/detect_store.py FOLDER [--database URL] [--sensors 1 2] [--rounds 3]

The captures are written to FOLDER unless they are there already, and metered beforehand. Each sensor posts a
batch, waits for the answer, and posts the next, as a real one does when it has a backlog. The service is one
worker in a process of its own. It only counts the verdicts of a batch whose key starts with "plain", and
rounds of those take turns with rounds that are stored. A --database must be an empty one.
"""

import argparse
import gc
import logging
import multiprocessing
import socket
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import httpx
from flood import write_flood
from large_captures import write_timed

from greywatch.records import ipc
from greywatch_sensor.reading import Reading
from greywatch_sensor.settings import SensorSettings
from greywatch_sensor.shipping.batches import Batcher
from greywatch_service.app import create_app
from greywatch_service.server import Server
from greywatch_service.settings import Settings
from greywatch_service.store.entry import Tally
from greywatch_service.store.store import Store

HEADERS = {"Content-Type": ipc.MEDIA_TYPE, "Accept": ipc.MEDIA_TYPE, "Content-Encoding": "zstd"}
CAPTURES = {
    "varied": lambda path: write_timed(path, "varied", "usual", 0),
    "flood": lambda path: write_flood(path, 500_000, 100_000),
}

names = (f"sensor-{number}" for number in count())


def serve(settings, listener):
    stored = Store.record

    async def record(store, detector, upload, verdicts, key):
        if key.startswith("plain"):
            return Tally.plain(verdicts)
        return await stored(store, detector, upload, verdicts, key)

    Store.record = record
    app = create_app(settings)
    gc.freeze()  # as `greywatch serve` does
    Server(app, settings).run([listener])


def pack(records, size):
    """Under a new sensor's name, so that nothing is a repeat."""
    batcher = Batcher(name := next(names), name, size)
    return [*batcher.add(records), *batcher.flush()]


def rate(url, sensors, prefix):
    def send(bodies):
        with httpx.Client(timeout=120, trust_env=False) as client:
            for key, _, body in bodies:
                headers = HEADERS | {"Idempotency-Key": prefix + key}
                client.post(f"{url}/classify", content=body, headers=headers).raise_for_status()

    started = time.perf_counter()
    with ThreadPoolExecutor(len(sensors)) as threads:
        list(threads.map(send, sensors))
    return sum(body.records for bodies in sensors for body in bodies) / (time.perf_counter() - started)


def compare(url, title, records, sensors, arguments):
    rounds = []
    for _ in range(arguments.rounds):
        bodies = [pack(records, arguments.batch_records) for _ in range(sensors)]
        rounds.append((rate(url, bodies, "plain"), rate(url, bodies, "")))
    without, stored = map(statistics.median, zip(*rounds, strict=True))
    shares = sorted(stored / without for without, stored in rounds)
    print(
        f"{title}, {sensors} at once: {without:,.0f} reports/s without the store, {stored:,.0f} with it; "
        f"{statistics.median(shares):.0%} ({shares[0]:.0%} to {shares[-1]:.0%})",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--captures", nargs="+", choices=CAPTURES, default=list(CAPTURES))
    parser.add_argument("--database")
    parser.add_argument("--sensors", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--batch-records", type=int, default=SensorSettings.batch_records)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        settings = Settings(
            models=("live",), device="cpu", data_dir=Path(folder), database=arguments.database
        )
        service = multiprocessing.get_context("spawn").Process(target=serve, args=(settings, listener))
        service.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            for name in arguments.captures:
                path = arguments.folder / f"{name}.pcap"
                if not path.exists():
                    CAPTURES[name](path)
                records = list(Reading([path]))
                rate(url, [pack(records, arguments.batch_records)[:3]], "")  # warms the service up
                for sensors in arguments.sensors:
                    compare(url, name, records, sensors, arguments)
        finally:
            service.terminate()
            service.join()


if __name__ == "__main__":
    main()
