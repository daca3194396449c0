"""Penalised logistic regression on tables, in which each table learns its own penalty from the rows.

A table's prior says what its log-odds are made of: columns, each with a variance to be learnt. An ordered
feature is a slope, a bend and a step between each two slices. Levels, missing values and the entries of a
pair each depart from zero on their own.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from woe_spark.errors import DataError
from woe_spark.scans.batch import Flags, Floats, Integers
from woe_spark.scorecard.slices import Slices

from .sums import Pass, TableLayout

# Columns of one kind in one table share a variance. That of FREE is not learnt: it is too wide to matter.
FREE, SLOPE, BEND, STEP, LEVEL, APART, PAIR = range(7)

_MAX_PASSES = 60
_FREE_VARIANCE = 1e6
_FIRST_VARIANCE = 0.05
_MAX_VARIANCE = 25.0
_MIN_VARIANCE = 1e-9
# A round costs a pass over the rows, and an update only arithmetic.
_ROUNDS = 3
_UPDATES_PER_ROUND = 4
# The degrees of freedom that the other tables count for in a table's variance.
_POOLED = 1.0
# The degrees of freedom of Student's t for a jump.
_TAILS = 2.0
# The information matrix is summed again once some entry's curvature has moved by about this share.
_STALE = 0.2
# No entry's log-odds move further in one step, which keeps Newton's method from overshooting.
_MAX_STEP = 2.0


@dataclass(frozen=True, eq=False)
class Prior:
    """A table's columns, which have a row for each entry, and the kind of each."""

    columns: Floats
    kinds: Integers

    @classmethod
    def of(cls, shares: Floats, *parts: tuple[int, Floats]) -> "Prior":
        """Centres the columns on the rows, which leaves the overall rate to the intercept."""
        columns = np.column_stack([part for _, part in parts])
        kinds = np.concatenate([np.full(part.shape[1], kind) for kind, part in parts])
        columns = columns - shares @ columns
        varies = shares @ columns**2 > 1e-9 * shares[shares > 0].min()
        return cls(columns[:, varies], kinds[varies])

    @classmethod
    def nothing(cls, entries: int) -> "Prior":
        return cls(np.empty((entries, 0)), np.empty(0, np.int64))

    @classmethod
    def proportional(cls, woe: Floats) -> "Prior":
        """Returns the prior of one coefficient on the WOE."""
        return cls(woe[:, None], np.array([FREE]))


def feature_prior(feature: Slices) -> Prior:
    from scipy.special import ndtri

    shares = feature.shares
    regular = feature.bins.regular
    alone = np.eye(len(shares))
    apart = (APART, alone[:, regular:][:, shares[regular:] > 0])
    if not feature.alone.ordered or np.count_nonzero(shares[:regular]) < 2:
        return Prior.of(shares, (LEVEL, alone[:, :regular][:, shares[:regular] > 0]), apart)
    within = shares[:regular] / shares[:regular].sum()
    # Normal scores of the ranks: no outlier or change of unit moves them, and the tails get room.
    ranks = (np.cumsum(within) - within / 2).clip(1e-4, 1 - 1e-4)
    position = ndtri(ranks)
    steps = np.tri(regular, regular - 1, -1) * np.sqrt(np.diff(position).clip(0))

    def among_regular(columns: Floats) -> Floats:
        return alone[:, :regular] @ (columns - within @ columns)

    parts = [(SLOPE, position[:, None])]
    if regular > 2:
        parts += [(BEND, position[:, None] ** 2 / 2), (STEP, steps)]
    return Prior.of(shares, *((kind, among_regular(part)) for kind, part in parts), apart)


def pair_prior(weights: Floats) -> Prior:
    """Returns the prior of what a pair adds to its features, in which no row or column moves as a whole."""
    rows, columns = weights.shape
    shares = weights.ravel() / weights.sum()
    margins = np.column_stack([np.repeat(np.eye(rows), columns, 0), np.tile(np.eye(columns), (rows, 1))])
    root = np.sqrt(shares)[:, None]
    entries = np.eye(len(shares)) - margins @ np.linalg.pinv(root * margins, 1e-8) * root.T
    return Prior.of(shares, (PAIR, entries[:, shares > 0] * (shares > 0)[:, None]))


