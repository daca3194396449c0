"""Regression on one value per bin by Newton's method, from sums that the executors compute."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from woe_spark.binning.bins import PROBABILITY, bin_column
from woe_spark.binning.kinds.kind import Outcomes
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.target import Target, used_rows
from woe_spark.errors import DataError, listing
from woe_spark.scans.aggregation import Aggregation, Scannable, Sum
from woe_spark.scans.batch import Batch, Floats, numbers

from .card import Estimate, logistic
from .caution import TOLERANCE, overreach, supported_slope, woe_of

MAX_PASSES = 25
_CONVERGED = 1e-8
_COLLINEAR = 1e-9
_GROWING = 0.01
# Small enough for a block's values to stay in the processor's cache.
_BLOCK_VALUES = 250_000
# Keeps a perfect fit from having errors of exactly 0, which no test could divide by.
_LEAST_RESIDUAL = 1e-12


class Separation(DataError):
    """Some coefficients grow without end. `features` are those that carry that growth."""

    def __init__(self, *features: str) -> None:
        super().__init__(*features)
        self.features = features

    def __str__(self) -> str:
        if len(self.features) > 1:
            return (
                f"The regression does not converge: together, {listing(self.features)} separate some events "
                "from non-events perfectly, though none does alone. Use fewer of them, or fewer bins."
            )
        return (
            f"The regression does not converge: {self.features[0]!r} separates some events from non-events "
            "perfectly, so its coefficient grows without end. If it is no leak, merge its one-class bins "
            "(merge_missing, min_bin_events). Otherwise exclude it."
        )


class RowWeights(NamedTuple):
    """The rows that a batch stands for, and for each of its own the weight and the sum of squared weights."""

    rows: int
    each: Floats
    squares: Floats

    @classmethod
    def of(cls, outcomes: Outcomes) -> "RowWeights":
        if outcomes.weights is None or outcomes.squared_weights is None:
            ones = np.ones(outcomes.rows)
            return cls(outcomes.rows, ones, ones)
        return cls(outcomes.rows, outcomes.weights, outcomes.squared_weights)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The log-likelihood and its derivatives at some coefficients, the intercept first."""

    rows: int
    weight: float
    log_likelihood: float
    gradient: Floats
    information: Floats
    squared_weight: float = 0
    # Σ w²(y - p)²xxᵀ, the middle of the sandwich. Only robust standard errors need it.
    gradient_variance: Floats | None = None

    @classmethod
    def empty(cls, size: int, robust: bool = False) -> "Likelihood":
        zeros = np.zeros((size, size))
        return cls(0, 0.0, 0.0, np.zeros(size), zeros, 0.0, zeros if robust else None)

    @classmethod
    def of(cls, x: Floats, y: Floats, log_odds: Floats, weights: RowWeights, robust: bool) -> "Likelihood":
        """Sums a logistic one. `x` has a row for each coefficient, and is overwritten. `y` is from 0 to 1."""
        rows, each, squares = weights
        log_total = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        chance = np.exp(log_odds - log_total)
        value = each @ (y * log_odds - log_total)
        gradient = x @ (each * (y - chance))
        variance = None
        if robust:
            parts = x * (np.sqrt(squares) * (y - chance))
            variance = parts @ parts.T
        x *= np.sqrt(each * chance * (1 - chance))
        return cls(rows, float(each.sum()), float(value), gradient, x @ x.T, float(squares.sum()), variance)

    def __add__(self, other: "Likelihood") -> "Likelihood":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        sums: list[Any] = [None if mine is None else mine + theirs for mine, theirs in pairs]
        return Likelihood(*sums)

    def with_mean_weight_one(self) -> "Likelihood":
        scale = self.rows / self.weight
        variance = self.gradient_variance
        return Likelihood(
            self.rows,
            self.rows,
            self.log_likelihood * scale,
            self.gradient * scale,
            self.information * scale,
            self.squared_weight * scale**2,
            None if variance is None else variance * scale**2,
        )

    def only(self, terms: Sequence[int]) -> "Likelihood":
        """Returns the sums for some of the coefficients, which holds where the others are 0."""
        both = np.ix_(terms, terms)
        variance = self.gradient_variance
        return replace(
            self,
            gradient=self.gradient[terms],
            information=self.information[both],
            gradient_variance=None if variance is None else variance[both],
        )

    @property
    def has_unequal_weights(self) -> bool:
        return are_unequal(self.rows, self.weight, self.squared_weight)

    @property
    def score_tests(self) -> Floats:
        """Each feature's chi-squared on its own, when every row has the same fitted probability.

        The sandwich is too small for a bin without events, and the pooled variance for one whose rows weigh
        or vary more than others. So the larger counts.
        """
        middle = self.gradient_variance
        assert middle is not None
        means = self.information[0, 1:] / self.information[0, 0]
        sandwich = np.diag(middle)[1:] - 2 * means * middle[0, 1:] + means**2 * middle[0, 0]
        variance = np.maximum(sandwich, np.diag(self.feature_covariance) * middle[0, 0])
        return (self.gradient[1:] - means * self.gradient[0]) ** 2 / variance

    @property
    def feature_covariance(self) -> Floats:
        """The covariance of the features' values, when every row has the same fitted probability."""
        second = self.information / self.information[0, 0]
        return second[1:, 1:] - np.outer(second[0, 1:], second[0, 1:])


