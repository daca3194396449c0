"""How close a numeric prediction comes, how well it ranks, and how it is calibrated."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import reduce
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.binning.counts import LabelCounts
from woe_spark.binning.target import NULL_TARGET, ZERO_WEIGHT, RowCounts
from woe_spark.errors import DataError, NoRows, listing
from woe_spark.results import Interval, Undefined, plain_data
from woe_spark.scans.aggregation import sum_by_code
from woe_spark.scans.feature_types import natural
from woe_spark.scorecard.error_sums import ErrorCounter, ErrorSums, rank_covariance, totals_of

from .assess import FORMAT_VERSION
from .figures import Figures, settled
from .segments import segment_name

if TYPE_CHECKING:
    from woe_spark.settings import EvaluateSettings


@dataclass(frozen=True)
class Band:
    """Rows of similar predictions, the highest first."""

    band: int
    lower: float
    upper: float
    count: float
    mean_prediction: float
    mean: float
    mean_lower: float
    mean_upper: float
    rmse: float


def assess_amounts(
    by_segment: Mapping[str | None, ErrorSums], counter: ErrorCounter, settings: EvaluateSettings
) -> Figures:
    """The content of metrics.json. A segment goes by the JSON of its values, or by None without `by`."""
    whole, target = reduce(counter.add, by_segment.values(), counter.empty()), counter.target
    if not whole.target.rows.read:
        raise NoRows
    if not whole.actual.rows.used:
        why = ", ".join(f"{count:,} for {reason}" for reason, count in _rows(whole).left_out.items())
        raise DataError(f"No row can be evaluated; left out: {why}. Check the columns.")
    by = list(dict.fromkeys(settings.by))
    named = [(dict(zip(by, json.loads(key), strict=True)), one) for key, one in by_segment.items() if key]
    named.sort(key=lambda pair: [natural(value) for value in pair[0].values()])
    empty = [segment_name(segment) for segment, sums in named if not sums.actual.rows.used]
    return {
        "format_version": FORMAT_VERSION,
        "kind": target.kind,
        "target": target.column,
        "prediction": settings.prediction,
        "weight": target.weight,
        "by": by,
        "confidence": settings.confidence,
        **figures_of(whole, settings),
        "segments": [
            {"segment": name, **figures_of(one, settings)} for name, one in named if one.actual.rows.used
        ],
        "warnings": [f"These segments have no usable row, and no figures: {listing(empty)}."] * bool(empty),
    }


def figures_of(sums: ErrorSums, settings: EvaluateSettings) -> Figures:
    """For sums of at least one row."""
    actual, error, absolute, squared = map(totals_of, (sums.actual, sums.error, sums.absolute, sums.squared))
    z, constant = NormalDist().inv_cdf((1 + settings.confidence) / 2), Undefined("the target has one value")
    best = rank_covariance(sums.actual_by_actual)
    figures = {
        "rmse": math.sqrt(squared.mean),
        "mae": absolute.mean,
        "r2": 1 - squared.mean / actual.variance if actual.variance else constant,
        "gini": rank_covariance(sums.actual_by_prediction) / best if actual.variance and best else constant,
        "mean": actual.mean,
        "std": math.sqrt(actual.variance),
        "mean_prediction": actual.mean + error.mean,
        "mean_error": error.mean,
    }
    of_squares = _interval(sums.squared, z, 0)
    intervals = {
        "rmse": of_squares and [math.sqrt(end) for end in of_squares],
        "mae": _interval(sums.absolute, z, 0),
        "mean_error": _interval(sums.error, z, -math.inf),
    }
    calibration = plain_data(_bands(sums, settings.bands, z))
    return {"rows": asdict(_rows(sums)), **settled(figures, intervals), "calibration": calibration}


def _rows(sums: ErrorSums) -> RowCounts:
    own, used = sums.target.rows, sums.actual.rows.used
    left_out = {why: own.left_out.get(why, 0) for why in (NULL_TARGET, ZERO_WEIGHT)}
    return RowCounts.of(used, left_out | {"null prediction": own.used - used})


def _interval(counts: LabelCounts, z: float, lowest: float) -> Interval:
    """The normal interval of a mean."""
    totals = totals_of(counts)
    if totals.rows <= 1:
        return None
    reach = z * float(totals.mean_errors(np.append(counts.tally, counts.squares[1:])[None])[0])
    return [max(totals.mean - reach, lowest), totals.mean + reach]


def _bands(sums: ErrorSums, bands: int, z: float) -> list[Band]:
    cells, errors = sums.actual_by_prediction.histogram, sums.error_by_prediction.histogram
    assert cells is not None and errors is not None
    actual, weights = totals_of(sums.actual), cells.tallies[:, 1]
    middles = ((np.cumsum(weights) - weights / 2) / weights.sum()).round(9)
    _, starts, codes = np.unique(np.floor(middles * bands), return_index=True, return_inverse=True)
    tallies = sum_by_code(codes, cells.tallies, len(starts))
    means, _ = actual.moments(tallies)
    gaps, spreads = totals_of(sums.error).moments(sum_by_code(codes, errors.tallies, len(starts)))
    reach = z * actual.mean_errors(tallies)
    ends = cells.low[starts], np.maximum.reduceat(cells.high, starts)
    columns = (
        *ends,
        tallies[:, 1],
        means + gaps,
        means,
        means - reach,
        means + reach,
        np.sqrt(spreads + gaps**2),
    )
    return [Band(number, *row) for number, row in enumerate(np.array(columns).T[::-1].tolist(), 1)]
