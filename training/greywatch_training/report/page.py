"""Writes a report as `report.html`, which needs no other file and runs no script, and as `report.json`."""

from pathlib import Path

import jinja2
import msgspec

from greywatch.bundle import write_atomically
from greywatch_training.report import charts
from greywatch_training.report.facts import Report
from greywatch_training.report.standings import standings, timings
from greywatch_training.summaries import decimal, percent

PAGE = "report.html"
REPORT = "report.json"


def write_report(folder: Path, report: Report) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters |= {"percent": percent, "decimal": decimal, "count": "{:,}".format}
    shown = [run for run in report.runs if run.seed == report.runs[0].seed]
    page = pages.get_template("page.html").render(
        report=report, shown=shown, charts=charts, standings=standings, timings=timings
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / REPORT, msgspec.json.encode(report) + b"\n")
    write_atomically(folder / PAGE, page.encode())
