"""Charts of cut-offs and grades."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from woe_spark.metrics.figures import Figures

from . import canvas
from .canvas import BLUE, GREY, INK, ORANGE, PAGE_WIDTH, SKY, VERMILION, Chart
from .curves import Sides

# Train, holdout and out of time, as in the charts of performance.
_LOOKS = ((ORANGE, "--"), (BLUE, "-"), (GREY, "-."))


def approvals(strategies: Sides) -> Chart:
    return _by_cutoff(strategies, ("cutoff", "Cut-off"), ("approval_rate", "Approval rate"))


def event_rates(strategies: Sides) -> Chart:
    return _by_cutoff(
        strategies, ("approval_rate", "Approval rate"), ("event_rate", "Event rate of the approved")
    )


def profits(strategies: Sides) -> Chart:
    """Per row, so that samples of different sizes can be compared."""
    per_row = {
        name: one
        | {"table": [row | {"profit": row["profit"] / one["table"][-1]["approved"]} for row in one["table"]]}
        for name, one in strategies.items()
    }
    return _by_cutoff(
        per_row, ("approval_rate", "Approval rate"), ("profit", "Profit per row, approved or not")
    )


def _by_cutoff(strategies: Sides, x: tuple[str, str], y: tuple[str, str]) -> Chart:
    chart = Chart((PAGE_WIDTH / 3, 2.85))
    axes = chart.panel(0.62, 0.2, 0.44, 0.26)
    looks = _LOOKS[: len(strategies)] if len(strategies) > 1 else _LOOKS[1:2]
    for (name, strategy), (colour, dashes) in zip(strategies.items(), looks, strict=True):
        # The first few rows of a sample give rates that are all noise.
        rows = [row for row in strategy["table"] if y[0] != "event_rate" or row["approval_rate"] >= 0.01]
        axes.plot(_column(rows, x[0]), _column(rows, y[0]), dashes, color=colour, linewidth=1.3, label=name)
        chosen = [row for row in rows if strategy["chosen"] and row["cutoff"] == strategy["chosen"]["cutoff"]]
        axes.plot(
            _column(chosen, x[0]), _column(chosen, y[0]), "o", color=colour, markersize=5, markeredgecolor=INK
        )
    axes.update_datalim([(axes.dataLim.x0, 0)])
    for axis, (key, title) in ((axes.xaxis, x), (axes.yaxis, y)):
        canvas.scale(axis, title, percent=key.endswith("rate"))
    if len(strategies) > 1:
        canvas.legend_above(axes)
    return chart


def grade_sizes(grades: Figures) -> Chart:
    chart, axes = _by_grade(grades["table"], "Share of rows")
    axes.bar(range(len(grades["table"])), _column(grades["table"], "share"), color=SKY)
    return chart


def grade_rates(grades: Figures) -> Chart:
    chart, axes = _by_grade(grades["table"], "Event rate")
    axes.bar(range(len(grades["table"])), _column(grades["table"], "event_rate"), color=SKY, label="Observed")
    axes.plot(_column(grades["table"], "pd"), "D", color=VERMILION, markersize=4, label="PD")
    canvas.legend_above(axes)
    return chart


def _by_grade(rows: Sequence[Figures], title: str) -> tuple[Chart, Axes]:
    labels, width = [canvas.one_line(row["grade"], 12) for row in rows], PAGE_WIDTH / 2 - 0.8
    below = canvas.room_below(labels, width)
    chart = Chart((PAGE_WIDTH / 2, 1.8 + below))
    axes = chart.panel(0.65, 0.15, below, 0.26)
    canvas.name_columns(axes, labels, width)
    canvas.scale(axes.yaxis, title, percent=True)
    return chart, axes


def _column(rows: Sequence[Figures], key: str) -> Sequence[float]:
    """With NaN for what is undefined."""
    return np.array([row[key] for row in rows], float).tolist()
