"""A report's pictures, each as a data: URL."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

STYLE: Any = {
    "axes.prop_cycle": "cycler(color=['#2563a8', '#d9730d', '#2e8b57'])",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "greywatch",
    "text.parse_math": False,  # a dollar in a name is a dollar
}


@contextmanager
def _drawing(x_title: str, y_title: str, size: tuple[float, float]) -> Iterator[Axes]:
    with matplotlib.rc_context(STYLE):
        axes = Figure(size, layout="constrained").add_subplot()
        axes.set(xlabel=x_title, ylabel=y_title)
        yield axes


def _url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def _svg(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(content := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return _url("image/svg+xml", content)


def curve(values: Sequence[float], x_title: str, y_title: str) -> str:
    with _drawing(x_title, y_title, (3.6, 2.6)) as axes:
        axes.plot(range(1, len(values) + 1), values, marker="." if len(values) < 20 else None)
        axes.locator_params(axis="x", integer=True)
        return _svg(axes)


def race(curves: Mapping[str, Sequence[Sequence[float]]]) -> str:
    with _drawing("iteration", "best fitness (lower is better)", (7, 3.4)) as axes:
        for name, runs in curves.items():
            iterations = range(1, len(runs[0]) + 1)
            axes.plot(iterations, np.mean(runs, axis=0), label=name)
            axes.fill_between(iterations, *np.quantile(runs, (0.25, 0.75), axis=0), alpha=0.15)
        axes.legend()
        return _svg(axes)


def accuracy_by_features(curves: Mapping[str, Mapping[int, float]]) -> str:
    with _drawing("features", "accuracy (%)", (7, 3.2)) as axes:
        for name, points in curves.items():
            axes.plot(list(points), 100 * np.array(list(points.values())), marker=".", label=name)
        axes.locator_params(axis="x", integer=True)
        axes.legend()
        return _svg(axes)


def calibration(bins: Sequence[Mapping[str, float]]) -> str:
    with _drawing("confidence", "accuracy", (3.6, 2.6)) as axes:
        axes.plot((0, 1), (0, 1), color="#999999", linestyle="--", linewidth=1)
        confidence, accuracy, records = np.array(
            [(row["confidence"], row["accuracy"], row["records"]) for row in bins]
        ).T
        axes.scatter(confidence, accuracy, 8 + 120 * np.sqrt(records / records.sum()), clip_on=False)
        return _svg(axes)


def png(pixels: list[Any]) -> str:
    Image.fromarray(np.array(pixels, np.uint8)).save(content := io.BytesIO(), "PNG")
    return _url("image/png", content)
