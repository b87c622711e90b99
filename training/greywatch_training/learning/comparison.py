"""A bundle before and after learning, on data that neither was trained on."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from greywatch.detector import Detector
from greywatch.drift import Codes, Familiar
from greywatch.records.reader import BATCH_ROWS
from greywatch_training.learning.rehearsal import Scenes
from greywatch_training.scores import Scores, score
from greywatch_training.summaries import text_table
from greywatch_training.tables import Labels

Mask = NDArray[np.bool_]

STRETCH = 1000  # generated records in a row: a few scenes
EXCUSED_STRETCHES = 2


class Change(msgspec.Struct):
    """How many of some records something was true of, for each bundle."""

    records: int = 0
    before: int = 0
    after: int = 0

    def add(self, marks: list[Mask], among: Mask) -> Self:
        self.records += int(among.sum())
        self.before += int(marks[0][among].sum())
        self.after += int(marks[1][among].sum())
        return self


class Detection(Change):
    """`lost` is the fall from `before` to `after`, but for the stretches where it was greatest.

    The records of one episode stand or fall together, and any retraining turns a doubtful episode or two.
    """

    lost: int = 0

    @classmethod
    def of(cls, right: list[Mask], among: Mask) -> Detection:
        falls = np.bincount(np.flatnonzero(among) // STRETCH, (right[0].astype(int) - right[1])[among])
        excused = np.sort(falls)[-EXCUSED_STRETCHES:].clip(0).sum()
        return cls(lost=int(falls.sum() - excused)).add(right, among)


class Comparison(msgspec.Struct):
    # Of the network's own records:
    false_alarms: Change
    false_incidents: Change
    unfamiliar: Change
    # Of generated ones. An attack counts when it is given its own class.
    generated_false_alarms: Change
    classes: dict[str, Detection]
    families: dict[str, Detection]


def compare(
    before: Detector, after: Detector, own: Iterable[tuple[Codes, Mask]], scenes: Scenes
) -> tuple[Comparison, Scores]:
    """Also the new bundle's scores on the scenes. `own` is `Sorted.held_out`."""
    detectors, classes, normal_class = (before, after), before.classes, before.manifest.normal_class
    normal = classes.index(normal_class)
    references = [Familiar(d.manifest.encoder.fields, d.manifest.familiar) for d in detectors]
    false_alarms, false_incidents, unfamiliar = Change(), Change(), Change()
    for codes, is_false in own:
        flagged = [_verdicts(detector, codes) != normal for detector in detectors]
        false_alarms.add(flagged, ~is_false)
        false_incidents.add(flagged, is_false)
        if before.manifest.familiar:
            unfamiliar.add([known.unfamiliar(codes) for known in references], np.ones(len(codes), bool))

    verdicts = [_verdicts(detector, scenes.codes) for detector in detectors]
    right, is_attack = [labels == scenes.labels for labels in verdicts], scenes.labels != normal
    comparison = Comparison(
        false_alarms,
        false_incidents,
        unfamiliar,
        Change().add([labels != normal for labels in verdicts], ~is_attack),
        {name: Detection.of(right, scenes.labels == classes.index(name)) for name in before.attacks},
        {
            str(name): Detection.of(right, is_attack & (scenes.families == name))
            for name in np.unique(scenes.families[is_attack])
        },
    )
    return comparison, score(scenes.labels, verdicts[1], classes, normal_class)


def _verdicts(detector: Detector, codes: Codes) -> Labels:
    parts: list[Any] = np.array_split(codes, len(codes) // BATCH_ROWS + 1)
    return np.concatenate([detector.judge_images(detector.encoder.paint(part)).labels for part in parts])


def describe_comparison(comparison: Comparison) -> str:
    own = {
        "false alarms": comparison.false_alarms,
        "flagged in the false incidents": comparison.false_incidents,
        "unfamiliar (drift)": comparison.unfamiliar,
    }
    generated = {"false alarms": comparison.generated_false_alarms}
    generated |= {f"{name} detected": change for name, change in comparison.classes.items()}
    tables: dict[str, Mapping[str, Change]] = {
        "your held-out traffic": own,
        "unseen generated scenes": generated,
        "detected, by family": comparison.families,
    }
    return "\n".join(
        text_table(
            [title, "records", "before", "after"], [_row(*row) for row in rows.items() if row[1].records]
        )
        for title, rows in tables.items()
    )


def _row(name: str, change: Change) -> list[str]:
    counts = (f"{count:,} ({count / change.records:.2%})" for count in (change.before, change.after))
    return [name, f"{change.records:,}", *counts]
