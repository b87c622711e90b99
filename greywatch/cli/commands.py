"""The commands, and how they end. Each imports what it needs when called, so that `--help` is instant."""

import gc
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from greywatch.cli import classify, compare, data, demo, detect, flows, learn, notify, sensor, serve, train
from greywatch.errors import GreywatchError
from greywatch.logs import start_daemon_logging, start_logging


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """As Typer's, less the Python type that it puts after an argument's name."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    sections.setdefault("Arguments", []).append((record[0].split()[0], record[1]))
                else:
                    sections.setdefault("Options", []).append(record)
        for title, records in sorted(sections.items()):
            with formatter.section(title):
                formatter.write_dl(records)


app = typer.Typer(
    help="Real-time network intrusion detection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
data_commands = typer.Typer(
    help="Public data sets and generated traffic.", no_args_is_help=True, rich_markup_mode=None
)
command, data_command = (partial(group.command, cls=_Command) for group in (app, data_commands))

command(short_help="Watch the whole product catch generated attacks.")(demo.demo)
command()(serve.serve)
command()(classify.classify)
command(short_help="Print a record for each connection in captures or flow logs.")(flows.flows)
command()(detect.detect)
command()(classify.image)
command(short_help="Stream flow records from live or stored traffic to a service.")(sensor.sensor)
command()(sensor.resend)
command()(notify.notify)
command(short_help="Select features, train a model and write its bundle.")(train.train)
command()(learn.learn)
command()(train.evaluate)
command(short_help="Score both papers' selectors and models side by side.")(compare.compare)
app.add_typer(data_commands, name="data")
data_command()(data.fetch)
data_command(short_help="Write generated traffic to a capture file.")(data.generate)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("greywatch", version("greywatch"))
        raise typer.Exit


@app.callback()
def _start(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    gc.freeze()
    gc.enable()
    if context.invoked_subcommand in ("serve", "sensor"):
        start_daemon_logging()
    else:
        start_logging()


def run() -> NoReturn:
    # Python has None for a stream that the caller closed.
    sys.stdin = sys.stdin or Path(os.devnull).open()  # noqa: SIM115
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    try:
        status = app(prog_name="greywatch", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        message = error.format_message().replace("Value error, ", "")  # pydantic's prefix
        _fail(message if message.startswith("Usage:") else f"greywatch: {message}")
    except GreywatchError as error:
        _fail(f"greywatch: {error}")
    except BrokenPipeError:  # as under `head`
        _exit(1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        _fail(f"greywatch: {cause}")
    sys.exit(status)


def _fail(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    _exit(2)


def _exit(status: int) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:  # or Python tries again as it ends, and exits 120
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