@dataclass(eq=False)
class QuadraticLikelihood:
    """The log-likelihood to second order around `log_odds`. Moving costs one pass over the rows."""

    one_pass: Pass
    layout: TableLayout
    log_odds: Floats
    robust: bool
    keeps_information: bool = False
    gradient: Floats = field(init=False)
    information: Floats = field(init=False)

    def __post_init__(self) -> None:
        self._sum(with_information=True)

    def copy(self, keeps_information: bool) -> "QuadraticLikelihood":
        other = copy.copy(self)
        other.keeps_information = keeps_information
        return other

    def move_towards(self, log_odds: Floats) -> None:
        self.log_odds = self.log_odds + (log_odds - self.log_odds).clip(-_MAX_STEP, _MAX_STEP)
        # The information matrix is the costly sum. An old one leads to the same optimum, in a few more steps.
        curvature = self._sum(with_information=False)
        before = np.diag(self.information)
        if not self.keeps_information and np.abs(np.log((curvature + 1) / (before + 1))).max() > _STALE:
            self._sum(with_information=True)

    def _sum(self, with_information: bool) -> Floats:
        sums = self.one_pass(self.layout, self.log_odds, "curvature" if with_information else None)
        self.gradient = sums.residual
        if with_information:
            self.information = self.layout.matrix(sums.crossed, sums.curvature)
        return sums.curvature

    def gradient_variance(self) -> Floats:
        """Returns the middle of the sandwich. It costs a pass, if `robust`."""
        if not self.robust:
            return self.information
        sums = self.one_pass(self.layout, self.log_odds, "variance")
        return self.layout.matrix(sums.crossed, sums.curvature)

    def unexplained(self, table: int, change: Floats) -> Floats:
        """Returns what the table's entries would have to gain to make up for a change in all log-odds."""
        span = self.layout.spans[table]
        return -(self.information[span] @ change) / (np.diag(self.information)[span] + 1e-6)

    def distance(self, log_odds: Floats) -> float:
        """Returns how far these log-odds are, in units of chi-squared."""
        step = log_odds - self.log_odds
        return float(step @ self.information @ step)


