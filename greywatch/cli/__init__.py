"""The `greywatch` command. Each command imports what it needs when called, so that `--help` is instant."""

import sys

import typer

from greywatch.cli import classify, compare, data, demo, detect, flows, learn, notify, sensor, serve, train
from greywatch.errors import GreywatchError
from greywatch.logs import start_daemon_logging, start_logging

app = typer.Typer(
    help="Real-time network intrusion detection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data_commands = typer.Typer(
    help="Public data sets and generated traffic.", no_args_is_help=True, rich_markup_mode=None
)

app.command()(demo.demo)
app.command()(serve.serve)
app.command()(classify.classify)
app.command()(flows.flows)
app.command()(detect.detect)
app.command()(classify.image)
app.command()(sensor.sensor)
app.command()(sensor.resend)
app.command()(notify.notify)
app.command()(train.train)
app.command()(learn.learn)
app.command()(train.evaluate)
app.command()(compare.compare)
app.add_typer(data_commands, name="data")
data_commands.command()(data.fetch)
data_commands.command()(data.generate)


@app.callback()
def _start(context: typer.Context) -> None:
    if context.invoked_subcommand in ("serve", "sensor"):
        start_daemon_logging()
    else:
        start_logging()


def main() -> None:
    try:
        app(prog_name="greywatch")
    except (GreywatchError, OSError) as error:
        print(f"greywatch: {error}", file=sys.stderr)
        sys.exit(2)
