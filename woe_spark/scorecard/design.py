"""The passes of a card over rows packed as bin numbers: the regression's sums, scores and bin weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import PROBABILITY, SCORE, bin_columns, packed_bins
from woe_spark.binning.kinds import Outcomes
from woe_spark.binning.model import Feature, WoeModel
from woe_spark.binning.target import Target, row_weights, used_rows
from woe_spark.errors import DataError
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch

from .card import Card
from .regression import Likelihood, RowWeights
from .terms import empty_bin_message

# Small enough for a block's WOE to stay in the processor's cache.
_BLOCK_VALUES = 250_000


@dataclass(frozen=True, eq=False)
class LikelihoodSums(Aggregation[Likelihood, Likelihood]):
    """One pass of Newton's method, at `coefficients`: the intercept's, then one for each of `values`."""

    target: Target
    # By packed column, what each bin number stands for in the regression.
    values: Mapping[str, Floats]
    coefficients: Floats
    robust: bool = False

    @classmethod
    def of_woe(
        cls, model: WoeModel, features: list[Feature], coefficients: Floats, robust: bool = False
    ) -> "LikelihoodSums":
        woe = (np.nan_to_num(np.array(model.applied_woe(f), float))[f.bins.bin_of_part] for f in features)
        return cls(model.target, dict(zip(bin_columns(features), woe, strict=True)), coefficients, robust)

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *self.values]

    def empty(self) -> Likelihood:
        return Likelihood.empty(len(self.coefficients), self.robust)

    def observations(self, batch: Batch) -> tuple[Batch, Outcomes, Floats]:
        """The rows to fit, their weights, and the outcome of each: 1, 0 or a fraction."""
        rows, outcomes = used_rows(batch, self.target)
        return rows, outcomes, outcomes.classes.astype(np.float64)

    def summarise(self, batch: Batch) -> Likelihood:
        rows, outcomes, y = self.observations(batch)
        bins = [rows[name].to_numpy() for name in self.values]
        step, total = max(_BLOCK_VALUES // len(self.coefficients), 1_000), self.empty()
        for start in range(0, rows.size, step):
            block = slice(start, start + step)
            x = np.empty((len(self.coefficients), len(y[block])))
            x[0] = 1
            for row, values, numbers in zip(x[1:], self.values.values(), bins, strict=True):
                values.take(numbers[block], out=row, mode="clip")
            total += self.likelihood(x, y[block], _weights(outcomes.only(block)))
        return total

    def likelihood(self, x: Floats, y: Floats, weights: RowWeights) -> Likelihood:
        return Likelihood.of(x, y, self.coefficients @ x, weights, self.robust)

    def add(self, first: Likelihood, second: Likelihood) -> Likelihood:
        return first + second

    def finish(self, state: Likelihood) -> Likelihood:
        if not state.rows:
            raise DataError("No row has one of the model's target labels. Check the table and its filter.")
        return state.with_mean_weight_one()


def _weights(outcomes: Outcomes) -> RowWeights:
    if outcomes.weights is None or outcomes.squared_weights is None:
        return RowWeights(outcomes.rows, *[np.ones(outcomes.rows)] * 2)
    return RowWeights(outcomes.rows, outcomes.weights, outcomes.squared_weights)


@dataclass(frozen=True)
class CardScores:
    """The step that adds a card's score and probability. They are NaN for a row in a bin that it refuses."""

    card: Card
    fails_on_refusal: bool = False
    adds: ClassVar[Mapping[str, str]] = {SCORE: "number", PROBABILITY: "number"}

    @property
    def columns(self) -> list[str]:
        return bin_columns(self.card.model.features)

    def __call__(self, batch: Batch) -> Batch:
        card = self.card
        bins = packed_bins(batch, card.model.features)
        for feature, points, index in zip(card.model.features, card.points, bins, strict=False):
            if self.fails_on_refusal and None in points and np.isnan(np.array(points, float)[index]).any():
                raise DataError(empty_bin_message(feature.name))
        with np.errstate(invalid="ignore"):
            scores, chances = card.scores(bins), card.probabilities(bins)
        return batch.with_columns({SCORE: pa.array(scores), PROBABILITY: pa.array(chances)})


@dataclass(frozen=True)
class CellWeights(Aggregation[Floats, Floats]):
    """The weight in each bin or cell of each term, of the rows that score from `lowest` to `highest`."""

    card: Card
    lowest: float = -np.inf
    highest: float = np.inf

    @property
    def columns(self) -> list[str]:
        return [*self.card.model.target.columns, *bin_columns(self.card.model.features)]

    def by_term(self, weights: Floats) -> list[Floats]:
        return np.split(weights, np.cumsum([term.size for term in self.card.terms])[:-1])

    def empty(self) -> Floats:
        return np.zeros(sum(term.size for term in self.card.terms))

    def summarise(self, batch: Batch) -> Floats:
        card, bins = self.card, packed_bins(batch, self.card.model.features)
        scores, (weights, _) = card.scores(bins), row_weights(batch, card.model.target)
        counted = ((scores >= self.lowest) & (scores <= self.highest)) * (1.0 if weights is None else weights)
        return np.concatenate([np.bincount(term.cells(bins), counted, term.size) for term in card.terms])

    def add(self, first: Floats, second: Floats) -> Floats:
        return first + second

    def finish(self, state: Floats) -> Floats:
        return state
