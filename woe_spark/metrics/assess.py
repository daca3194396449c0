"""From scans of a table to the metrics, whatever runs the scans."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.target import Target
from woe_spark.errors import DataError, SettingsError
from woe_spark.scans.aggregation import Aggregation, Scannable

from .cells import MAX_CELLS, TOO_MANY_CELLS, CellCounter, Columns
from .confusion import Classes
from .figures import Figures, combined
from .plans import KnownRows, counted_plan, early_plan
from .ranges import OVERALL, Plan, Ranker
from .ranking import ROUNDING, ClassWeights, RankSums
from .scores import Scores
from .segments import Group, Segments
from .verdict import cost_verdict

if TYPE_CHECKING:
    from woe_spark.settings import EvaluateSettings

FORMAT_VERSION = 1


def columns_of(target: Target, settings: EvaluateSettings) -> Columns:
    """The columns to read, once the settings are known to make sense together."""
    if settings.prediction is None and settings.score is None:
        raise SettingsError("There is nothing to evaluate. Pass --prediction COLUMN, --score COLUMN or both.")
    if settings.score is None and settings.threshold is not None:
        raise SettingsError("evaluate.threshold needs a score. Pass --score COLUMN, or leave it out.")
    by = tuple(dict.fromkeys(settings.by))
    return Columns(
        target.column,
        settings.prediction,
        settings.score,
        target.weight,
        by,
        target.weight_kind,
        target.trials,
    )


def assess(rows: Scannable, target: Target, settings: EvaluateSettings) -> Figures:
    """The metrics, in one scan for predictions and two for scores.

    A third is needed only to apply a threshold chosen on the whole table to its segments.
    """
    return assess_beside(rows, target, settings)[0]


def assess_beside(
    rows: Scannable,
    target: Target,
    settings: EvaluateSettings,
    others: Sequence[Aggregation[Any, Any]] = (),
    known: KnownRows | None = None,
) -> tuple[Figures, list[Any]]:
    """The metrics, and the results of `others` from the first scan. `known` can spare the second."""
    columns = columns_of(target, settings)
    early = [Ranker(early_plan(known, columns, target, settings))] if known and not columns.by else []
    cells, *results = rows.aggregate([CellCounter(columns), *early, *others])
    rankings = results.pop(0) if early else None
    quantiles = cells.sample.tolist()
    counted = Segments.of(cells.counts, columns, target)
    groups = {OVERALL: counted.overall, **dict(enumerate(counted.segments.values() if columns.by else ()))}
    classes = None if columns.prediction is None else _predicted_classes(counted, settings)
    scores = {} if columns.score is None else _scores(rows, counted, columns, quantiles, settings, rankings)

    def figures(number: int) -> Figures:
        return _figures(groups[number], classes, scores.get(number), counted.naming.two_classes(), settings)

    overall = figures(OVERALL)
    return {
        **heading(counted.naming.event, settings, columns),
        **overall,
        "segments": [
            {"segment": columns.segment(segment), **figures(number)}
            for number, segment in enumerate(counted.segments if columns.by else ())
        ],
        "warnings": [*counted.warnings, *_score_warnings(overall, settings)],
    }, results


def heading(event: str | None, settings: EvaluateSettings, columns: Columns | None = None) -> Figures:
    """What was evaluated, and how."""
    return {
        "format_version": FORMAT_VERSION,
        **{role: getattr(columns, role, None) for role in ("target", "prediction", "score", "weight")},
        "by": list(columns.by if columns else ()),
        "event": event,
        "higher_is_safer": settings.higher_is_safer,
        "beta": settings.beta,
        "confidence": settings.confidence,
        "threshold_criterion": settings.threshold if isinstance(settings.threshold, str) else None,
    }


def _predicted_classes(counted: Segments, settings: EvaluateSettings) -> Classes:
    labels = {str(label) for cell in counted.overall.cells for label in (cell.actual, cell.predicted)}
    classes = counted.naming.classes(labels, settings.order)
    if len(counted.segments) > 1 and len(counted.segments) * len(classes.labels) ** 2 > MAX_CELLS:
        raise DataError(TOO_MANY_CELLS)
    return classes


def _scores(
    rows: Scannable,
    counted: Segments,
    columns: Columns,
    quantiles: Sequence[float],
    settings: EvaluateSettings,
    rankings: dict[int, RankSums] | None,
) -> dict[int, Scores]:
    """The scores of each segment and of the whole, with the threshold settled in their rules."""
    plan = counted_plan(counted, columns, quantiles, settings)
    groups = {OVERALL: counted.overall, **dict(enumerate(counted.segments.values()))}
    sizes = {number: group.class_rows(counted.naming.event) for number, group in groups.items()}
    rules = plan.rules
    if not (rankings and rules.probabilities and _are_alike(rankings[OVERALL].totals, plan.totals[OVERALL])):
        rankings = _ranked(rows, plan)
    if isinstance(settings.threshold, str):
        best = Scores(rankings[OVERALL], rules, sizes[OVERALL]).best_thresholds()
        if best:
            rules = replace(rules, threshold=best[settings.threshold]["threshold"])
        if best and columns.by:
            rankings = _ranked(rows, replace(plan, rules=rules))
    return {number: Scores(ranking, rules, sizes[number]) for number, ranking in rankings.items()}


def _are_alike(first: ClassWeights, second: ClassWeights) -> bool:
    return all(math.isclose(*pair, rel_tol=ROUNDING / 2) for pair in zip(first, second, strict=True))


def _ranked(rows: Scannable, plan: Plan) -> dict[int, RankSums]:
    rankings = rows.result_of(Ranker(plan))
    if rankings.keys() != plan.totals.keys() or not all(map(_is_complete, rankings.values())):
        raise DataError(
            "The table gave different rows on two scans. If it is still being written, or depends on "
            "rand, sample or limit, save it first and evaluate the saved table."
        )
    return rankings


def _is_complete(ranking: RankSums) -> bool:
    ranked = (ranking.event_placements.weight, ranking.non_event_placements.weight)
    return all(map(math.isclose, ranked, ranking.totals))


def _figures(
    group: Group, classes: Classes | None, scores: Scores | None, two: Classes, settings: EvaluateSettings
) -> Figures:
    parts = []
    if classes:
        parts.append(group.confusion(classes).figures(settings.beta, settings.confidence))
    if scores:
        parts.append(scores.figures(settings.confidence))
    if scores and (threshold := scores.rules.threshold) is not None:
        there = scores.confusion(threshold, two).figures(settings.beta, settings.confidence)
        if costs := scores.rules.costs:
            there |= {"cost": scores.cost(threshold), "verdict": cost_verdict(there, str(two.event), *costs)}
        # The top level is the prediction column's, where there is one.
        parts[-1] |= {"threshold": threshold, **({"at_threshold": there} if classes else {})}
        parts += [] if classes else [there]
    return {"rows": asdict(group.rows), **combined(*parts)}


def _score_warnings(figures: Figures, settings: EvaluateSettings) -> list[str]:
    warnings = []
    interval = figures["intervals"].get("auc")
    if interval and interval[1] < 0.5:
        safer = not settings.higher_is_safer
        warnings.append(
            f"AUC is below 0.5. If a higher score means {'safer' if safer else 'riskier'}, "
            f"set evaluate.higher_is_safer = {str(safer).lower()}; otherwise check which label is the event."
        )
    if settings.threshold is not None and "threshold" not in figures:
        warnings.append("Only one class occurs, so no threshold can be chosen. Give it as a number.")
    return warnings
