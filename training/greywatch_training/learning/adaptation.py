"""A whole run of `greywatch learn`: a network's traffic in, a checked bundle out."""

import hashlib
import shlex
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from greywatch import kdd99, live
from greywatch.bundle import Bundle, Manifest, load_bundle, save_bundle, write_atomically
from greywatch.detector import Detector
from greywatch.drift import Familiar
from greywatch.errors import BundleError, GreywatchError
from greywatch.incidents import Incident
from greywatch.runtimes import choose_device, open_runtime
from greywatch_sensor.settings import Exports
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.destination import check_writable
from greywatch_training.learning import blindness, rehearsal
from greywatch_training.learning.comparison import compare, describe_comparison
from greywatch_training.learning.intake import Traffic
from greywatch_training.learning.sorting import Sorted, split_incidents
from greywatch_training.network.export import export
from greywatch_training.network.fitting import fit_network
from greywatch_training.network.sizes import learning_rate_of
from greywatch_training.pipeline import CARD
from greywatch_training.recipe import Recipe, Schedule
from greywatch_training.report.page import REPORT
from greywatch_training.summaries import model_card

RATE_SHARE = 1 / 20  # of the learning rate that trains a network of this size from nothing
UNSEEN = "unseen generated scenes"
NAMED_FILES = 5


@dataclass(frozen=True, kw_only=True)
class Lesson:
    model: str = "live"
    false: Collection[str] = ()  # the ids of incidents, or "all"
    seed: int = 0
    scenes: int  # rehearsed; half as many again are for the comparison
    steps: int
    key_by_vlan: bool = False
    exports: Exports = Exports.auto
    device: str = "auto"


def learn(files: Sequence[Path], out: Path, lesson: Lesson, tell: Callable[[str], None]) -> Manifest:
    """`tell` is given the findings as they come. `out` is touched only once the bundle has passed."""
    check_writable(out)
    device, start = choose_device(lesson.device), load_bundle(lesson.model)
    recipe = _recipe(start, lesson)
    before = Detector(start, open_runtime(start, device, None, None))
    with tempfile.TemporaryDirectory(prefix="greywatch-") as folder, tempfile.TemporaryFile() as scratch:
        traffic = Traffic(before, scratch)
        attacks, false = split_incidents(
            traffic.read(files, lesson.key_by_vlan, lesson.exports), lesson.false
        )
        _list(attacks, "Left out as attacks. If one is false, run again with --false ID:", tell)
        _list(false, "Said to be false:", tell)
        own = Sorted(traffic, attacks, false, lesson.seed)
        tell(
            f"Of {own.counts.records:,} records, {own.counts.left_out:,} are left out with attacks. "
            f"{own.counts.strays:,} were flagged in no incident, and count as false alarms.\n"
        )

        scenes = rehearsal.make_scenes(before, rehearsal.FIRST_REHEARSED, lesson.scenes, lesson.seed)
        blindness.check_false_incidents(before, scenes, false, own.false)
        examples = rehearsal.mix(before, scenes, own.ordinary, own.false)
        checkpoints = Checkpoints(Path(folder), examples, recipe)
        fitted = fit_network(examples, recipe, device, checkpoints, start)
        parts = export(fitted.network)
        manifest = msgspec.structs.replace(
            start.manifest,
            seed=lesson.seed,
            recipe=asdict(recipe) | {"learnt_from": start.manifest.files["weights"].sha256},
            training_data=[*start.manifest.training_data, *scenes.sources, _source(files, own)],
            familiar=Familiar(examples.tables, start.manifest.familiar).add(examples.codes).stored(),
        )
        save_bundle(checkpoints.draft, manifest, parts)

        unseen = rehearsal.make_scenes(before, rehearsal.FIRST_UNSEEN, lesson.scenes // 2, lesson.seed)
        comparison, scores = compare(before, Detector.load(checkpoints.draft, device), own.held_out(), unseen)
    tell(tables := describe_comparison(comparison))
    blindness.check_detection(comparison)

    manifest = msgspec.structs.replace(manifest, scores={UNSEEN: scores})
    save_bundle(out, manifest, parts)
    report = msgspec.json.encode({"losses": fitted.losses, "comparison": comparison})
    write_atomically(out / REPORT, msgspec.json.format(report) + b"\n")
    card = model_card(manifest, _command(files, out, start, lesson))
    write_atomically(out / CARD, f"{card}\n## Before and after learning\n\n{tables}".encode())
    return manifest


def _recipe(start: Bundle, lesson: Lesson) -> Recipe:
    manifest, _ = start.manifest, start.architecture  # which only a VGG16 has
    if not (set(manifest.mask) <= set(live.SCHEMA.names) and set(kdd99.CLASSES) <= set(manifest.classes)):
        raise GreywatchError(
            f'the model "{start.name}" cannot learn a network: it must read `live` records and have the '
            f"classes {', '.join(kdd99.CLASSES)}"
        )
    try:
        recipe = msgspec.convert(manifest.recipe, Recipe)
    except msgspec.ValidationError as error:
        raise BundleError(f'the recipe of the model "{start.name}" is not valid: {error}') from None
    rate = RATE_SHARE * learning_rate_of(Recipe(size=recipe.size))
    return replace(recipe, seed=lesson.seed, steps=lesson.steps, learning_rate=rate, schedule=Schedule.cycle)


def _list(incidents: list[Incident], title: str, tell: Callable[[str], None]) -> None:
    if incidents:
        lines = (
            f"  {i.id}  {i.first_seen:%Y-%m-%dT%H:%M:%SZ}  {i.label:5}  {i.summary}\n" for i in incidents
        )
        tell(f"{title}\n{''.join(lines)}")


def _names(files: Sequence[Path]) -> list[str]:
    """A model card is made to be shared, so it holds no folder, and no address."""
    return [path.name for path in files[:NAMED_FILES]] + ["..."] * (len(files) > NAMED_FILES)


def _source(files: Sequence[Path], own: Sorted) -> dict[str, Any]:
    learnt = [own.ordinary, *own.false]
    digest = hashlib.sha256(b"".join(codes.tobytes() for codes in learnt)).hexdigest()
    return {"file": f"records of {', '.join(_names(files))}", "rows": sum(map(len, learnt)), "sha256": digest}


def _command(files: Sequence[Path], out: Path, start: Bundle, lesson: Lesson) -> str:
    options = {"out": out.absolute().name, "model": start.name}
    options |= {name: str(getattr(lesson, name)) for name in ("seed", "scenes", "steps")}
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    words += [word for name in lesson.false for word in ("--false", name)]
    words += ["--exports", lesson.exports.value] * (lesson.exports is not Exports.auto)
    return shlex.join(["greywatch", "learn", *_names(files), *words, *["--key-by-vlan"] * lesson.key_by_vlan])
