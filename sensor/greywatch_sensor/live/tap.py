"""What every way of listening on one interface offers, and the errors they share."""

import sys
from pathlib import Path
from typing import Protocol

from greywatch.errors import GreywatchError
from greywatch_sensor.frames import Frames

LINKTYPE_ETHERNET = 1
LINKTYPE_RAW = 101


class Tap(Protocol):
    name: str
    up: bool
    drops: int  # packets the kernel had no room for, as of the last `check`
    settled: int  # every frame up to this time, in nanoseconds since the epoch, has been handed out

    def read(self) -> Frames | None:
        """What has arrived, valid until the next call; None at once when there is nothing."""

    def wait(self, seconds: float) -> None:
        """Idle for at most this long."""

    def check(self) -> None:
        """Update `up` and `drops`, and take up an interface that has come back."""

    def close(self) -> None: ...


def not_permitted(name: str) -> GreywatchError:
    if sys.platform == "linux":
        fix = (
            f"run `sudo {Path(sys.executable).with_name('greywatch')} sensor ...`, or grant only CAP_NET_RAW "
            "(systemd: AmbientCapabilities=CAP_NET_RAW; Docker: --cap-add NET_RAW, with the image's "
            "`greywatch-sensor` as the command, which hands it to a user other than root)"
        )
    elif sys.platform == "win32":
        fix = "install Npcap and run the sensor as an administrator"
    else:
        fix = "run the sensor with sudo, or give your user access to /dev/bpf*"
    return GreywatchError(f"no permission to capture on {name}: {fix}")


def bad_filter(name: str, expression: str, problem: object) -> GreywatchError:
    return GreywatchError(
        f"--filter {expression!r} cannot be used on {name}: {problem}; `man pcap-filter` has the syntax"
    )
