"""Charts with a row for each bin or feature, which leaves room for long labels."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from woe_spark.binning.model import Feature, WoeModel
from woe_spark.metrics.significance import wilson
from woe_spark.report.formats import show
from woe_spark.report.parts import largest
from woe_spark.results import Document
from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import Binomial

from . import canvas
from .canvas import BLUE, FONT_SIZE, GREY, INK, PAGE_WIDTH, ROW_HEIGHT, SKY, VERMILION, Chart

MAX_ROWS = 25
_CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)
_BOTTOM, _TOP, _LABEL_WIDTH = 0.42, 0.26, 38


def iv_chart(ranked: Sequence[Document]) -> Chart:
    ivs = [row["iv"] for row in ranked[:MAX_ROWS]]
    chart, (axes,) = rows_chart([row["feature"] for row in ranked[:MAX_ROWS]], 1)
    bars = axes.barh(range(len(ivs)), ivs, 0.7, color=BLUE)
    axes.bar_label(bars, [show(iv, ".3f") for iv in ivs], padding=3, fontsize=FONT_SIZE, color=INK)
    axes.set_xlim(0, 1.08 * max([*ivs, 0.02]))
    canvas.scale(axes.xaxis, "Information value" + among(len(ranked), "strongest", "features"))
    return chart


def feature_chart(
    model: WoeModel,
    feature: Feature,
    figure: Literal["woe", "event_rate"] = "woe",
    holdout: Sequence[float | None] = (),
) -> Chart:
    """Each bin's count, beside its WOE or event rate with a 95% interval, and any `holdout` values."""
    shown = [i for i in largest(feature.counts, MAX_ROWS) if feature.rows[i]]
    chart, (left, right) = rows_chart([feature.bins.bins[i].label for i in shown], 2)
    non_events, events = (counts[shown] for counts in feature.classes)
    rows = np.arange(len(shown))
    left.barh(rows, events, 0.7, color=VERMILION, label="Events")
    left.barh(rows, non_events, 0.7, left=events, color=SKY, label="Non-events")
    unit = "Rows" if model.target.weight is None else "Weight"
    canvas.scale(left.xaxis, unit + among(int(np.count_nonzero(feature.rows)), "largest", "bins"))
    canvas.legend_above(left)

    value, lower, upper = (_woe if figure == "woe" else _event_rate)(feature)[:, shown]
    overall = model.totals.events / (model.totals.events + model.totals.non_events)
    right.axvline(0 if figure == "woe" else overall, color=GREY, linewidth=0.8, linestyle="--")
    right.hlines(rows, lower, upper, color=BLUE, linewidth=1.2)
    right.plot(value, rows, "o", color=BLUE, markersize=4, label="Train")
    if holdout:
        right.plot(np.array(holdout, float)[shown], rows, "x", color=INK, markersize=5, label="Holdout")
        canvas.legend_above(right)
    if feature.ordered:
        regular = np.array(shown) < feature.bins.regular
        right.plot(value[regular], rows[regular], color=BLUE, linewidth=0.6, alpha=0.5)
    title = (
        f"WOE (higher is {'riskier' if model.flip_sign else 'safer'})" if figure == "woe" else "Event rate"
    )
    canvas.scale(right.xaxis, f"{title}, with 95% interval", percent=figure != "woe")
    return chart


def _woe(feature: Feature) -> Floats:
    woe, margin = np.array(feature.woe), _Z * feature.woe_errors
    if feature.stored:
        woe[0] = np.nan
    return np.array([woe, woe - margin, woe + margin])


def _event_rate(feature: Feature) -> Floats:
    samples = Binomial.each(feature.classes, feature.class_squares)
    ends = [wilson(one.events, one.rows, _CONFIDENCE, one.tilt) or [np.nan] * 2 for one in samples]
    return np.column_stack([feature.event_rates, ends]).T


def shift_chart(bins: Sequence[Document]) -> Chart:
    """Each bin's share in training and now, beside its part in the PSI."""
    used = [one for one in bins if one["share"] or one["baseline_share"]]
    shown = [used[i] for i in largest(np.array([one["psi"] for one in used]), MAX_ROWS)]
    chart, (left, right) = rows_chart([one["bin"] for one in shown], 2)
    rows = np.arange(len(shown))
    left.barh(rows - 0.19, [one["baseline_share"] for one in shown], 0.38, color=SKY, label="Training")
    left.barh(rows + 0.19, [one["share"] for one in shown], 0.38, color=BLUE, label="Now")
    canvas.scale(left.xaxis, "Share of rows" + among(len(used), "most moved", "bins"), percent=True)
    canvas.legend_above(left)
    parts = [one["psi"] for one in shown]
    right.barh(rows, parts, 0.7, color=VERMILION)
    # A scale that followed tiny parts would make a stable feature look alarming.
    right.set_xlim(0, 1.05 * max(*parts, 0.1))
    canvas.scale(right.xaxis, "Part in the PSI")
    return chart


def among(rows: int, which: str, things: str) -> str:
    return f" (the {MAX_ROWS} {which} of {rows:,} {things})" if rows > MAX_ROWS else ""


def rows_chart(names: Sequence[str], panels: int, above: float = 0) -> tuple[Chart, list[Axes]]:
    """Panels side by side, the first of which names the rows. `above` is more room for a legend."""
    labels = [canvas.one_line(name, _LABEL_WIDTH) for name in names]
    chart = Chart((PAGE_WIDTH, _BOTTOM + _TOP + above + ROW_HEIGHT * max(len(labels), 2)))
    margin = max(canvas.room_for(labels), 1.4)
    width = (PAGE_WIDTH - margin) / panels
    made = [
        chart.panel(margin + i * width, (panels - 1 - i) * width + 0.35, _BOTTOM, _TOP + above)
        for i in range(panels)
    ]
    for axes in made:
        axes.set(ylim=(len(labels) - 0.4, -0.6), yticks=[])
    canvas.name_ticks(made[0].yaxis, labels)
    return chart, made
