"""Many connections, written at once as one dialogue.

Any argument may be one value or one for each connection.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from greywatch.jit import Array
from greywatch_sensor.packets import ACK, FIN, ICMP, PSH, RST, SYN, TCP
from greywatch_training.traffic.wire import ECHO, ECHO_REPLY, PACKET, UNREACHABLE

if TYPE_CHECKING:
    from greywatch_training.traffic.episode import Episode

Each = Any  # a number, or an array with one for each connection

FLOW = np.dtype(
    [("now", np.float64), ("rtt", np.float64)]
    + [(name, np.uint32) for name in ("src", "dst", "src_sequence", "dst_sequence")]
    + [("src_port", np.uint16), ("dst_port", np.uint16), ("protocol", np.uint8)],
    align=True,
)

SEGMENT = 1448
OFFLOADED_SEGMENT = 60_000
PLAIN_SEGMENTS = 12  # past these, a transfer goes on in the large segments that offloading cards show
TURNAROUND = 5e-5


class Flows:
    """Each connection has its own clock, which every verb moves on."""

    def __init__(self, episode: Episode, rows: Array) -> None:
        self._episode, self._rng, self.rows = episode, episode.rng, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Flows:
        return Flows(self._episode, self.rows[chosen].copy())

    def some(self, chance: Each) -> Flows:
        """Takes a random share away, to go its own way."""
        chosen = self._rng.random(len(self)) < chance
        taken, self.rows = self[chosen], self.rows[~chosen]
        return taken

    def vary(self, low: float, high: float) -> Array:
        """A value for each connection, even over the orders of magnitude."""
        return np.asarray(self._episode.between(low, high, len(self)))

    def wait(self, seconds: Each) -> Self:
        self.rows["now"] += seconds
        return self

    def every(self, gap: Each, count: Each) -> Flows:
        """Copies that are `gap` apart, to send a train of packets with one verb. These move on past them."""
        counts = np.broadcast_to(count, len(self)).astype(np.int64)
        copies = Flows(self._episode, self.rows.repeat(counts))
        copies.wait(np.broadcast_to(gap, len(self)).repeat(counts) * _places(counts))
        self.wait(gap * counts)
        return copies

    def ask(self, flags: Each = 0, size: Each = 0, text: bytes = b"", **fields: Each) -> Self:
        self.wait(TURNAROUND)._send("src", "dst", flags, len(text) or size, text, fields)
        return self

    def answer(self, flags: Each = 0, size: Each = 0, text: bytes = b"") -> Self:
        self.wait(self.rows["rtt"])._send("dst", "src", flags, len(text) or size, text, {})
        return self

    def bounce(self, error: int = UNREACHABLE, reporter: Each = None) -> Self:
        """An ICMP error about the last packet asked, from the target or a router on the way."""
        packets = self.wait(self.rows["rtt"])._packets("src", "dst")
        packets["error"], packets["reporter"] = error, self.rows["dst"] if reporter is None else reporter
        self._episode.add(packets, reply=True)
        return self

    def connect(self) -> Self:
        return self.ask(SYN).answer(SYN | ACK).ask(ACK)

    def retry(self, tries: int) -> Self:
        """A SYN that nobody answers, sent again after 1, 2, 4... seconds."""
        for attempt in range(tries):
            self.ask(SYN).wait(2**attempt)
            self.rows["src_sequence"] -= 1
        return self

    def refuse(self) -> Self:
        return self.ask(SYN).answer(RST | ACK)

    def say(self, text: bytes) -> Self:
        return self.ask(PSH | ACK, text=text)

    def hear(self, text: bytes) -> Self:
        return self.answer(PSH | ACK, text=text)

    def upload(self, size: Each, seconds: Each = 0.0) -> Self:
        return self._transfer("src", Flows.ask, Flows.answer, size, seconds)

    def download(self, size: Each, seconds: Each = 0.0) -> Self:
        return self._transfer("dst", Flows.answer, Flows.ask, size, seconds).wait(self.rows["rtt"])

    def exchange(self, request: Each, response: Each, seconds: Each = 0.0) -> Self:
        return self.upload(request).download(response, seconds)

    def secure(self) -> Self:
        """A TLS handshake, with the sizes of one client and one server."""
        between = self._episode.between
        return self.exchange(between(200, 2000), between(150, 6000)).upload(between(60, 130))

    def close(self, resets: float | None = None) -> None:
        """Either end may start the close, and some clients just reset."""
        self.some(self._rng.choice([0, 0.1, 0.9]) if resets is None else resets).ask(RST | ACK)
        self.some(self._rng.random()).answer(FIN | ACK).ask(FIN | ACK).answer(ACK)
        self.ask(FIN | ACK).answer(FIN | ACK).ask(ACK)

    def _transfer(
        self, side: str, send: Callable[..., Any], acknowledge: Callable[..., Any], size: Each, seconds: Each
    ) -> Self:
        sizes = np.broadcast_to(size, len(self)).astype(np.int64).clip(min=1)
        counts = np.minimum(-(-sizes // SEGMENT), PLAIN_SEGMENTS + sizes // OFFLOADED_SEGMENT)
        each, places = (sizes // counts).repeat(counts), _places(counts)
        segments = self.every(seconds / counts + TURNAROUND, counts)
        segments.rows[f"{side}_sequence"] += (each * places).astype(np.uint32)
        send(segments, PSH | ACK, each)
        acknowledge(segments[places % 2 == 1], ACK)
        self.rows[f"{side}_sequence"] += (sizes // counts * counts).astype(np.uint32)
        return self

    def _packets(self, sender: str, receiver: str) -> Array:
        rows, packets = self.rows, np.zeros(len(self), PACKET)
        packets["time"], packets["protocol"] = rows["now"], rows["protocol"]
        packets["src"], packets["src_port"] = rows[sender], rows[f"{sender}_port"]
        packets["dst"], packets["dst_port"] = rows[receiver], rows[f"{receiver}_port"]
        packets["sequence"], packets["acknowledged"] = (
            rows[f"{sender}_sequence"],
            rows[f"{receiver}_sequence"],
        )
        packets["ip_id"] = self._rng.integers(1 << 16, size=len(self), dtype=np.uint16)
        return packets

    def _send(
        self, sender: str, receiver: str, flags: Each, size: Each, text: bytes, fields: dict[str, Each]
    ) -> None:
        if not len(self):
            return
        packets = self._packets(sender, receiver)
        packets["flags"], packets["size"], packets["text"] = flags, size, self._episode.scene.place_of(text)
        for name, value in fields.items():
            packets[name] = value
        protocol = self.rows["protocol"][0]
        if protocol == TCP:
            self.rows[f"{sender}_sequence"] += packets["size"] + (packets["flags"] & (SYN | FIN) != 0)
        elif protocol == ICMP and sender == "dst":  # a reply keeps the identifier, and has its own type
            kinds = self.rows["dst_port"]
            packets["src_port"], packets["dst_port"] = (
                self.rows["src_port"],
                np.where(kinds == ECHO, ECHO_REPLY, kinds + 1),
            )
        self._episode.add(packets, reply=sender == "dst")


def _places(counts: Array) -> Array:
    """0, 1, ... within each of the runs that `repeat(counts)` makes."""
    return np.asarray(np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts))
