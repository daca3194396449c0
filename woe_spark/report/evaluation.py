"""The document of an evaluation, and the sections on performance that a run's document shares.

No metric is named here. Each is shown by the title, format and baseline that its definition gives it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from woe_spark.metrics.confusion import ClassMetrics, Confusion
from woe_spark.metrics.numeric import ErrorMetrics
from woe_spark.metrics.result import Metrics, Performance, SegmentMetrics
from woe_spark.metrics.scores import CRITERIA, Curves, ScoreMetrics
from woe_spark.metrics.wording import percent, short_threshold
from woe_spark.results import Measurement, Undefined, known, measurements

from .decisions import decision_sections, decision_terms, decision_verdicts
from .document import (
    Block,
    Charts,
    Column,
    Detail,
    Number,
    Report,
    Section,
    Strong,
    Table,
    Text,
    Tiles,
    Words,
)
from .formats import amount_spec, capitalised, interval, rows_used, show
from .metric_charts import MAX_WRITTEN_CLASSES, confusion_chart, prediction_chart, score_charts
from .parts import WEIGHT_TERMS, Samples, grid_table, rows_section
from .shown_settings import TABLE_SECTIONS, Given, data_name, settings_table

# The most classes of a confusion matrix that is shown as a table.
_MATRIX_CLASSES = {Detail.TERMINAL: 10, Detail.NOTEBOOK: 20}
_MOST_MISTAKES = 15

_SCORE_TERMS = {
    "AUC, Gini, KS": "AUC is the chance that an event outranks a non-event, ties counting half, with "
    "DeLong's interval. Gini is 2 × AUC − 1. "
    "KS is the largest gap between the two classes' distributions.",
    "AP": "Average precision: Σ (rise in recall × precision) over the distinct scores, not interpolated.",
    "Score bands": "They are of about equal size, the riskiest first, and ties stay in one band. Lift is a "
    "band's event rate over that of all rows. Curves join about 200 exact points; figures use every row.",
}
_CLASS_TERMS = {
    "Precision, recall": "TP / (TP + FP) and TP / (TP + FN). F1 is 2TP / (2TP + FP + FN). Accuracy, "
    "precision and recall have Wilson's intervals. Averages skip undefined classes.",
    "Kappa": "(accuracy − chance) / (1 − chance), with the interval of Fleiss, Cohen and Everitt.",
    "Chance": "What the same predictions would get if they were dealt to the rows at random.",
}
_ERROR_TERMS = {
    "RMSE, MAE": "The root of the mean squared error, and the mean absolute error. An error is predicted "
    "less observed. Intervals are normal ones, and allow for sampling weights.",
    "R²": "1 − mean squared error / the target's variance on the same rows.",
    "Gini": "The covariance of the target with the prediction's rank, over that with its own rank: 1 for a "
    "perfect order, 0 for a random one.",
    "Bands": "They are of about equal size, the highest predictions first, and ties stay in one band.",
}


def evaluation_document(metrics: Metrics, settings: Given | None) -> Report:
    """Describes an evaluation of two classes, of many, or of a numeric prediction."""
    samples = Samples.one(metrics)
    event = "" if metrics.heading.event is None else f' The event is "{metrics.heading.event}".'
    headlines = {one.title: show(one.value, _spec(one, metrics)) for one in _headlines(metrics)}
    return Report(
        title="Evaluation report",
        data=data_name(settings),
        subject=_subject(metrics),
        conclusion=[*_conclusion(metrics), *decision_verdicts(metrics.decisions)],
        findings=metrics.findings,
        blocks=[
            Text(rows_used(metrics.rows) + event, Detail.BRIEF),
            Tiles({"Rows used": show(metrics.rows.used), **headlines}),
            *decision_sections(samples),
            *performance_sections(samples),
            rows_section(metrics.rows),
        ],
        terms=performance_terms(metrics)
        | decision_terms(metrics.decisions)
        | (WEIGHT_TERMS if metrics.heading.weight else {}),
        settings=settings_table(settings, *TABLE_SECTIONS, "target", "evaluate", "strategy", "grades"),
        rest="metrics.json",
    )


def _subject(metrics: Metrics) -> Words:
    words: list[Words] = []
    for role in ("target", "prediction", "score", "weight", "event"):
        if (name := getattr(metrics.heading, role)) is not None:
            words += [f"The {role} is ", Strong(name), ". "]
    if metrics.scores:
        words.append(f"A higher score is {'safer' if metrics.heading.higher_is_safer else 'riskier'}.")
    return words


def error_verdict(errors: ErrorMetrics, where: str = "") -> str:
    """Sets a prediction's errors against those of the mean."""
    units = _units(errors)
    return (
        f"The RMSE{where} is {show(errors.rmse, units)}, where predicting the mean for every row would give "
        f"{show(errors.std, units)}. On average it predicts {show(errors.mean_prediction, units)}, and "
        f"{show(errors.mean, units)} is observed."
    )


