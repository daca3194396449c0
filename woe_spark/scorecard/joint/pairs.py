"""Finds tables over two features, of at most 4 x 4, in what the single features leave unexplained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from woe_spark.errors import SettingsError
from woe_spark.scans.batch import Floats, Integers
from woe_spark.scorecard.terms import Axis, Term, pair_name

MAX_GROUPS = 4
# Charges in units of chi-squared. A choice is the log of the number of possible groupings.
_PER_ENTRY = 2.0
_PER_CHOICE = 1.5
_PER_PAIR = 2.0
# The winner of a search looks larger than it is: by half at the bar, and by a third this far over it.
_FADING = 8.0


class Side(NamedTuple):
    """A feature as a pair sees it."""

    name: str
    position: int
    # The bin of each slice.
    bins: Integers
    # How many of the first bins are in order, so that only neighbours among them may be joined.
    ordered: int
    # How many bins have rows.
    filled: int


@dataclass(frozen=True, eq=False)
class PairTable:
    """The residuals and curvature by the bins of two features, and each bin's row or column."""

    sides: tuple[Side, Side]
    residual: Floats
    curvature: Floats
    groups: tuple[Integers, Integers]
    # The share of its fitted log-odds that is put down to the search.
    shrinkage: float = 0

    @classmethod
    def of(cls, first: Side, second: Side, *sums: Floats) -> "PairTable":
        """Takes the residual, the curvature and the residual's variance, by the two features' slices."""
        rows, columns = (np.eye(side.bins.max() + 1)[side.bins] for side in (first, second))
        residual, curvature, variance = (rows.T @ one @ columns for one in sums)
        # Rao and Scott's design effect, which makes the gains chi-squared under sampling weights too.
        effect = round(
            float(np.average((variance + 1) / (curvature + 1), weights=curvature.clip(1e-9, 1))), 6
        )
        residual = residual / effect
        curvature = curvature / effect
        # What either feature could explain alone is not the pair's.
        for axis in (0, 1) * 3:
            total = residual.sum(axis, keepdims=True)
            weight = curvature.sum(axis, keepdims=True)
            residual = residual - curvature * total / (weight + 1e-9)
        groups = np.arange(residual.shape[0]), np.arange(residual.shape[1])
        return cls((first, second), residual, curvature, groups)

    @property
    def promise(self) -> float:
        """A quick figure by which to choose the tables worth grouping: the best single cut of each side."""
        residual, curvature = (part.cumsum(0).cumsum(1) for part in (self.residual, self.curvature))
        left = curvature[:, -1:]
        top = curvature[-1:]
        whole = curvature[-1, -1]
        corners = (curvature, left - curvature, top - curvature, whole - left - top + curvature)
        cut = (residual**2 * sum(1 / (corner.clip(0) + 1) for corner in corners)).max()
        freedom = self.freedom
        return round(float(max(cut, self.gain - freedom - np.sqrt(2 * freedom))), 6)

    @property
    def gain(self) -> float:
        """The score test's chi-squared."""
        return round(float(_gains(self.residual, self.curvature).sum()), 6)

    @property
    def freedom(self) -> int:
        rows, columns = (np.count_nonzero(self.curvature.sum(axis)) for axis in (1, 0))
        return int((rows - 1) * (columns - 1))

    @property
    def worth(self) -> float:
        """The gain, less what its entries and the choice of its groups would gain on noise."""
        choices = sum(map(self._log_groupings, (0, 1)))
        return round(self.gain - _PER_ENTRY * self.freedom - _PER_CHOICE * choices, 6)

    def _log_groupings(self, side: int) -> float:
        """Returns roughly the log of the number of ways to put the side's bins into this many groups."""
        ordered = self.sides[side].ordered
        groups = self.residual.shape[side]
        in_order = self._ordered(side)
        cuts = math.comb(ordered - 1, in_order - 1) if ordered else 1
        loose = max(self.sides[side].filled - ordered - (groups - in_order), 0)
        return math.log(cuts) + loose * math.log(groups)

    @property
    def term(self) -> Term:
        axes = zip(self.sides, self.groups, strict=True)
        name = pair_name(*(side.name for side in self.sides))
        return Term(
            name, tuple(Axis(side.position, tuple(groups[side.bins].tolist())) for side, groups in axes)
        )

    def grouped(self) -> "PairTable":
        """Joins the rows or columns that differ least, until few are left and each join would lose much."""
        table = self
        while True:
            shape = table.residual.shape
            with_empty = [side for side in (0, 1) if not table.curvature.sum(1 - side).all()]
            needed = with_empty or [side for side in (0, 1) if shape[side] > MAX_GROUPS]
            sides = needed or [side for side in (0, 1) if shape[side] > 2]
            if not sides:
                return table
            loss, side, one, other = min(map(table._cheapest_join, sides))
            if not needed and loss > _PER_ENTRY:
                return table
            table = table._joined(side, one, other)

    def grouped_as_named(self) -> "PairTable":
        """Groups a pair that the settings name, which needs two bins with rows on each side."""
        for side, sizes in zip(self.sides, (self.curvature.sum(1), self.curvature.sum(0)), strict=True):
            if np.count_nonzero(sizes) < 2:
                raise SettingsError(
                    f"scorecard.pairs names {side.name!r}, which has only one bin with rows. "
                    f"Give it cuts, groups or min_bins under [overrides.{side.name}]."
                )
        return self.grouped()

    def grouped_as(self, term: Term) -> "PairTable":
        """Gives the table the rows and columns that an earlier card's pair has on the same bins."""
        first, second = (np.array(axis.groups) for axis in term.axes)
        rows = np.eye(term.shape[0])[first]
        columns = np.eye(term.shape[1])[second]
        residual = rows.T @ self.residual @ columns
        return PairTable(self.sides, residual, rows.T @ self.curvature @ columns, (first, second))

    def _cheapest_join(self, side: int) -> tuple[float, int, int, int]:
        """Returns the join that loses least: its loss per degree of freedom, the side and the two groups."""
        residual, curvature = (part.swapaxes(0, side) for part in (self.residual, self.curvature))
        sizes = curvature.sum(axis=1)
        if not sizes.all():
            # A bin without rows goes with the largest group.
            empty = int(sizes.argmin())
            largest = int(sizes.argmax())
            if empty < self._ordered(side) > 1:
                largest = empty - 1 if empty else 1
            return 0.0, side, min(empty, largest), max(empty, largest)
        alone = _gains(residual, curvature).sum(axis=1)
        together = _gains(residual[:, None] + residual, curvature[:, None] + curvature).sum(axis=2)
        loss = ((alone[:, None] + alone - together) / max(residual.shape[1] - 1, 1)).round(7)
        low, high = np.indices(loss.shape)
        loss[(high <= low) | ((high < self._ordered(side)) & (high > low + 1))] = np.inf
        one, other = divmod(int(loss.argmin()), len(loss))
        return float(loss[one, other]), side, one, other

    def _ordered(self, side: int) -> int:
        """Returns how many of the side's groups hold ordered bins. They come first."""
        return int(self.groups[side][: self.sides[side].ordered].max(initial=-1)) + 1

    def _joined(self, side: int, one: int, other: int) -> "PairTable":
        into = np.arange(self.residual.shape[side])
        into[other] = one
        into[other + 1 :] -= 1
        join = np.eye(len(into) - 1)[into]
        if side:
            groups = self.groups[0], into[self.groups[1]]
            return PairTable(self.sides, self.residual @ join, self.curvature @ join, groups)
        groups = into[self.groups[0]], self.groups[1]
        return PairTable(self.sides, join.T @ self.residual, join.T @ self.curvature, groups)


def _gains(residual: Floats, curvature: Floats) -> Floats:
    """Returns each entry's chi-squared. The 1 keeps a handful of rows from looking convincing."""
    return residual**2 / (curvature + 1)


def best_pairs(tables: Sequence[PairTable], most: int, charge: float) -> list[PairTable]:
    """Returns those whose gain is more than a search through this many tables would find in noise."""
    promising = sorted((one for one in tables if one.freedom), key=lambda one: -one.promise)[: 3 * most + 20]
    bar = charge + _PER_PAIR + 2 * math.log(len(tables))
    passing = [one for one in map(PairTable.grouped, promising) if one.worth > bar]
    best = sorted(passing, key=lambda one: -one.worth)[:most]
    return [replace(one, shrinkage=_FADING / (2 * _FADING + one.worth - bar)) for one in best]
