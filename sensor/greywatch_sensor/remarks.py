"""What is said of the input: warnings, of which there may be no end, and a line that sums it up."""

import logging
import time
from collections.abc import Mapping

AT_ONCE = 5
EVERY_SECONDS = 60

# For each counter, its noun and what follows that.
_READ = {
    "packets": ("packet", ""),
    "lines": ("line", ""),
    "datagrams": ("NetFlow datagram", ""),
    "flow_records": ("flow record", ""),
}
_SET_ASIDE = {
    "non_ip": ("packet", " not IP"),
    "undecodable": ("undecodable packet", ""),
    "duplicates": ("duplicate", ""),
    "ignored": ("ignored packet", ""),
    "wild_timestamps": ("wild timestamp", ""),
    "evictions": ("connection", " ended early for lack of room"),
    "bad_lines": ("bad line", " skipped"),
    "bad_datagrams": ("bad datagram", ""),
    "refused_datagrams": ("datagram", " from other senders"),
    "dropped_datagrams": ("datagram", " dropped"),
    "sets_without_template": ("data set", " with no template"),
    "unusable_records": ("unusable record", ""),
    "copied_records": ("record", " told twice"),
    "late_records": ("late record", ""),
}

log = logging.getLogger(__name__)


class Remarks:
    """Logs a few a minute. While `held`, they wait, since an error may yet say the same in one line."""

    def __init__(self, *, held: bool = False) -> None:
        self.first = ""
        self._held: list[str] | None = [] if held else None
        self._since, self._made = time.monotonic(), 0

    def add(self, remark: str) -> None:
        self.first = self.first or remark
        if time.monotonic() - self._since > EVERY_SECONDS:
            self._since, self._made = time.monotonic(), 0
        self._made += 1
        if self._made > AT_ONCE:
            return
        if self._held is None:
            log.warning("%s", remark)
        elif len(self._held) < AT_ONCE:
            self._held.append(remark)

    def release(self) -> None:
        held, self._held = self._held or [], None
        for remark in held:
            log.warning("%s", remark)


def counted(number: int, noun: str, rest: str = "") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}{rest}"


def summary_of(counters: Mapping[str, int]) -> str:
    read, aside = (
        [counted(counters[name], *words) for name, words in table.items() if counters.get(name)]
        for table in (_READ, _SET_ASIDE)
    )
    return "; ".join([", ".join([*read, counted(counters.get("connections", 0), "connection")]), *aside])
