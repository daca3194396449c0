"""The document of an evaluation, and the sections on performance that a run's document shares.

No metric is named here. Each is shown by the title, format and baseline that its definition gives it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from woe_spark.metrics.confusion import ClassMetrics, Confusion
from woe_spark.metrics.numeric import ErrorMetrics
from woe_spark.metrics.result import Metrics, Performance, SegmentMetrics
from woe_spark.metrics.scores import CRITERIA, Curves, ScoreMetrics
from woe_spark.metrics.wording import percent, short_threshold
from woe_spark.results import Measurement, Undefined, known, measurements

from . import metric_charts
from .decisions import decision_sections, decision_terms, decision_verdicts, each, of_sample, on_sheet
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
from .formats import amount_spec, interval, rows_used, show
from .parts import WEIGHT_TERMS, rows_section
from .shown_settings import EVALUATE_SECTIONS, Given, settings_table

# The most classes of a confusion matrix that is shown as a table.
_MATRIX_CLASSES = {Detail.TERMINAL: 10, Detail.NOTEBOOK: 20}
_MOST_MISTAKES = 15
_SHOWN = Detail.TERMINAL | Detail.NOTEBOOK | Detail.PAGE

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
    samples = {"All rows": metrics}
    event = "" if metrics.heading.event is None else f' The event is "{metrics.heading.event}".'
    headlines = {one.title: show(one.value, _spec(one, metrics)) for one in _headlines(metrics)}
    return Report(
        title="Evaluation report",
        subject=_subject(metrics),
        conclusion=[*conclusion(metrics), *decision_verdicts(metrics.decisions)],
        findings=metrics.findings,
        blocks=[
            Text(rows_used(metrics.rows) + event, Detail.TERMINAL | Detail.NOTEBOOK),
            Tiles({"Rows used": show(metrics.rows.used), **headlines}),
            *decision_sections(samples, "All rows"),
            *performance_sections(samples, "All rows"),
            rows_section(metrics.rows),
        ],
        terms=terms(metrics)
        | decision_terms(metrics.decisions)
        | (WEIGHT_TERMS if metrics.heading.weight else {}),
        settings=settings_table(settings, "input", "target", *EVALUATE_SECTIONS),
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


def conclusion(metrics: Metrics) -> list[str]:
    """Says how good the model is. A decision or a column of predictions comes before the ranking."""
    if errors := metrics.errors:
        units = _units(errors)
        return [
            f"The RMSE is {show(errors.rmse, units)}, where predicting the mean for every row would give "
            f"{show(errors.std, units)}. On average it predicts {show(errors.mean_prediction, units)}, and "
            f"{show(errors.mean, units)} is observed."
        ]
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


def terms(metrics: Metrics) -> dict[str, Words]:
    """Defines the figures that `performance_sections` shows."""
    parts = (
        (metrics.confusion, _CLASS_TERMS),
        (metrics.scores, _SCORE_TERMS),
        (metrics.errors, _ERROR_TERMS),
    )
    return {term: meaning for part, defined in parts if part for term, meaning in defined.items()}


def performance_sections(samples: Mapping[str, Metrics], main: str) -> list[Section]:
    """Returns whichever sections apply. Tables that have room for one sample show the `main` one.

    Several samples are those of a run, which has its own summary for the terminal and for notebooks.
    """
    metrics = samples[main]
    view = _View(samples, main, Detail.SUMMARY if len(samples) == 1 else Detail.FULL)
    in_points = metrics.heading.threshold_unit == "points"
    sections = []
    if metrics.predictions and not in_points:
        blocks = list(_confusion_blocks(view, each(samples, lambda one: one.predictions), "Confusion matrix"))
        sections.append(Section("Predictions", blocks, "predictions"))
    if metrics.scores:
        sections.append(Section("Scores", list(_score_blocks(view)), "scores"))
    if metrics.threshold is not None:
        matrices = each(samples, lambda one: one.predictions if in_points else one.at_threshold)
        words = [_threshold_rule(samples, metrics.threshold), " ", matrices[main].verdict]
        if len(samples) > 1 and not in_points:
            words.append(" This is a statistical threshold, not the lending cut-off.")
        rule = Text(words, view.detail)
        blocks = [rule, *_confusion_blocks(view, matrices, "Confusion matrix at the threshold")]
        sections.append(Section("At the threshold", blocks, "threshold"))
    if metrics.errors:
        sections.append(Section("Errors", list(_error_blocks(view)), "errors"))
    if metrics.segments:
        tables = view.by_sample(lambda name: _segments_table(samples[name]), "Segments")
        sections.append(Section(f"Segments{of_sample(samples, main)}", tables, "segments"))
    return [*sections, Section("Performance", [_performance_sheet(samples)])]


class _View(NamedTuple):
    samples: Mapping[str, Metrics]
    main: str
    # The outputs that show its chief tables.
    detail: Detail

    @property
    def metrics(self) -> Metrics:
        return self.samples[self.main]

    def by_sample(self, table_of: Callable[[str], Table], sheet: str) -> list[Table]:
        """Shows the main sample's table, and puts every sample's on a sheet of the workbook."""
        return on_sheet({name: table_of(name) for name in self.samples}, self.main, sheet, self.detail)


def _level(confidence: float) -> str:
    return f"{100 * confidence:g}% interval"


def _units(errors: ErrorMetrics) -> str:
    """Returns a format for figures in the target's units, with digits to suit its spread."""
    return amount_spec(errors.std or errors.rmse)


