"""Reads the blocks of a TPACKET_V3 ring, laid out as in <linux/if_packet.h>. The kernel is trusted."""

import numpy as np
from numpy.typing import NDArray

from greywatch.jit import inline, jit
from greywatch_sensor.live.tap import LINKTYPE_ETHERNET

# struct tpacket_block_desc, in 32-bit words
BLOCK_STATUS, BLOCK_PACKETS, BLOCK_FIRST = 2, 3, 4
# struct tpacket3_hdr, in 32-bit words
NEXT, SECONDS, NANOSECONDS, CAPTURED, LENGTH, STATUS, VLAN_TCI = 0, 1, 2, 3, 4, 5, 8
# struct tpacket3_hdr, in 16-bit words
MAC, NET, VLAN_TPID = 12, 13, 18

STATUS_KERNEL = 0
STATUS_USER = 1
STATUS_VLAN_VALID = 1 << 4
STATUS_VLAN_TPID_VALID = 1 << 6

TAG_BYTES = 4
ADDRESS_BYTES = 12
DOT1Q = 0x8100


@jit
def index_block(ring: NDArray[np.uint8], block: int, link: int, index: NDArray[np.void]) -> int:
    """Describe the frames of the block at byte `block` in `index`, and say how many there are."""
    words, halves = ring.view(np.uint32), ring.view(np.uint16)
    count = np.int64(words[block // 4 + BLOCK_PACKETS])
    at = block + np.int64(words[block // 4 + BLOCK_FIRST])
    for number in range(count):
        word, half = at // 4, at // 2
        start = np.int64(halves[half + MAC])
        if link != LINKTYPE_ETHERNET:
            cut = np.int64(halves[half + NET]) - start  # whatever header the device has before IP's
        elif words[word + STATUS] & STATUS_VLAN_VALID:
            tpid = halves[half + VLAN_TPID] if words[word + STATUS] & STATUS_VLAN_TPID_VALID else DOT1Q
            _restore_tag(ring, at + start, np.int64(tpid), np.int64(words[word + VLAN_TCI]))
            cut = np.int64(-TAG_BYTES)
        else:
            cut = np.int64(0)
        frame = index[number]
        frame["offset"] = at + start + cut
        frame["captured"] = max(words[word + CAPTURED] - cut, 0)
        frame["length"] = max(words[word + LENGTH] - cut, 0)
        frame["time"] = np.int64(words[word + SECONDS]) * 1_000_000_000 + words[word + NANOSECONDS]
        frame["link"] = link
        at += np.int64(words[word + NEXT])
    return int(count)


@inline
def _restore_tag(ring: NDArray[np.uint8], start: np.int64, tpid: np.int64, tci: np.int64) -> None:
    """The kernel reports the outer VLAN tag beside the frame. PACKET_RESERVE left room to put it back."""
    for byte in range(start, start + ADDRESS_BYTES):
        ring[byte - TAG_BYTES] = ring[byte]
    tag = start + ADDRESS_BYTES - TAG_BYTES
    ring[tag], ring[tag + 1] = tpid >> 8, tpid & 0xFF
    ring[tag + 2], ring[tag + 3] = tci >> 8 & 0xFF, tci & 0xFF
