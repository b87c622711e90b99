"""Reads captures, whatever their container, as blocks of frames."""

import logging
from collections.abc import Callable, Iterator

import numpy as np

from greywatch.errors import FormatError
from greywatch.jit import Array
from greywatch_sensor.captures import pcap, pcapng
from greywatch_sensor.captures.container import Container, DamageError
from greywatch_sensor.decode.links import READABLE_LINKS
from greywatch_sensor.frames import FRAME, Frames
from greywatch_sensor.recognition import MAGIC_BYTES, PCAPNG_MAGIC, is_capture
from greywatch_sensor.sources import Paths, Source, sources_of

BLOCK_BYTES = 4 << 20
BLOCK_FRAMES = 1 << 16

_GLANCE_BYTES = 4096
_OTHER_FORMATS = {b"\x04\x22\x4d\x18": "LZ4", b"PK\x03\x04": "zip"}
# fmt: off
_LINK_NAMES = {
    6: "Token Ring", 10: "FDDI", 104: "Cisco HDLC", 105: "IEEE 802.11", 107: "Frame Relay", 117: "pflog",
    119: "802.11 Prism", 127: "802.11 radiotap", 187: "Bluetooth HCI", 189: "Linux USB", 192: "PPI",
    195: "IEEE 802.15.4", 197: "ERF", 201: "Bluetooth HCI", 220: "Linux USB", 227: "SocketCAN", 239: "NFLOG",
    249: "USBPcap", 252: "Wireshark PDU", 253: "Linux netlink", 258: "PKTAP",
}
# fmt: on
_IS_READABLE = np.zeros(1 << 16, np.bool_)
_IS_READABLE[list(READABLE_LINKS)] = True

log = logging.getLogger(__name__)


def read_frames(paths: Paths) -> Iterator[Frames]:
    """The frames of some captures, or of one open file, as one stream. "-" is standard input."""
    for source in sources_of(paths, first_time):
        yield from frames_in(source)


def frames_in(source: Source) -> Iterator[Frames]:
    return _check_links(_read(source, BLOCK_BYTES, log.warning), source.name)


def first_time(source: Source) -> int:
    return next((int(frames.index["time"][0]) for frames in _read(source, _GLANCE_BYTES, log.debug)), 0)


def describe_link(link: int) -> str:
    return f"link type {link}" + (f" ({_LINK_NAMES[link]})" if link in _LINK_NAMES else "")


def _check_links(blocks: Iterator[Frames], name: str) -> Iterator[Frames]:
    """Frames of an unknown link type are an error, unless the file has other interfaces worth reading."""
    unknown: set[int] = set()
    any_readable = False
    for frames in blocks:
        links = frames.index["link"]
        readable = _IS_READABLE[links]
        any_readable |= bool(readable.any())
        if not readable.all():
            unknown.update(np.unique(links[~readable]).tolist())
        yield frames
    kinds = ", ".join(map(describe_link, sorted(unknown)))
    if unknown and not any_readable:
        raise FormatError(
            f"{name}: cannot read {kinds}; capture on Ethernet, Linux cooked, loopback, PPP or raw IP"
        )
    if unknown:
        log.warning("%s: cannot read %s; those frames are counted as undecodable", name, kinds)


def _read(source: Source, block_bytes: int, warn: Callable[..., None]) -> Iterator[Frames]:
    container = _container(source.head(MAGIC_BYTES), source.name)
    data = source.extend(np.zeros(0, np.uint8), block_bytes, 0)
    passed = packets = 0
    while True:
        at = 0
        try:
            for at, frames in _walk(container, data):  # noqa: B007
                if len(frames.index):
                    packets += len(frames.index)
                    yield frames
        except DamageError as damage:
            where = f"byte {passed + at:,}, after {packets:,} packets"
            raise FormatError(f"{source.name} is damaged at {where}: {damage}") from None
        passed += at
        rest = data[at:]
        # A record longer than a block doubles the read, so that it is not copied over and over.
        data = source.extend(rest, max(block_bytes, len(rest)), len(rest) // 8 + 1)
        if len(data) == len(rest):
            break
    if source.damage:
        raise FormatError(f"{source.name} is damaged after {packets:,} packets: {source.damage}")
    if not passed:
        raise FormatError(f"{source.name} is cut off inside its file header")
    if len(rest) or source.cut_off:
        warn("%s is cut off: read the %s whole packets that it holds", source.name, f"{packets:,}")


def _walk(container: Container, data: Array) -> Iterator[tuple[int, Frames]]:
    at = 0
    index = np.empty(0, FRAME)
    while True:
        if not len(index):
            index = np.empty(min(BLOCK_FRAMES, len(data) // 16 + 1), FRAME)
        reached, count = container.walk(data, at, index)
        if reached == at:
            return
        at = reached
        yield at, Frames(data, index[:count])
        index = index[count:]


def _container(head: bytes, name: str) -> Container:
    if is_capture(head):
        return pcapng.Pcapng() if head[:4] == PCAPNG_MAGIC else pcap.Pcap()
    raise unknown_format(head, name, "a pcap or pcapng capture")


def unknown_format(head: bytes, name: str, expected: str) -> FormatError:
    if not head:
        return FormatError(f"{name} is empty, so it is not {expected}")
    if head[:4] in _OTHER_FORMATS:
        return FormatError(f"{name} is packed with {_OTHER_FORMATS[head[:4]]}; unpack it first")
    start = head[:16].decode("latin-1").partition("\n")[0].strip()
    if start and start.isascii() and start.isprintable():
        return FormatError(f'{name} is not {expected}: it starts with "{start}"; `classify` reads records')
    return FormatError(f"{name} is not {expected}: it starts with the bytes {head[:8].hex(' ')}")
