"""Writes verdicts as a response body."""

from collections.abc import Collection, Iterable, Iterator
from itertools import repeat
from typing import Any

import msgspec

from greywatch.records import ipc
from greywatch.records.reader import BATCH_ROWS
from greywatch.verdicts import Verdicts, rounded

JSON = b"application/json"
ARROW = ipc.MEDIA_TYPE.encode()


class Result(msgspec.Struct, gc=False, omit_defaults=True):
    """The verdict on one record."""

    label: str
    confidence: float
    probabilities: dict[str, float] | msgspec.UnsetType = msgspec.UNSET
    attributions: dict[str, float] | msgspec.UnsetType = msgspec.UNSET


class Answer(msgspec.Struct, gc=False):
    """One result for each record, in the order they were sent."""

    model: str
    results: list[Result]


def wants_arrow(accept: bytes) -> bool:
    """Whether Accept rates an Arrow stream at least as highly as JSON."""
    if b"arrow" not in accept:
        return False
    quality = {}
    for choice in accept.lower().replace(b" ", b"").split(b","):
        media_type, _, rest = choice.partition(b";")
        try:
            quality[media_type] = float(rest.partition(b"q=")[2].partition(b";")[0] or 1)
        except ValueError:
            continue
    return 0 < quality.get(ARROW, 0) >= quality.get(JSON, 0)


def as_arrow(model: str, verdicts: Verdicts, probabilities: bool) -> bytes:
    return ipc.write_stream(verdicts.to_arrow(probabilities).replace_schema_metadata({"model": model}))


def as_json(model: str, verdicts: Verdicts, probabilities: bool) -> bytes:
    if len(verdicts) <= BATCH_ROWS:
        return msgspec.json.encode(Answer(model, _results(verdicts, probabilities)))
    # A slice at a time: a million results as objects would take several times the memory of their text.
    starts = range(0, len(verdicts), BATCH_ROWS)
    slices = (_results(verdicts[start : start + BATCH_ROWS], probabilities) for start in starts)
    text = [msgspec.Raw(msgspec.json.encode(results)[1:-1]) for results in slices]
    return msgspec.json.encode({"model": model, "results": text})


def _results(verdicts: Verdicts, probabilities: bool) -> list[Result]:
    classes = verdicts.classes
    labels = map(classes.__getitem__, verdicts.labels.tolist())
    if not probabilities and not verdicts.attributions:
        return list(map(Result, labels, verdicts.confidence.tolist(), strict=True))
    shares = _named(classes, rounded(verdicts.probabilities).T if probabilities else ())
    attributions = _named(verdicts.attributions, verdicts.attributions.values())
    return list(map(Result, labels, verdicts.confidence.tolist(), shares, attributions, strict=False))


def _named(names: Collection[str], columns: Iterable[Any]) -> Iterator[dict[str, float] | msgspec.UnsetType]:
    """Each row as an object; with no columns, nothing for any row."""
    if not (lists := [column.tolist() for column in columns]):
        return repeat(msgspec.UNSET)
    return (dict(zip(names, row, strict=True)) for row in zip(*lists, strict=True))
