"""The parts of a card: tables over the bins of one feature or two, and the reasons that they give."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from woe_spark.binning.bins import Binned
from woe_spark.binning.model import Feature
from woe_spark.binning.woe import thin_among
from woe_spark.scans.batch import Flags, Floats, Integers

Baseline = Literal["best", "mean", "cutoff"]


class Axis(NamedTuple):
    """One side of a term's table: the position of a feature, and the row or column of each of its bins."""

    feature: int
    groups: tuple[int, ...]


@dataclass(frozen=True)
class Term:
    """A table over the bins of one feature or two. Its entries are numbered row by row."""

    name: str
    axes: tuple[Axis, ...]
    # The segment whose rows it applies to, on a card that has segments.
    segment: str | None = None

    @classmethod
    def single(cls, position: int, feature: Binned) -> "Term":
        """Returns the term that has one entry for each bin of a feature."""
        return cls(feature.name, (Axis(position, tuple(range(len(feature.bins)))),))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(max(axis.groups) + 1 for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def offsets(self) -> tuple[tuple[int, ...], ...]:
        """For each axis, what each bin adds to the number of the entry."""
        return tuple(
            tuple(group * math.prod(self.shape[i + 1 :]) for group in axis.groups)
            for i, axis in enumerate(self.axes)
        )

    @cached_property
    def is_single(self) -> bool:
        """Whether a row's entry is simply its bin."""
        return self.offsets == (tuple(range(len(self.offsets[0]))),)

    def entries(self, bins: Sequence[Integers]) -> Integers:
        """Returns each row's entry, given each feature's bin per row."""
        if self.is_single:
            return bins[self.axes[0].feature]
        axes = zip(self.axes, self.offsets, strict=True)
        return np.sum([np.take(offsets, bins[axis.feature]) for axis, offsets in axes], axis=0)


def pair_name(first: str, second: str) -> str:
    return f"{first} x {second}"


@dataclass(frozen=True)
class Pair:
    """A term over two features, with the training rows of each entry, as a feature has them by bin."""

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
        """Returns the labels of the rows, and those of the columns."""
        sides = []
        for axis, size in zip(self.term.axes, self.term.shape, strict=True):
            bins = features[axis.feature].bins
            members = [np.flatnonzero(np.equal(axis.groups, group)).tolist() for group in range(size)]
            sides.append([bins.label_of(positions) for positions in members])
        return sides

    def labels(self, features: Sequence[Feature]) -> list[str]:
        return [pair_name(row, column) for row, column in product(*self.sides(features))]


def trusted_entries(table: Feature | Pair) -> Flags:
    """Flags the well-filled entries or, failing those, any with rows."""
    filled = np.array(table.rows) > 0
    well_filled = filled & ~table.thin
    return well_filled if well_filled.any() else filled


class Wording(NamedTuple):
    """What a row is told about one reason."""

    text: str
    code: str | None = None

    def repeats(self, other: "Wording") -> bool:
        return self.text == other.text or (self.code is not None and self.code == other.code)


class Shortfalls(NamedTuple):
    """For each entry of a term, the points that it loses and its reason, or None if it is never given."""

    term: Term
    points: Sequence[float | None]
    reasons: Sequence[Wording | None]


@dataclass(frozen=True)
class ReasonRules:
    """How a card words and ranks its reasons, beyond the text of each term.

    Attributes:
        codes: Each term's code, by the name of the term.
        bins: Other wording, by the name of the term and the label of the entry.
        never_given: The terms that are scored, but never named.
        baseline: Where the card's baselines came from.
        band: For the baseline "cutoff", the points above the cut-off that count as at it.
        summed: Whether terms that share a text or a code give one reason. Formats 1 and 2 rank them apart.
        fallback: Whether a declined row without a shortfall gets a reason. In formats 1 and 2 it gets none.
    """

    codes: Mapping[str, str] = field(default_factory=dict)
    bins: Mapping[str, Mapping[str, Wording]] = field(default_factory=dict)
    never_given: tuple[str, ...] = ()
    baseline: Baseline = "best"
    band: float | None = None
    summed: bool = False
    fallback: bool = False

    def wording(self, term: str, text: str, label: str) -> Wording | None:
        if term in self.never_given:
            return None
        return self.bins.get(term, {}).get(label, Wording(text, self.codes.get(term)))


def empty_bin_message(name: str) -> str:
    return (
        f"A value of {name!r} falls in a bin that had no rows in training, and the model has "
        'empty_bin = "error". Correct the data, or fit with empty_bin = "zero" or "worst".'
    )
