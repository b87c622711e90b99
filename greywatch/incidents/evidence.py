"""What is known of some alerts, in bounded room. Evidence adds up to the same in any order and any grouping.

Only `flows` is a sum, and it takes each flow's first report in a class. All else is a minimum, a maximum or a
union, which takes every report and is unchanged by a repeat.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, repeat
from operator import or_

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from greywatch.incidents import sketches
from greywatch.incidents.addresses import to_bytes
from greywatch.incidents.alerts import CATEGORIES, PEAKS, PORTS, VALUES, Alerts, Judged, Trait
from greywatch.incidents.runs import starts_of
from greywatch.incidents.sketches import Count, Hashes, hashed

SAMPLES = 64  # more than any class needs for an incident, so that the weight of a few flows is exact
PICTURES = 8  # the first samples keep their images
LARGEST_COUNT = 2.0**53
SKETCHES = ("sources", "targets", "ports", "accepting")


class Sample(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A flow's most confident report. The flows with the smallest keys are kept, which is a fair draw."""

    key: int
    confidence: float
    revision: int
    first: int
    source: bytes
    target: bytes
    traits: int
    classes: int  # a bit for each class that one of its reports was judged
    src_port: int
    dst_port: int
    protocol: str | None
    port_use: str | None
    opening: str | None
    outcome: str | None
    drawn_by: bytes
    picture: bytes  # the image's bytes, or none


class Evidence(msgspec.Struct, frozen=True, array_like=True, gc=False):
    flows: int
    first: int
    last: int
    traits: int
    peaks: tuple[int, ...]
    sketches: tuple[bytes, ...]
    samples: list[Sample]

    def peak(self, name: str) -> int:
        return self.peaks[PEAKS.index(name)]

    def distinct(self, name: str) -> Count:
        return sketches.count_of(self.sketches[SKETCHES.index(name)])

    def distinct_flows(self) -> Count:
        """A flow that was judged two classes is in `flows` twice. The samples tell how many were."""
        counted = sum(sample.classes.bit_count() for sample in self.samples)
        exact = counted in (len(self.samples), self.flows)
        return Count(round(self.flows * len(self.samples) / counted), exact)

    def share(self, trait: Trait) -> float:
        bit = trait.value
        return sum(bool(sample.traits & bit) for sample in self.samples) / len(self.samples)


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Evidence).decode


def add_up(parts: Sequence[Evidence]) -> Evidence:
    if len(parts) == 1:
        return parts[0]
    return Evidence(
        flows=sum(part.flows for part in parts),
        first=min(part.first for part in parts),
        last=max(part.last for part in parts),
        traits=reduce(or_, (part.traits for part in parts)),
        peaks=tuple(map(max, zip(*(part.peaks for part in parts), strict=True))),
        sketches=tuple(map(sketches.union, zip(*(part.sketches for part in parts), strict=True))),
        samples=_fairest([sample for part in parts for sample in part.samples]),
    )


def _fairest(samples: list[Sample]) -> list[Sample]:
    kept: list[Sample] = []
    for sample in sorted(samples, key=lambda sample: (sample.key, -sample.confidence, -sample.revision)):
        if kept and kept[-1].key == sample.key:
            kept[-1] = replace(kept[-1], classes=kept[-1].classes | sample.classes)
        elif len(kept) == SAMPLES:
            break
        else:
            kept.append(replace(sample, picture=b"") if sample.picture and len(kept) >= PICTURES else sample)
    return kept


def gather(
    judged: Judged, alerts: Alerts, fresh: NDArray[np.bool_], cells: NDArray[np.int32]
) -> list[Evidence]:
    """The evidence of each cell. `cells` numbers them from 0; `fresh` marks the alerts that count a flow."""
    is_ordered = (cells[1:] >= cells[:-1]).all()
    order = slice(None) if is_ordered else np.argsort(cells, kind="stable")
    starts = starts_of(cells[order])
    peaks = np.fmax.reduceat(alerts.peaks[order], starts)
    source, target = hashed(*alerts.source.T), hashed(*alerts.target.T)
    port = hashed(alerts.detail("protocol") << 17 | alerts.detail("dst_port") + 1)
    accepted, has_port = alerts.have(Trait.ACCEPTED), alerts.detail("dst_port") > 0
    distinct = (
        (cells, source),
        (cells, target),
        (cells[has_port], port[has_port]),
        (cells[accepted], hashed(target[accepted], port[accepted])),
    )
    # Not the flow's id, which differs from one reading of a capture to the next.
    keys = hashed(alerts.first, source, target, port ^ alerts.detail("src_port").astype(np.uint64))
    return list(
        map(
            Evidence,
            np.add.reduceat(fresh[order], starts, dtype=np.int64).tolist(),
            np.minimum.reduceat(alerts.first[order], starts).tolist(),
            np.maximum.reduceat(alerts.last[order], starts).tolist(),
            np.bitwise_or.reduceat(alerts.traits[order], starts).tolist(),
            map(tuple, np.rint(np.fmin(np.fmax(peaks, 0), LARGEST_COUNT)).astype(np.int64).tolist()),
            zip(*(sketches.sketches(*rows, len(starts)) for rows in distinct), strict=True),
            _samples(judged, alerts, keys, cells, len(starts)),
            strict=False,
        )
    )


def _samples(
    judged: Judged, alerts: Alerts, keys: Hashes, cells: NDArray[np.int32], count: int
) -> list[list[Sample]]:
    words = sketches.tagged(cells, keys)
    ordered, bounds = sketches.by_cell(words, count)
    sizes = np.minimum(np.diff(bounds), SAMPLES)
    rows = np.flatnonzero(words <= ordered[bounds[:-1] + sizes - 1].take(cells))
    rows = rows[np.lexsort((-alerts.revision[rows], -alerts.confidence[rows], words[rows]))]
    rows = rows[starts_of(words[rows])]
    chosen, ends = alerts[rows], np.cumsum([0, *sizes])

    pictures = [b""] * len(rows)
    if judged.images is not None:
        for place in np.flatnonzero(np.arange(len(rows)) - ends[:-1].repeat(sizes) < PICTURES).tolist():
            pictures[place] = judged.images[chosen.rows[place]].tobytes()
    samples = list(
        map(
            Sample,
            *(column.tolist() for column in (keys[rows], chosen.confidence, chosen.revision, chosen.first)),
            to_bytes(chosen.source),
            to_bytes(chosen.target),
            chosen.traits.tolist(),
            (1 << chosen.labels % 63).tolist(),
            *(chosen.detail(name).tolist() for name in PORTS),
            *(np.array([None, *VALUES[name]])[chosen.detail(name)].tolist() for name in CATEGORIES),
            repeat(judged.drawn_by),
            pictures,
        )
    )
    return [samples[start:end] for start, end in pairwise(ends.tolist())]