@dataclass(frozen=True, eq=False)
class LikelihoodSums(Aggregation[Likelihood, Likelihood]):
    """One pass of a logistic regression at `coefficients`: the intercept's, then one for each `values`."""

    target: Target
    # By packed column, what each bin number stands for in the regression.
    values: Mapping[str, Floats]
    coefficients: Floats
    robust: bool = False

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, *self.values]

    def empty(self) -> Likelihood:
        return Likelihood.empty(len(self.coefficients), self.robust)

    def observations(self, batch: Batch) -> tuple[Batch, Outcomes, Floats]:
        """Returns the rows to fit, their weights, and the outcome of each."""
        rows, outcomes = used_rows(batch, self.target)
        return rows, outcomes, self.outcome(np.asarray(outcomes.values, np.float64))

    def outcome(self, values: Floats) -> Floats:
        if len(outside := values[(values < 0) | (values > 1)]):
            raise DataError(
                f"The model's target lay between 0 and 1, but these rows hold {outside[0]:g}. Fit the bins "
                "on them, or cap the target."
            )
        return values

    def summarise(self, batch: Batch) -> Likelihood:
        rows, outcomes, y = self.observations(batch)
        bins = [rows[name].to_numpy() for name in self.values]
        step = max(_BLOCK_VALUES // len(self.coefficients), 1_000)
        total = self.empty()
        for start in range(0, rows.size, step):
            block = slice(start, start + step)
            x = np.empty((len(self.coefficients), len(y[block])))
            x[0] = 1
            for row, values, packed in zip(x[1:], self.values.values(), bins, strict=True):
                values.take(packed[block], out=row, mode="clip")
            total += self.likelihood(x, y[block], RowWeights.of(outcomes.only(block)))
        return total

    def likelihood(self, x: Floats, y: Floats, weights: RowWeights) -> Likelihood:
        return Likelihood.of(x, y, self.coefficients @ x, weights, self.robust)

    def finish(self, state: Likelihood) -> Likelihood:
        if not state.rows:
            raise DataError("No row has one of the model's target labels. Check the table and its filter.")
        return state.with_mean_weight_one()


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearSums(LikelihoodSums):
    """One pass of least squares, for an outcome in standard deviations from a mean. It is always robust."""

    mean: float
    spread: float

    def outcome(self, values: Floats) -> Floats:
        return (values - self.mean) / self.spread

    def likelihood(self, x: Floats, y: Floats, weights: RowWeights) -> Likelihood:
        rows, each, squares = weights
        residuals = y - self.coefficients @ x
        parts = x * (np.sqrt(squares) * np.maximum(np.abs(residuals), _LEAST_RESIDUAL))
        value = -0.5 * float(each @ residuals**2)
        gradient = x @ (each * residuals)
        x *= np.sqrt(each)
        return Likelihood(
            rows, float(each.sum()), value, gradient, x @ x.T, float(squares.sum()), parts @ parts.T
        )


@dataclass(frozen=True, eq=False)
class CalibrationSums(LikelihoodSums):
    """One pass of the regression on the log-odds of a card's own probability. It takes no `values`."""

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, PROBABILITY]

    def summarise(self, batch: Batch) -> Likelihood:
        rows, outcomes, y = self.observations(batch)
        chances = numbers(rows[PROBABILITY]).clip(1e-300, 1 - 1e-16)
        x = np.array([np.ones(rows.size), np.log(chances) - np.log1p(-chances)])
        return self.likelihood(x, y, RowWeights.of(outcomes))


