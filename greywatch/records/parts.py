"""Input comes in parts, so that memory stays flat. An error still counts from the start of the whole."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from greywatch.errors import RecordError

BATCH_ROWS = 16384


class Part(NamedTuple):
    load: Callable[[], Any]  # gives its records, as anything that has a length and slices
    place: Callable[[int], str] = lambda index: ""  # where the file has one of them, such as "line 7"


def ready(rows: Any) -> Part:
    return Part(lambda: rows)


def in_turn[Result](parts: Iterable[Part], work: Callable[[Any], Result]) -> Iterator[Result]:
    """The result of `work` on each batch of at most BATCH_ROWS records. An empty part is a batch too."""
    before = 0
    for part in parts:
        start = 0
        try:
            rows = part.load()
            for start in range(0, len(rows) or 1, BATCH_ROWS):
                yield work(rows if len(rows) <= BATCH_ROWS else rows[start : start + BATCH_ROWS])
        except RecordError as error:
            raise error.after(before + start, part.place(start + error.index)) from None
        before += len(rows)
        del rows  # so that the next part takes the same memory, which is still in the cache