def _conclusion(metrics: Metrics) -> list[str]:
    """Says how good the model is. A decision or a column of predictions comes before the ranking."""
    if metrics.errors:
        return [error_verdict(metrics.errors)]
    verdict = metrics.verdict
    recall = known(metrics.confusion.recall) if metrics.confusion else None
    says_recall = metrics.decision_verdict or (metrics.confusion and metrics.confusion.is_chosen)
    if recall is not None and not says_recall:
        verdict = f'{verdict} It has {percent(recall)} recall of "{metrics.heading.event}".'
    ranking = _ranking_verdict(metrics.scores) if metrics.scores else None
    verdict_leads = metrics.heading.prediction or metrics.decision_verdict
    return [text for text in ((verdict, ranking) if verdict_leads else (ranking, verdict)) if text]


def _ranking_verdict(scores: ScoreMetrics) -> str:
    if isinstance(scores.auc, Undefined):
        return f"The score's AUC is undefined: {scores.auc.reason}."
    lower, upper = scores.auc_interval or (0, 1)
    how = "not clearly better than"
    if lower > 0.5:
        how = "better than"
    elif upper < 0.5:
        how = "worse than"
    text = f"The score ranks events {how} chance, with an AUC of {scores.auc:.3f}"
    if scores.auc_interval:
        text += f" ({_level(scores.confidence)} {interval(scores.auc_interval, '.3f')})"
    return f"{text}."


def performance_terms(metrics: Metrics) -> dict[str, Words]:
    """Defines the figures that `performance_sections` shows."""
    parts = (
        (metrics.confusion, _CLASS_TERMS),
        (metrics.scores, _SCORE_TERMS),
        (metrics.errors, _ERROR_TERMS),
    )
    return {term: meaning for part, defined in parts if part for term, meaning in defined.items()}


def performance_sections(samples: Samples[Metrics]) -> list[Section]:
    """Whichever sections apply."""
    metrics = samples.main
    # A run has its own summary for the terminal and for notebooks.
    detail = Detail.FULL if samples.of else Detail.SUMMARY
    in_points = metrics.heading.threshold_unit == "points"
    sections = []
    if not in_points and (matrices := samples.part(lambda one: one.predictions)):
        blocks = list(_confusion_blocks(matrices, metrics, "Confusion matrix", detail))
        sections.append(Section("Predictions", blocks, "predictions"))
    if scores := samples.part(lambda one: one.scores):
        sections.append(Section("Scores", list(_score_blocks(scores, metrics, detail)), "scores"))
    matrices = samples.part(lambda one: one.predictions if in_points else one.at_threshold)
    if matrices and metrics.threshold is not None:
        words = [_threshold_rule(samples, metrics.threshold), " ", matrices.main.verdict]
        if samples.of and not in_points:
            words.append(" This is a statistical threshold, not the card's cut-off.")
        blocks = list(_confusion_blocks(matrices, metrics, "Confusion matrix at the threshold", detail))
        sections.append(Section("At the threshold", [Text(words, detail), *blocks], "threshold"))
    if errors := samples.part(lambda one: one.errors):
        sections.append(Section("Errors", list(_error_blocks(errors, metrics, detail)), "errors"))
    tables = samples.tables(_segments_table, "Segments", detail)
    return [*sections, Section(f"Segments{samples.of}", tables, "segments")]


def _level(confidence: float) -> str:
    return f"{100 * confidence:g}% interval"


def _units(errors: ErrorMetrics) -> str:
    """Returns a format for figures in the target's units, with digits to suit its spread."""
    return amount_spec(errors.std or errors.rmse)


def _spec(measured: Measurement, metrics: Performance) -> str:
    return _units(metrics.errors) if metrics.errors and measured.spec == "amount" else measured.spec


def _headlines(performance: Performance) -> list[Measurement]:
    parts = (performance.scores, performance.confusion, performance.errors)
    return [one for part in parts for one in measurements(part) if one.is_headline]


