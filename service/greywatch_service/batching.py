"""Lets concurrent requests share one run of the network, with no fixed wait."""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from greywatch.detector import Detector
from greywatch.encoding import Images
from greywatch.records.reader import BATCH_ROWS
from greywatch.verdicts import Verdicts

# The compiled narrow network takes a microsecond a record. A thread gains nothing on few, nor on one core.
INLINE_ROWS = 4096 if os.process_cpu_count() == 1 else 1024

Job = tuple[Images, asyncio.Future[Verdicts]]


class Batcher:
    """An idle model starts at once. Whatever arrives while it runs becomes the next batch."""

    def __init__(self, detector: Detector, on_batch: Callable[[int], None]) -> None:
        self._detector = detector
        self._on_batch = on_batch
        self._thread = ThreadPoolExecutor(1, f"model-{detector.name}")
        self._waiting: deque[Job] = deque()
        self._busy = False
        architecture = detector.manifest.architecture
        is_quick = detector.runtime.name == "numba" and architecture and architecture.size == "narrow"
        self._inline_rows = INLINE_ROWS if is_quick else 0

    async def judge(self, images: Images) -> Verdicts:
        """A large request joins the queue a batch at a time, so that small ones get their turn in between."""
        if self._detector.recurrent:
            return await self._judge_alone(images)
        if len(images) <= BATCH_ROWS:
            return await self._submit(images)
        starts = range(0, len(images), BATCH_ROWS)
        return Verdicts.join([await self._submit(images[start : start + BATCH_ROWS]) for start in starts])

    def close(self) -> None:
        self._thread.shutdown()

    async def _judge_alone(self, images: Images) -> Verdicts:
        """An Elman network's state lasts one request, so no other's records may come between."""
        self._on_batch(len(images))
        return await asyncio.wrap_future(self._thread.submit(self._detector.judge_images, images))

    def _submit(self, images: Images) -> asyncio.Future[Verdicts]:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Verdicts] = loop.create_future()
        self._waiting.append((images, answer))
        if not self._busy:
            self._busy = True
            loop.call_soon(self._start, loop)  # after the requests that arrived in this same turn of the loop
        return answer

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        jobs, rows = [], 0
        while self._waiting and rows < BATCH_ROWS:
            jobs.append(self._waiting.popleft())
            rows += len(jobs[-1][0])
        self._on_batch(rows)
        images = np.concatenate([images for images, _ in jobs])
        if rows <= self._inline_rows:
            self._finish(loop, jobs, partial(self._detector.judge_images, images))
        else:
            run = self._thread.submit(self._detector.judge_images, images)
            run.add_done_callback(lambda _: loop.call_soon_threadsafe(self._finish, loop, jobs, run.result))

    def _finish(
        self, loop: asyncio.AbstractEventLoop, jobs: list[Job], result: Callable[[], Verdicts]
    ) -> None:
        try:
            verdicts, failure = result(), ""
        except Exception as error:  # each runtime has exceptions of its own
            verdicts, failure = None, f"the model failed: {error!r}"
        start = 0
        for images, answer in jobs:
            if not answer.cancelled():
                if verdicts is None:
                    answer.set_exception(RuntimeError(failure))
                else:
                    answer.set_result(verdicts[start : start + len(images)])
            start += len(images)
        if self._waiting:
            self._start(loop)
        else:
            self._busy = False