def _spec(measured: Measurement, metrics: Performance) -> str:
    return _units(metrics.errors) if metrics.errors and measured.spec == "amount" else measured.spec


def _measured(performance: Performance) -> list[Measurement]:
    parts = (performance.scores, performance.confusion, performance.errors)
    return [one for part in parts for one in measurements(part)]


def _headlines(performance: Performance) -> list[Measurement]:
    return [one for one in _measured(performance) if one.is_headline]


def _figures_table(view: _View, parts: Mapping[str, object]) -> Table:
    """Sets each metric on each sample beside what a model without skill would get on the main one."""
    level = _level(view.metrics.heading.confidence)
    by_sample = {name: {one.name: one for one in measurements(part)} for name, part in parts.items()}
    rows = []
    for key, measured in by_sample[view.main].items():
        spec = _spec(measured, view.metrics)
        row: dict[str, Any] = {"title": measured.title}
        for name, found in by_sample.items():
            if key in found:
                value = found[key].value
                row[f"value {name}"] = value if isinstance(value, Undefined) else Number(value, spec)
                row[f"interval {name}"] = interval(found[key].interval, spec)
        if measured.baseline:
            row |= {"baseline": Number(measured.baseline.value, spec), "meaning": measured.baseline.meaning}
        rows.append(row)
    columns = [Column("Figure", "title", "word")]
    for name in parts:
        columns.append(Column(name if len(parts) > 1 else "Value", f"value {name}", look="strong"))
        columns.append(Column(level, f"interval {name}", "word", look="faint"))
    columns.append(Column("Baseline", "baseline"))
    columns.append(Column(view.main.lower() if len(parts) > 1 else "", "meaning", "text", look="faint"))
    return Table(columns, rows, view.detail & _SHOWN)


def _performance_sheet(samples: Mapping[str, Metrics]) -> Table:
    rows: list[dict[str, Any]] = []
    for name, metrics in samples.items():
        facts = {"Event rate": metrics.scores and metrics.scores.event_rate, "Threshold": metrics.threshold}
        rows += [
            {"sample": name, "title": title, "value": value}
            for title, value in facts.items()
            if value is not None
        ]
        for one in _measured(metrics):
            low, high = one.interval or (None, None)
            why = one.value.reason if isinstance(one.value, Undefined) else None
            rows.append(
                {
                    "sample": name,
                    "title": one.title,
                    "value": known(one.value),
                    "low": low,
                    "high": high,
                    "why": why,
                }
            )
    columns = [
        Column("Sample", "sample", "word"),
        Column("Figure", "title", "text"),
        Column("Value", "value", "exact"),
        Column("Low", "low", "exact"),
        Column("High", "high", "exact"),
        Column("Why undefined", "why", "text"),
    ]
    return Table(columns, rows, Detail.WORKBOOK, sheet="Performance")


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


def _confusion_blocks(view: _View, matrices: Mapping[str, Confusion], title: str) -> Iterator[Block]:
    confusion = matrices[view.main]
    title += of_sample(view.samples, view.main)
    yield Charts(lambda: [metric_charts.confusion_chart(confusion, title)])
    for output, most in _MATRIX_CLASSES.items():
        if len(confusion.labels) <= most:
            yield _matrix_table(confusion, title, view.detail & output)
        else:
            text = f"The confusion matrix has {len(confusion.labels):,} classes, and is in the report."
            yield Text(text, view.detail & output)
    if len(confusion.labels) > metric_charts.MAX_WRITTEN_CLASSES and confusion.accuracy < 1:
        yield _mistakes_table(confusion)
    yield _figures_table(view, matrices)
    chance = confusion.baselines.chance_accuracy
    yield Text(
        f"The same predictions, dealt at random, have an accuracy of {chance:.1%}.", view.detail, "note"
    )
    yield _classes_table(view, confusion.per_class)


