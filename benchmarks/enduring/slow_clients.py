"""Clients that say nothing, trickle, never read, or vanish, while an ordinary one keeps posting.

Three times over, so that a leak shows. The first two rounds hang up; the last stays until the service does.
"""

import asyncio
import socket
import struct
import time
from contextlib import ExitStack, suppress
from functools import partial

from enduring import Finding, posts, prompt
from enduring.client import TIMEOUT_SECONDS, ask_once, head, timing
from greywatch_service.refusals import RETRY_AFTER_SECONDS
from greywatch_service.settings import MB, Settings

ROUNDS, ROUND_SECONDS, LAST_ROUND_SECONDS = 3, 10, 90
TRICKLE_SECONDS = 2
# In a faster burst the system's backlog overflows, and anyone's connection may then take a second.
NEW_A_SECOND = 2000
MOST_GROWTH = 0.2  # what the allocator keeps of a round's peak varies by about a tenth
SPARE_FILES = 8  # the ordinary client's, and the store's
ORDINARY_LIMIT = 5  # seconds, with any wait for Retry-After
RESET = struct.pack("ii", 1, 0)
LARGE_COPIES = 100  # of 1,000 records: an answer of 12 MB, more than the system buffers


def kinds(records):
    """How many there are of each, what they send at first, and what they do then."""
    header, *rows = posts.written(records[:1000], posts.CSV).splitlines(keepends=True)
    large = header + b"".join(rows) * LARGE_COPIES
    large = head("/classify?probabilities=true", len(large)) + large
    most = Settings.max_body_mb * MB
    return {
        "idle": (6000, b"", "stay"),
        "slow heads": (1000, b"GET /models HTTP/1.1\r\nHost: localhost\r\nX-Slow: ", "trickle"),
        "resets in mid-body": (1000, head("/classify", 100_000) + b" " * 50_000, "reset"),
        "resets in mid-answer": (10, large, "read and reset"),
        "bodies that stall near their end": (6, head("/classify", most).ljust(most - 1000), "trickle"),
        "large answers never read": (30, large, "stay"),
        "pipelines never read": (20, b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2000, "stay"),
        "slow bodies": (1000, head("/classify", 1000) + b"[", "trickle"),
        "slow heartbeats": (200, head("/heartbeat", 1000) + b"{", "trickle"),
    }


async def run(service, records, options) -> list[Finding]:
    return await asyncio.to_thread(_run, service, records)


def _run(service, records) -> list[Finding]:
    clients, body, retries = kinds(records), posts.written(records[:100], posts.JSON), []

    def ordinary():
        for _ in range(TIMEOUT_SECONDS):
            if (status := ask_once(service.address, "/classify", body)) != 503:
                break
            retries.append(status)
            time.sleep(RETRY_AFTER_SECONDS)
        return status

    ordinary()
    before, after, during = service.sample(), [], []
    with timing(ordinary) as posted, timing(partial(ask_once, service.address, "/healthz")) as probed:
        for number in range(1, ROUNDS + 1):
            with ExitStack() as staying:
                trickling = []
                for count, first, then in clients.values():
                    made = [_connected(service.address, first, then, staying) for _ in range(count)]
                    trickling += made if then == "trickle" else ()
                    during.append(service.sample())
                started, stay = time.monotonic(), ROUND_SECONDS if number < ROUNDS else LAST_ROUND_SECONDS
                while (waited := time.monotonic() - started) < stay:
                    if (left := service.sample()).files <= before.files + SPARE_FILES:
                        break
                    during.append(left)
                    for client in trickling:
                        with suppress(OSError):
                            client.send(b" ")
                    time.sleep(TRICKLE_SECONDS)
            time.sleep(TRICKLE_SECONDS)
            after.append(service.sample())
    queued, last = service.metrics()["queue_bytes",], service.sample()
    memory = [sample.megabytes for sample in after]
    return [
        Finding(
            f"in each of {ROUNDS} rounds, up to {NEW_A_SECOND:,} a second",
            ", ".join(f"{kind[0]:,} {name}" for name, kind in clients.items()),
        ),
        prompt("an ordinary client's 100 records", posted, ORDINARY_LIMIT),
        Finding("of which were told to retry", f"{len(retries):,}"),
        prompt("`/healthz`", probed, 1),
        Finding("all were cut off", f"{waited:.0f} s after the last came", f"under {stay} s", waited < stay),
        Finding(
            "open files",
            f"{before.files} before, {max(sample.files for sample in during):,} at most, {last.files} after",
            f"within {SPARE_FILES} of before",
            last.files <= before.files + SPARE_FILES,
        ),
        Finding("the queue afterwards", f"{queued:,.0f} bytes", "0", not queued),
        Finding(
            "memory",
            f"{before.megabytes:.0f} MB before, {max(sample.megabytes for sample in during):.0f} at most; "
            f"after each round {', '.join(f'{each:.0f}' for each in memory)}",
            f"the last within {MOST_GROWTH:.0%} of an earlier one",
            memory[-1] <= max(memory[:-1]) * (1 + MOST_GROWTH),
        ),
    ]


def _connected(address, first: bytes, then: str, staying: ExitStack) -> socket.socket:
    time.sleep(1 / NEW_A_SECOND)
    client = staying.enter_context(socket.create_connection(address, TIMEOUT_SECONDS))
    with suppress(ConnectionError):  # the service has cut it off already
        client.sendall(first)
        if then == "read and reset":
            client.recv(1000)
    client.setblocking(False)
    if then.endswith("reset"):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET)
        client.close()
    return client
