"""What signals ask of the service: SIGTERM and SIGINT to stop, SIGHUP to reload the models."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from greywatch_sensor.live.stop import Stop, stop_on_signals

STANDARD_ERROR = 2


class Signals:
    def __init__(self, stop: Stop) -> None:
        self.stop = stop
        self._reload = False
        self._had_terminal = os.isatty(STANDARD_ERROR)

    def take_reload(self) -> bool:
        """Whether a reload was asked for since the last call."""
        if not self._reload:
            return False
        self._reload = False
        return True

    def on_hangup(self, number: int, frame: FrameType | None) -> None:
        # Closing a terminal sends SIGHUP too, and should not leave a service running unseen.
        if self._had_terminal and not os.isatty(STANDARD_ERROR):
            self._had_terminal = False
            self.stop.on_signal(number, frame)
        else:
            self._reload = True


@contextmanager
def handling_signals() -> Iterator[Signals]:
    with stop_on_signals() as stop:
        signals = Signals(stop)
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, signals.on_hangup)
        yield signals


@contextmanager
def deaf_to_terminal() -> Iterator[None]:
    """A process started in this block ignores what a terminal sends to its whole group."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGHUP") if hasattr(signal, name)]
    previous = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
