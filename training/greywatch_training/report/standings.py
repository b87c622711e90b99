"""A comparison's runs as one row for each method, with its mean and range over the seeds."""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from greywatch_training.report.facts import Run

COLUMNS = {
    "accuracy": ("accuracy", ".2%"),
    "detection_rate": ("detection", ".2%"),
    "false_alarm_rate": ("false alarms", ".2%"),
    "macro_f1": ("macro-F1", ".3f"),
    "roc_auc": ("ROC-AUC", ".4f"),
}


class Table(NamedTuple):
    header: list[str]
    body: list[list[str]]


def standings(runs: Sequence[Run], test: str) -> Table:
    def cells(seeds: list[Run]) -> list[str]:
        return [spread([run.scores[test][key] for run in seeds], form) for key, (_, form) in COLUMNS.items()]

    return _by_method(runs, [title for title, _ in COLUMNS.values()], cells)


def timings(runs: Sequence[Run]) -> Table:
    def cells(seeds: list[Run]) -> list[str]:
        stages = zip(
            *((r.selection_seconds, r.training_seconds, r.scoring_seconds) for r in seeds), strict=True
        )
        return [spread(seconds, ".1f") for seconds in stages]

    return _by_method(runs, ["selection (s)", "training (s)", "scoring (s)"], cells)


def spread(values: Sequence[float | None], form: str) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    low, mean, high = (format(value, form) for value in (min(known), statistics.mean(known), max(known)))
    return mean if low == high else f"{mean} ({low} to {high})"


def _by_method(runs: Sequence[Run], titles: list[str], cells: Callable[[list[Run]], list[str]]) -> Table:
    methods: dict[str, list[Run]] = {}
    for run in runs:
        methods.setdefault(run.method, []).append(run)
    body = [
        [method, spread([len(run.features) for run in seeds], ".0f"), *cells(seeds)]
        for method, seeds in methods.items()
    ]
    return Table(["model, selector", "features", *titles], body)