def _figures_table(parts: Samples[Any], metrics: Metrics, detail: Detail) -> Table:
    """Sets each metric on each sample beside what a model without skill would get on the main one."""
    rows: dict[str, dict[str, Any]] = {}
    for one in measurements(parts.main):
        rows[one.name] = {"title": one.title}
        if one.baseline:
            baseline = Number(one.baseline.value, _spec(one, metrics))
            rows[one.name] |= {"baseline": baseline, "meaning": one.baseline.meaning}
    level = _level(metrics.heading.confidence)
    columns = [Column("Figure", "title", "word")]
    # The main sample comes first, so that it is in view on a phone.
    for title, part in {parts.title: parts.main, **parts.by_title}.items():
        columns.append(Column(title if parts.of else "Value", title, look="strong"))
        columns.append(Column(level, f"{title} interval", interval=True, look="faint"))
        for one in measurements(part):
            row = rows.get(one.name, {})
            spec = _spec(one, metrics)
            row[title] = one.value if isinstance(one.value, Undefined) else Number(one.value, spec)
            row[f"{title} interval"] = one.interval and Number(one.interval, spec)
    columns.append(Column(f"Baseline{parts.of}", "baseline"))
    columns.append(Column("", "meaning", "text", Detail.SHOWN, look="faint"))
    return Table(columns, list(rows.values()), detail, sheet="Performance")


def _headline_columns(headlines: Sequence[Measurement], metrics: Metrics) -> Iterator[Column]:
    """Yields a column for each of some metrics and one for its interval, for rows from `_headline_row`."""
    for one in headlines:
        spec = _spec(one, metrics)
        yield Column(one.title, one.name, spec)
        level = _level(metrics.heading.confidence)
        yield Column(level, f"{one.name} interval", spec, Detail.FULL, interval=True, look="faint")


def _headline_row(headlines: Sequence[Measurement]) -> dict[str, Any]:
    return {one.name: one.value for one in headlines} | {
        f"{one.name} interval": one.interval for one in headlines
    }


def _segments_table(metrics: Metrics) -> Table:
    def row(segment: SegmentMetrics) -> dict[str, Any]:
        rate = segment.scores.event_rate if segment.scores else None
        return {
            "name": segment.name,
            "rows": segment.rows.used,
            "rate": rate,
            **_headline_row(_headlines(segment)),
        }

    columns = [
        Column("Segment", "name", "text"),
        Column("Rows", "rows"),
        Column("Event rate", "rate", ".1%", Detail.OVERVIEW),
        *_headline_columns(_headlines(metrics), metrics),
    ]
    return Table(columns, [row(segment) for segment in metrics.segments], rest="metrics.csv")


def _confusion_blocks(
    matrices: Samples[Confusion], metrics: Metrics, title: str, detail: Detail
) -> Iterator[Block]:
    confusion = matrices.main
    labels = confusion.labels
    title += matrices.of
    yield Charts(lambda: [confusion_chart(confusion, title)])
    for output, most in _MATRIX_CLASSES.items():
        if len(labels) <= most:
            table = grid_table("Actual \\ predicted", labels, labels, confusion.confusion_matrix)
            yield replace(table, detail=detail & output, title=title)
        else:
            yield Text(
                f"The confusion matrix has {len(labels):,} classes, and is in the report.", detail & output
            )
    yield _figures_table(matrices, metrics, detail)
    chance = confusion.baselines.chance_accuracy
    yield Text(f"The same predictions, dealt at random, have an accuracy of {chance:.1%}.", detail, "note")
    if len(labels) > MAX_WRITTEN_CLASSES:
        yield _mistakes_table(confusion)
    yield _classes_table(confusion.per_class, metrics, f"By class{matrices.of}", detail)


def _mistakes_table(confusion: Confusion) -> Table:
    mistakes = confusion.matrix * (1 - np.eye(len(confusion.labels)))
    commonest = np.argsort(-mistakes, axis=None, kind="stable")[:_MOST_MISTAKES]
    labels = confusion.labels
    rows = []
    for actual, predicted in zip(*np.unravel_index(commonest, mistakes.shape), strict=True):
        if count := mistakes[actual, predicted]:
            rows.append((labels[actual], labels[predicted], count, count / confusion.actual[actual]))
    columns = [
        Column("Actual", 0, "text"),
        Column("Predicted", 1, "text"),
        Column("Count", 2),
        Column("Share of the actual class", 3, ".1%"),
    ]
    return Table(columns, rows, Detail.PAGE, title="The commonest mistakes")


