"""The ways to a `Metrics`: from scans of a table, from a matrix that was typed, or from saved ones."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from woe_spark.binning.target import RowCounts, Target, label_key
from woe_spark.errors import DataError, NoRows, SettingsError, listing
from woe_spark.findings import Finding, Severity
from woe_spark.results import Document, Undefined, known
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
from .labels import Classes, Naming, distinct_labels
from .numeric import ErrorMetrics, SegmentNames
from .ranking import OVERALL, ClassWeights, Criteria, Ranker, Rankings, place_by_label
from .result import FORMAT_VERSION, Heading, Metrics, Performance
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
    was_chosen: bool = False,
) -> tuple[Metrics, list[Any]]:
    """Returns the metrics of predicted classes or scores, and the results of `beside` from the first scan.

    Predictions take one scan. Scores take a second, unless the rows are as `expected`, and a third only to
    apply a threshold that is chosen on the whole table to its segments. `was_chosen` says that a criterion
    gave the number in `settings.threshold`, on other rows.
    """
    columns = evaluated_columns(target, settings)
    sign = 1 if settings.higher_is_safer else -1
    is_criterion = isinstance(settings.threshold, str)
    threshold = None if isinstance(settings.threshold, str) else settings.threshold
    costs = _costs(settings)
    criteria = Criteria(
        sign, True, settings.bands, settings.beta, costs, threshold, is_criterion or was_chosen
    )
    early = [_early_ranker(expected, columns, criteria)] if expected and not columns.by else []
    found, *results = rows.aggregate([CombinationCounter(columns), *early, *beside])
    rankings = results.pop(0) if early else None
    counts = TableCounts.of(found.counts, columns)
    numbered = {OVERALL: counts.overall, **dict(enumerate(counts.segments.values()))}
    classes = None if columns.prediction is None else _predicted_classes(counts, settings)
    scores = {}
    if columns.score is not None:
        ranker = _ranker(counts, numbered, found.sample, columns, criteria)
        criteria, rankings = _ranked(rows, ranker, rankings, settings)
        for number, one in numbered.items():
            non_events, events = one.by_class(counts.naming.event)
            class_rows = non_events.rows, events.rows
            scores[number] = ScoreMetrics(rankings[number], criteria, class_rows, settings.confidence)

    def performance(number: int) -> Performance:
        result = Performance(numbered[number].rows, scores=scores.get(number))
        if classes:
            matrices = numbered[number].matrices(classes)
            # Beside a score, the costs are those of its threshold.
            own_costs = None if columns.score else costs
            predictions = Confusion(classes, *matrices, settings.beta, settings.confidence, own_costs)
            result = replace(result, predictions=predictions)
        if result.scores and (threshold := result.scores.criteria.threshold) is not None:
            at_threshold = result.scores.confusion(threshold, counts.naming.two_classes())
            result = replace(result, threshold=threshold, at_threshold=at_threshold)
        return result

    overall = performance(OVERALL)
    segments = {key: performance(number) for number, key in enumerate(counts.segments) if columns.by}
    heading = Heading.of(settings, counts.naming.event, target)
    findings = [*counts.findings, *_score_findings(overall, settings)]
    return Metrics.of(heading, overall, segments, findings), results


def _predicted_classes(counts: TableCounts, settings: EvaluateSettings) -> Classes:
    labels = {str(label) for one in counts.overall.counts for label in (one.actual, one.predicted)}
    classes = counts.naming.classes(labels, settings.order)
    if len(counts.segments) > 1 and len(counts.segments) * len(classes.labels) ** 2 > MAX_ENTRIES:
        raise DataError(TOO_MANY_ENTRIES)
    return classes


def _costs(settings: EvaluateSettings) -> Costs | None:
    if settings.false_positive_cost and settings.false_negative_cost:
        return Costs(settings.false_positive_cost, settings.false_negative_cost)
    return None


def _early_ranker(expected: KnownRows, columns: EvaluatedColumns, criteria: Criteria) -> Ranker:
    shares = range_shares(expected.rows, _FEWEST_RANGES).tolist()
    edges = np.unique([criteria.sign * expected.quantile(share) for share in shares])
    totals = dict.fromkeys((0, OVERALL), expected.totals)
    return Ranker(columns, criteria, partial(place_by_label, columns.target), totals, edges)


def _ranker(
    counts: TableCounts,
    numbered: dict[int, SegmentCounts],
    sample: Floats,
    columns: EvaluatedColumns,
    criteria: Criteria,
) -> Ranker:
    event = counts.naming.event
    criteria = replace(criteria, are_probabilities=all(one.is_probability for one in counts.used))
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
        action = (
            f"If a higher score means {meaning}, set evaluate.higher_is_safer = {value}; otherwise check "
            "which label is the event."
        )
        yield Finding("score_reversed", Severity.CRITICAL, "AUC is below 0.5.", action=action)
    if settings.threshold is not None and overall.threshold is None:
        text = "Only one class occurs, so no threshold can be chosen."
        yield Finding("no_threshold", Severity.WARNING, text, action="Give it as a number.")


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


class _Matrix(NamedTuple):
    labels: Sequence[str]
    weights: Floats
    squares: Floats
    rows: RowCounts

    @classmethod
    def saved_in(cls, figures: Document) -> "_Matrix":
        rows = RowCounts(**figures["rows"])
        weights = np.array(figures["confusion_matrix"], float)
        squares = figures.get("squared_weights", weights * (weights.sum() / rows.used))
        return cls(figures["labels"], weights, np.array(squares), rows)


def metrics_of_matrix(settings: EvaluateSettings, event: Sequence[object]) -> Metrics:
    """Returns the metrics of `settings.matrix`, whose entries count rows."""
    matrix = settings.matrix or ()
    if not matrix or any(len(row) != len(matrix) for row in matrix):
        raise SettingsError(
            f"evaluate.matrix has rows of lengths {[len(row) for row in matrix]}. "
            "Give one row for each actual class and one column for each predicted class."
        )
    entries = np.array(matrix, float)
    if not entries.any() or (entries % 1).any():
        raise SettingsError("evaluate.matrix must count rows: give whole numbers, not all of them 0.")
    labels = distinct_labels(settings.labels or settings.order or range(len(matrix)), "evaluate.labels")
    if len(labels) != len(matrix):
        raise SettingsError(
            f"evaluate.labels has {len(labels)} labels for {len(matrix)} rows. Give one each."
        )
    naming = _naming(labels, event)
    classes = naming.classes(labels, settings.order)
    if not classes.ordered:
        classes = Classes(tuple(dict.fromkeys(map(naming, labels))), classes.event)
    typed = _Matrix(labels, entries, entries, RowCounts.of(entries.sum(), {}))
    return Metrics.of(Heading.of(settings, naming.event), _summed([typed], naming, classes, settings), {})


def metrics_of_sum(
    saved: Mapping[str, Document], settings: EvaluateSettings, event: Sequence[object]
) -> Metrics:
    """Returns the metrics of the sum of matrices, matched by label. `saved` has each under a name."""
    _refuse_unlike(saved)
    parts = list(saved.values())
    first = parts[0]
    labels = [label for part in parts for label in part["labels"]]
    naming = _naming(labels, event) if event else Naming(Naming.of(labels).names, first["event"])
    keeps_order = not event and "kappa_linear" in first
    keeps_order &= all(part["labels"] == first["labels"] for part in parts)
    classes = naming.classes(labels, settings.order or (first["labels"] if keeps_order else ()))

    by_segment: dict[Segment, list[_Matrix]] = defaultdict(list)
    for part in parts:
        for one in part["segments"]:
            by_segment[tuple(one["segment"][column] for column in first["by"])].append(_Matrix.saved_in(one))
    segments = {key: _summed(by_segment[key], naming, classes, settings) for key in in_order(by_segment)}
    overall = _summed([_Matrix.saved_in(part) for part in parts], naming, classes, settings)

    findings = []
    if any(part["score"] is not None for part in parts):
        text = "Figures from scores, such as AUC, do not add up and are left out."
        findings.append(Finding("scores_left_out", Severity.NOTE, text))
    columns = {key: first[key] for key in ("target", "prediction", "weight")}
    heading = replace(Heading.of(settings, naming.event), by=tuple(first["by"]), **columns)
    return Metrics.of(heading, overall, segments, findings)


def _naming(labels: Sequence[str], event: Sequence[object]) -> Naming:
    if not event:
        return Naming.of(labels)
    target = Target.of("confusion_matrix", event, (), None)
    keys = set(map(label_key, labels))
    if len(keys) > 2 or not keys.issuperset(map(label_key, target.event)):
        raise SettingsError(
            f"The event {listing(target.event)} must be one of two labels, and the labels are "
            f"{listing(dict.fromkeys(labels))}. Correct it, or name no event."
        )
    return Naming.of(labels, target.resolve(set(labels)))


def _refuse_unlike(saved: Mapping[str, Document]) -> None:
    if not saved:
        raise SettingsError("There are no metrics to add up. Name at least one metrics.json.")
    for name, part in saved.items():
        if not isinstance(part, Mapping) or part.get("format_version") != FORMAT_VERSION:
            raise DataError(f"{name} is not in the format of this version's evaluate. Name its metrics.json.")
        if "confusion_matrix" not in part:
            raise DataError(f"{name} has no confusion matrix. Evaluate with a prediction or a threshold.")
    parts = saved.values()
    stated = {
        "event": {repr(part["event"] and label_key(part["event"])) for part in parts},
        "by": {repr(part["by"]) for part in parts},
        "weight": {repr(part["weight"]) for part in parts},
    }
    for key, values in stated.items():
        if len(values) > 1:
            raise DataError(
                f"The saved metrics differ in {key}: {', '.join(sorted(values))}. Add only like ones."
            )


def _summed(
    parts: Sequence[_Matrix], naming: Naming, classes: Classes, settings: EvaluateSettings
) -> Performance:
    weights, squares = np.zeros((2, len(classes.labels), len(classes.labels)))
    for part in parts:
        positions = [classes.labels.index(naming(label)) for label in part.labels]
        np.add.at(weights, np.ix_(positions, positions), part.weights)
        np.add.at(squares, np.ix_(positions, positions), part.squares)
    confusion = Confusion(classes, weights, squares, settings.beta, settings.confidence, _costs(settings))
    return Performance(reduce(add, (part.rows for part in parts)), predictions=confusion)
