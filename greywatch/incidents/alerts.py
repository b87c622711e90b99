"""The records judged an attack, as the columns that the rules read. The allow-list is enforced here alone."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntFlag, auto
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from greywatch.encoding import Images
from greywatch.incidents.addresses import UNNAMED, Words, parse, to_words
from greywatch.incidents.classes import CROWD, DOS, FLOOD_PACKETS, kind_of
from greywatch.incidents.policy import Policy
from greywatch.records.arrays import from_numpy, to_numpy
from greywatch.records.notes import ADDRESSES, NOTES
from greywatch.verdicts import Verdicts

SECOND = 10**6  # times are microseconds since 1970
LONGEST_FLOW = 86400  # seconds; a wild duration must not hold an incident open for ever
STALLED_FLOWS = 5
ABSENT = np.array([np.nan])

PEAKS = ("packets", "ports", "hosts", "logins")
PORTS, CATEGORIES = ("src_port", "dst_port"), ("protocol", "port_use", "opening", "outcome")
DETAILS = PORTS + CATEGORIES
VALUES = {field.name: field.values for field in NOTES}

Mask = NDArray[np.bool_]


class Trait(IntFlag):
    """What a report shows. Evidence has every trait that one of its reports has."""

    FROM_HOME = auto()
    TO_HOME = auto()
    REVERSED = auto()
    UNPROMPTED = auto()  # it opens with something other than a reply
    STATED = auto()  # the record says whether the target said yes
    ACCEPTED = auto()  # the target said yes
    TALKED = auto()  # data went both ways, or the record does not say
    FRAGMENTS = auto()
    LAND = auto()
    DECISIVE = auto()  # an incident by itself
    STALLED = auto()
    SHARED = auto()  # most of the refused logins at its service are other senders'
    ROOT = auto()


@dataclass(frozen=True)
class Alerts:
    """`source` is the attacker and `target` the victim, whichever of them originated the connection."""

    rows: NDArray[np.intp]  # places in the batch
    labels: NDArray[np.intp]
    confidence: NDArray[np.float64]
    revision: NDArray[np.int64]
    first: NDArray[np.int64]
    last: NDArray[np.int64]
    source: Words
    target: Words
    traits: NDArray[np.int16]
    details: NDArray[np.int32]  # [alert, DETAILS]: a port or -1, a category's code or 0
    peaks: NDArray[np.float64]  # [alert, PEAKS]: as the record has them, or NaN

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> Alerts:
        return replace(self, **{field.name: getattr(self, field.name)[which] for field in fields(self)})

    def detail(self, name: str) -> NDArray[np.int32]:
        return self.details[:, DETAILS.index(name)]

    def have(self, trait: Trait) -> Mask:
        return np.asarray(self.traits & trait.value != 0)


@dataclass(frozen=True)
class Judged:
    """A batch and what a model made of it. `context` is the reader's, with its notes, or a meter's own."""

    context: pa.RecordBatch
    verdicts: Verdicts
    normal_class: str
    images: Images | None = None
    drawn_by: bytes = b""  # tells this model's images from another's

    @classmethod
    def join(cls, parts: list[Judged]) -> Judged:
        """Batches that have the same columns, as one."""
        if len(parts) == 1:
            return parts[0]
        images = [part.images for part in parts if part.images is not None]
        return replace(
            parts[0],
            context=pa.concat_batches([part.context for part in parts]),
            verdicts=Verdicts.join([part.verdicts for part in parts]),
            images=np.concatenate(images) if len(images) == len(parts) else None,
        )

    def flagged(self) -> Mask:
        """The rows that are judged an attack and have an address."""
        attacks = self.verdicts.are_attacks(self.normal_class)
        if not attacks.any():
            return attacks
        addressed = np.zeros(len(attacks), bool)
        for name in ADDRESSES:
            if name in self.context.schema.names and not addressed.all():
                column = self.context[name]
                addressed |= to_numpy(column.is_valid(), np.uint8).view(bool) if column.null_count else True
        return addressed & attacks

    def alerts(self, rows: NDArray[np.intp], policy: Policy, now: int) -> tuple[Alerts, NDArray[np.intp]]:
        """The alerts among these flagged rows, and the rows that the allow-list suppresses.

        A record with no `ts` happened at `now`, in seconds since 1970.
        """
        context = self.context if len(rows) == len(self.context) else self.context.take(from_numpy(rows))
        alerts = _alerts(_Columns(context), rows, self.verdicts, policy, now)
        allowed = np.zeros(len(rows), bool)
        for allowance in policy.allowances:
            ends = alerts.source, alerts.target
            allowed |= allowance.matches(
                self.verdicts.classes, alerts.labels, ends, alerts.detail("dst_port")
            )
        return alerts[~allowed] if allowed.any() else alerts, rows[allowed]


class _Columns:
    """A column that is absent is one value, which NumPy spreads over the rows at no cost."""

    def __init__(self, context: pa.RecordBatch) -> None:
        self._columns = dict(zip(context.schema.names, context.columns, strict=True))
        self._rows = len(context)
        self._codes: dict[tuple[str, ...], NDArray[np.int8]] = {}

    def integers(self, name: str, otherwise: int) -> NDArray[np.int64]:
        if name not in self._columns:
            return np.full(self._rows, otherwise)
        return to_numpy(self._columns[name], np.int64, null=otherwise)

    def numbers(self, *names: str) -> NDArray[np.float64]:
        """From the first of these columns that a row has, or NaN."""
        found = [self._numbers(name) for name in names if name in self._columns]
        return reduce(lambda first, second: np.where(np.isnan(first), second, first), found or [ABSENT])

    def _numbers(self, name: str) -> NDArray[np.float64]:
        column = self._columns[name]
        if not pa.types.is_dictionary(column.type):
            return to_numpy(column, np.float64, np.nan)
        known = {value: code for code, value in enumerate(VALUES[name], 1)}
        codes = np.array([*(known.get(value, 0) for value in column.dictionary.to_pylist()), np.nan])
        return codes.take(to_numpy(column.indices, np.intp, null=-1))

    def reach(self, count: int, *names: str) -> Mask:
        """A window's counts fade, so they are rounded."""
        return self.numbers(*names) > count - 0.5

    def codes(self, *names: str) -> NDArray[np.int8]:
        if names not in self._codes:
            self._codes[names] = np.fmax(self.numbers(*names), 0).astype(np.int8)
        return self._codes[names]

    def among(self, name: str, *values: str) -> Mask:
        masks: list[Mask] = [self.codes(name) == VALUES[name].index(value) + 1 for value in values]
        return reduce(or_, masks)

    def addresses(self, name: str) -> Words:
        if name not in self._columns:
            return to_words([UNNAMED]).repeat(self._rows, axis=0)
        return parse(self._columns[name])

    def stack(self, columns: Sequence[NDArray[Any]], dtype: type[np.generic]) -> NDArray[Any]:
        table = np.empty((len(columns), self._rows), dtype)
        for place, column in enumerate(columns):
            table[place] = column
        return table.T


