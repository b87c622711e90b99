"""An interface's time beside its peer's, as a row of a table and a bar of a chart."""

from typing import NamedTuple

HEADER = (
    "| interface | input | Greywatch | peer | ratio | goal | peak MB | peer's |\n"
    "| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |"
)
MET, MISSED, INK = "#2a78b5", "#d9822b", "#333333"


class Standing(NamedTuple):
    interface: str
    input: str
    seconds: tuple[float, float]  # ours, then the peer's
    megabytes: tuple[float, float]
    goal: float

    @property
    def ratio(self):
        return self.seconds[1] / self.seconds[0]

    def row(self):
        ratio = f"{_figure(self.ratio)}x" if self.ratio >= self.goal else f"**{_figure(self.ratio)}x**"
        cells = [self.interface, self.input, *map(_time, self.seconds), ratio, f"{self.goal:g}x"]
        return f"| {' | '.join([*cells, *(f'{size:,.0f}' for size in self.megabytes)])} |"


def _figure(value):
    return f"{value:.2f}" if value < 2 else f"{value:.1f}" if value < 100 else f"{value:.0f}"


def _time(seconds):
    return f"{_figure(seconds)} s" if seconds >= 1 else f"{_figure(seconds * 1000)} ms"


def draw(standings, path):
    from matplotlib.figure import Figure

    figure = Figure((8.5, 0.8 + 0.24 * len(standings)), layout="constrained")
    axes = figure.subplots()
    places = range(len(standings))
    ratios = [standing.ratio for standing in standings]
    colours = [MET if standing.ratio >= standing.goal else MISSED for standing in standings]
    axes.barh(places, [ratio - 1 for ratio in ratios], left=1, height=0.65, color=colours)
    axes.scatter([s.goal for s in standings], places, s=130, marker="|", color=INK, label="goal", zorder=3)
    for place, standing in enumerate(standings):
        end = max(standing.ratio, standing.goal)
        axes.text(end * 1.07, place, f"{_figure(standing.ratio)}x", va="center", size=9, color=INK)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlim=(min(*ratios, 1) * 0.8, max(ratios) * 1.8), ylim=(len(standings) - 0.4, -0.6))
    axes.set_xlabel("times as fast as the peer")
    axes.set_yticks(places, [f"{s.interface}: {s.input}".replace("`", "") for s in standings], size=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)
