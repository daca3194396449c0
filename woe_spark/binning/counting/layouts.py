"""What the columns of a tally are, for each kind of target. The first always counts rows.

One scan cannot know the classes, or the size of the amounts, before it starts. So each batch has a layout of
its own, and tallies are converted to the joined layout before they are added.

Fine counts under sampling weights are `sampled`: their sums are followed by the same sums with each weight
squared, which standard errors need.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from woe_spark.errors import DataError
from woe_spark.scans.arrays import Floats
from woe_spark.values.value_text import natural

MAX_CLASSES = 20
_Layout = TypeVar("_Layout", bound="Layout")


@dataclass(frozen=True)
class Layout:
    """That of two classes."""

    sampled: bool = field(default=False, kw_only=True)

    @property
    def sums(self) -> tuple[str, ...]:
        return ("non_events", "events")

    @property
    def names(self) -> tuple[str, ...]:
        return ("rows", *self.sums, *(f"w2_{name}" for name in self.sums if self.sampled))

    def with_squares(self: _Layout, sampled: bool) -> _Layout:
        return self if sampled == self.sampled else replace(self, sampled=sampled)

    @property
    def width(self) -> int:
        return len(self.names)

    def joined(self, other: Any) -> "Layout":
        """The layout of the rows of both. It does not depend on their order."""
        return self.with_squares(self.sampled and other.sampled)

    def convert(self, tallies: Floats, into: Any) -> Floats:
        """One tally or a table of them, in a layout that this one was joined into."""
        return tallies[..., : into.width]


@dataclass(frozen=True)
class ClassLayout(Layout):
    """The weight of each class."""

    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.labels) > MAX_CLASSES:
            raise DataError(
                f"The target has more than {MAX_CLASSES} classes, the limit of a multiclass fit. Group the "
                'rare ones or, if it is a number, set target.kind = "continuous".'
            )

    @classmethod
    def of(cls, labels: set[str]) -> "ClassLayout":
        return cls(tuple(sorted(labels, key=lambda label: (natural(label), label))))

    @property
    def sums(self) -> tuple[str, ...]:
        return tuple(f"class_{label}" for label in self.labels)

    def joined(self, other: "ClassLayout") -> "ClassLayout":
        if other == self:
            return self
        return self.of({*self.labels, *other.labels}).with_squares(self.sampled and other.sampled)

    def convert(self, tallies: Floats, into: "ClassLayout") -> Floats:
        wider = np.zeros((*tallies.shape[:-1], into.width))
        kept = self.with_squares(into.sampled).names
        wider[..., [into.names.index(name) for name in kept]] = tallies[..., : len(kept)]
        return wider


@dataclass(frozen=True)
class AmountLayout(Layout):
    """The weight, and the weighted sum of (amount - centre) and of its square."""

    lowest: float = math.inf
    highest: float = -math.inf

    @property
    def centre(self) -> float:
        """The point of the range nearest zero.

        It takes out a large offset, no long tail can drag it away, and whole numbers still sum exactly.
        """
        return min(max(0.0, self.lowest), self.highest) if self.lowest <= self.highest else 0.0

    @property
    def sums(self) -> tuple[str, ...]:
        return ("weight", "sum", "squares")

    def joined(self, other: "AmountLayout") -> "AmountLayout":
        both = AmountLayout(min(self.lowest, other.lowest), max(self.highest, other.highest))
        return both.with_squares(self.sampled and other.sampled)

    def convert(self, tallies: Floats, into: "AmountLayout") -> Floats:
        tallies = tallies[..., : into.width]
        if not (shift := self.centre - into.centre):
            return tallies
        moved = tallies.copy()
        moved[..., 2::3] += shift * tallies[..., 1::3]
        moved[..., 3::3] += shift * (tallies[..., 2::3] + moved[..., 2::3])
        return moved


TWO_CLASSES = Layout()
# By kind of target, the layout of no rows.
BLANK = {"binary": TWO_CLASSES, "multiclass": ClassLayout(), "continuous": AmountLayout()}
