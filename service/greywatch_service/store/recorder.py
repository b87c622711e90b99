"""Commits what requests add to the store, on a thread of its own.

A transaction takes milliseconds however few its records, so requests that wait together share one.
"""

import asyncio
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from greywatch.detector import Detector
from greywatch.errors import LimitError
from greywatch.incidents import Policy
from greywatch.incidents.alerts import Judged
from greywatch.incidents.marks import flow_ids
from greywatch.verdicts import Verdicts
from greywatch_service.bodies import Upload
from greywatch_service.store import ledger
from greywatch_service.store.allowances import AllowList
from greywatch_service.store.database import Database
from greywatch_service.store.entry import Entry, Tally

SHARED_ROWS = 8192
NO_COLUMNS = pa.schema([])


class _Post(NamedTuple):
    detector: Detector
    upload: Upload
    verdicts: Verdicts
    key: str | None
    judged: Judged | None  # None without a context
    tally: Future[Tally]

    def shape(self) -> tuple[object, ...]:
        """Posts of one shape can be filed as one batch."""
        columns = self.judged.context.schema if self.judged else NO_COLUMNS
        return self.detector, self.upload.sensor_addresses, bool(self.verdicts.attributions), columns


class Recorder:
    def __init__(self, database: Database, allowed: AllowList) -> None:
        self._database, self._allowed = database, allowed
        self._thread = ThreadPoolExecutor(1, "store")
        self._waiting: deque[_Post] = deque()

    async def record(self, detector: Detector, upload: Upload, verdicts: Verdicts, key: str | None) -> Tally:
        """It costs no write unless there is a key, a flow id, or an alert with an address.

        Of the requests that are filed as one batch, one gets the tally of all.
        """
        judged = None
        if upload.context is not None:
            normal_class = detector.manifest.normal_class
            judged = Judged(upload.context, verdicts, normal_class, upload.images, detector.fingerprint)
        if key is None and not (judged and _is_kept(judged)):
            return Tally.plain(verdicts)
        self._waiting.append(post := _Post(detector, upload, verdicts, key, judged, Future()))
        self._thread.submit(self._take_turn)
        return await asyncio.wrap_future(post.tally)

    def close(self) -> None:
        self._thread.shutdown()

    def _take_turn(self) -> None:
        """Each post asks for a turn, so a turn may find that an earlier one has left it nothing."""
        posts: list[_Post] = []
        rows = 0
        while self._waiting:
            rows += len(self._waiting[0].verdicts)
            if posts and (rows > SHARED_ROWS or self._waiting[0].shape() != posts[0].shape()):
                break
            if (post := self._waiting.popleft()).tally.set_running_or_notify_cancel():
                posts.append(post)
        if posts:  # every worker takes keys in one order, so that no two wait for each other
            self._settle(sorted(posts, key=lambda post: post.key or ""))

    def _settle(self, posts: list[_Post]) -> None:
        try:
            tally = self._commit(posts)
        except Exception as error:
            for post in posts:
                if isinstance(error, LimitError) and len(posts) > 1:  # the limits are each request's own
                    self._settle([post])
                else:
                    post.tally.set_exception(error)
        else:
            for post in posts:
                post.tally.set_result(tally if post is posts[0] else Tally(0, [0] * len(tally.alerts)))

    def _commit(self, posts: list[_Post]) -> Tally:
        policy = self._allowed.whole().for_sensor(posts[0].upload.sensor_addresses)
        model, entry = posts[0].detector.name, _entry(posts, policy)
        parts = [f"{model}/{sensor}" for sensor in entry.sensors] if entry else []
        with self._database.writing(parts) as connection:
            now = int(time.time())
            new = [
                post
                for post in posts
                if post.key is None or not ledger.is_repeat(connection, model, post.key, now)
            ]
            if len(new) < len(posts):
                entry = _entry(new, policy)
            if entry:
                return entry.write(connection, now)
        return Tally.plain(Verdicts.join([post.verdicts for post in new] or [posts[0].verdicts[:0]]))


def _entry(posts: list[_Post], policy: Policy) -> Entry | None:
    """None if they have nothing that the store keeps."""
    parts = [post.judged for post in posts if post.judged]
    if not any(map(_is_kept, parts)):
        return None
    values = [post.upload.values for post in posts if post.upload.values is not None]
    joined = np.concatenate(values) if len(values) > 1 else next(iter(values), None)
    return Entry(posts[0].detector, Judged.join(parts), joined, policy)


def _is_kept(judged: Judged) -> bool:
    return bool((flow_ids(judged.context) >= 0).any() or judged.flagged().any())
