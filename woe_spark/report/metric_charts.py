"""The charts of an evaluation and of its decisions. Those of several samples stress the `main` one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from woe_spark.metrics.backtests import GradeTests
from woe_spark.metrics.confusion import Confusion
from woe_spark.metrics.numeric import ErrorMetrics
from woe_spark.metrics.scores import Curves, ScoreMetrics
from woe_spark.metrics.strategy import CutoffRow, StrategyTable
from woe_spark.results import known

from .document import BLUE, GREY, INK, ORANGE, SKY, VERMILION, Axis, HeatMap, Plot, Series
from .formats import show

# A confusion matrix of more classes has no room for its counts.
MAX_WRITTEN_CLASSES = 12
_DARKEST = 4
_FLAGGED = "Share of rows, riskiest first"
_DIAGONAL = Series("", [0, 1], "guide", GREY, at=[0, 1])


def _styled(lines: Mapping[str, Series], main: str) -> list[Series]:
    """Draws the main sample's line in full, and the others' dashed."""
    colours = iter((ORANGE, GREY))
    styled = []
    for name, line in lines.items():
        if name != main:
            dashed = line.marks.replace("line", "dashes")
            line = replace(line, marks=dashed, colour=next(colours, GREY))
        styled.append(replace(line, name=name if len(lines) > 1 else ""))
    return styled


def _shares(title: str, top: float = 1) -> Axis:
    return Axis(title, percent=True, low=0, high=top)


def score_charts(samples: Mapping[str, ScoreMetrics], main: str) -> Iterator[Plot]:
    """Yields the charts of the samples that have both classes, of which the main one must be one."""
    scores = samples[main]
    curves = {name: one.curves for name, one in samples.items() if isinstance(one.curves, Curves)}
    of_main = f" ({main.lower()})" if len(samples) > 1 else ""

    def from_origin(along: Callable[[Curves], list[float]]) -> list[Series]:
        lines = {
            name: Series("", [0, *one.true_positive_rate], at=[0, *along(one)])
            for name, one in curves.items()
        }
        return [_DIAGONAL, *_styled(lines, main)]

    yield Plot(
        "ROC",
        _shares("False positive rate"),
        _shares("True positive rate"),
        from_origin(lambda one: one.false_positive_rate),
        caption=f"AUC {show(scores.auc, '.3f')}{of_main}",
    )
    steps = {
        name: Series("", [one.precision[0], *one.precision], "steps", at=[0, *one.true_positive_rate])
        for name, one in curves.items()
    }
    yield Plot(
        "Precision and recall",
        _shares("Recall"),
        _shares("Precision"),
        _styled(steps, main),
        caption=f"AP {show(scores.average_precision, '.3f')}{of_main}",
        reference=scores.event_rate,
    )
    yield _ks_chart(curves[main], show(scores.ks, ".3f") + of_main)
    if scores.calibration:
        yield _calibration_chart(samples, main)
    yield Plot(
        "Gains",
        _shares(_FLAGGED),
        _shares("Share of events found"),
        from_origin(lambda one: one.flagged_share),
    )
    yield Plot(
        "Event rate",
        Axis("Score band, riskiest first", labels=[str(band.band) for band in scores.gains]),
        Axis("Event rate", percent=True, low=0),
        [Series("", [band.event_rate for band in scores.gains], "bars", SKY)],
        caption=f"by score band{of_main}",
        reference=scores.event_rate,
    )


def _ks_chart(curves: Curves, caption: str) -> Plot:
    flagged = [0, *curves.flagged_share]
    events = [0, *curves.true_positive_rate]
    non_events = [0, *curves.false_positive_rate]
    widest = int(np.abs(np.subtract(events, non_events)).argmax())
    series = [
        Series("Events", events, colour=VERMILION, at=flagged),
        Series("Non-events", non_events, colour=BLUE, at=flagged),
        Series("KS", [non_events[widest], events[widest]], colour=INK, at=[flagged[widest]] * 2),
    ]
    return Plot("KS", _shares(_FLAGGED), _shares("Share of the class"), series, caption=caption)


def _calibration_chart(samples: Mapping[str, ScoreMetrics], main: str) -> Plot:
    lines = {}
    highest = 0.0
    for name, one in samples.items():
        rates = [band.event_rate for band in one.calibration or ()]
        predicted = [band.mean_probability for band in one.calibration or ()]
        lines[name] = Series("", rates, "line dots", at=predicted)
        highest = max([highest, *rates, *predicted])
    top = min(1.1 * highest, 1) or 1
    return Plot(
        "Calibration",
        _shares("Mean predicted probability", top),
        _shares("Event rate", top),
        [replace(_DIAGONAL, values=[0, top], at=[0, top]), *_styled(lines, main)],
        caption="by score band",
    )


def prediction_chart(samples: Mapping[str, ErrorMetrics], main: str) -> Plot:
    """Draws each band's observed mean against its mean prediction."""
    lines = {
        name: Series(
            "",
            [band.mean for band in one.calibration],
            "line dots",
            at=[band.mean_prediction for band in one.calibration],
            low=[band.mean_lower for band in one.calibration],
            high=[band.mean_upper for band in one.calibration],
        )
        for name, one in samples.items()
    }
    predicted = [band.mean_prediction for one in samples.values() for band in one.calibration]
    ends = [min(predicted), max(predicted)]
    return Plot(
        "Observed against predicted",
        Axis("Mean prediction"),
        Axis("Observed mean, with its interval"),
        [replace(_DIAGONAL, values=ends, at=ends), *_styled(lines, main)],
        caption="by band",
    )


