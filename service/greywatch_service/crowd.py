"""Decides which of a worker's connections must go, so that no client can keep another out by doing nothing.

A connection either waits for its client (to shake hands, to send, or to read), or is being worked for.
Only those that wait are cut off, and the one that has waited longest goes first.
"""

import logging
import time
from collections import OrderedDict
from itertools import islice
from typing import Protocol

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 4096
PATIENCE_SECONDS = 60
PRESSED_SECONDS = 2  # the patience with those that hold part of a queue that is over half full
# The queue bounds bytes, and small bodies can hold minutes of work. So many requests so late are a backlog.
LATE_REQUESTS, LATE_SECONDS = 256, 0.5


class Member(Protocol):
    def cut_off(self) -> None: ...

    def is_held_up(self) -> bool:
        """Whether its client could not send if it tried."""

    def has_request(self) -> bool: ...

    def unsent(self) -> int:
        """Bytes of an answer."""


class Crowd:
    """A client's time is counted in calls of `sweep`, so it is not blamed for the worker's own pauses."""

    def __init__(self, most: int, patience: float) -> None:
        self._most, self._patience = most, patience
        self._members: set[Member] = set()
        self._waiting: OrderedDict[Member, int] = OrderedDict()  # since when; the longest first
        self._working: OrderedDict[Member, float] = OrderedDict()  # likewise; some may have gone
        self._now = 0

    def admit(self, member: Member) -> None:
        self._members.add(member)
        self.wait_for(member)
        if len(self._members) > self._most:
            log.warning("%d connections are open, so the one that has waited longest is closed", self._most)
            self._cut_off(next(iter(self._waiting)))

    def forget(self, member: Member) -> None:
        self._members.discard(member)
        self._waiting.pop(member, None)

    def wait_for(self, member: Member) -> None:
        """From now, however long it has waited before."""
        self._working.pop(member, None)
        if member in self._members:
            self._waiting[member] = self._now
            self._waiting.move_to_end(member)

    def work_for(self, member: Member) -> None:
        """Until `wait_for`, even if the client goes: the work goes on."""
        self._waiting.pop(member, None)
        self._working.setdefault(member, time.monotonic())

    def is_full(self) -> bool:
        """Whether one more request would leave too few connections that a probe could take the place of."""
        return len(self._working) >= self._most // 2

    def is_behind(self) -> bool:
        if len(self._working) < LATE_REQUESTS:
            return False
        return next(islice(self._working.values(), LATE_REQUESTS - 1, None)) < time.monotonic() - LATE_SECONDS

    def sweep(self, queued: int, queue_limit: int) -> None:
        """Call once a second."""
        self._now += 1
        is_pressed = queued + sum(member.unsent() for member in self._waiting) > queue_limit // 2
        for member, since in list(self._waiting.items()):
            waited, holds = self._now - since, member.has_request() or member.unsent()
            if member.is_held_up():
                self.wait_for(member)
            elif waited > (PRESSED_SECONDS if holds and is_pressed else self._patience):
                if holds:
                    log.warning("cut off a client that stalled for %d s in a request or answer", waited - 1)
                self._cut_off(member)

    def _cut_off(self, member: Member) -> None:
        self.forget(member)
        member.cut_off()
