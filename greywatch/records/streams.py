"""Opens record files, compressed or not, and cuts text into blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from greywatch.errors import FormatError, GreywatchError, LimitError, RecordError

BOM = b"\xef\xbb\xbf"
HEAD_BYTES = 1 << 16
BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
FAULTS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
ZIP_MAGIC = b"PK\x03\x04"
WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # Excel's, and OpenDocument's

DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes read and put back, since pipes cannot seek. A fault waits its turn."""

    def __init__(self, stream: Any) -> None:
        self.head, self._rest, self._fault = b"", stream, None
        try:
            while len(self.head) < HEAD_BYTES and (chunk := stream.read1(HEAD_BYTES - len(self.head))):
                self.head += chunk
        except FAULTS as fault:
            if not self.head:
                raise
            self._fault = fault
        self._head = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (content := self._head.read(len(buffer))):
            if self._fault:
                raise self._fault
            content = self._rest.read1(len(buffer))
        buffer[: len(content)] = content
        return len(content)


def _peek(stream: BinaryIO) -> tuple[bytes, BinaryIO]:
    rejoined = _Rejoined(stream)
    return rejoined.head, cast(BinaryIO, io.BufferedReader(rejoined))


def unpacked(file: BinaryIO) -> tuple[bytes, BinaryIO]:
    """The first bytes of a file's content, and all of it. Reading it may raise one of FAULTS."""
    head, stream = _peek(file)
    if opener := next((opener for magic, opener in DECOMPRESSORS.items() if head.startswith(magic)), None):
        return _peek(opener(stream))
    if file.seekable():
        file.seek(-len(head), io.SEEK_CUR)
        stream = file
    if head.startswith(ZIP_MAGIC):
        stream = stream if stream.seekable() else io.BytesIO(stream.read())
        if member := _only_member(stream):
            return _peek(member)
        stream.seek(0)
    return head, stream


def _only_member(archive: BinaryIO) -> Any:
    """The file in a zip archive, opened; None if the archive is a workbook."""
    try:
        zipped = zipfile.ZipFile(archive)
        if WORKBOOK_MEMBERS.intersection(zipped.namelist()):
            return None
        members = [
            member
            for member in zipped.infolist()
            if not member.filename.endswith(("/", ".DS_Store"))
            and not member.filename.startswith("__MACOSX/")
        ]
        if len(members) != 1:
            raise FormatError(f"the zip archive holds {len(members)} files; unpack it, and give one")
        # zipfile inflates the other methods with no bound on the memory that one read takes.
        if members[0].flag_bits & 1 or members[0].compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            raise FormatError("the zip archive has a password or an unusual compression; unpack it first")
        return zipped.open(members[0])
    except (NotImplementedError, ValueError, OverflowError) as error:
        raise zipfile.BadZipFile(error) from None


@contextmanager
def open_file(path: Path) -> Iterator[tuple[bytes, BinaryIO]]:
    """The first bytes of a file's content, and all of it. "-" is standard input. Errors name the file."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            yield unpacked(file)
    except (RecordError, FormatError, LimitError) as error:
        raise GreywatchError(f"{name}: {error}") from error
    except BrokenPipeError:
        raise
    except FAULTS as error:
        raise FormatError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from error


def line_blocks(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """At least one block of whole lines, each with the number of its first."""
    return _numbered(b"".join(pieces).removeprefix(BOM) for pieces in _pieces(stream, None))


def row_blocks(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The same for CSV: valid UTF-8 with LF line ends. A line break between double quotes ends no block."""
    text = io.TextIOWrapper(stream, "utf-8", errors="replace")
    try:
        # Files joined end to end have a byte order mark each.
        yield from _numbered("".join(pieces).replace("\ufeff", "").encode() for pieces in _pieces(text, '"'))
    finally:
        if not text.closed:
            text.detach()  # or it would close the caller's stream


def _numbered(blocks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    number = 1
    for block in blocks:
        yield number, block
        number += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _pieces[Text: (bytes, str)](stream: IO[Text], quote: Text | None) -> Iterator[list[Text]]:
    start = stream.read(BLOCK_BYTES)
    while True:
        pieces, spare = [start], MAX_LINE_BYTES
        quotes = start.count(quote) if quote and quote in start else 0
        while line := stream.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES:
                raise LimitError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB")
            pieces.append(line)
            spare -= len(line)
            quotes += line.count(quote) if quote else 0
            if quotes % 2 == 0 or spare < 0:  # a lone quote within a cell is only text
                break
        yield pieces
        if not (start := stream.read(BLOCK_BYTES)):
            return