def confusion_chart(confusion: Confusion, title: str) -> HeatMap:
    """Shades by share of the actual class, so that a rare class shows as clearly as a common one."""
    labels = confusion.labels
    shares = confusion.matrix / np.where(confusion.actual > 0, confusion.actual, 1)[:, None]

    def text(row: int, column: int) -> str:
        count = show(confusion.matrix[row, column])
        return f"{count} ({shares[row, column]:.1%})" if len(labels) <= 4 and confusion.actual[row] else count

    written = range(len(labels) if len(labels) <= MAX_WRITTEN_CLASSES else 0)
    return HeatMap(
        title,
        labels,
        labels,
        np.ceil(shares * _DARKEST).clip(max=_DARKEST).astype(int).tolist(),
        [[text(row, column) for column in written] for row in written],
        corner="Actual \\ predicted",
        caption="The darker a cell, the larger its share of the actual class.",
    )


def strategy_charts(samples: Mapping[str, StrategyTable], main: str) -> Iterator[Plot]:
    def lines(
        along: Callable[[CutoffRow], float], height: Callable[[CutoffRow, StrategyTable], float | None]
    ) -> list[Series]:
        def series(rows: Sequence[CutoffRow], strategy: StrategyTable, marks: str) -> Series:
            return Series("", [height(row, strategy) for row in rows], marks, at=[along(row) for row in rows])

        curves = {name: series(one.table, one, "line") for name, one in samples.items()}
        dots = {
            name: series([one.chosen], one, "dots")
            for name, one in samples.items()
            if isinstance(one.chosen, CutoffRow)
        }
        return [*_styled(curves, main), *(replace(dot, name="") for dot in _styled(dots, main))]

    def event_rate(row: CutoffRow, _: StrategyTable) -> float | None:
        # The first few rows of a sample give rates that are all noise.
        return known(row.event_rate) if row.approval_rate >= 0.01 else None

    def profit_per_row(row: CutoffRow, strategy: StrategyTable) -> float | None:
        profit = known(row.profit)
        return profit and profit / strategy.table[-1].approved

    def flagged(row: CutoffRow) -> float:
        return 1 - row.approval_rate

    if samples[main].labels:
        reached = lines(flagged, lambda row, _: known(row.listed.share_reached) if row.listed else None)
        caption = "The grey guide is a list drawn by chance."
        yield Plot(
            "Reach",
            _shares(_FLAGGED),
            _shares("Share of events reached"),
            [_DIAGONAL, *reached],
            caption=caption,
        )
        by_cutoff = lines(lambda row: row.cutoff, lambda row, _: flagged(row))
        yield Plot("Length of the list", Axis("Cut-off"), _shares(_FLAGGED), by_cutoff, caption="by cut-off")
        return
    approvals = _shares("Approval rate")
    by_cutoff = lines(lambda row: row.cutoff, lambda row, _: row.approval_rate)
    yield Plot("Approvals", Axis("Cut-off"), approvals, by_cutoff, caption="by cut-off")
    risk = Axis("Event rate of the approved", percent=True, low=0)
    yield Plot(
        "Risk", approvals, risk, lines(lambda row: row.approval_rate, event_rate), caption="by approval rate"
    )
    if samples[main].gain:
        profits = lines(lambda row: row.approval_rate, profit_per_row)
        per_row = Axis("Profit per row, approved or not")
        yield Plot("Profit", approvals, per_row, profits, caption="by approval rate", reference=0)


def grade_charts(tests: GradeTests) -> Iterator[Plot]:
    grades = Axis(labels=[row.grade for row in tests.table])
    sizes = Series("", [row.share for row in tests.table], "bars", SKY)
    yield Plot(
        "Size by grade", grades, Axis("Share of rows", percent=True, low=0), [sizes], caption="safest first"
    )
    observed = Series("Observed", [known(row.event_rate) for row in tests.table], "bars", SKY)
    pds = Series("PD", [known(row.pd) for row in tests.table], "dots", VERMILION)
    rates = Axis("Event rate", percent=True, low=0)
    yield Plot("Event rate by grade", grades, rates, [observed, pds], caption="against the PD")
