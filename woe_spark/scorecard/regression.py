"""Logistic regression by Newton's method, on sums that the cluster computes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from woe_spark.errors import DataError, listing
from woe_spark.scans.arrays import Floats

from .card import Estimate

MAX_PASSES = 25
_CONVERGED = 1e-8
_COLLINEAR = 1e-9
_GROWING = 0.01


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
    """The rows that some stand for, and for each its whole weight and the sum of its rows' squared ones."""

    rows: int
    each: Floats
    squares: Floats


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
        """`x` has a row for each coefficient, and is overwritten. `y` may be any fraction from 0 to 1."""
        rows, each, squares = weights
        log_total = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds)))
        chance = np.exp(log_odds - log_total)
        value, gradient, variance = each @ (y * log_odds - log_total), x @ (each * (y - chance)), None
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
        scale, variance = self.rows / self.weight, self.gradient_variance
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
        both, variance = np.ix_(terms, terms), self.gradient_variance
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
        """The covariance of the WOE columns, when every row has the same fitted probability."""
        second = self.information / self.information[0, 0]
        return second[1:, 1:] - np.outer(second[0, 1:], second[0, 1:])


# One pass over the rows, for the named features at the given coefficients.
Pass = Callable[[Sequence[str], Floats], Likelihood]
# For the same arguments, the most that the rows support of each coefficient that goes beyond it, by term.
Support = Callable[[Sequence[str], Floats], Mapping[int, float]]


@dataclass(frozen=True)
class Regression:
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
        covariance, variance = self.covariance, self.gradient_variance
        return np.sqrt(np.diag(covariance if variance is None else covariance @ variance @ covariance))

    @property
    def z(self) -> Floats:
        return self.coefficients / self.errors

    def estimates(self) -> list[Estimate]:
        """The intercept's first. Rounded, so that the order in which tasks were summed does not show."""
        terms = zip(self.coefficients, self.errors, map(p_value, self.z), strict=True)
        return [
            Estimate(round(float(b), 10) + 0.0, round(float(e), 10), float(f"{p:.7g}")) for b, e, p in terms
        ]

    def slopes(self, names: Sequence[str]) -> tuple[Estimate, ...]:
        """0 for a feature that is not in the fit."""
        fitted = dict(zip(self.names, self.estimates()[1:], strict=True))
        return tuple(fitted.get(name, Estimate(0.0, None, None)) for name in names)

    def without(self, name: str) -> "Regression":
        """The fit without a feature, to second order, from the information matrix alone."""
        term = 1 + self.names.index(name)
        pull = self.covariance[term] / self.covariance[term, term]
        covariance = self.covariance - np.outer(pull, self.covariance[term])
        others = np.ix_(*[np.arange(len(pull)) != term] * 2)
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
    at_start: Likelihood | None = None,
    support: Support | None = None,
) -> Regression:
    """Maximum likelihood, but for the coefficients that `support` holds back."""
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
    coefficients, sums = start, at_start or one_pass(names, start)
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
            coefficients, sums, last_step, step = coefficients + step, trial, step, _newton_step(trial, held)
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
