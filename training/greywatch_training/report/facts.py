"""What a report says. `report.json` is these structures."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from greywatch.bundle import Manifest
from greywatch.detector import Detector
from greywatch_training.scores import Scores, evaluate, images_of, truth_of
from greywatch_training.summaries import NAMES, cautions
from greywatch_training.tables import LabelledTable, Labels

if TYPE_CHECKING:
    from greywatch_training.examples import Examples

SAMPLES = 8  # images of each class


class Run(msgspec.Struct, kw_only=True):
    """One model and its scores. What `evaluate` cannot know of its training is empty."""

    model: str
    selector: str
    seed: int
    features: tuple[str, ...]
    scores: dict[str, Scores] = {}  # by table
    convergence: list[float] = []  # of the wolves
    losses: list[float] = []
    selection_seconds: float | None = None
    training_seconds: float | None = None
    scoring_seconds: float = 0.0
    images: dict[str, list[Any]] = {}  # by class: [image, row, column, RGB]

    @property
    def method(self) -> str:
        return f"{self.model}, {self.selector}"


class Report(msgspec.Struct, kw_only=True):
    command: str
    training_data: list[dict[str, Any]]
    test_data: list[dict[str, Any]]
    notes: list[str]
    fields: tuple[str, ...]
    runs: list[Run]
    convergence: dict[str, list[list[float]]] = {}  # by optimiser and seed
    ranking: list[str] = []  # the fields, as mutual information picks them
    accuracy_by_features: dict[str, dict[int, float]] = {}  # by model, and how many of `ranking` it had

    @classmethod
    def of(
        cls, command: str, manifest: Manifest, tests: Mapping[str, LabelledTable], runs: list[Run]
    ) -> Report:
        trained = manifest.training_data
        tested = [source for table in tests.values() for source in table.sources if source not in trained]
        notes = [source["warning"] for source in (*trained, *tested) if "warning" in source]
        return cls(
            command=command,
            training_data=trained,
            test_data=tested,
            notes=notes + cautions(manifest),
            fields=manifest.schema.names,
            runs=runs,
        )


def examine(detector: Detector, tests: Mapping[str, LabelledTable], examples: Examples | None = None) -> Run:
    """Scores a bundle. A VGG16's sample images are of its `examples`, or else of the tests."""
    manifest = detector.manifest
    in_file_order = detector.recurrent and manifest.recipe.get("order") == "file"
    run = Run(
        model=NAMES[manifest.kind] + " in file order" * in_file_order,
        selector=str(manifest.recipe.get("selector")),
        seed=manifest.seed,
        features=manifest.mask,
    )
    is_drawn = manifest.input_form == "rgb"
    if examples and is_drawn:
        rows = _samples(examples.labels, examples.classes)
        run.images = {
            name: detector.encoder.paint(examples.codes[some]).tolist() for name, some in rows.items()
        }
    for name, table in tests.items():
        started = time.perf_counter()
        images = images_of(detector, table)
        run.scores[name] = evaluate(detector, table, images)
        run.scoring_seconds += time.perf_counter() - started
        if is_drawn and not run.images:
            rows = _samples(*truth_of(table, detector.classes))
            run.images = {name: images[some].tolist() for name, some in rows.items() if len(some)}
    return run


def _samples(labels: Labels, classes: tuple[str, ...]) -> dict[str, Labels]:
    rng = np.random.default_rng(0)
    return {
        name: rng.permutation(np.flatnonzero(labels == place))[:SAMPLES] for place, name in enumerate(classes)
    }