def _alerts(
    columns: _Columns, rows: NDArray[np.intp], verdicts: Verdicts, policy: Policy, now: int
) -> Alerts:
    said = columns.numbers("reversed")
    turned = (said == 1) | (np.isnan(said) & (columns.numbers("src_packets") == 0))
    source, target = map(columns.addresses, ADDRESSES)
    if turned.any():
        source, target = np.where(turned[:, None], target, source), np.where(turned[:, None], source, target)
    first = columns.integers("ts", now * SECOND)
    seconds = np.fmin(np.fmax(columns.numbers("seconds", "duration", "dur"), 0), LONGEST_FLOW)
    labels, packets = verdicts.labels[rows], columns.numbers("sent_packets", "src_packets")

    traits = _traits(columns, turned)
    traits |= {Trait.FROM_HOME: policy.home.hold(source), Trait.TO_HOME: policy.home.hold(target)}
    is_dos = np.array([kind_of(name) == DOS for name in verdicts.classes]).take(labels)
    is_malformed = traits[Trait.FRAGMENTS] | traits[Trait.LAND]
    traits[Trait.DECISIVE] = is_dos & (is_malformed | (packets >= FLOOD_PACKETS))
    ports = [columns.integers(name, -1) for name in PORTS]
    kinds = columns.codes("protocol", "protocol_type", "proto"), *map(columns.codes, CATEGORIES[1:])
    logins = np.fmax(
        columns.numbers("sweep_logins_long"), columns.numbers("failed_logins", "num_failed_logins")
    )
    peaks = packets, columns.numbers("pair_ports_long"), columns.numbers("sweep_hosts_long"), logins
    return Alerts(
        rows=rows,
        labels=labels,
        confidence=verdicts.confidence[rows].round(3),  # the last digits vary with the batch that it ran in
        revision=columns.integers("revision", 0),
        first=first,
        last=first + np.rint(seconds * SECOND).astype(np.int64),
        source=source,
        target=target,
        traits=reduce(or_, (mask * np.int16(trait.value) for trait, mask in traits.items())),
        details=columns.stack([*ports, *kinds], np.int32),
        peaks=columns.stack(peaks, np.float64),
    )


def _traits(columns: _Columns, turned: Mask) -> dict[Trait, Mask]:
    """From the `live` fields where a record has them, and otherwise from KDD99's."""

    def either(live: Mask, kdd99: Mask) -> Mask:
        return (is_live & live) | (~is_live & kdd99)

    is_live = columns.codes("outcome") > 0
    is_reply = columns.among("opening", "syn_ack", "rst") | columns.among("port_use", "error", "echo_reply")
    # KDD99 calls every datagram SF, answered or not.
    is_tcp = columns.among("protocol_type", "tcp")
    shook_hands = is_tcp & columns.among("flag", "SF", "S1", "S2", "S3", "RSTO", "RSTR")
    accepted = columns.among("outcome", "exchanged", "empty", "half_open", "aborted")
    turned_away = columns.among("flag", "S0", "REJ", "RSTOS0", "RSTRH", "SH", "SHR")
    own_logins = np.fmax(np.rint(columns.numbers("sweep_logins_long")), 1)
    return {
        Trait.REVERSED: turned,
        Trait.UNPROMPTED: ~either(is_reply, turned),
        Trait.STATED: is_live | (is_tcp & (columns.codes("flag") > 0)),
        Trait.ACCEPTED: either(accepted, shook_hands) & ~turned,
        Trait.TALKED: either(columns.among("outcome", "exchanged", "midstream"), ~turned_away),
        Trait.FRAGMENTS: columns.reach(1, "fragment_faults", "wrong_fragment"),
        Trait.LAND: columns.among("opening", "land") | columns.reach(1, "land"),
        Trait.STALLED: columns.reach(STALLED_FLOWS, "repeats_stalled_long"),
        Trait.SHARED: np.rint(columns.numbers("service_logins_long")) / CROWD >= own_logins,
        Trait.ROOT: columns.among("shell", "granted", "seized") | columns.reach(1, "root_shell"),
    }
