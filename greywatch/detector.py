"""A loaded bundle: records in, verdicts out."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from greywatch.bundle import Bundle, load_bundle
from greywatch.encoding import Encoder, Images
from greywatch.explain import Explainer
from greywatch.records.arrays import distinct_rows
from greywatch.records.reader import RecordReader
from greywatch.records.rules import Records, Rules
from greywatch.runtimes import Probabilities, Runtime, open_runtime
from greywatch.runtimes.onnx import RecurrentRuntime
from greywatch.verdicts import Verdicts

if TYPE_CHECKING:
    import pandas as pd

PNG_SIDE = 256


class Detector:
    """Safe to share between threads."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.name, self.folder = bundle.name, bundle.folder
        self.manifest = manifest = bundle.manifest
        self.classes = manifest.classes
        self.attacks = tuple(name for name in self.classes if name != manifest.normal_class)
        self.fingerprint = bytes.fromhex(manifest.files["graph"].sha256[:16])
        self.runtime = runtime
        self.recurrent = isinstance(runtime, RecurrentRuntime)
        self._follow: Callable[[Images], Probabilities] | None = None
        self.encoder = Encoder(manifest.encoder)
        self.reader = RecordReader(Rules(manifest.schema, manifest.mask, manifest.encoder.vocabularies))

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] = "kdd99",
        device: str = "auto",
        *,
        runtime: str | None = None,
        threads: int | None = None,
    ) -> Detector:
        """Load a shipped bundle by name, or any other by its folder.

        `device` is "auto", "cpu" or "cuda". `runtime="torch"` runs PyTorch on the CPU too. `threads` is for
        ONNX Runtime.
        """
        bundle = load_bundle(model)
        return cls(bundle, open_runtime(bundle, device, runtime, threads))

    def classify(self, records: Any, probabilities: bool = False, explain: bool = False) -> pd.DataFrame:
        """A `label` and a `confidence` for each record, in order and under a DataFrame's own index.

        `records` is a DataFrame, an Arrow table or batch, a dict or a list of dicts. The first bad record
        raises `RecordError`. `explain` adds an `attribution_<field>` column for each field the network sees.
        """
        import pandas as pd

        judge = self.in_sequence().judge
        verdicts = Verdicts.join([judge(batch, explain) for batch in self.reader.table(records)])
        labels = pd.Categorical.from_codes(verdicts.labels, pd.Index(self.classes), validate=False)
        index = records.index if isinstance(records, pd.DataFrame) else None
        return pd.DataFrame({"label": labels, **verdicts.columns(probabilities)}, index=index, copy=False)

    def images(self, records: Any) -> Images:
        """Each record as the network sees it: [record, row, column, RGB] bytes."""
        return np.concatenate([self.encoder.draw(batch.values) for batch in self.reader.table(records)])

    def in_sequence(self) -> Detector:
        """A detector for the batches of one input, in order.

        An Elman network keeps its state from each batch to the next, and is then for one thread.
        """
        if not isinstance(self.runtime, RecurrentRuntime):
            return self
        follower = copy.copy(self)
        follower._follow = self.runtime.sequence()
        return follower

    def judge(self, records: Records, explain: bool = False) -> Verdicts:
        images = self.encoder.draw(records.values)
        verdicts = self.judge_images(images)
        return self.explained(verdicts, images) if explain else verdicts

    def explained(self, verdicts: Verdicts, images: Images) -> Verdicts:
        """The verdicts on these images, with their attributions."""
        columns = self.explainer.attributions(images).T
        return replace(verdicts, attributions=dict(zip(self.manifest.mask, columns, strict=True)))

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.runtime, self.encoder.owners, self.images(self.manifest.example))

    def judge_images(self, images: Images) -> Verdicts:
        """Identical images are computed once, for a flood is mostly one; an Elman network reads them all."""
        if not len(images):
            probabilities = np.empty((0, len(self.classes)), np.float32)
        elif isinstance(self.runtime, RecurrentRuntime):
            probabilities = (self._follow or self.runtime.sequence())(images)
        elif len(images) == 1:
            probabilities = self.runtime.run(images)
        else:
            distinct, places = distinct_rows(images)
            probabilities = self.runtime.run(distinct).take(places, axis=0)
        return Verdicts.of(self.classes, probabilities)


def save_png(image: Images, path: str | os.PathLike[str]) -> None:
    """Save one of `Detector.images`, with each pixel enlarged to a square that the eye can see."""
    from PIL import Image

    scale = max(PNG_SIDE // len(image), 1)
    Image.fromarray(image.repeat(scale, axis=0).repeat(scale, axis=1)).save(Path(path), "PNG")
