"""A whole training run: labelled rows in, a scored bundle out."""

import logging
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from greywatch.bundle import Manifest, Part, save_bundle, write_atomically
from greywatch.detector import Detector
from greywatch.drift import Familiar
from greywatch.records.reader import RecordReader
from greywatch.records.rules import Rules
from greywatch.runtimes import choose_device
from greywatch.schema import Schema
from greywatch_training.architectures import fit_model
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.examples import Examples, make_examples
from greywatch_training.inference import schema_of
from greywatch_training.recipe import Recipe
from greywatch_training.report.facts import Report, Run, examine
from greywatch_training.report.page import write_report
from greywatch_training.scores import truth_of
from greywatch_training.selection.selectors import Selection, select_features
from greywatch_training.summaries import model_card
from greywatch_training.tables import LabelledTable, Labels

log = logging.getLogger(__name__)

CARD = "MODEL_CARD.md"
HELD_OUT = "held-out rows"


@dataclass(frozen=True)
class Data:
    """What a run is given."""

    table: LabelledTable
    tests: Mapping[str, LabelledTable] | None = None
    normal_class: str | None = None
    drop: Collection[str] = ()


class Task(NamedTuple):
    """Checked data, with the training rows coded. The tests choose nothing; they are scored at the end."""

    schema: Schema
    examples: Examples
    tests: dict[str, LabelledTable]
    sources: list[dict[str, Any]]


class Trained(NamedTuple):
    manifest: Manifest
    parts: dict[Part, bytes]
    run: Run


def held_out(labels: Labels, share: float, seed: int) -> NDArray[np.bool_]:
    """A random share of each class, which always keeps a row to train on."""
    rng = np.random.default_rng([seed, 0])
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        held[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True
    return held


def prepare(data: Data, recipe: Recipe) -> Task:
    """Finds a bad record before the long work starts, and while rows still have their file's numbers."""
    table, tests = data.table, dict(data.tests or {})
    classes = table.classes(data.normal_class, recipe.two_classes)
    schema, candidates = schema_of(table, data.drop)
    reader = RecordReader(Rules(schema, candidates, {}))
    labels = table.labels(classes)
    for test in tests.values():
        truth_of(test, classes)
    for checked in (table, *tests.values()):
        for _ in checked.records(reader):
            pass

    held = held_out(labels, recipe.holdout, recipe.seed)
    examples = make_examples(table.columns, labels, classes, schema, candidates, ~held)
    if held.any():
        tests = {HELD_OUT: table.only(held), **tests}
    counts = f"{len(examples.rows):,} records, {len(examples.labels):,} of them distinct"
    log.info("Training on %s%s", counts, f", as {table.data_set.name}" if table.data_set else "")
    return Task(schema, examples, tests, table.sources)


def fit_and_score(
    task: Task, selection: Selection, recipe: Recipe, device: str, checkpoints: Checkpoints
) -> Trained:
    """The bundle is scored as it will be served."""
    examples = task.examples.select(selection.mask)
    started = time.perf_counter()
    model = fit_model(examples, recipe, device, checkpoints)
    seconds = time.perf_counter() - started
    manifest = Manifest(
        classes=examples.classes,
        normal_class=examples.classes[0],
        mask=examples.names,
        example=examples.typical,
        seed=recipe.seed,
        recipe=asdict(recipe) | model.settled,
        training_data=task.sources,
        scores={},
        schema=task.schema,
        familiar=Familiar(examples.tables).add(examples.codes).stored(),
        **model.description,
    )
    save_bundle(checkpoints.draft, manifest, model.parts)
    run = examine(Detector.load(checkpoints.draft, device), task.tests, examples)
    run.convergence, run.selection_seconds = list(selection.convergence), selection.seconds
    run.losses, run.training_seconds = model.losses, seconds
    return Trained(msgspec.structs.replace(manifest, scores=run.scores), model.parts, run)


def train(
    task: Task, out: Path, recipe: Recipe, device: str = "auto", command: str = "greywatch train"
) -> Manifest:
    device = choose_device(device)
    pa.default_memory_pool().release_unused()  # of the table, if the caller has let it go
    checkpoints = Checkpoints(out, task.examples, recipe)
    selection = select_features(task.examples, recipe, checkpoints)
    manifest, parts, run = fit_and_score(task, selection, recipe, device, checkpoints)
    save_bundle(out, manifest, parts)
    write_atomically(out / CARD, model_card(manifest, command).encode())
    write_report(out, Report.of(command, manifest, task.tests, [run]))
    checkpoints.clear()
    return manifest
