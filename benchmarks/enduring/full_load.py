"""Every kind of request at once, each connection sending its next as soon as it has an answer."""

import asyncio
import statistics
import sys
import time
from collections import Counter
from contextlib import closing

from enduring import Finding, posts
from enduring.books import Books
from enduring.client import Client
from enduring.service import Sample

SAMPLES = 240
MOST_GROWTH = 0.05  # from the second quarter of the run to the last
SPARE_FILES = 4  # the store opens files as it goes
BUSY = 0.9  # of its core; any less is no full load


async def run(service, records, options) -> list[Finding]:
    streams = [
        *[posts.plain(records, posts.JSON, 1)] * 16,
        *[posts.plain(records, posts.JSON, 100)] * 2,
        *[posts.plain(records, posts.JSON, 1000)] * 2,
        *[posts.plain(records, posts.CSV, 1000)] * 2,
        *[posts.plain(records, posts.ARROW, 10_000)] * 2,
        *[posts.addressed(records, 1)] * 8,
        *[posts.addressed(records, 200)] * 2,
        *(posts.sensor(records, f"sensor-{number}") for number in range(3)),
        bad := posts.invalid(records),
    ]
    books, wrong, samples = Books(), Counter(), []
    seconds, started = options.minutes * 60, time.monotonic()

    async def send(stream):
        with closing(Client(service.address)) as client:
            while len(samples) < SAMPLES:
                post = next(stream)
                books.enter(post, reply := await client.ask(post.head, post.body))
                if reply.status != (422 if stream is bad else 200):
                    wrong[reply.status] += 1

    first = service.sample()
    async with asyncio.TaskGroup() as tasks:
        for stream in streams:
            tasks.create_task(send(stream))
        for number in range(1, SAMPLES + 1):
            await asyncio.sleep(started + seconds * number / SAMPLES - time.monotonic())
            samples.append(service.sample())
            if number % (SAMPLES // 20) == 0:
                print(f"{time.monotonic() - started:5.0f} s: {samples[-1]}", file=sys.stderr)

    metrics, size = service.metrics(), SAMPLES // 4
    quarters = [
        Sample(*map(statistics.median, zip(*samples[start : start + size], strict=True)))
        for start in range(0, SAMPLES, size)
    ]
    flows, incidents = (
        sum(value for key, value in metrics.items() if key[0] == name)
        for name in ("flows_total", "incidents_total")
    )
    busy = (samples[-1].cpu_seconds - first.cpu_seconds) / seconds
    return [
        Finding(
            f"{options.minutes:g} minutes on {len(streams)} connections",
            f"{books.statuses.total():,} requests, {flows / seconds:,.0f} records/s",
        ),
        Finding("the service's core", f"{busy:.0%} busy", f"over {BUSY:.0%}", busy > BUSY),
        Finding("wrong statuses", str(dict(wrong) or 0), "0", not wrong),
        *books.against(metrics),
        Finding("incidents opened", f"{incidents:,.0f}", "some", incidents > 0),
        Finding(
            "memory, median of each quarter",
            ", ".join(f"{quarter.megabytes:.0f}" for quarter in quarters)
            + f" MB; {max(sample.megabytes for sample in samples):.0f} at most",
            f"the last within {MOST_GROWTH:.0%} of the second",
            quarters[3].megabytes <= quarters[1].megabytes * (1 + MOST_GROWTH),
        ),
        Finding(
            "open files, likewise",
            ", ".join(f"{quarter.files:.0f}" for quarter in quarters),
            f"the last within {SPARE_FILES} of the second",
            quarters[3].files <= quarters[1].files + SPARE_FILES,
        ),
        Finding(
            "data folder, likewise",
            ", ".join(f"{quarter.data_megabytes:.0f}" for quarter in quarters) + " MB",
        ),
    ]
