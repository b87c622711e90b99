"""Damages bytes, text and decoded JSON."""

import re
import struct
from random import Random
from typing import Any

EDGES = (0, 1, 4, 5, 6, 8, 17, 20, 41, 43, 44, 47, 0x45, 0x4F, 0x60, 0x7F, 0x80, 0xF0, 0xFA, 0xFF)
WORDS = (
    *b"- -1 -0 0 1 0.5 1e999 1e-999 1e39 nan -inf null true [] {} [[1]] :: ::ffff:1.2.3.4 1.2.3 0x50".split(),
    *b"65536 4294967296 9223372036854775807 9223372036854775808 -9223372036854775809 1e18".split(),
    *b"1,5 1.234,5 12% ? #N/A # @data \\ \\ud800 \\u0000 \\x00 ' (empty)".split(),
    *b"0000-00-00T00:00:00Z 9999-12-31T23:59:60+24:00 2262-04-12 1677-01-01T00:00:00Z 1/2/2020".split(),
    *(b"", b" ", b'"', b'""', b"\0", b"\r", b"\n", b"\xff", b"\xef\xbb\xbf", "٣²İ\u2028".encode()),
    *(b"9" * 30, b"9" * 5000, b"[" * 3000, b"\n#fields\t", b"\n#separator "),
)
VALUES = (
    *(None, True, 0, -1, 1, 255, 256, 70_000, 2**31, 2**63, -(2**63), 0.5, 1e300),
    *("", "x", "\0", "../x", "é" * 300, [], [0], [""], [[]], {}, {"": 0}),
)
SEPARATORS = re.compile(rb'(": ?|[\t\n",;{}<>= ])')


def mutate(original: bytes, random: Random, reach: int) -> bytes:
    data = bytearray(original)
    for _ in range(random.choice((0, 1, 1, 2, 4))):
        at = random.randrange(min(len(data), reach) or 1)
        match random.randrange(6):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + random.choice((1, 2, 4, 8))]
            case 2:
                data[at:at] = data[max(at - random.choice((4, 8, 20)), 0) : at] * random.choice((1, 2, 40))
            case 3:
                data[at : at + 4] = struct.pack(
                    random.choice("<>") + "I", random.choice((0, 12, 2**31, 2**32 - 1))
                )
            case _:
                data[at : at + 1] = bytes([random.choice((*EDGES, random.randrange(256)))])
    return bytes(data)


def mutate_text(original: bytes, random: Random) -> bytes:
    """Changes whole words and lines, which leaves more of the syntax standing than `mutate` does."""
    pieces = SEPARATORS.split(original)
    words = [at for at in range(0, len(pieces), 2) if pieces[at]] or [0]
    for _ in range(random.choice((0, 1, 1, 2, 10))):
        choices = random.choices((WORDS, pieces, [_numeral(random)]), (5, 2, 3))[0]
        pieces[random.choice(words)] = random.choice(choices)
    lines = b"".join(pieces).splitlines(keepends=True) or [b""]
    for _ in range(random.choice((0, 0, 0, 1, 3))):
        at = random.randrange(len(lines))
        lines[at] = random.choice((b"", lines[at] * 2, random.choice(lines) + lines[at]))
    text = b"".join(lines)
    return mutate(text, random, len(text)) if random.random() < 0.3 else text


def _numeral(random: Random) -> bytes:
    def digits(*lengths: int) -> str:
        return "".join(random.choices("00123456789", k=random.choice(lengths)))

    sign, whole = random.choice(("", "", "", "", "-", "+")), random.choice(("0", digits(0, 1, 2, 9, 16, 19)))
    fraction = random.choice(("", "." + digits(0, 1, 2, 15, 17, 25)))
    exponent = random.choice(("", "", random.choice(("e", "E+", "e-")) + digits(0, 1, 1, 2, 4)))
    return (sign + whole + fraction + exponent).encode()


def mutate_tree(node: Any, random: Random) -> Any:
    """A copy with one value, somewhere in it, replaced, dropped or repeated."""
    if not isinstance(node, dict | list) or not node or random.random() < 0.1:
        return random.choice(VALUES)
    copy = node.copy()
    key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
    match random.randrange(10):
        case 0:
            del copy[key]
        case 1 if isinstance(copy, list):
            copy.append(copy[key])
        case _:
            copy[key] = mutate_tree(copy[key], random)
    return copy