def _classes_table(classes: Sequence[ClassMetrics], metrics: Metrics, title: str, detail: Detail) -> Table:
    headlines = [[found for found in measurements(one) if found.is_headline] for one in classes]
    rows = [
        {"label": one.label, "actual": one.actual, "predicted": one.predicted, **_headline_row(own)}
        for one, own in zip(classes, headlines, strict=True)
    ]
    columns = [
        Column("Class", "label", "text"),
        Column("Actual", "actual"),
        Column("Predicted", "predicted"),
        *_headline_columns(headlines[0], metrics),
    ]
    return Table(columns, rows, detail, title=title, rest="metrics.csv")


def _threshold_rule(samples: Samples[Metrics], threshold: float) -> str:
    heading = samples.first.heading
    if heading.threshold_unit == "points":
        return f"The event is predicted where the score is at most {show(threshold, 'exact')} points."
    side = "at most" if heading.higher_is_safer else "at least"
    shown = show(short_threshold(threshold, not heading.higher_is_safer), "exact")
    text = f"The event is predicted where {heading.score} is {side} {shown}"
    if heading.threshold_criterion:
        where = "the training rows" if samples.of else "these rows, which flatters the figures"
        text += f", the best threshold by {CRITERIA[heading.threshold_criterion]} on {where}"
    return f"{text}."


def _score_blocks(samples: Samples[ScoreMetrics], metrics: Metrics, detail: Detail) -> Iterator[Block]:
    scores = samples.main
    yield _figures_table(samples, metrics, detail)
    if curves := samples.part(lambda one: one.curves if isinstance(one.curves, Curves) else None):
        yield Charts(lambda: score_charts(samples, curves))
        text = "Grey guides show a score without skill"
        if scores.calibration:
            text += ", or perfect calibration."
        else:
            text += ". Calibration is left out, as the scores are not all from 0 to 1."
        yield Text(text, Detail.PAGE, "note")
    # A run's score is in points, but it evaluates the probability.
    title = f"By band of probability{samples.of}" if samples.of else "By band of score"
    yield from samples.tables(lambda one: _gains_table(one, title), "Gains", detail)
    if not samples.of and not isinstance(scores.best_thresholds, Undefined):
        flags_higher = not metrics.heading.higher_is_safer
        rows = [
            vars(best) | {"name": capitalised(CRITERIA[name])}
            for name, best in scores.best_thresholds.items()
        ]
        columns = [
            Column("Criterion", "name", "word"),
            Column("Its value", "value", ",.3f"),
            Column("Threshold", lambda row: short_threshold(row["threshold"], flags_higher), "exact"),
            Column("Flagged", "flagged_share", ".1%"),
            Column("Precision", "precision", ".1%"),
            Column("Recall", "recall", ".1%"),
        ]
        yield Table(columns, rows, detail, title="The best thresholds on these rows")


def _gains_table(scores: ScoreMetrics, title: str) -> Table:
    predicted = {band.band: band.mean_probability for band in scores.calibration or ()}
    columns = [
        Column("Band", "band"),
        Column("From", "lower", ".5g"),
        Column("To", "upper", ".5g"),
        Column("Count", "count"),
        Column("Events", "events", detail=Detail.OVERVIEW),
        Column("Event rate", "event_rate", ".2%"),
        Column("Predicted", lambda band: predicted.get(band.band), ".2%"),
        Column("Lift", "lift", ".2f"),
        Column("Rows so far", "cumulative_share", ".1%", Detail.OVERVIEW),
        Column("Events so far", "gain", ".1%"),
        Column("Lift so far", "cumulative_lift", ".2f", Detail.WORKBOOK),
    ]
    return Table(columns, scores.gains, title=title)


def _error_blocks(samples: Samples[ErrorMetrics], metrics: Metrics, detail: Detail) -> Iterator[Block]:
    units = _units(samples.main)
    columns = [
        Column("Band", "band"),
        Column("Predictions from", "lower", units, Detail.OVERVIEW),
        Column("Predictions to", "upper", units, Detail.OVERVIEW),
        Column("Count", "count"),
        Column("Mean prediction", "mean_prediction", units),
        Column("Observed mean", "mean", units),
        Column("Interval from", "mean_lower", units, Detail.OVERVIEW),
        Column("Interval to", "mean_upper", units, Detail.OVERVIEW),
        Column("RMSE", "rmse", units),
    ]
    title = f"By band of prediction{samples.of}"
    yield _figures_table(samples, metrics, detail)
    yield Charts(lambda: [prediction_chart(samples)])
    yield from samples.tables(lambda one: Table(columns, one.calibration, title=title), "Bands", detail)
