"""A table of points over two features of a card."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from woe_spark.binning.model import Feature, thin_among
from woe_spark.deploy.rules import Term
from woe_spark.scans.arrays import Flags, Floats


def pair_name(first: str, second: str) -> str:
    return f"{first} x {second}"


@dataclass(frozen=True)
class Pair:
    """Its axes group the bins of two features. The counts are by cell, row by row, as a feature's by bin."""

    term: Term
    rows: tuple[int, ...]
    non_events: tuple[float, ...]
    events: tuple[float, ...]

    @property
    def name(self) -> str:
        return self.term.name

    @property
    def counts(self) -> Floats:
        return np.add(self.non_events, self.events)

    @property
    def thin(self) -> Flags:
        return thin_among(np.array(self.rows), np.array(self.non_events), np.array(self.events))

    def sides(self, features: Sequence[Feature]) -> list[list[str]]:
        """The labels of the rows, and of the columns."""
        return [
            [
                features[position].bins.label_of([i for i, its in enumerate(groups) if its == group])
                for group in range(size)
            ]
            for (position, groups), size in zip(self.term.axes, self.term.shape, strict=True)
        ]

    def labels(self, features: Sequence[Feature]) -> list[str]:
        return [" x ".join(both) for both in product(*self.sides(features))]
