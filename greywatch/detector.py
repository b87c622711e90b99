"""A loaded bundle: records in, verdicts out."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from greywatch.bundle import RECURRENT, Bundle, load_bundle
from greywatch.encoding import Encoder, Images
from greywatch.errors import BundleError, GreywatchError, RecordError
from greywatch.explain import Explainer
from greywatch.records.arrays import fewer_rows
from greywatch.records.reader import RecordReader
from greywatch.records.rules import Records, Rules
from greywatch.runtimes import Probabilities, Runtime, open_runtime
from greywatch.verdicts import Verdicts

if TYPE_CHECKING:
    import pandas as pd

    from greywatch.runtimes.onnx import RecurrentRuntime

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
        self.recurrent = manifest.kind in RECURRENT
        self._follow: Callable[[Images], Probabilities] | None = None
        self.encoder = Encoder(manifest.encoder)
        rules = Rules(manifest.schema, manifest.mask, manifest.encoder.vocabularies)
        self.reader = RecordReader(rules, compiled=runtime.name != "onnx")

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

        `device` is "auto", "cpu" or "cuda". On the CPU, `runtime` may be any that the bundle has; "onnx"
        starts soonest. `threads` bounds the cores that a large batch is shared among.
        """
        bundle = load_bundle(model)
        try:
            detector = cls(bundle, open_runtime(bundle, device, runtime, threads))
            # Checksums show only that a bundle is as it was written, so it must also judge its own example.
            shares = detector.runtime.run(detector.images(bundle.manifest.example))
            if shares.shape != (1, len(detector.classes)):
                raise ValueError("its outputs do not match its classes")
            if not np.isfinite(shares).all():
                raise ValueError("its outputs are not numbers")
        except Exception as error:  # each runtime has exceptions of its own
            if isinstance(error, GreywatchError) and not isinstance(error, RecordError):
                raise
            cause = " ".join(str(error).split()) or type(error).__name__
            raise BundleError(f'bundle "{bundle.name}" cannot be run: {cause}') from error
        return detector

    def classify(self, records: Any, probabilities: bool = False, explain: bool = False) -> pd.DataFrame:
        """A `label` and a `confidence` for each record, in order and under a DataFrame's own index.

        `records` is a DataFrame, an Arrow table or batch, a dict or a list of dicts. The first bad record
        raises `RecordError`. `explain` adds an `attribution_<field>` column for each field the network sees.
        """
        judge = self.in_sequence().judge
        verdicts = Verdicts.join([judge(batch, explain) for batch in self.reader.table(records)])
        return verdicts.to_frame(probabilities, like=records)

    def images(self, records: Any) -> Images:
        """Each record as the network sees it: [record, row, column, RGB] bytes."""
        return np.concatenate([self.encoder.draw(batch.values) for batch in self.reader.table(records)])

    def in_sequence(self) -> Detector:
        """A detector for the batches of one input, in order.

        An Elman network keeps its state from each batch to the next, and is then for one thread.
        """
        if not self.recurrent or self._follow:
            return self
        follower = copy.copy(self)
        follower._follow = cast("RecurrentRuntime", self.runtime).sequence()
        return follower

    def judge(self, records: Records, explain: bool = False) -> Verdicts:
        codes = self.encoder.codes(records.values)
        distinct, places = self._fewer(codes)
        verdicts = self.judge_each(images := self.encoder.paint(distinct))
        return (self.explained(verdicts, images) if explain else verdicts)[places]

    def explained(self, verdicts: Verdicts, images: Images) -> Verdicts:
        """The verdicts on these images, with their attributions."""
        columns = self.explainer.attributions(images).T
        return replace(verdicts, attributions=dict(zip(self.manifest.mask, columns, strict=True)))

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.runtime, self.encoder.owners, self.images(self.manifest.example))

    def judge_images(self, images: Images) -> Verdicts:
        distinct, places = self._fewer(images)
        return self.judge_each(distinct)[places]

    def judge_each(self, images: Images) -> Verdicts:
        if not len(images):
            return Verdicts.of(self.classes, np.empty((0, len(self.classes)), np.float32))
        return Verdicts.of(self.classes, (self.in_sequence()._follow or self.runtime.run)(images))

    def _fewer(self, rows: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.int32] | slice]:
        """Records alike are judged once, for a flood is mostly one; an Elman network reads them all."""
        return (rows, slice(None)) if self.recurrent else fewer_rows(rows)


def save_png(image: Images, path: str | os.PathLike[str]) -> None:
    """Save one of `Detector.images`, with each pixel enlarged to a square that the eye can see."""
    from PIL import Image

    scale = max(PNG_SIDE // len(image), 1)
    Image.fromarray(image.repeat(scale, axis=0).repeat(scale, axis=1)).save(Path(path), "PNG")
