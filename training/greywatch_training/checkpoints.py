"""Keeps an unfinished run's state in its output folder, so that the same command picks it up again."""

import hashlib
import logging
import shutil
from pathlib import Path

import msgspec

from greywatch.bundle import write_atomically
from greywatch_training.examples import Examples
from greywatch_training.recipe import Recipe

log = logging.getLogger(__name__)

FOLDER = ".unfinished"


class Checkpoints:
    """State is filed under a hash of the examples and the recipe. Another run's state is never read."""

    def __init__(self, out: Path, examples: Examples, recipe: Recipe) -> None:
        run = hashlib.sha256(msgspec.json.encode((recipe, examples.tables, examples.classes)))
        for array in (examples.codes, examples.labels, examples.counts):
            run.update(array.data)
        self._folder = out / FOLDER / run.hexdigest()[:16]
        self.draft = self._folder / "bundle"  # the bundle is scored here before it takes its place
        if any(path.is_file() for path in self._folder.glob("*")):
            log.info("Resuming the unfinished run in %s", out)
        self._folder.mkdir(parents=True, exist_ok=True)

    def read(self, name: str) -> bytes | None:
        path = self._folder / name
        return path.read_bytes() if path.exists() else None

    def write(self, name: str, content: bytes) -> None:
        write_atomically(self._folder / name, content)

    def clear(self) -> None:
        shutil.rmtree(self._folder.parent)
