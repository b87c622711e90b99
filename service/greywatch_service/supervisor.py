"""Keeps several workers running on one socket, all with the same models.

Workers load a private copy of the bundles. So one that is replaced after a crash gets what the others have,
whatever has since become of the folders that --model names.
"""

import logging
import multiprocessing
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import wait
from pathlib import Path

from prometheus_client.multiprocess import mark_process_dead

from greywatch.bundle import load_bundle, save_bundle
from greywatch.errors import GreywatchError
from greywatch_service import worker
from greywatch_service.metrics import SHARED_FOLDER
from greywatch_service.models import bundles_named
from greywatch_service.server import DRAIN_SECONDS
from greywatch_service.settings import Settings
from greywatch_service.signals import Signals, deaf_to_terminal
from greywatch_service.tokens import Tokens

log = logging.getLogger(__name__)

TICK_SECONDS = 0.1
ANSWER_SECONDS = 300  # for a worker to start, or to load models
RESTART_SECONDS = 1.0
CLOSE_SECONDS = 15  # for a drained worker's store and outputs


def supervise(
    settings: Settings,
    tokens: Tokens,
    listener: socket.socket,
    signals: Signals,
    on_start: Callable[[], None],
) -> None:
    with _shared_folder() as folder:
        os.environ[SHARED_FOLDER] = folder
        supervisor = _Supervisor(settings, tokens, listener, signals, Path(folder))
        try:
            supervisor.add_workers(1)  # alone, so that it meets any error and sets the database up
            supervisor.add_workers(settings.workers - 1)
            on_start()
            supervisor.watch()
        except _Stopping:
            pass
        finally:
            listener.close()
            supervisor.stop()


@contextmanager
def _shared_folder() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="greywatch-workers-") as folder, ExitStack() as held:
        if sys.platform == "linux":
            import fcntl

            # systemd clears old temporary files away, but not from a locked folder (tmpfiles.d(5)).
            descriptor = os.open(folder, os.O_RDONLY)
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield folder


class _Stopping(Exception):
    """A signal to stop came while a worker was being waited for."""


class _Worker:
    def __init__(
        self, settings: Settings, tokens: Tokens, listener: socket.socket, bundles: list[str]
    ) -> None:
        context = multiprocessing.get_context("spawn")
        (self.orders, its_orders), (self.requests, its_requests) = context.Pipe(), context.Pipe()
        arguments = (settings, tokens, listener, bundles, its_orders, its_requests)
        self.process = context.Process(target=worker.work, args=arguments)
        with its_orders, its_requests, deaf_to_terminal():
            self.process.start()

    def order(self, bundles: list[str] | None) -> None:
        with suppress(OSError):  # it has died, which its sentinel tells
            self.orders.send(bundles)


class _Supervisor:
    def __init__(
        self, settings: Settings, tokens: Tokens, listener: socket.socket, signals: Signals, folder: Path
    ) -> None:
        self._settings, self._tokens, self._listener = settings, tokens, listener
        self._signals, self._folder = signals, folder
        self._workers: list[_Worker] = []
        self._bundles = self._copy_bundles()

    def add_workers(self, count: int) -> None:
        new = [_Worker(self._settings, self._tokens, self._listener, self._bundles) for _ in range(count)]
        self._workers += new
        if problems := [problem for each in new if (problem := self._outcome(each))]:
            raise GreywatchError(problems[0])

    def watch(self) -> None:
        restart_at = 0.0
        while not self._signals.stop.requests:
            self._forget_the_dead()
            missing = self._settings.workers - len(self._workers)
            if missing and time.monotonic() >= restart_at:
                try:
                    self.add_workers(missing)
                except GreywatchError as error:
                    log.error("a new worker could not start: %s", error)
                restart_at = time.monotonic() + RESTART_SECONDS
            if self._workers and self._signals.take_reload():
                self._workers[0].order(None)
            asking = wait([each.requests for each in self._workers], TICK_SECONDS)
            for each in self._workers:
                if each.requests in asking:
                    with suppress(EOFError, OSError):
                        each.requests.recv()
                        each.requests.send(self._reload())

    def stop(self) -> None:
        """A second signal cuts the drain short."""
        for each in self._workers:
            each.requests.close()  # a request to reload gets its answer
            each.process.terminate()
        deadline = time.monotonic() + self._settings.stop_delay + DRAIN_SECONDS + CLOSE_SECONDS
        for each in self._workers:
            while each.process.is_alive():
                if time.monotonic() > deadline or self._signals.stop.requests > 1:
                    each.process.kill()
                each.process.join(TICK_SECONDS)

    def _forget_the_dead(self) -> None:
        for dead in [each for each in self._workers if not each.process.is_alive()]:
            log.warning("worker %d ended with status %d", dead.process.pid, dead.process.exitcode)
            mark_process_dead(dead.process.pid, str(self._folder))
            self._workers.remove(dead)

    def _reload(self) -> str | None:
        """What went wrong, if anything; then every worker is left with the models it had."""
        try:
            bundles = self._copy_bundles()
        except (GreywatchError, OSError) as error:
            return str(error)
        for place, each in enumerate(self._workers):
            each.order(bundles)
            if problem := self._outcome(each):
                for changed in self._workers[:place]:
                    changed.order(self._bundles)
                    if self._outcome(changed):
                        changed.process.terminate()  # its replacement will match the others
                _discard(bundles)
                return problem
        _discard(self._bundles)
        self._bundles = bundles
        return None

    def _copy_bundles(self) -> list[str]:
        bundles = [load_bundle(model) for model in bundles_named(self._settings)]
        copies = Path(tempfile.mkdtemp(prefix="bundles-", dir=self._folder))
        folders = [copies / str(place) / bundle.name for place, bundle in enumerate(bundles)]
        try:
            for bundle, folder in zip(bundles, folders, strict=True):
                save_bundle(
                    folder, bundle.manifest, {part: bundle.read(part) for part in bundle.manifest.files}
                )
        except BaseException:
            shutil.rmtree(copies)
            raise
        return list(map(str, folders))

    def _outcome(self, asked: _Worker) -> str | None:
        """Waits for a worker to say what went wrong, or that nothing did."""
        deadline = time.monotonic() + ANSWER_SECONDS
        with suppress(EOFError, OSError):
            while time.monotonic() < deadline:
                if asked.orders.poll(TICK_SECONDS):
                    problem: str | None = asked.orders.recv()
                    return problem
                if self._signals.stop.requests:
                    raise _Stopping
        asked.process.kill()
        return f"worker {asked.process.pid} ended or hung while it was loading"


def _discard(copied: list[str]) -> None:
    shutil.rmtree(Path(copied[0]).parents[1], ignore_errors=True)
