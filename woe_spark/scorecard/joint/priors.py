"""What a table's log-odds are made of before the rows are seen: columns, each with a variance to be learnt.

An ordered feature is a slope, a bend and a step between each two cells. Levels, missing values and the
entries of a pair each depart from zero on their own.
"""

from dataclasses import dataclass

import numpy as np

from woe_spark.scans.arrays import Floats, Integers

from .cells import FeatureCells

# Columns of one kind in one table share a variance. That of FREE is not learnt: it is too wide to matter.
FREE, SLOPE, BEND, STEP, LEVEL, APART, PAIR = range(7)


@dataclass(frozen=True, eq=False)
class Prior:
    # One row per entry of the table.
    columns: Floats
    kinds: Integers

    @classmethod
    def of(cls, shares: Floats, *parts: tuple[int, Floats]) -> "Prior":
        """The columns are centred on the rows, which leaves the overall rate to the intercept."""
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
        """One coefficient on the WOE."""
        return cls(woe[:, None], np.array([FREE]))


def feature_prior(cells: FeatureCells) -> Prior:
    from scipy.special import ndtri

    shares, regular = cells.shares, cells.bins.regular
    alone = np.eye(len(shares))
    apart = (APART, alone[:, regular:][:, shares[regular:] > 0])
    if not cells.plain.ordered or np.count_nonzero(shares[:regular]) < 2:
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
    """What the table adds to its two features: no row or column of it moves as a whole."""
    rows, columns = weights.shape
    shares = weights.ravel() / weights.sum()
    margins = np.column_stack([np.repeat(np.eye(rows), columns, 0), np.tile(np.eye(columns), (rows, 1))])
    root = np.sqrt(shares)[:, None]
    entries = np.eye(len(shares)) - margins @ np.linalg.pinv(root * margins, 1e-8) * root.T
    return Prior.of(shares, (PAIR, entries[:, shares > 0] * (shares > 0)[:, None]))
