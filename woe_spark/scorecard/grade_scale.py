"""Grades as bands of a score."""

import math
from dataclasses import dataclass, field
from itertools import pairwise


@dataclass(frozen=True)
class GradeScale:
    """From the lowest score to the highest. A score on a cut is in the grade above it."""

    # There may be none, where no two grades could be told apart.
    cuts: tuple[int | float, ...]
    names: tuple[str, ...]
    # The master scale. A grade that it leaves out is tested at its rows' mean probability.
    pd: dict[str, float] = field(default_factory=dict)
    correlation: float = 0.12
    # Each grade's share of the development rows, where those are known.
    shares: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        rising = all(low <= high for low, high in pairwise((-math.inf, *self.cuts, math.inf)))
        if not rising or not len(self.names) == len(set(self.names)) == len(self.cuts) + 1:
            raise ValueError("its grades need rising cuts, and a name of their own each")
        if not all(0 < pd < 1 for pd in self.pd.values()) or not 0 <= self.correlation < 1:
            raise ValueError("its grades' PDs and correlation must be between 0 and 1")
        if not all(share >= 0 for share in self.shares.values()):
            raise ValueError("its grades' shares must not be negative")
