"""Charts for a continuous or a multiclass target."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter

from woe_spark.binning.model import ClassFeature, ClassModel, Feature, MeanFeature, MeanModel
from woe_spark.binning.target import Target
from woe_spark.metrics.figures import Figures
from woe_spark.report.formats import amount_spec, show
from woe_spark.report.parts import largest
from woe_spark.results import Document

from . import canvas
from .bins import MAX_ROWS, among, rows_chart
from .canvas import BLUE, FONT_SIZE, GREY, INK, ORANGE, PAGE_WIDTH, SKY, VERMILION, Chart

# The rest of Okabe and Ito's palette.
_CLASS_COLOURS = (BLUE, ORANGE, "#009e73", VERMILION, SKY, "#cc79a7", "#f0e442", INK)
_LEGEND_COLUMNS = 7


def strength_chart(ranked: Sequence[Document], key: str, title: str, spec: str) -> Chart:
    values = [row[key] for row in ranked[:MAX_ROWS]]
    chart, (axes,) = rows_chart([row["feature"] for row in ranked[:MAX_ROWS]], 1)
    bars = axes.barh(range(len(values)), values, 0.7, color=BLUE)
    axes.bar_label(bars, [show(one, spec) for one in values], padding=3, fontsize=FONT_SIZE, color=INK)
    axes.set_xlim(0, 1.08 * max([*values, 0.02]))
    canvas.scale(axes.xaxis, title + among(len(ranked), "strongest", "features"), percent="%" in spec)
    return chart


def mean_chart(model: MeanModel, feature: MeanFeature) -> Chart:
    """Each bin's count, beside its mean with a 95% interval."""
    chart, right, shown = _with_counts(feature, model.target)
    table, rows = model.bin_rows(feature), np.arange(len(shown))
    mean, lower, upper = np.array(
        [(table[i].mean, table[i].mean_lower, table[i].mean_upper) for i in shown]
    ).T
    right.axvline(model.totals.mean, color=GREY, linewidth=0.8, linestyle="--")
    right.hlines(rows, lower, upper, color=BLUE, linewidth=1.2)
    right.plot(mean, rows, "o", color=BLUE, markersize=4)
    if feature.ordered:
        regular = np.array(shown) < feature.bins.regular
        right.plot(mean[regular], rows[regular], color=BLUE, linewidth=0.6, alpha=0.5)
    _amounts(right.xaxis, "Mean, with 95% interval")
    return chart


def class_chart(model: ClassModel, feature: ClassFeature) -> Chart:
    """Each bin's count, beside the share of each class in it."""
    legend_rows = -(-len(model.labels) // _LEGEND_COLUMNS)
    chart, right, shown = _with_counts(feature, model.target, 0.18 * (legend_rows - 1))
    shares = np.array(feature.by_class)[:, shown] / feature.counts[shown]
    few = len(model.labels) <= len(_CLASS_COLOURS)
    colours = _CLASS_COLOURS if few else colormaps["tab20"](range(len(model.labels)))
    bars = [
        right.barh(range(len(shown)), own, 0.7, left=start, color=colour)
        for own, start, colour in zip(shares, np.cumsum(shares, axis=0) - shares, colours, strict=False)
    ]
    right.set_xlim(0, 1)
    canvas.scale(right.xaxis, "Share of each class", percent=True)
    look = {"frameon": False, "fontsize": FONT_SIZE, "labelcolor": INK, "handlelength": 1, "columnspacing": 1}
    names = [canvas.one_line(label, 12) for label in model.labels]
    legend = right.legend(
        bars, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=_LEGEND_COLUMNS, borderaxespad=0, **look
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return chart


def calibration_chart(sides: Mapping[str, Figures]) -> Chart:
    """Each band's mean against its mean prediction. The last side is the one that matters."""
    chart = Chart((PAGE_WIDTH / 2, 3.2))
    axes = chart.panel(0.9, 0.3, 0.44, 0.26)
    for place, (name, side) in enumerate(sides.items(), 1):
        keys = ("mean_prediction", "mean", "mean_lower", "mean_upper")
        predicted, mean, lower, upper = np.array(
            [[band[key] for key in keys] for band in side["calibration"]], float
        ).T
        colour = BLUE if place == len(sides) else (ORANGE, GREY)[place - 1]
        axes.vlines(predicted, lower, upper, color=colour, linewidth=0.8)
        axes.plot(predicted, mean, "o-", color=colour, markersize=3, linewidth=1, label=name)
    axes.axline((predicted[0], predicted[0]), slope=1, color=GREY, linewidth=0.8, linestyle=":")
    _amounts(axes.xaxis, "Mean prediction")
    _amounts(axes.yaxis, "Observed mean, with its interval")
    if len(sides) > 1:
        canvas.legend_above(axes)
    return chart


def _with_counts(feature: Feature, target: Target, above: float = 0) -> tuple[Chart, Axes, list[int]]:
    """The chart, its panel that is still empty, and the bins that it shows."""
    shown = [i for i in largest(feature.counts, MAX_ROWS) if feature.rows[i]]
    chart, (left, right) = rows_chart([feature.bins.bins[i].label for i in shown], 2, above)
    left.barh(range(len(shown)), feature.counts[shown], 0.7, color=SKY)
    unit = "Rows" if target.weight is None else "Weight"
    canvas.scale(left.xaxis, unit + among(int(np.count_nonzero(feature.rows)), "largest", "bins"))
    return chart, right, shown


def _amounts(axis: Axis, title: str) -> None:
    """Ticks with enough digits to differ, whatever the offset."""
    canvas.scale(axis, title)
    low, high = axis.get_view_interval()
    if high - low < max(abs(low), abs(high)) / 100:
        axis.get_major_locator().set_params(nbins=2)  # type: ignore[call-arg]
        axis.set_major_formatter(FuncFormatter(lambda value, _: show(value, amount_spec(high - low))))