class PenalisedFit:
    """Log-odds = `fixed` + the intercept + each table's columns times their coefficients.

    The intercept is spread evenly over the tables, but for the entries that are `held` at their fixed value.
    """

    _coefficients: Floats
    _covariance: Floats
    _sandwich: Floats | None

    def __init__(
        self,
        likelihood: QuadraticLikelihood,
        priors: Sequence[Prior],
        fixed: Floats | float = 0.0,
        held: Flags | bool = False,
        tables: int | None = None,
    ) -> None:
        from scipy import sparse

        self.likelihood = likelihood
        self._fixed = fixed
        free = np.ones(likelihood.layout.size) * np.logical_not(held)
        own = sparse.diags(free) @ sparse.block_diag([prior.columns for prior in priors])
        self._columns = sparse.hstack([free[:, None] / (tables or len(priors)), own], "csc")
        self._kinds = np.concatenate([[FREE], *(prior.kinds for prior in priors)])
        self._tables = np.repeat(np.arange(-1, len(priors)), [1, *(len(prior.kinds) for prior in priors)])
        # A column's variance is that of its kind in its table, times a factor of its own.
        self._shared = np.where(self._kinds == FREE, _FREE_VARIANCE, _FIRST_VARIANCE)
        self._own = np.ones(len(self._kinds))
        self._projected: tuple[Floats, Floats] | None = None
        self._solve()

    def copy(self) -> "PenalisedFit":
        """Returns a fit that tables can be removed from, under the same penalties."""
        other = copy.copy(self)
        other.likelihood = copy.copy(self.likelihood)
        return other

    @property
    def log_odds(self) -> Floats:
        return self._fixed + self._columns @ self._coefficients

    @property
    def without_intercept(self) -> Floats:
        return self._fixed + self._columns[:, 1:] @ self._coefficients[1:]

    @property
    def intercept(self) -> tuple[float, float]:
        """The estimate and its standard error."""
        return float(self._coefficients[0]), float(np.sqrt(self._errors[0, 0]))

    def coefficient(self, table: int) -> tuple[float, float]:
        """Returns the estimate and standard error for a table of one column."""
        (at,) = np.flatnonzero(self._tables == table)
        return float(self._coefficients[at]), float(np.sqrt(self._errors[at, at]))

    def covariance(self, table: int) -> Floats:
        """Returns the covariance of the table's entries, apart from the intercept."""
        own = np.flatnonzero(self._tables == table)
        columns = self._columns[:, own][self.likelihood.layout.spans[table]].toarray()
        return columns @ self._errors[np.ix_(own, own)] @ columns.T

    @property
    def _errors(self) -> Floats:
        """The covariance of the coefficients. The sandwich leaves the prior's part of it as it is."""
        if self._sandwich is None:
            self._sandwich = self._covariance
            if self.likelihood.robust:
                excess = self.likelihood.gradient_variance() - self.likelihood.information
                self._sandwich = (
                    self._covariance + self._covariance @ self._project(excess) @ self._covariance
                )
        return self._sandwich

    @cached_property
    def _design_effects(self) -> dict[int, float]:
        """By table, Rao and Scott's ratio of the sandwich to the variance that the fit assumes."""
        if not self.likelihood.robust:
            return {}
        prior = self._shared * self._own
        of_prior = self._covariance**2 @ (1 / prior)
        actual, assumed = (
            np.bincount(self._tables + 1, (np.diag(one) - of_prior).clip(0) / prior)[1:] + 1e-12
            for one in (self._errors, self._covariance)
        )
        return dict(enumerate((actual / assumed).round(6).clip(1e-6).tolist()))

    def evidence(self, table: int) -> float:
        """Returns twice the log of the Bayes factor for having the table, given all the others."""
        own = np.flatnonzero(self._tables == table)
        # A coefficient without a penalty is judged as if its variance were 1.
        spread = np.sqrt(np.where(self._kinds == FREE, 1, self._shared * self._own)[own])
        covariance = self._covariance[np.ix_(own, own)] / np.outer(spread, spread)
        # Along these axes the prior is independent too, so the rows' information can be discounted.
        variances, axes = np.linalg.eigh(covariance)
        effect = self._design_effects.get(table, 1)
        scores = (self._coefficients[own] / spread) @ axes / variances / effect
        precisions = 1 + (1 / variances - 1).clip(0) / effect
        return round(float((scores**2 / precisions - np.log(precisions)).sum()), 6)

    def remove(self, table: int) -> None:
        """Leaves the table at zero and updates the rest, without a pass."""
        own = self._tables == table
        rest = self._tables != table
        pull = np.linalg.solve(self._covariance[np.ix_(own, own)], self._covariance[own][:, rest]).T
        self._coefficients = self._coefficients[rest] - pull @ self._coefficients[own]
        self._covariance = self._covariance[rest][:, rest] - pull @ self._covariance[own][:, rest]
        self._columns = self._columns[:, rest]
        self._kinds = self._kinds[rest]
        self._tables = self._tables[rest]
        self._shared = self._shared[rest]
        self._own = self._own[rest]
        self._projected = None
        self._sandwich = None

    def learn_penalties(self) -> None:
        for _ in range(_ROUNDS):
            self.likelihood.move_towards(self.log_odds)
            self._solve()
            for _ in range(_UPDATES_PER_ROUND):
                self._update_variances()
                self._solve()

    def converge(self, tolerance: float) -> None:
        for _ in range(_MAX_PASSES):
            if self.likelihood.distance(self.log_odds) < tolerance:
                return
            self.likelihood.move_towards(self.log_odds)
            self._solve()
        raise DataError(
            "The regression does not converge. Check for a feature that gives the outcome away, and for "
            "hand-set points far from the rest of the card."
        )

    def _solve(self) -> None:
        from scipy import linalg

        at = self.likelihood
        columns = self._columns
        if self._projected is None or self._projected[0] is not at.information:
            self._projected = at.information, self._project(at.information)
        precision = self._projected[1].copy()
        precision[np.diag_indices_from(precision)] += 1 / (self._shared * self._own)
        factor = linalg.cholesky(precision.T, lower=True, overwrite_a=True, check_finite=False)
        pull = columns.T @ (at.gradient + at.information @ (at.log_odds - self._fixed))
        self._coefficients = linalg.cho_solve((factor, True), pull, check_finite=False)
        lower = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        self._covariance = lower + np.tril(lower, -1).T
        self._sandwich = None

    def _project(self, matrix: Floats) -> Floats:
        """Turns a matrix over the tables' entries into one over the coefficients."""
        return np.asarray(self._columns.T @ (self._columns.T @ matrix).T)

    def _update_variances(self) -> None:
        """Applies Fellner and Schall's update: a variance is a sum of squares over its degrees of freedom."""
        freedom = (1 - np.diag(self._covariance) / (self._shared * self._own)).clip(0)
        squares = self._coefficients**2
        for kind in set(self._kinds.tolist()) - {FREE}:
            at = self._kinds == kind
            table = np.unique(self._tables[at], return_inverse=True)[1]
            sums = np.bincount(table, squares[at] / self._own[at])
            degrees = np.bincount(table, freedom[at])
            # Each table is drawn a little towards the others, which steadies small samples.
            pooled = degrees + _POOLED
            typical = ((sums + 1e-12) / pooled).sum() / ((degrees + 1e-9) / pooled).sum()
            shared = (sums + _POOLED * typical) / pooled
            self._shared[at] = shared.clip(_MIN_VARIANCE, _MAX_VARIANCE)[table]
            if kind in (STEP, PAIR):
                # Heavy tails: a real jump earns a variance of its own, and is not smoothed away.
                self._own[at] = (squares[at] / self._shared[at] + _TAILS) / (freedom[at] + _TAILS)
