"""What every source of a running sensor has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from greywatch_sensor.feeds.outlet import Outlet
from greywatch_sensor.live.tap import Tap


class Feed(ABC):
    is_live = True
    keeps_spool = False  # even when it is empty
    taps: Sequence[Tap] = ()

    @abstractmethod
    def counters(self) -> dict[str, int]:
        """Totals that only grow. Other threads ask for them."""

    @property
    @abstractmethod
    def open_connections(self) -> int: ...

    @abstractmethod
    def warm_up(self) -> None:
        """Compile or load what `run` needs."""

    @abstractmethod
    def run(self, outlet: Outlet) -> bool:
        """Until the input ends or the sensor is stopped. False if some of a file was not counted."""

    def intake(self) -> tuple[int, int]:
        """The packets, lines and datagrams read, and those that were dropped for lack of room."""
        counters = self.counters()
        read = sum(counters.get(name, 0) for name in ("packets", "lines")) or counters.get("datagrams", 0)
        return read, counters.get("dropped_datagrams", 0) + sum(tap.drops for tap in self.taps)
