"""`greywatch train` and `evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from greywatch.cli import labelled
from greywatch.cli.options import Device, DeviceOption, SeedOption, option
from greywatch.errors import GreywatchError, require_extra
from greywatch_training.destination import check_writable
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
    out: Annotated[Path, option("DIR", "The bundle's folder.")],
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DATA", help="Labelled tables: KDD99, NSL-KDD, UNSW-NB15 or your own."),
    ] = None,
    scenes: Annotated[
        int | None, option("N", "Generated scenes to train on, with no tables.", min=10)
    ] = None,
    label: labelled.LabelOption = None,
    normal_class: labelled.NormalClassOption = None,
    drop: labelled.DropOption = None,
    two_classes: labelled.TwoClassesOption = False,
    holdout: Annotated[float, option("X", "The share kept for scoring.", min=0, max=0.9)] = Recipe.holdout,
    test: labelled.TestOption = None,
    seed: SeedOption = Recipe.seed,
    device: DeviceOption = Device.auto,
    arch: Annotated[Arch, option(None, "The kind of model.")] = Recipe.arch,
    selector: Annotated[
        Selector | None,
        option(
            None,
            "How features are chosen; paper is the first paper's fixed 36. "
            "By default igwo for VGG16, none for XGBoost, and mi (mutual information) for the rest.",
        ),
    ] = None,
    top: Annotated[int, option("N", "The features that mi keeps.", min=1)] = Recipe.top,
    redundancy: Annotated[
        float, option("X", "mi's penalty for a feature that repeats others (beta).", min=0)
    ] = Recipe.redundancy,
    fitness: Annotated[
        Fitness, option(None, "What the wolves minimise; eq1 and eq2 are the paper's.")
    ] = Recipe.fitness,
    mutation: Annotated[
        Mutation, option(None, "How many features an IGWO mutation redraws; printed is the paper's Eq. 13.")
    ] = Recipe.mutation,
    feature_weight: Annotated[
        float, option("X", "What more features cost the wolves (gamma in Eq. 2).", min=0, max=1)
    ] = Recipe.feature_weight,
    min_features: Annotated[
        int | None, option("N", "The fewest features that the wolves keep; by default three fifths.", min=1)
    ] = None,
    max_features: Annotated[
        int, option("N", "The most features that the wolves keep.", min=1)
    ] = Recipe.max_features,
    wolves: labelled.WolvesOption = Recipe.wolves,
    iterations: labelled.IterationsOption = Recipe.iterations,
    size: Annotated[
        Size, option(None, "The VGG16's width; full is torchvision's, and wants a GPU.")
    ] = Recipe.size,
    pixels: Annotated[Pixels, option(None, "The image's side for --size full.")] = Pixels.small,
    steps: labelled.StepsOption = None,
    batch_size: Annotated[
        int, option("N", "Records in a batch; the paper has 16.", min=2)
    ] = Recipe.batch_size,
    learning_rate: Annotated[
        float | None, option("X", "Adam's rate; by default it suits the model. The paper has 0.03.", min=1e-9)
    ] = None,
    schedule: Annotated[
        Schedule, option(None, "How the learning rate varies; the paper's is constant.")
    ] = Recipe.schedule,
    weight_decay: Annotated[
        float, option("X", "AdamW's decay; 0 gives the paper's plain Adam.", min=0)
    ] = Recipe.weight_decay,
    variant_weight: Annotated[
        float,
        option("X", "The weight of invented attacks. More finds more unseen ones, and more false.", min=0),
    ] = Recipe.variant_weight,
    normal_variant_weight: Annotated[
        float, option("X", "The weight of invented normal records. More is quieter.", min=0)
    ] = Recipe.normal_variant_weight,
    crop_and_flip: Annotated[
        bool, option(None, "Crop and flip training images, as the paper does.", "--crop-and-flip")
    ] = False,
    teacher: Annotated[bool, option(None, "VGG16 also learns from boosted trees.")] = Recipe.teacher,
    neighbours: Annotated[int, option("N", "The neighbours that vote in KNN.", min=1)] = Recipe.neighbours,
    order: Annotated[Order, option(None, "The order of rows for an Elman network.")] = Recipe.order,
    caution: Annotated[
        float, option("X", "Added to the harmless class's logit. More is quieter.")
    ] = Recipe.caution,
    even_odds: Annotated[
        bool, option(None, "Judge as if half of the training rows had been normal.")
    ] = Recipe.even_odds,
    rare_boost: Annotated[
        float, option("X", "Favours rare attacks; 1 judges as if all were equally common.", min=0, max=1)
    ] = Recipe.rare_boost,
) -> None:
    """Train a model on labelled data, and write its bundle.

    It selects features first, and ends with a report. After an interrupt, the same command resumes.
    UNSW-NB15 and NSL-KDD have some defaults of their own.
    """
    changes = labelled.given_settings(context, locals() | {"pixels": int(pixels)})
    require_extra("train", "Training")
    check_writable(out)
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
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A shipped model's name, or a bundle folder.")
    ],
    data: Annotated[list[Path], typer.Argument(metavar="DATA", help="Labelled tables, read as one.")],
    label: labelled.LabelOption = None,
    out: labelled.ReportOption = Path("evaluation"),
    device: DeviceOption = Device.auto,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a bundle on labelled data, and write a report."""
    check_writable(out)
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
