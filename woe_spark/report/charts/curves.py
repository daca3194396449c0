"""Line charts of a score's performance."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from woe_spark.metrics.figures import Figures
from woe_spark.results import Document

from . import canvas
from .canvas import BLUE, GREY, INK, ORANGE, PAGE_WIDTH, SKY, VERMILION, Chart

# Evaluations by name, such as train and holdout. The last is the one that matters.
Sides = Mapping[str, Figures]
_FLAGGED = "Share of rows, riskiest first"


def roc(sides: Sides) -> Chart:
    chart, axes = _square("False positive rate", "True positive rate")
    _without_skill(axes, 0, 1)
    _lines(axes, sides, lambda side: _from_origin(side, "false_positive_rate", "true_positive_rate"))
    return chart


def precision_recall(sides: Sides) -> Chart:
    def steps(side: Figures) -> tuple[list[float], list[float]]:
        recall, precision = side["curves"]["true_positive_rate"], side["curves"]["precision"]
        return [0, *recall], [precision[0], *precision]

    chart, axes = _square("Recall", "Precision")
    rate = _last(sides)["event_rate"]
    _without_skill(axes, rate, rate)
    _lines(axes, sides, steps, drawstyle="steps-pre")
    return chart


def ks(sides: Sides) -> Chart:
    chart, axes = _square(_FLAGGED, "Share of the class")
    names = ("flagged_share", "true_positive_rate", "false_positive_rate")
    flagged, events, non_events = _from_origin(_last(sides), *names)
    axes.plot(flagged, events, color=VERMILION, label="Events")
    axes.plot(flagged, non_events, color=BLUE, label="Non-events")
    widest = int(np.abs(np.subtract(events, non_events)).argmax())
    axes.vlines(flagged[widest], non_events[widest], events[widest], color=INK, linewidth=1, label="KS")
    canvas.legend_above(axes)
    return chart


def gains(sides: Sides) -> Chart:
    chart, axes = _square(_FLAGGED, "Share of events found")
    _without_skill(axes, 0, 1)
    _lines(axes, sides, lambda side: _from_origin(side, "flagged_share", "true_positive_rate"))
    return chart


def calibration(sides: Sides) -> Chart:
    def points(side: Figures) -> list[list[float]]:
        return [[band[name] for band in side["calibration"]] for name in ("mean_probability", "event_rate")]

    top = 1.1 * max(np.max(points(side)) for side in sides.values())
    chart, axes = _square("Mean predicted probability", "Event rate", min(top, 1) or 1)
    _without_skill(axes, 0, 1)
    _lines(axes, sides, points, marker="o")
    return chart


def band_rates(sides: Sides) -> Chart:
    chart, axes = _square("Score band, riskiest first", "Event rate")
    side = _last(sides)
    axes.bar(
        [band["band"] for band in side["gains"]], [band["event_rate"] for band in side["gains"]], color=SKY
    )
    axes.axhline(side["event_rate"], color=GREY, linewidth=0.8, linestyle=":", label="All rows")
    axes.set(
        xlim=(0.4, len(side["gains"]) + 0.6), ylim=(0, 1.05 * max(b["event_rate"] for b in side["gains"]))
    )
    axes.set_xticks(
        numbers := range(1, len(side["gains"]) + 1, -(-len(side["gains"]) // 10)), map(str, numbers)
    )
    axes.xaxis.grid(False)
    canvas.legend_above(axes)
    return chart


def by_period(rows: Sequence[Document], series: Mapping[str, str], percent: bool) -> Chart:
    """Up to two figures over time. `series` gives the title of each key of the rows."""
    labels, width = [canvas.one_line(row["period"], 12) for row in rows], PAGE_WIDTH / 2 - 0.8
    below = canvas.room_below(labels, width)
    chart = Chart((PAGE_WIDTH / 2, 1.8 + below))
    axes = chart.panel(0.65, 0.15, below, 0.26)
    for (key, title), colour, marker in zip(series.items(), (BLUE, ORANGE), "os", strict=False):
        values = np.array([row.get(key) for row in rows], float)
        axes.plot(
            values,
            color=colour,
            marker=marker,
            markersize=3.5 if len(rows) < 50 else 1,
            linewidth=1,
            label=title,
        )
    axes.update_datalim([(0, 0)])
    axes.margins(y=0.1)
    axes.set_xlim(-0.5, len(rows) - 0.5)
    canvas.name_columns(axes, labels, width)
    canvas.scale(axes.yaxis, "", percent)
    canvas.legend_above(axes)
    return chart


def _square(x_title: str, y_title: str, top: float = 1) -> tuple[Chart, Axes]:
    chart = Chart((PAGE_WIDTH / 3, 2.85))
    axes = chart.panel(0.62, 0.2, 0.44, 0.26)
    axes.set(xlim=(-0.01 * top, 1.01 * top), ylim=(-0.01 * top, 1.01 * top))
    canvas.scale(axes.xaxis, x_title, percent=True)
    canvas.scale(axes.yaxis, y_title, percent=True)
    return chart, axes


def _without_skill(axes: Axes, start: float, end: float) -> None:
    axes.plot([0, 1], [start, end], color=GREY, linewidth=0.8, linestyle=":")


def _lines(
    axes: Axes,
    sides: Sides,
    points: Callable[[Figures], Sequence[list[float]]],
    marker: str = "",
    drawstyle: str = "default",
) -> None:
    for name, side in sides.items():
        colour, dashes = (BLUE, "-") if side is _last(sides) else (ORANGE, "--")
        axes.plot(*points(side), marker + dashes, color=colour, markersize=3, drawstyle=drawstyle, label=name)
    if len(sides) > 1:
        canvas.legend_above(axes)


def _from_origin(side: Figures, *names: str) -> list[list[float]]:
    return [[0, *side["curves"][name]] for name in names]


def _last(sides: Sides) -> Figures:
    return list(sides.values())[-1]
