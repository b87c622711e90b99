"""Receives an uploaded file and has a child process analyse it.

The child takes no lock that classification needs, and its memory goes back to the system when it ends.
"""

import asyncio
import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import IO

import msgspec
from fastapi import Request
from starlette.requests import ClientDisconnect

from greywatch.detector import Detector
from greywatch_service.console.job import ALTERNATIVE, ANALYSIS_SECONDS, Job, Outcome, over_limit
from greywatch_service.refusals import Reason, Refusal
from greywatch_service.settings import MB, Settings

log = logging.getLogger(__name__)

UPLOAD_SECONDS = 600
COMMAND = (sys.executable, "-P", "-m", "greywatch_service.console.analysis")


class Analyst:
    def __init__(self, settings: Settings, allow_rules: Callable[[], Sequence[str]]) -> None:
        self._settings, self._allow_rules = settings, allow_rules
        self._busy = asyncio.Lock()

    async def analyze(self, request: Request, detector: Detector) -> bytes:
        self._check_size(int(request.headers.get("content-length", 0)))
        if self._busy.locked():
            raise Refusal(Reason.unavailable, "another file is being analysed; try again when it is done")
        async with self._busy:
            settings, rules = self._settings, self._allow_rules()
            job = Job(str(detector.folder), list(settings.home_nets), list(rules), settings.max_capture_mb)
            try:
                with tempfile.TemporaryFile() as file:  # it has no name, so even a kill leaves nothing
                    await self._receive(request, file)
                    outcome = await _run(job, file, request)
            except ClientDisconnect:
                raise Refusal(Reason.unreadable, "the request was cancelled") from None
            except OSError as error:
                detail = f"the service cannot hold or analyse the file just now: {error.strerror}"
                raise Refusal(Reason.unavailable, detail) from None
        if outcome.reason:
            raise Refusal(Reason[outcome.reason], outcome.detail)
        return bytes(outcome.report)

    async def _receive(self, request: Request, file: IO[bytes]) -> None:
        pause = self._settings.body_timeout
        chunks = request.stream()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while chunk := await asyncio.wait_for(anext(chunks, b""), pause):
                    self._check_size(file.tell() + len(chunk))
                    await asyncio.to_thread(file.write, chunk)
        except TimeoutError:
            detail = f"the file must arrive within {UPLOAD_SECONDS} s, with no pause of {pause:g} s"
            raise Refusal(Reason.timeout, detail) from None
        if not file.tell():
            raise Refusal(Reason.unreadable, "the file is empty")
        file.flush()

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_capture_mb * MB:
            raise Refusal(Reason.too_large, over_limit(self._settings.max_capture_mb))


async def _run(job: Job, file: IO[bytes], request: Request) -> Outcome:
    """The child is ended as soon as nobody waits for its answer."""
    child = subprocess.Popen(
        [*COMMAND, msgspec.json.encode(job)], stdin=file, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    finished = asyncio.create_task(asyncio.to_thread(child.communicate))
    abandoned = asyncio.ensure_future(request.receive())  # after the body, only a disconnection can come
    try:
        done, _ = await asyncio.wait(
            (finished, abandoned), timeout=ANALYSIS_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        abandoned.cancel()
        child.kill()
    answer, errors = await finished
    if not done:
        raise Refusal(Reason.too_large, f"the analysis took over {ANALYSIS_SECONDS} s; {ALTERNATIVE}")
    if finished not in done:
        raise ClientDisconnect
    if child.returncode:
        log.error("An analysis ended with status %d: %r", child.returncode, errors[-2000:])
        cause = "was killed, perhaps for lack of memory" if child.returncode < 0 else "failed; see the log"
        raise Refusal(Reason.unavailable, f"the analysis {cause}")
    return msgspec.json.decode(answer, type=Outcome)
