"""The confusion matrix, and PSI by feature and period."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from woe_spark.binning.woe import ratio
from woe_spark.metrics.figures import Figures
from woe_spark.report.formats import show
from woe_spark.scans.arrays import Floats
from woe_spark.validation.monitoring import Subject

from . import canvas
from .canvas import FONT_SIZE, INK, PAGE_WIDTH, Chart

MAX_WRITTEN_CLASSES, MAX_SUBJECTS = 12, 30
_MAX_WRITTEN_PERIODS = 18
# More cells than this are drawn as one embedded image.
_MAX_SHAPES = 1_000
# Each is darker than the last, so they differ in grey too.
_SHIFTS = {
    "Stable: below 0.1": "#eef2f6",
    "Higher, but within sampling": "#cbd2d9",
    "Moderate: 0.1 to 0.25": "#f0b040",
    "Large: 0.25 or more": "#a33c00",
}


def confusion(figures: Figures) -> Chart:
    """Shaded by share of the actual class, so that a rare class shows as clearly as a common one."""
    labels = [canvas.one_line(label, 28) for label in figures["labels"]]
    counts = np.array(figures["confusion_matrix"], float)
    shares = np.nan_to_num(ratio(counts, counts.sum(axis=1, keepdims=True)))
    left = canvas.room_for(labels) + 0.3
    width, height = min(1.3 * len(labels), PAGE_WIDTH - left - 0.3), min(0.6 * len(labels), 4.5)
    below = canvas.room_below(labels, width) + 0.15
    chart = Chart((PAGE_WIDTH, height + below + 0.05))
    axes = chart.panel(left, PAGE_WIDTH - left - width, below, 0.05)
    _cells(axes, shares, cmap="Blues", vmin=0, vmax=1)
    canvas.name_ticks(axes.yaxis, labels, 30)
    canvas.name_columns(axes, labels, width)
    # Placed by the margins, as matplotlib cannot measure text that its font lacks.
    chart.supxlabel(
        "Predicted", x=(left + width / 2) / PAGE_WIDTH, fontsize=FONT_SIZE, weight="bold", color=INK
    )
    middle = (below + height / 2) / chart.get_figheight()
    chart.supylabel("Actual", x=0.005, y=middle, fontsize=FONT_SIZE, weight="bold", color=INK)
    for (row, column), count in np.ndenumerate(counts) if len(labels) <= MAX_WRITTEN_CLASSES else ():
        share = float(shares[row, column])
        text = show(count) + (f" ({share:.1%})" if len(labels) <= 4 and counts[row].any() else "")
        _write(axes, row, column, text, on_dark=share > 0.58)
    return chart


def psi_by_period(ranked: Sequence[Subject], periods: Sequence[str]) -> Chart:
    shown = ranked[:MAX_SUBJECTS]
    rows = [canvas.one_line(one.title, 30) for one in shown]
    columns = [canvas.one_line(period, 16) for period in periods]
    left = max(canvas.room_for(rows), 1.0)
    width = min(PAGE_WIDTH - left - 0.1, 1.2 * len(periods))
    below = canvas.room_below(columns, width)
    chart = Chart((PAGE_WIDTH, 0.24 * len(rows) + below + 0.3))
    axes = chart.panel(left, PAGE_WIDTH - left - width, below, 0.3)
    shifts = np.array([[_shift(one.figures[period]) for period in periods] for one in shown])
    _cells(axes, shifts, cmap=ListedColormap(list(_SHIFTS.values())), vmin=0, vmax=len(_SHIFTS))
    canvas.name_ticks(axes.yaxis, rows)
    canvas.name_columns(axes, columns, width)
    canvas.legend_above(axes, *(Patch(color=colour, label=name) for name, colour in _SHIFTS.items()))
    for (row, column), shift in np.ndenumerate(shifts) if len(periods) <= _MAX_WRITTEN_PERIODS else ():
        psi = shown[row].figures[periods[column]]["psi"]
        _write(axes, row, column, show(psi, ".3f"), on_dark=shift == len(_SHIFTS) - 1)
    return chart


def _shift(figures: Figures) -> int:
    """A position in _SHIFTS."""
    if figures["band"] == "stable":
        return 0
    return {"moderate": 2, "large": 3}[figures["band"]] if figures["beyond_sampling"] else 1


def _cells(axes: Axes, values: Floats, **colours: Any) -> None:
    """The first row is at the top, and cells are centred on whole numbers."""
    rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
    if values.size > _MAX_SHAPES:
        axes.imshow(values, aspect="auto", interpolation="none", **colours)
    else:
        gap = 1 if len(columns) < 60 else 0
        axes.pcolormesh(columns, rows, values, edgecolors="white", linewidth=gap, **colours)
        axes.invert_yaxis()
    axes.spines[:].set_visible(False)


def _write(axes: Axes, row: int, column: int, text: str, on_dark: bool) -> None:
    axes.text(
        column, row, text, ha="center", va="center", fontsize=FONT_SIZE, color="white" if on_dark else INK
    )
