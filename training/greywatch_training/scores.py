"""Scores verdicts against the truth."""

from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from greywatch.detector import Detector
from greywatch.encoding import Images
from greywatch.explain import TINY
from greywatch.records.reader import BATCH_ROWS
from greywatch.runtimes import Probabilities
from greywatch_training.kdd99_labels import COSTS
from greywatch_training.recipe import Order
from greywatch_training.tables import ATTACK, LabelledTable, Labels

Scores = dict[str, Any]

CONFIDENCE_BINS = 10
MOST_ATTACKS = 200  # scored by name


def truth_of(table: LabelledTable, classes: tuple[str, ...]) -> tuple[Labels, tuple[str, ...]]:
    """The labels, and the classes that they can check: only two, if the table does not name its attacks."""
    if table.names_no_attack and len(classes) > 2:
        classes = classes[0], ATTACK
    return table.labels(classes), classes


def images_of(detector: Detector, table: LabelledTable) -> Images:
    return np.concatenate([detector.encoder.draw(batch.values) for batch in table.records(detector.reader)])


def evaluate(detector: Detector, table: LabelledTable, images: Images | None = None) -> Scores:
    """An Elman network is scored in the order that it was trained in, with its accuracy in each order."""
    truth, classes = truth_of(table, detector.classes)
    images = images_of(detector, table) if images is None else images
    trained = detector.manifest.recipe["order"] if detector.recurrent else Order.file
    by_order = {
        order: _judged(detector, images, order) for order in (Order if detector.recurrent else [Order.file])
    }
    probabilities = by_order[Order(trained)]
    attack = probabilities[:, 1:].sum(axis=1, dtype=np.float64)

    def verdicts_of(shares: Probabilities) -> Labels:
        return np.asarray(shares.argmax(axis=1).clip(max=len(classes) - 1))

    verdicts = verdicts_of(probabilities)
    scores = score(truth, verdicts, classes, classes[0]) | {
        "roc_auc": roc_auc(truth > 0, (attack + TINY) / (probabilities[:, 0] + TINY)),
        "calibration": calibration(probabilities.max(axis=1), verdicts == truth),
        "attacks": _by_attack(table, truth, verdicts, classes),
    }
    if detector.recurrent:
        scores["accuracy_by_order"] = {
            order.value: float(np.mean(verdicts_of(shares) == truth)) for order, shares in by_order.items()
        }
    return scores


def _judged(detector: Detector, images: Images, order: Order) -> Probabilities:
    """In the rows' own order, whichever order the model met them in."""
    rows = (
        np.random.default_rng(0).permutation(len(images))
        if order is Order.shuffled
        else np.arange(len(images))
    )
    judge = detector.in_sequence().judge_images
    probabilities = np.empty((len(images), len(detector.classes)), np.float32)
    for part in np.split(rows, range(BATCH_ROWS, len(rows), BATCH_ROWS)):
        probabilities[part] = judge(images[part]).probabilities
    return probabilities


def roc_auc(is_attack: NDArray[np.bool_], suspicion: NDArray[np.float64]) -> float | None:
    """The chance that an attack is more suspect than a normal record. A tie counts half."""
    _, levels = np.unique(suspicion, return_inverse=True)
    attacks, normals = np.bincount(levels, is_attack), np.bincount(levels, ~is_attack)
    return _rate(float(attacks @ (np.cumsum(normals) - normals / 2)), attacks.sum() * normals.sum())


def calibration(confidence: NDArray[np.float32], right: NDArray[np.bool_]) -> dict[str, Any]:
    """Accuracy in each tenth of the range of confidence, and its mean distance from the confidence."""
    bins = (confidence * CONFIDENCE_BINS).astype(np.intp).clip(max=CONFIDENCE_BINS - 1)
    records, claimed, actual = np.bincount(bins), np.bincount(bins, confidence), np.bincount(bins, right)
    return {
        "error": _rate(np.abs(claimed - actual).sum(), len(right)),
        "bins": [
            {"records": int(count), "confidence": _rate(said, count), "accuracy": _rate(was, count)}
            for count, said, was in zip(records, claimed, actual, strict=True)
            if count
        ],
    }


def _by_attack(table: LabelledTable, truth: Labels, verdicts: Labels, classes: tuple[str, ...]) -> Scores:
    """For each attack by the name that the table gives it; nothing where the names are the classes."""
    names = np.array([name.removesuffix(".") for name in table.label_names], object)  # NSL-KDD's have no dot
    attacks = {}
    for name in list(dict.fromkeys(names))[:MOST_ATTACKS]:
        rows = np.flatnonzero((names == name)[table.label_places] & (truth > 0))
        if len(rows):
            attacks[name] = {
                "class": classes[truth[rows[0]]],
                "records": len(rows),
                "detection_rate": float(np.mean(verdicts[rows] > 0)),
                "accuracy": float(np.mean(verdicts[rows] == truth[rows])),
            }
    finer = len(attacks) > len({attack["class"] for attack in attacks.values()})
    return dict(sorted(attacks.items())) if finer else {}


def score(truth: Labels, verdicts: Labels, classes: tuple[str, ...], normal_class: str) -> Scores:
    """A rate with nothing to divide by is None. The confusion matrix has the truth by row."""
    count = len(classes)
    confusion = np.bincount(truth * count + verdicts, minlength=count * count).reshape(count, count)
    actual, claimed, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    normal = classes.index(normal_class)
    attack = np.arange(count) != normal
    by_class = {
        name: {
            "records": int(actual[place]),
            "detection_rate": _rate(right[place], actual[place]),
            "false_alarm_rate": None if place == normal else _rate(confusion[normal, place], actual[normal]),
            "precision": _rate(right[place], claimed[place]),
            "f_score": _rate(2 * right[place], actual[place] + claimed[place]),
        }
        for place, name in enumerate(classes)
    }
    f_scores = [row["f_score"] for row in by_class.values() if row["f_score"] is not None]
    caught = confusion[attack][:, attack].sum()
    cost = None
    if set(classes) <= set(COSTS):
        cost = _rate(
            (confusion * [[COSTS[row][column] for column in classes] for row in classes]).sum(), len(truth)
        )
    return {
        "records": len(truth),
        "accuracy": _rate(right.sum(), len(truth)),
        "detection_rate": _rate(caught, actual[attack].sum()),
        "false_alarm_rate": _rate(confusion[normal, attack].sum(), actual[normal]),
        "precision": _rate(caught, claimed[attack].sum()),
        "macro_f1": _rate(sum(f_scores), len(f_scores)),
        "kdd_cost": cost,
        "classes": by_class,
        "confusion": confusion.tolist(),
    }


def _rate(part: SupportsFloat, whole: SupportsFloat) -> float | None:
    return float(part) / float(whole) if whole else None