def _matrix_table(confusion: Confusion, title: str, detail: Detail) -> Table:
    columns = [Column("Actual \\ predicted", "label", "text")]
    columns += [Column(label, str(place)) for place, label in enumerate(confusion.labels)]
    rows = [
        {"label": label, **{str(place): count for place, count in enumerate(counts)}}
        for label, counts in zip(confusion.labels, confusion.confusion_matrix, strict=True)
    ]
    return Table(columns, rows, detail, title=title)


def _mistakes_table(confusion: Confusion) -> Table:
    mistakes = confusion.matrix * (1 - np.eye(len(confusion.labels)))
    commonest = np.argsort(-mistakes, axis=None, kind="stable")[:_MOST_MISTAKES]
    rows = [
        {
            "actual": confusion.labels[actual],
            "predicted": confusion.labels[predicted],
            "count": mistakes[actual, predicted],
            "share": mistakes[actual, predicted] / confusion.actual[actual],
        }
        for actual, predicted in zip(*np.unravel_index(commonest, mistakes.shape), strict=True)
        if mistakes[actual, predicted]
    ]
    columns = [
        Column("Actual", "actual", "text"),
        Column("Predicted", "predicted", "text"),
        Column("Count", "count"),
        Column("Share of the actual class", "share", ".1%"),
    ]
    return Table(columns, rows, Detail.PAGE, title="The commonest mistakes")


def _classes_table(view: _View, classes: Sequence[ClassMetrics]) -> Table:
    headlines = [[found for found in measurements(one) if found.is_headline] for one in classes]
    rows = [
        {"label": one.label, "actual": one.actual, "predicted": one.predicted, **_headline_row(own)}
        for one, own in zip(classes, headlines, strict=True)
    ]
    columns = [
        Column("Class", "label", "text"),
        Column("Actual", "actual"),
        Column("Predicted", "predicted"),
        *_headline_columns(headlines[0], view.metrics),
    ]
    title = f"By class{of_sample(view.samples, view.main)}"
    return Table(columns, rows, view.detail & _SHOWN, title=title, rest="metrics.csv")


def _threshold_rule(samples: Mapping[str, Metrics], threshold: float) -> str:
    """A run's threshold is chosen on its first sample, so that one's heading says how."""
    heading = next(iter(samples.values())).heading
    if heading.threshold_unit == "points":
        return f"The event is predicted where the score is at most {show(threshold, 'exact')} points."
    side = "at most" if heading.higher_is_safer else "at least"
    shown = show(short_threshold(threshold, not heading.higher_is_safer), "exact")
    text = f"The event is predicted where {heading.score} is {side} {shown}"
    if heading.threshold_criterion:
        where = "the training rows" if len(samples) > 1 else "these rows, which flatters the figures"
        text += f", the best threshold by {CRITERIA[heading.threshold_criterion]} on {where}"
    return f"{text}."


def _score_blocks(view: _View) -> Iterator[Block]:
    samples = each(view.samples, lambda one: one.scores)
    scores = samples[view.main]
    yield _figures_table(view, samples)
    if isinstance(scores.curves, Curves):
        yield Charts(lambda: metric_charts.score_charts(samples, view.main))
        text = "Grey guides show a score without skill"
        if scores.calibration:
            text += ", or perfect calibration."
        else:
            text += ". Calibration is left out, as the scores are not all from 0 to 1."
        yield Text(text, Detail.PAGE, "note")
    title = f"By band of score{of_sample(view.samples, view.main)}"
    yield from view.by_sample(lambda name: _gains_table(samples[name], title), "Gains")
    if len(samples) == 1 and not isinstance(scores.best_thresholds, Undefined):
        flags_higher = not view.metrics.heading.higher_is_safer
        rows = [vars(best) | {"name": CRITERIA[name]} for name, best in scores.best_thresholds.items()]
        columns = [
            Column("Criterion", "name", "word"),
            Column("Its value", "value", ",.3f"),
            Column("Threshold", lambda row: short_threshold(row["threshold"], flags_higher), "exact"),
            Column("Flagged", "flagged_share", ".1%"),
            Column("Precision", "precision", ".1%"),
            Column("Recall", "recall", ".1%"),
        ]
        yield Table(columns, rows, _SHOWN, title="The best thresholds on these rows")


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


def _error_blocks(view: _View) -> Iterator[Block]:
    samples = each(view.samples, lambda one: one.errors)
    units = _units(samples[view.main])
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
    title = f"By band of prediction{of_sample(view.samples, view.main)}"
    yield _figures_table(view, samples)
    yield Charts(lambda: [metric_charts.prediction_chart(samples, view.main)])
    yield from view.by_sample(lambda name: Table(columns, samples[name].calibration, title=title), "Bands")
