"""The development data over time."""

from collections.abc import Sequence

import numpy as np

from woe_spark.metrics.significance import wilson
from woe_spark.validation.periods import NO_PERIOD, PeriodRow

from . import canvas
from .canvas import BLUE, GREY, PAGE_WIDTH, SKY, Chart


def event_rates(table: Sequence[PeriodRow]) -> Chart:
    rows = [row for row in table if row.period != NO_PERIOD] or table
    labels, width = [canvas.one_line(row.period, 20) for row in rows], PAGE_WIDTH - 1
    below = canvas.room_below(labels, width)
    chart = Chart((PAGE_WIDTH, 2 + below))
    axes = chart.panel(0.8, 0.2, below, 0.26)
    rates = np.array([row.event_rate for row in rows], float)
    ends = np.array(
        [
            wilson((row.event_rate or 0) * row.effective_rows, row.effective_rows, 0.95) or [np.nan] * 2
            for row in rows
        ]
    )
    axes.vlines(range(len(rows)), *ends.T, color=SKY, linewidth=3, label="95% interval")
    axes.plot(rates, "o-", color=BLUE, markersize=4, linewidth=1, label="Event rate")
    overall = sum(row.events for row in table) / sum(row.events + row.non_events for row in table)
    axes.axhline(overall, color=GREY, linewidth=0.8, linestyle="--", label="All periods")
    axes.set(xlim=(-0.5, len(rows) - 0.5), ylim=(0, None))
    canvas.name_columns(axes, labels, width)
    canvas.scale(axes.yaxis, "Event rate", percent=True)
    canvas.legend_above(axes)
    return chart
