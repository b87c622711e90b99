"""`greywatch compare`."""

from pathlib import Path
from typing import Annotated

import typer

from greywatch.cli import labelled
from greywatch.cli.options import Device, DeviceOption, option
from greywatch.errors import require_extra
from greywatch_training.destination import check_writable
from greywatch_training.recipe import Arch, Recipe, Selector


def compare(
    context: typer.Context,
    data: Annotated[list[Path], typer.Argument(metavar="DATA", help="Labelled tables, read as one.")],
    test: labelled.TestOption = None,
    out: labelled.ReportOption = Path("comparison"),
    archs: Annotated[
        list[Arch] | None, option("|".join(Arch), "A model to compare; repeatable. By default all.", "--arch")
    ] = None,
    selectors: Annotated[
        list[Selector] | None,
        option(
            "|".join(Selector),
            "A selector for every model; repeatable. By default the papers'.",
            "--selector",
        ),
    ] = None,
    label: labelled.LabelOption = None,
    normal_class: labelled.NormalClassOption = None,
    drop: labelled.DropOption = None,
    two_classes: labelled.TwoClassesOption = False,
    holdout: Annotated[
        float | None,
        option("X", "The share of rows kept for scoring: 0.3, or 0 with --test.", min=0, max=0.9),
    ] = None,
    first_seed: Annotated[int, option("N", "The first seed.", "--seed", min=0, max=2**30)] = 0,
    seeds: Annotated[int, option("N", "How many seeds each model is trained from.", min=1, max=100)] = 1,
    hunts: Annotated[int, option("N", "Seeds of the race between GWO and IGWO.", min=0)] = 10,
    wolves: labelled.WolvesOption = Recipe.wolves,
    iterations: labelled.IterationsOption = Recipe.iterations,
    steps: labelled.StepsOption = None,
    device: DeviceOption = Device.auto,
) -> None:
    """Score selectors and models side by side, in one report."""
    changes = ({"holdout": 0} if test else {}) | labelled.given_settings(context, locals())
    require_extra("train", "Comparing")
    check_writable(out)
    from greywatch_training import comparison
    from greywatch_training.pipeline import Data
    from greywatch_training.report.page import PAGE
    from greywatch_training.report.standings import standings
    from greywatch_training.summaries import text_table
    from greywatch_training.tables import read_labelled, read_tests

    given = Data(read_labelled(data, label), read_tests(test or (), label), normal_class, drop or ())
    plan = comparison.Plan(
        changes, archs or (), selectors or (), range(first_seed, first_seed + seeds), hunts
    )
    report = comparison.compare(given, out, plan, device.value, labelled.command_line())
    for name in report.runs[0].scores:
        print(f"On {name}:\n\n{text_table(*standings(report.runs, name))}")
    typer.echo(f"The report is {out / PAGE}", err=True)
