"""Lets a producer run a bounded way ahead of the threads that work on its output.

`Executor.map` with a `buffersize` will not do: if its input raises, it cancels the work already queued.
"""

from collections import deque
from concurrent.futures import Future


class Ahead[Result]:
    """Results come in the order of their jobs, and a job's error is raised in its turn."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._jobs: deque[Future[Result]] = deque()

    def add(self, job: Future[Result]) -> list[Result]:
        """The results that are ready. It waits only while over `most` jobs are left."""
        self._jobs.append(job)
        return self._take(self._most)

    def finish(self) -> list[Result]:
        return self._take(0)

    def _take(self, left: int) -> list[Result]:
        results = []
        while self._jobs and (self._jobs[0].done() or len(self._jobs) > left):
            results.append(self._jobs.popleft().result())
        return results
