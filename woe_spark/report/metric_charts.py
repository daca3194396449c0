"""The charts of how well a model performs. Those of several samples stress the main one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from woe_spark.metrics.confusion import Confusion
from woe_spark.metrics.numeric import ErrorMetrics
from woe_spark.metrics.scores import Curves, ScoreMetrics

from .document import BLUE, GREY, INK, ORANGE, SKY, VERMILION, Axis, HeatMap, Plot, Series
from .formats import show
from .parts import Samples, shades_by_row

_Figures = TypeVar("_Figures")

# A confusion matrix of more classes has no room for its counts.
MAX_WRITTEN_CLASSES = 12
FLAGGED = Axis("Share of rows, riskiest first", percent=True, low=0, high=1)
DIAGONAL = Series("", [0, 1], "guide", GREY, at=[0, 1])


def styled(samples: Samples[_Figures], line_of: Callable[[_Figures], Series]) -> list[Series]:
    """Draws the main sample's line in full, and the others' dashed."""
    colours = iter((ORANGE, GREY))
    lines = []
    for title, figures in samples.by_title.items():
        line = line_of(figures)
        if title != samples.title:
            line = replace(line, marks=line.marks.replace("line", "dashes"), colour=next(colours, GREY))
        lines.append(replace(line, name=title if len(samples.by_title) > 1 else ""))
    return lines


def share_axis(title: str, top: float = 1) -> Axis:
    return Axis(title, percent=True, low=0, high=top)


def score_charts(samples: Samples[ScoreMetrics], curves: Samples[Curves]) -> Iterator[Plot]:
    """`curves` are those of the samples that have both classes."""
    scores = samples.main
    of_main = f" ({samples.title.lower()})" if samples.of else ""

    def from_origin(along: Callable[[Curves], list[float]]) -> list[Series]:
        lines = styled(curves, lambda one: Series("", [0, *one.true_positive_rate], at=[0, *along(one)]))
        return [DIAGONAL, *lines]

    def precision(one: Curves) -> Series:
        return Series("", [one.precision[0], *one.precision], "steps", at=[0, *one.true_positive_rate])

    yield Plot(
        "ROC",
        share_axis("False positive rate"),
        share_axis("True positive rate"),
        from_origin(lambda one: one.false_positive_rate),
        caption=f"AUC {show(scores.auc, '.3f')}{of_main}",
    )
    yield Plot(
        "Precision and recall",
        share_axis("Recall"),
        share_axis("Precision"),
        styled(curves, precision),
        caption=f"AP {show(scores.average_precision, '.3f')}{of_main}",
        reference=scores.event_rate,
    )
    yield _ks_chart(curves.main, show(scores.ks, ".3f") + of_main)
    if scores.calibration:
        yield _calibration_chart(samples)
    yield Plot(
        "Gains",
        FLAGGED,
        share_axis("Share of events found"),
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
    return Plot("KS", FLAGGED, share_axis("Share of the class"), series, caption=caption)


def _calibration_chart(samples: Samples[ScoreMetrics]) -> Plot:
    def line(scores: ScoreMetrics) -> Series:
        bands = scores.calibration or ()
        predicted = [band.mean_probability for band in bands]
        return Series("", [band.event_rate for band in bands], "line dots", at=predicted)

    bands = [band for one in samples.by_title.values() for band in one.calibration or ()]
    highest = max(max(band.event_rate, band.mean_probability) for band in bands)
    top = min(1.1 * highest, 1) or 1
    return Plot(
        "Calibration",
        share_axis("Mean predicted probability", top),
        share_axis("Event rate", top),
        [replace(DIAGONAL, values=[0, top], at=[0, top]), *styled(samples, line)],
        caption="by score band",
    )


def prediction_chart(samples: Samples[ErrorMetrics]) -> Plot:
    """Draws each band's observed mean against its mean prediction."""

    def line(errors: ErrorMetrics) -> Series:
        return Series(
            "",
            [band.mean for band in errors.calibration],
            "line dots",
            at=[band.mean_prediction for band in errors.calibration],
            low=[band.mean_lower for band in errors.calibration],
            high=[band.mean_upper for band in errors.calibration],
        )

    predicted = [band.mean_prediction for one in samples.by_title.values() for band in one.calibration]
    ends = [min(predicted), max(predicted)]
    return Plot(
        "Observed against predicted",
        Axis("Mean prediction"),
        Axis("Observed mean, with its interval"),
        [replace(DIAGONAL, values=ends, at=ends), *styled(samples, line)],
        caption="by band",
    )


def confusion_chart(confusion: Confusion, title: str) -> HeatMap:
    labels = confusion.labels

    def text(row: int, column: int) -> str:
        count = confusion.matrix[row, column]
        if len(labels) > 4 or not confusion.actual[row]:
            return show(count)
        return f"{show(count)} ({count / confusion.actual[row]:.1%})"

    written = range(len(labels) if len(labels) <= MAX_WRITTEN_CLASSES else 0)
    return HeatMap(
        title,
        labels,
        labels,
        shades_by_row(confusion.confusion_matrix),
        [[text(row, column) for column in written] for row in written],
        corner="Actual \\ predicted",
        caption="The darker a cell, the larger its share of the actual class.",
    )
