"""One pass of the regression behind an additive table, over rows packed as bin numbers."""

from dataclasses import dataclass

import numpy as np

from woe_spark.binning.kinds import Outcomes
from woe_spark.binning.model import AmountOutcomes
from woe_spark.binning.target import used_rows
from woe_spark.errors import DataError
from woe_spark.scans.arrays import Floats
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.design import LikelihoodSums
from woe_spark.scorecard.regression import (
    Likelihood,
    RowWeights,
)

# Keeps a perfect fit from having errors of exactly 0, which no test could divide by.
_LEAST_RESIDUAL = 1e-12


class FractionSums(LikelihoodSums):
    """The logistic equations, for an outcome anywhere from 0 to 1."""

    def observations(self, batch: Batch) -> tuple[Batch, Outcomes, Floats]:
        rows, outcomes = used_rows(batch, self.target)
        assert isinstance(outcomes, AmountOutcomes)
        return rows, outcomes, self.outcome(outcomes.amounts)

    def outcome(self, amounts: Floats) -> Floats:
        if len(outside := amounts[(amounts < 0) | (amounts > 1)]):
            raise DataError(
                f"The model's target lay between 0 and 1, but these rows hold {outside[0]:g}. Fit the bins "
                "on them, or cap the target."
            )
        return amounts


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearSums(FractionSums):
    """Least squares, for an outcome in standard deviations from a mean."""

    mean: float
    spread: float

    def outcome(self, amounts: Floats) -> Floats:
        return (amounts - self.mean) / self.spread

    def likelihood(self, x: Floats, y: Floats, weights: RowWeights) -> Likelihood:
        (rows, each, squares), residuals = weights, y - self.coefficients @ x
        parts = x * (np.sqrt(squares) * np.maximum(np.abs(residuals), _LEAST_RESIDUAL))
        value, gradient = -0.5 * float(each @ residuals**2), x @ (each * residuals)
        x *= np.sqrt(each)
        return Likelihood(
            rows, float(each.sum()), value, gradient, x @ x.T, float(squares.sum()), parts @ parts.T
        )