def packed_woe(model: BinnedModel, names: Sequence[str]) -> dict[str, Floats]:
    """Returns the `values` of a regression on these features' WOE."""
    features = {feature.name: feature for feature in model.features}
    return {
        bin_column(name): woe_of(model, features[name])[features[name].bins.bin_of_part] for name in names
    }


def supported_slopes(*parts: tuple[Scannable, LikelihoodSums]) -> dict[int, float]:
    """Returns by term the coefficients that have to be held back, from the rows of all parts of one fit.

    It takes a pass only if some might.
    """
    fit = parts[0][1]
    terms = list(zip(fit.coefficients[1:].tolist(), fit.values.values(), strict=True))
    if all((abs(slope) - 1) * np.abs(values).max() <= TOLERANCE for slope, values in terms):
        return {}
    sums = np.sum([rows.result_of(_ClassSums(one)) for rows, one in parts], axis=0)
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


@dataclass(frozen=True, eq=False)
class _ClassSums(Sum[Floats]):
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
        for slope, (packed, values) in zip(self.fit.coefficients[1:], bins, strict=True):
            log_odds += slope * values[packed]
        weights = 1 if outcomes.weights is None else outcomes.weights
        repeats = 1 if outcomes.repeats is None else outcomes.repeats
        parts = [weights * share for share in (1 - y, y, logistic(-log_odds), logistic(log_odds))]
        parts += [repeats * (1 - y), repeats * y]
        return np.hstack(
            [[np.bincount(packed, one, len(values)) for one in parts] for packed, values in bins]
        )


# One pass over the rows, for the named features at the given coefficients.
Pass = Callable[[Sequence[str], Floats], Likelihood]
# For the same arguments, the most that the rows support of each coefficient that goes beyond it, by term.
Support = Callable[[Sequence[str], Floats], Mapping[int, float]]


@dataclass(frozen=True)
class Regression:
    """The coefficients of a fit, the intercept first, and how certain they are."""

    names: tuple[str, ...]
    coefficients: Floats
    # The inverse of the information matrix.
    covariance: Floats
    # With it, the standard errors are the sandwich's (HC0).
    gradient_variance: Floats | None = None
    # The coefficients that were held at what their bins support.
    held: Mapping[str, float] = field(default_factory=dict)

    @property
    def errors(self) -> Floats:
        covariance = self.covariance
        variance = self.gradient_variance
        return np.sqrt(np.diag(covariance if variance is None else covariance @ variance @ covariance))

    @property
    def z(self) -> Floats:
        return self.coefficients / self.errors

    def estimates(self) -> list[Estimate]:
        """Returns them rounded, so that the order in which tasks were summed does not show."""
        terms = zip(self.coefficients, self.errors, map(p_value, self.z), strict=True)
        return [
            Estimate(round(float(b), 10) + 0.0, round(float(e), 10), float(f"{p:.7g}")) for b, e, p in terms
        ]

    def slopes(self, names: Sequence[str]) -> tuple[Estimate, ...]:
        """Returns these features' estimates, with 0 for one that is not in the fit."""
        fitted = dict(zip(self.names, self.estimates()[1:], strict=True))
        return tuple(fitted.get(name, Estimate(0.0, None, None)) for name in names)

    def without(self, name: str) -> "Regression":
        """Returns the fit without a feature, to second order, from the information matrix alone."""
        term = 1 + self.names.index(name)
        pull = self.covariance[term] / self.covariance[term, term]
        covariance = self.covariance - np.outer(pull, self.covariance[term])
        is_other = np.arange(len(pull)) != term
        others = np.ix_(is_other, is_other)
        return Regression(
            tuple(other for other in self.names if other != name),
            np.delete(self.coefficients - pull * self.coefficients[term], term),
            covariance[others],
            None if self.gradient_variance is None else self.gradient_variance[others],
        )


