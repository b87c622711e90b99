"""What `train`, `evaluate` and `compare` share: options for labelled data, and the record of the command."""

import shlex
import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from greywatch.cli.options import option
from greywatch_training.recipe import Recipe

LabelOption = Annotated[
    str | None, option("COLUMN", "The column of classes, if it is not named label, class or attack_cat.")
]
NormalClassOption = Annotated[str | None, option("NAME", "The harmless class, if not normal or benign.")]
DropOption = Annotated[list[str] | None, option("COLUMN", "A column to leave out; repeatable.")]
TwoClassesOption = Annotated[bool, option(None, "Tell only normal from attack.", "--two-classes")]
TestOption = Annotated[list[Path] | None, option("FILE", "A table to score on as well; repeatable.")]
WolvesOption = Annotated[int, option("N", "Wolves in the search for features.", min=3)]
IterationsOption = Annotated[int, option("N", "Rounds of the wolves' search.", min=1)]
StepsOption = Annotated[
    int | None, option("N", "Batches that a network trains on; by default, as the data needs.", min=1)
]
ReportOption = Annotated[Path, option("DIR", "The report's folder.")]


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
