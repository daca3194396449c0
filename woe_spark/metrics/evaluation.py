"""From scans of a scored table to its metrics."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from woe_spark.binning.target import Target
from woe_spark.errors import DataError, NoRows, SettingsError
from woe_spark.findings import Finding, Severity
from woe_spark.results import Undefined, known
from woe_spark.scans.aggregation import Aggregation, Scannable
from woe_spark.scans.batch import Floats
from woe_spark.scorecard.distribution import ScoreColumn
from woe_spark.scorecard.error_sums import ErrorCounter, ErrorSums
from woe_spark.scorecard.ranges import range_edges, range_shares
from woe_spark.settings import EvaluateSettings

from .confusion import Confusion, Costs
from .counting import (
    MAX_ENTRIES,
    TOO_MANY_ENTRIES,
    CombinationCounter,
    EvaluatedColumns,
    Segment,
    SegmentCounts,
    TableCounts,
    empty_segment_findings,
    in_order,
    no_usable_row,
)
from .labels import Classes
from .numeric import ErrorMetrics, SegmentNames
from .ranking import OVERALL, ClassWeights, Criteria, Ranker, Rankings, place_by_label
from .result import Heading, Metrics, Performance
from .scores import ScoreMetrics
from .significance import ROUNDING

# Even a small table is spread over this many tasks.
_FEWEST_RANGES = 8


class KnownRows(NamedTuple):
    """What earlier passes found of rows scored with probabilities. If it is wrong, that only costs a scan."""

    rows: int
    totals: ClassWeights
    # Roughly, the probability that a given share of the rows is below.
    quantile: Callable[[float], float]


def evaluated_columns(target: Target, settings: EvaluateSettings) -> EvaluatedColumns:
    """Returns the columns to read, and fails unless the settings make sense together."""
    if settings.prediction is None and settings.score is None:
        raise SettingsError("There is nothing to evaluate. Pass --prediction COLUMN, --score COLUMN or both.")
    if settings.score is None and settings.threshold is not None:
        raise SettingsError("evaluate.threshold needs a score. Pass --score COLUMN, or leave it out.")
    score = None if settings.score is None else ScoreColumn(settings.score, settings.higher_is_safer)
    return EvaluatedColumns(target, settings.prediction, score, tuple(dict.fromkeys(settings.by)))


def evaluate_classes(
    rows: Scannable,
    target: Target,
    settings: EvaluateSettings,
    beside: Sequence[Aggregation[Any, Any]] = (),
    expected: KnownRows | None = None,
) -> tuple[Metrics, list[Any]]:
    """Returns the metrics of predicted classes or scores, and the results of `beside` from the first scan.

    Predictions take one scan. Scores take a second, unless the rows are as `expected`, and a third only to
    apply a threshold that is chosen on the whole table to its segments.
    """
    columns = evaluated_columns(target, settings)
    early = [_early_ranker(expected, columns, settings)] if expected and not columns.by else []
    found, *results = rows.aggregate([CombinationCounter(columns), *early, *beside])
    rankings = results.pop(0) if early else None
    counts = TableCounts.of(found.counts, columns)
    numbered = {OVERALL: counts.overall, **dict(enumerate(counts.segments.values()))}
    classes = None if columns.prediction is None else _predicted_classes(counts, settings)
    scores = {}
    if columns.score is not None:
        ranker = _ranker(counts, numbered, found.sample, columns, settings)
        criteria, rankings = _ranked(rows, ranker, rankings, settings)
        for number, one in numbered.items():
            non_events, events = one.by_class(counts.naming.event)
            class_rows = non_events.rows, events.rows
            scores[number] = ScoreMetrics(rankings[number], criteria, class_rows, settings.confidence)

    def performance(number: int) -> Performance:
        result = Performance(numbered[number].rows, scores=scores.get(number))
        if classes:
            matrices = numbered[number].matrices(classes)
            result = replace(
                result, predictions=Confusion(classes, *matrices, settings.beta, settings.confidence)
            )
        if result.scores and (threshold := result.scores.criteria.threshold) is not None:
            at_threshold = result.scores.confusion(threshold, counts.naming.two_classes())
            result = replace(result, threshold=threshold, at_threshold=at_threshold)
        return result

    overall = performance(OVERALL)
    segments = {key: performance(number) for number, key in enumerate(counts.segments) if columns.by}
    heading = Heading.of(settings, counts.naming.event, target)
    findings = [*counts.findings, *_score_findings(overall, settings)]
    metrics = Metrics.of(heading, overall, segments, findings)
    return (metrics.with_chosen_threshold() if heading.threshold_criterion else metrics), results


def _predicted_classes(counts: TableCounts, settings: EvaluateSettings) -> Classes:
    labels = {str(label) for one in counts.overall.counts for label in (one.actual, one.predicted)}
    classes = counts.naming.classes(labels, settings.order)
    if len(counts.segments) > 1 and len(counts.segments) * len(classes.labels) ** 2 > MAX_ENTRIES:
        raise DataError(TOO_MANY_ENTRIES)
    return classes


def _criteria(settings: EvaluateSettings, are_probabilities: bool) -> Criteria:
    costs = None
    if settings.false_positive_cost and settings.false_negative_cost:
        costs = Costs(settings.false_positive_cost, settings.false_negative_cost)
    sign = 1 if settings.higher_is_safer else -1
    threshold = None if isinstance(settings.threshold, str) else settings.threshold
    return Criteria(sign, are_probabilities, settings.bands, settings.beta, costs, threshold)


def _early_ranker(expected: KnownRows, columns: EvaluatedColumns, settings: EvaluateSettings) -> Ranker:
    criteria = _criteria(settings, are_probabilities=True)
    shares = range_shares(expected.rows, _FEWEST_RANGES).tolist()
    edges = np.unique([criteria.sign * expected.quantile(share) for share in shares])
    totals = dict.fromkeys((0, OVERALL), expected.totals)
    return Ranker(columns, criteria, partial(place_by_label, columns.target), totals, edges)


def _ranker(
    counts: TableCounts,
    numbered: dict[int, SegmentCounts],
    sample: Floats,
    columns: EvaluatedColumns,
    settings: EvaluateSettings,
) -> Ranker:
    event = counts.naming.event
    criteria = _criteria(settings, all(one.is_probability for one in counts.used))
    numbers = {segment: number for number, segment in enumerate(counts.segments)}
    places = {one: (numbers[one.segment], named.actual == event) for one, named in counts.used.items()}
    totals = {
        number: ClassWeights(*(count.weight for count in one.by_class(event)))
        for number, one in numbered.items()
    }
    edges = range_edges(sample, counts.overall.rows.used, _FEWEST_RANGES)
    return Ranker(columns, criteria, places.get, totals, edges)


def _ranked(
    rows: Scannable, ranker: Ranker, early: Rankings | None, settings: EvaluateSettings
) -> tuple[Criteria, Rankings]:
    """Returns the criteria with their threshold settled, and the ranking of each segment."""
    criteria = ranker.criteria
    totals = ranker.totals[OVERALL]
    if early and criteria.are_probabilities and _agree(early[OVERALL].totals, totals, ROUNDING / 2):
        rankings = early
    else:
        rankings = _scan_scores(rows, ranker)
    if not isinstance(settings.threshold, str):
        return criteria, rankings
    best = ScoreMetrics(rankings[OVERALL], criteria, (0, 0), settings.confidence).best_thresholds
    if isinstance(best, Undefined):
        return criteria, rankings
    criteria = replace(criteria, threshold=best[settings.threshold].threshold)
    if ranker.evaluated.by:
        rankings = _scan_scores(rows, replace(ranker, criteria=criteria))
    return criteria, rankings


def _scan_scores(rows: Scannable, ranker: Ranker) -> Rankings:
    rankings = rows.result_of(ranker)
    is_complete = all(_agree(one.sums.auc.class_weights, one.totals, 1e-9) for one in rankings.values())
    if rankings.keys() != ranker.totals.keys() or not is_complete:
        raise DataError(
            "The table gave different rows on two scans. If it is still being written, or depends on "
            "rand, sample or limit, save it first and evaluate the saved table."
        )
    return rankings


def _agree(first: Sequence[float], second: Sequence[float], tolerance: float) -> bool:
    return all(math.isclose(*pair, rel_tol=tolerance) for pair in zip(first, second, strict=True))


def _score_findings(overall: Performance, settings: EvaluateSettings) -> Iterator[Finding]:
    interval = overall.scores.auc_interval if overall.scores else None
    if interval and interval[1] < 0.5:
        meaning, value = ("riskier", "false") if settings.higher_is_safer else ("safer", "true")
        text = (
            f"AUC is below 0.5. If a higher score means {meaning}, set evaluate.higher_is_safer = {value}; "
            "otherwise check which label is the event."
        )
        yield Finding("score_reversed", Severity.CRITICAL, text)
    if settings.threshold is not None and overall.threshold is None:
        text = "Only one class occurs, so no threshold can be chosen. Give it as a number."
        yield Finding("no_threshold", Severity.WARNING, text)


def evaluate_numbers(rows: Scannable, target: Target, prediction: str, settings: EvaluateSettings) -> Metrics:
    """Returns the metrics of a column that predicts a continuous target, from one scan."""
    counter = ErrorCounter(target, prediction)
    names = SegmentNames(tuple(dict.fromkeys(settings.by)))
    by_segment: dict[Segment, ErrorSums] = {}
    if names.columns:
        groups = rows.derive(names).aggregate_by(names.grouping, [counter])
        by_segment = {tuple(json.loads(str(name))): sums for name, (sums,) in groups.items()}
        whole = reduce(counter.add, by_segment.values(), counter.empty())
    else:
        whole = rows.result_of(counter)

    def performance(sums: ErrorSums) -> Performance:
        errors = ErrorMetrics(sums, settings.bands, settings.confidence)
        return Performance(errors.rows, errors=errors)

    if not whole.target.rows.read:
        raise NoRows
    overall = performance(whole)
    if not overall.rows.used:
        raise no_usable_row(overall.rows)
    every = {key: performance(by_segment[key]) for key in in_order(by_segment)}
    segments = {key: one for key, one in every.items() if one.rows.used}
    findings = empty_segment_findings(names.columns, [key for key in every if key not in segments])
    heading = replace(Heading.of(settings, None, target), kind=target.kind)
    return Metrics.of(heading, overall, segments, findings)


def skill_findings(metrics: Metrics) -> Iterator[Finding]:
    """Says so if a score or a numeric prediction does no better than one that knows nothing."""
    interval = metrics.scores.auc_interval if metrics.scores else None
    if interval and interval[0] <= 0.5 <= interval[1]:
        text = "The score is not clearly better than chance."
        action = "Evaluate more rows before relying on it."
        yield Finding("no_better_than_chance", Severity.WARNING, text, action=action)
    r2 = known(metrics.errors.r2) if metrics.errors else None
    if r2 is not None and r2 <= 0:
        text = f"The prediction is no closer than the mean would be: R² is {r2:.3f}."
        action = "Check its units and its mean error."
        yield Finding("no_better_than_mean", Severity.CRITICAL, text, action=action)