def are_unequal(rows: int, weight: float, squared_weight: float) -> bool:
    """Whether the weights with these sums differ. Frequencies and trials are so many rows of weight 1."""
    return rows * squared_weight > weight**2 * (1 + 1e-9)


def p_value(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def regress(
    names: Sequence[str],
    start: Floats,
    one_pass: Pass,
    support: Support | None = None,
    at_start: Likelihood | None = None,
) -> Regression:
    """Finds the maximum likelihood, except for the coefficients that `support` holds back."""
    fit = _maximise(names, start, one_pass, at_start)
    held: dict[int, float] = {}
    while support and (more := support(names, fit.coefficients)):
        held |= more
        again = fit.coefficients.copy()
        again[list(held)] = list(held.values())
        fit = _maximise(names, again, one_pass, held=list(held))
    return replace(fit, held={names[term - 1]: value for term, value in held.items()})


def _maximise(
    names: Sequence[str],
    start: Floats,
    one_pass: Pass,
    at_start: Likelihood | None = None,
    held: Sequence[int] = (),
) -> Regression:
    coefficients = start
    sums = at_start or one_pass(names, start)
    step = last_step = _newton_step(sums, held)
    spreads = np.sqrt(np.maximum(np.diag(sums.feature_covariance), 0))
    for _ in range(MAX_PASSES):
        if not np.isfinite(step).all():
            break
        if np.abs(step).max() < _CONVERGED:
            covariance = np.linalg.inv(sums.information).astype(float)
            return Regression(tuple(names), coefficients + step, covariance, sums.gradient_variance)
        trial = one_pass(names, coefficients + step)
        if trial.log_likelihood < sums.log_likelihood - 1e-9 * abs(sums.log_likelihood):
            step = step / 2
        else:
            coefficients = coefficients + step
            sums = trial
            last_step = step
            step = _newton_step(trial, held)
    # The other coefficients have settled, however large they are.
    growth = np.nan_to_num(np.abs(last_step[1:]) * spreads)
    raise Separation(
        *(name for name, one in zip(names, growth, strict=True) if one >= _GROWING * growth.max())
    )


def _newton_step(sums: Likelihood, held: Sequence[int]) -> Floats:
    step = np.zeros(len(sums.gradient))
    free = np.delete(np.arange(len(step)), list(held))
    try:
        step[free] = np.linalg.solve(sums.information[np.ix_(free, free)], sums.gradient[free])
    except np.linalg.LinAlgError:
        step[:] = np.nan
    return step


def correlation_of(covariance: Floats) -> Floats:
    spread = np.sqrt(np.diag(covariance))
    return covariance / np.outer(spread, spread)


def require_independent(names: Sequence[str], correlation: Floats) -> None:
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < _COLLINEAR:
        tied = [name for name, part in zip(names, vectors[:, 0], strict=True) if abs(part) > 1e-4]
        raise DataError(
            f"The WOE columns of {listing(tied)} are collinear, so their coefficients cannot be told apart. "
            "Exclude one of them, or let selection drop it."
        )
