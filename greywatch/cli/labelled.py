"""What `train`, `evaluate` and `compare` share: options for labelled data, and the record of the command."""

import shlex
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from greywatch_training.recipe import Recipe

LabelOption = Annotated[
    str | None, typer.Option(help="The column of classes, if it is not named label, class or attack_cat.")
]
NormalClassOption = Annotated[str | None, typer.Option(help="The harmless class, if not normal or benign.")]
DropOption = Annotated[list[str] | None, typer.Option(help="A column to leave out; repeatable.")]
TwoClassesOption = Annotated[bool, typer.Option("--two-classes", help="Only normal and attack.")]
HoldoutOption = Annotated[float, typer.Option(min=0, max=0.9, help="The share of rows kept for scoring.")]
TestOption = Annotated[list[Path] | None, typer.Option(help="A table to score on as well; repeatable.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1)]
WolvesOption = Annotated[int, typer.Option(min=3, help="The size of the pack.")]
IterationsOption = Annotated[int, typer.Option(min=1, help="Of the wolves' hunt.")]
StepsOption = Annotated[
    int | None, typer.Option(min=1, help="Batches that a network trains on; by default, as the data needs.")
]


def given_settings(context: typer.Context, values: dict[str, Any]) -> dict[str, Any]:
    """Those of the recipe's settings that the user gave. The others may follow the data set."""
    sources = {field.name: context.get_parameter_source(field.name) for field in fields(Recipe)}
    return {name: values[name] for name, source in sources.items() if source and source.name != "DEFAULT"}


def command_line() -> str:
    """Model cards and reports are made to be shared, so they hold no absolute path."""
    return shlex.join(["greywatch", *map(_without_folders, sys.argv[1:])])


def _without_folders(argument: str) -> str:
    option, equals, value = argument.rpartition("=")
    return option + equals + Path(value).name if Path(value).is_absolute() else argument
