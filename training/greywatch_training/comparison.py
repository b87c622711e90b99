"""Selectors and models side by side, each trained and scored as a bundle of its own would be."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from greywatch.bundle import RECURRENT
from greywatch.errors import GreywatchError
from greywatch.runtimes import choose_device
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.pipeline import Data, Task, fit_and_score, prepare
from greywatch_training.recipe import Arch, Order, Selector, recipe_for
from greywatch_training.report.facts import Report
from greywatch_training.report.page import write_report
from greywatch_training.selection.convergence import convergence_curves
from greywatch_training.selection.information import rank_by_information
from greywatch_training.selection.selectors import (
    Selection,
    has_papers_mask,
    require_papers_mask,
    select_features,
    usable_features,
)

log = logging.getLogger(__name__)

FEATURE_COUNTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
CURVE_RECORDS = 20_000  # of the test, for each point of accuracy against the number of features


class Plan(NamedTuple):
    changes: Mapping[str, Any] = {}  # to every recipe
    archs: Sequence[Arch] = ()  # empty for all
    selectors: Sequence[Selector] = ()  # empty for those of each model's paper
    seeds: Sequence[int] = (0,)
    hunts: int = 10  # seeds of the race between GWO and IGWO


def compare(
    data: Data, out: Path, plan: Plan, device: str = "auto", command: str = "greywatch compare"
) -> Report:
    device = choose_device(device)
    report = None
    for seed in plan.seeds:
        changes = {**plan.changes, "seed": seed}
        base = recipe_for(data.table.settings, **changes)
        task = prepare(data, base)
        if not task.tests:
            raise GreywatchError("there is nothing to score on; give a --test table or a --holdout above 0")
        if Selector.paper in plan.selectors:
            require_papers_mask(task.examples)
        selections: dict[Selector, Selection] = {}
        for method in _methods(plan, has_papers_mask(task.examples)):
            recipe = recipe_for(data.table.settings, **changes, **method)
            checkpoints = Checkpoints(out, task.examples, recipe)
            if recipe.selector not in selections:  # once, so that every model gets the same features
                chooser = replace(base, selector=recipe.selector)
                selections[recipe.selector] = select_features(task.examples, chooser, checkpoints)
            trained = fit_and_score(task, selections[recipe.selector], recipe, device, checkpoints)
            log.info("Scored %s on the features of selector %s", trained.run.model, recipe.selector)
            report = report or Report.of(command, trained.manifest, task.tests, [])
            report.runs.append(trained.run)
        assert report is not None
        if seed == plan.seeds[0]:
            if Selector.mi in selections:
                _add_feature_counts(report, task, changes, out)
            if plan.hunts and not selections.keys().isdisjoint((Selector.gwo, Selector.igwo)):
                report.convergence = convergence_curves(task.examples, base, plan.hunts)
        write_report(out, report)
    checkpoints.clear()
    assert report is not None
    return report


def _methods(plan: Plan, is_kdd: bool) -> Iterator[dict[str, Any]]:
    """VGG16 and the yardstick meet every selector. The second paper's models have its own, and none."""
    every = [selector for selector in Selector if is_kdd or selector is not Selector.paper]
    for arch in dict.fromkeys(plan.archs or Arch):
        usual = every if arch in (Arch.vgg16, Arch.xgboost) else (Selector.mi, Selector.none)
        for order in Order if arch in RECURRENT else [Order.shuffled]:
            for selector in dict.fromkeys(plan.selectors or usual):
                yield {"arch": arch, "selector": selector, "order": order}


def _add_feature_counts(report: Report, task: Task, changes: Mapping[str, Any], out: Path) -> None:
    """The second paper's Figure 1, on a sample of the last test."""
    examples = task.examples
    ranking = list(rank_by_information(examples, usable_features(examples), recipe_for({}, **changes)))
    report.ranking = [examples.names[place] for place in ranking]
    *_, (name, test) = task.tests.items()
    task = task._replace(
        tests={name: test.only(np.random.default_rng(0).permutation(len(test.columns)) < CURVE_RECORDS)}
    )
    for arch in (Arch.knn, Arch.xgboost):
        for count in sorted({min(count, len(ranking)) for count in (*FEATURE_COUNTS, len(ranking))}):
            selection = Selection(np.isin(np.arange(len(examples.names)), ranking[:count]))
            recipe = recipe_for({}, **changes, arch=arch)
            run = fit_and_score(task, selection, recipe, "cpu", Checkpoints(out, examples, recipe)).run
            report.accuracy_by_features.setdefault(run.model, {})[count] = run.scores[name]["accuracy"]
