"""Requests on a schedule ten times as fast as the service can answer, whether or not it has answered."""

import asyncio
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from functools import partial

from enduring import Finding, posts, prompt
from enduring.books import Books
from enduring.client import TIMEOUT_SECONDS, Client, ask_once, timing

TIMES = 10
CAPACITY_CONNECTIONS, CAPACITY_SECONDS = 4, 5
MOST_CONNECTIONS = 3000  # with all of them waiting, a request is not sent, nor counted as offered
PROBE_LIMIT = REFUSAL_LIMIT = 1  # seconds; Kubernetes gives a probe as long
PROBES = ("/healthz", "/metrics")


async def run(service, records, options) -> list[Finding]:
    books, findings = Books(), []
    kinds = {
        "a sensor's batches": posts.ready_made(records),
        "JSON of 1,000 records": posts.plain(records, posts.JSON, 1000),
    }
    for kind, stream in kinds.items():
        await _capacity(service, stream, books)  # which warms the service up
        capacity = await _capacity(service, stream, books)
        found = await _overload(service, stream, books, capacity, options.overload_seconds)
        findings += [finding._replace(what=f"{kind}: {finding.what}") for finding in found]
    return [*findings, *books.against(service.metrics())]


async def _capacity(service, stream, books) -> float:
    """Requests a second."""
    started, before = time.monotonic(), books.statuses[200]

    async def send():
        with closing(Client(service.address)) as client:
            while time.monotonic() < started + CAPACITY_SECONDS:
                post = next(stream)
                books.enter(post, await client.ask(post.head, post.body))

    await asyncio.gather(*(send() for _ in range(CAPACITY_CONNECTIONS)))
    return (books.statuses[200] - before) / (time.monotonic() - started)


async def _overload(service, stream, books, capacity, seconds) -> list[Finding]:
    free, pending, waits, faults = [], set(), defaultdict(list), Counter()
    offered = served = peak = 0

    async def send():
        nonlocal served
        client, post, asked = free.pop() if free else Client(service.address), next(stream), time.monotonic()
        try:
            reply = await client.ask(post.head, post.body)
        except (OSError, EOFError) as error:
            faults[type(error).__name__] += 1
            client.close()
            return
        waits[reply.status].append(time.monotonic() - asked)
        served += reply.status == 200 and time.monotonic() < started + seconds
        if reply.status != 200 and (reply.status, b"retry-after" in reply.headers) != (503, True):
            faults[reply.status] += 1
        books.enter(post, reply)
        free.append(client)

    with ExitStack() as stack:
        probes = {
            path: stack.enter_context(timing(partial(ask_once, service.address, path))) for path in PROBES
        }
        started, due, sampled = time.monotonic(), 0, 0
        async with asyncio.TaskGroup() as tasks:
            while (elapsed := time.monotonic() - started) < seconds:
                # A client that has fallen behind skips ahead, so that its own backlog is in no timing.
                behind, due = (now_due := int(elapsed * capacity * TIMES)) - due, now_due
                for _ in range(min(behind, 16, MOST_CONNECTIONS - len(pending))):
                    pending.add(task := tasks.create_task(send()))
                    task.add_done_callback(pending.discard)
                    offered += 1
                if elapsed > sampled:
                    peak, sampled = max(peak, service.sample().megabytes), sampled + 1
                await asyncio.sleep(0.001)
    for client in free:
        client.close()
    return [
        Finding(
            "requests a second",
            f"{offered / seconds:,.0f} offered, {offered / seconds / capacity:.1f} times its capacity of "
            f"{capacity:,.0f}; {served / seconds:,.0f} served meanwhile",
        ),
        Finding("neither 200 nor 503 with Retry-After", str(dict(faults) or 0), "0", not faults),
        prompt("503", waits[503], REFUSAL_LIMIT),
        prompt("200", waits[200], TIMEOUT_SECONDS),
        *(prompt(f"`{path}`", taken, PROBE_LIMIT) for path, taken in probes.items()),
        Finding("memory", f"{peak:,.0f} MB at most"),
    ]
