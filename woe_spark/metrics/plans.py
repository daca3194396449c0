"""What ranking has to know beforehand: from a scan that counts the rows, or from earlier passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from woe_spark.binning.kinds import EVENT, UNLABELLED
from woe_spark.binning.target import Target

from .cells import Cell, Columns
from .ranges import OVERALL, Plan, range_quantiles
from .ranking import ClassWeights, Criteria
from .segments import Segments

if TYPE_CHECKING:
    from woe_spark.settings import EvaluateSettings


class KnownRows(NamedTuple):
    """What earlier passes found of rows scored with probabilities. If it is wrong, that only costs a scan."""

    rows: int
    totals: ClassWeights
    # Roughly, the probability that a given share of the rows is below.
    quantile: Callable[[float], float]


def _criteria(settings: EvaluateSettings, probabilities: bool) -> Criteria:
    per_fp, per_fn = settings.false_positive_cost, settings.false_negative_cost
    return Criteria(
        settings.higher_is_safer,
        probabilities,
        bands=settings.bands,
        beta=settings.beta,
        costs=(per_fp, per_fn) if per_fp and per_fn else None,
        threshold=None if isinstance(settings.threshold, str) else settings.threshold,
    )


def early_plan(known: KnownRows, columns: Columns, target: Target, settings: EvaluateSettings) -> Plan:
    rules, totals = _criteria(settings, probabilities=True), dict.fromkeys((0, OVERALL), known.totals)
    edges = {rules.sign * known.quantile(share) for share in range_quantiles(known.rows)}
    return Plan(columns, rules, partial(_place_by_label, target), totals, sorted(edges))


def _place_by_label(target: Target, cell: Cell) -> tuple[int, bool] | None:
    kind = target.classify(cell.actual)
    is_used = kind != UNLABELLED and cell.weight != "zero" and None not in (cell.predicted, cell.score)
    return (0, kind == EVENT) if is_used else None


def counted_plan(
    counted: Segments, columns: Columns, quantiles: Sequence[float], settings: EvaluateSettings
) -> Plan:
    event, rules = (
        counted.naming.event,
        _criteria(settings, all(c.score == "probability" for c in counted.used)),
    )
    numbers = {segment: number for number, segment in enumerate(counted.segments)}
    totals = {number: group.totals(event) for number, group in enumerate(counted.segments.values())}
    shares = range_quantiles(counted.overall.rows.used) if quantiles else []
    return Plan(
        columns,
        rules,
        {cell: (numbers[cell.segment], named.actual == event) for cell, named in counted.used.items()}.get,
        totals={**totals, OVERALL: counted.overall.totals(event)},
        edges=sorted({rules.sign * quantiles[int(share * len(quantiles))] for share in shares}),
    )
