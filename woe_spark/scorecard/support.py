"""Keeps a bin from earning more than its own rows support.

One coefficient serves all of a feature's bins. It grows large to fit a small gap between full bins, and
takes along a bin of extreme WOE whose few events, or none, cannot hold it back.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from woe_spark.binning.woe import HALF_ROW
from woe_spark.errors import listing
from woe_spark.scans.aggregation import Aggregation, Scannable
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch

from .card import logistic
from .design import LikelihoodSums

# In log-odds. Ordinary fits stay well within it, and so remain those of maximum likelihood.
TOLERANCE = math.log(3)


def overreach(log_odds: Floats, own: Floats, found: Floats, expected: Floats, row_weights: Floats) -> Floats:
    """By bin, how far the `log_odds` go beyond both its `own` and what the other features leave to explain.

    `found` and `expected` have a row for the non-events and one for the events. As in a WOE, half a row
    stands in for a class that a bin lacks.
    """
    least = np.maximum(found, HALF_ROW * row_weights[:, None])
    too_few = np.log(least / np.maximum(expected, 1e-300))
    unsupported = np.where(log_odds > 0, too_few[0], too_few[1])
    return np.minimum(np.abs(log_odds) - np.abs(own), unsupported).clip(0) * found.any(axis=0)


def supported_slope(slope: float, values: Floats, beyond: Floats) -> float:
    """The coefficient that takes back each overreach of more than the tolerance."""
    excess = beyond[beyond > TOLERANCE] / np.abs(values[beyond > TOLERANCE])
    return round(math.copysign(abs(slope) - excess.max(), slope), 6)


def supported_slopes(*parts: tuple[Scannable, LikelihoodSums]) -> dict[int, float]:
    """By term, the coefficients that have to be held back, from the rows of all parts of one fit.

    It takes a pass only if some might.
    """
    fit = parts[0][1]
    terms = list(zip(fit.coefficients[1:].tolist(), fit.values.values(), strict=True))
    if all((abs(slope) - 1) * np.abs(values).max() <= TOLERANCE for slope, values in terms):
        return {}
    sums = np.sum([rows.result_of(_Classes(one)) for rows, one in parts], axis=0)
    by_feature = np.split(sums, np.cumsum([len(values) for _, values in terms])[:-1], axis=1)
    slopes = {}
    for term, ((slope, values), by_bin) in enumerate(zip(terms, by_feature, strict=True), 1):
        # Values that were merged into one bin share its WOE, and its rows.
        values, merged = np.unique(values, return_inverse=True)
        found, expected, counted = np.split(by_bin @ np.eye(len(values))[merged], 3)
        row_weights = found.sum(axis=1) / counted.sum(axis=1)
        beyond = overreach(slope * values, values, found, expected, row_weights)
        if beyond.max() > TOLERANCE:
            slopes[term] = supported_slope(slope, values, beyond)
    return slopes


def held_warnings(held: Collection[str]) -> list[str]:
    text = (
        f"The coefficient of {listing(held)} is held back, as the best fit would give a bin far more than "
        "its own rows support."
    )
    return [text] if held else []


@dataclass(frozen=True, eq=False)
class _Classes(Aggregation[Floats, Floats]):
    """By bin, feature after feature: each class's weight as found, as expected, and in rows."""

    fit: LikelihoodSums

    @property
    def columns(self) -> list[str]:
        return self.fit.columns

    def empty(self) -> Floats:
        return np.zeros((6, sum(map(len, self.fit.values.values()))))

    def summarise(self, batch: Batch) -> Floats:
        rows, outcomes, y = self.fit.observations(batch)
        bins = [(rows[name].to_numpy(), values) for name, values in self.fit.values.items()]
        log_odds = np.full(rows.size, self.fit.coefficients[0])
        for slope, (numbers, values) in zip(self.fit.coefficients[1:], bins, strict=True):
            log_odds += slope * values[numbers]
        weights = 1 if outcomes.weights is None else outcomes.weights
        repeats = 1 if outcomes.repeats is None else outcomes.repeats
        parts = [weights * share for share in (1 - y, y, logistic(-log_odds), logistic(log_odds))]
        parts += [repeats * (1 - y), repeats * y]
        return np.hstack(
            [[np.bincount(numbers, one, len(values)) for one in parts] for numbers, values in bins]
        )

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def finish(self, state: Floats) -> Floats:
        return state
