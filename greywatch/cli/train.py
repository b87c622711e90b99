"""`greywatch train` and `evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from greywatch.cli import labelled
from greywatch.cli.options import Device, DeviceOption
from greywatch.errors import GreywatchError, require_extra
from greywatch_training.recipe import (
    Arch,
    Fitness,
    Mutation,
    Order,
    Recipe,
    Schedule,
    Selector,
    Size,
    recipe_for,
)


class Pixels(StrEnum):
    small = "32"
    large = "224"


def train(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    data: Annotated[
        list[Path] | None, typer.Argument(help="Labelled tables: KDD99, NSL-KDD, UNSW-NB15 or your own.")
    ] = None,
    scenes: Annotated[
        int | None, typer.Option(min=10, help="Train on this many generated scenes instead.")
    ] = None,
    label: labelled.LabelOption = None,
    normal_class: labelled.NormalClassOption = None,
    drop: labelled.DropOption = None,
    two_classes: labelled.TwoClassesOption = False,
    holdout: labelled.HoldoutOption = Recipe.holdout,
    test: labelled.TestOption = None,
    seed: labelled.SeedOption = Recipe.seed,
    device: DeviceOption = Device.auto,
    arch: Annotated[Arch, typer.Option(help="The model.")] = Recipe.arch,
    selector: Annotated[
        Selector | None,
        typer.Option(
            help="By default igwo for VGG16, none for XGBoost, and mi for the rest. paper is a fixed 36."
        ),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="The features that mi keeps.")] = Recipe.top,
    redundancy: Annotated[float, typer.Option(min=0, help="mi's penalty, beta.")] = Recipe.redundancy,
    fitness: Annotated[Fitness, typer.Option(help="eq1 and eq2 are the paper's.")] = Recipe.fitness,
    mutation: Annotated[Mutation, typer.Option(help="IGWO's range; printed is Eq. 13.")] = Recipe.mutation,
    feature_weight: Annotated[
        float, typer.Option(min=0, max=1, help="Gamma in Eq. 2.")
    ] = Recipe.feature_weight,
    min_features: Annotated[int | None, typer.Option(min=1, help="The fewest that the wolves keep.")] = None,
    max_features: Annotated[
        int, typer.Option(min=1, help="The most that the wolves keep.")
    ] = Recipe.max_features,
    wolves: labelled.WolvesOption = Recipe.wolves,
    iterations: labelled.IterationsOption = Recipe.iterations,
    size: Annotated[Size, typer.Option(help="full is torchvision's VGG16, and wants a GPU.")] = Recipe.size,
    pixels: Annotated[Pixels, typer.Option(help="The image's side for --size full.")] = Pixels.small,
    steps: labelled.StepsOption = None,
    batch_size: Annotated[int, typer.Option(min=2, help="The paper's is 16.")] = Recipe.batch_size,
    learning_rate: Annotated[float | None, typer.Option(min=1e-9, help="The paper's is 0.03.")] = None,
    schedule: Annotated[Schedule, typer.Option(help="The paper's is constant.")] = Recipe.schedule,
    weight_decay: Annotated[
        float, typer.Option(min=0, help="0 gives the paper's plain Adam.")
    ] = Recipe.weight_decay,
    variant_weight: Annotated[
        float, typer.Option(min=0, help="More finds more unseen attacks, and raises more false alarms.")
    ] = Recipe.variant_weight,
    normal_variant_weight: Annotated[
        float, typer.Option(min=0, help="More is quieter on unseen ordinary traffic.")
    ] = Recipe.normal_variant_weight,
    crop_and_flip: Annotated[bool, typer.Option("--crop-and-flip", help="The paper's augmentation.")] = False,
    teacher: Annotated[bool, typer.Option(help="VGG16 also learns from boosted trees.")] = Recipe.teacher,
    neighbours: Annotated[int, typer.Option(min=1, help="KNN's K.")] = Recipe.neighbours,
    order: Annotated[Order, typer.Option(help="In which an Elman network meets the rows.")] = Recipe.order,
    caution: Annotated[float, typer.Option(help="Added to the harmless class's logit.")] = Recipe.caution,
    even_odds: Annotated[
        bool, typer.Option(help="Judge as if half of the training rows had been normal.")
    ] = Recipe.even_odds,
    rare_boost: Annotated[
        float, typer.Option(min=0, max=1, help="1 judges as if all classes of attack were as common.")
    ] = Recipe.rare_boost,
) -> None:
    """Select features, train a model, and write a bundle and its report.

    After an interrupt, the same command resumes. UNSW-NB15 and NSL-KDD have some defaults of their own.
    """
    changes = labelled.given_settings(context, locals() | {"pixels": int(pixels)})
    require_extra("train", "Training")
    from greywatch_training import pipeline
    from greywatch_training.report.page import PAGE
    from greywatch_training.summaries import cautions, describe_scores
    from greywatch_training.tables import read_labelled, read_tests

    if bool(data) == bool(scenes):
        raise GreywatchError("give either labelled tables or --scenes")
    tests = read_tests(test or (), label)
    if scenes:
        from greywatch_training.traffic.dataset import labelled_scenes

        # Whole scenes are held out, since the rows of one are much alike.
        kept = scenes - round(holdout * scenes)
        table, changes["holdout"] = labelled_scenes(range(kept), seed), 0
        if kept < scenes:
            tests = {"held-out scenes": labelled_scenes(range(kept, scenes), seed), **tests}
    else:
        table = read_labelled(data or (), label)
    recipe = recipe_for(table.settings, **changes)
    task = pipeline.prepare(pipeline.Data(table, tests, normal_class, drop or ()), recipe)
    del table  # it may be gigabytes, and the task has all that is needed of it
    manifest = pipeline.train(task, out, recipe, device.value, labelled.command_line())
    print(f"Wrote {out}, which needs {len(manifest.mask)} of {len(manifest.schema.fields)} fields.")
    for name, scores in manifest.scores.items():
        print(f"\nOn {name}:\n\n{describe_scores(scores)}", end="")
    typer.echo("\n".join(["", *cautions(manifest), f"The report is {out / PAGE}"]), err=True)


def evaluate(
    model: Annotated[str, typer.Argument(help="A shipped model's name, or a bundle folder.")],
    data: Annotated[list[Path], typer.Argument(help="Labelled tables, read as one.")],
    label: labelled.LabelOption = None,
    out: Annotated[Path, typer.Option(help="The report's folder.")] = Path("evaluation"),
    device: DeviceOption = Device.auto,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a bundle on labelled data, and write a report."""
    import json

    from greywatch.detector import Detector
    from greywatch_training.report.facts import Report, examine
    from greywatch_training.report.page import PAGE, write_report
    from greywatch_training.summaries import describe_scores
    from greywatch_training.tables import read_labelled

    detector, table = Detector.load(model, device.value), read_labelled(data, label)
    tests = {", ".join(path.name for path in data): table}
    run = examine(detector, tests)
    (scores,) = run.scores.values()
    print(json.dumps(scores) if as_json else describe_scores(scores).rstrip(), flush=True)
    write_report(out, Report.of(labelled.command_line(), detector.manifest, tests, [run]))
    typer.echo(f"The report is {out / PAGE}", err=True)
