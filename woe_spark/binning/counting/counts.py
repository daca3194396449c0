"""The fine counts of a table: all that binning ever sees of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from woe_spark.binning.target import RowCounts, Target
from woe_spark.binning.totals import AnyTotals
from woe_spark.scans.arrays import Floats
from woe_spark.values.description import Reading
from woe_spark.values.feature_types import EXACT_INTEGERS, FeatureType
from woe_spark.values.value_text import number_text, parse_number

from .histogram import EXACT, Histogram
from .layouts import TWO_CLASSES, Layout
from .outcomes import ROWS

MAX_LEVELS = 10_000


def _nothing() -> Floats:
    return np.zeros(3)


@dataclass(frozen=True, eq=False)
class FeatureCounts:
    """One feature's tallies. With a histogram, `levels` holds only the special words among its numbers."""

    name: str
    type: FeatureType
    histogram: Histogram | None = None
    levels: dict[str, Floats] = field(default_factory=dict)
    missing: Floats = field(default_factory=_nothing)
    # The joint tally and the number of the levels that are withheld, or beyond the MAX_LEVELS most frequent.
    tail: Floats = field(default_factory=_nothing)
    tail_levels: int = 0
    reading: Reading = field(default_factory=Reading)
    layout: Layout = TWO_CLASSES

    @classmethod
    def blank(
        cls, name: str, feature_type: FeatureType, by_level: bool, reading: Reading, layout: Layout
    ) -> "FeatureCounts":
        histogram, nothing = None if by_level else Histogram.empty(layout.width), np.zeros(layout.width)
        return cls(name, feature_type, histogram, {}, nothing, nothing, 0, reading, layout)

    def in_layout(self, layout: Layout) -> "FeatureCounts":
        """The same counts, in a layout that their own was joined into."""
        if layout == self.layout:
            return self
        cells, convert = self.histogram, partial(self.layout.convert, into=layout)
        return replace(
            self,
            histogram=None if cells is None else replace(cells, tallies=convert(cells.tallies)),
            levels=dict(zip(self.levels, convert(self.level_tallies), strict=True)),
            missing=convert(self.missing),
            tail=convert(self.tail),
            layout=layout,
        )

    @property
    def level_tallies(self) -> Floats:
        return np.array(list(self.levels.values())).reshape(-1, self.layout.width)

    @property
    def total(self) -> Floats:
        cells = (self.histogram or Histogram.empty(self.layout.width)).tallies
        return cells.sum(axis=0) + self.level_tallies.sum(axis=0) + self.tail + self.missing

    @property
    def present_rows(self) -> float:
        return float(self.total[ROWS] - self.missing[ROWS])

    @property
    def distinct(self) -> int:
        """Distinct values, not counting missing. For a coarsened histogram, at least this many."""
        return len(self.histogram or ()) + len(self.levels) + self.tail_levels

    @property
    def withholds_levels(self) -> bool:
        """Whether it has a tail for another reason than its length."""
        return bool(self.tail_levels) and len(self.levels) < MAX_LEVELS

    def keeping(self, levels: Collection[str]) -> "FeatureCounts":
        """Moves the other levels into the tail. A kept level that no row has gets a tally of zero."""
        others = [tally for level, tally in self.levels.items() if level not in levels]
        nothing = np.zeros(self.layout.width)
        return replace(
            self,
            levels={level: self.levels.get(level, nothing) for level in sorted(levels)},
            tail=sum(others, self.tail),
            tail_levels=self.tail_levels + len(others),
        )

    def plus(self, other: "FeatureCounts", fences: Floats, wanted: Sequence[str]) -> "FeatureCounts":
        """The counts of the rows of both. It is exact unless a level is in the tail of only one."""
        if self.layout != other.layout:
            layout = self.layout.joined(other.layout)
            return self.in_layout(layout).plus(other.in_layout(layout), fences, wanted)
        histograms = [part.histogram for part in (self, other) if part.histogram is not None]
        both = replace(
            self,
            histogram=Histogram.merged(histograms, fences) if histograms else None,
            levels=self.levels
            | {level: self.levels.get(level, 0) + tally for level, tally in other.levels.items()},
            missing=self.missing + other.missing,
            tail=self.tail + other.tail,
            tail_levels=self.tail_levels + other.tail_levels,
        )
        return most_frequent(both, wanted)

    def as_levels(self) -> "FeatureCounts | None":
        """The same counts by level, or None when the histogram no longer tells all values apart."""
        cells = self.histogram
        if cells is None:
            return self
        if cells.resolution != EXACT or (np.abs(cells.low[np.isfinite(cells.low)]) >= EXACT_INTEGERS).any():
            return None
        texts = [number_text(value, self.type) for value in cells.low]
        return replace(
            self, histogram=None, levels=dict(zip(texts, cells.tallies, strict=True)) | self.levels
        )

    def as_histogram(self, fences: Floats) -> "FeatureCounts | None":
        """The same counts as a histogram, or None when some levels were not kept."""
        if self.histogram is not None:
            return self
        if self.tail_levels:
            return None
        values = np.array([parse_number(level, self.type) for level in self.levels], np.float64)
        return replace(
            self,
            histogram=Histogram.merged([Histogram(EXACT, values, values, self.level_tallies)], fences),
            levels={},
        )


def most_frequent(counts: FeatureCounts, wanted: Sequence[str]) -> FeatureCounts:
    """Moves all but the `wanted` and the MAX_LEVELS most frequent other levels into the tail."""
    ranked = sorted(counts.levels.keys() - set(wanted), key=lambda level: (-counts.levels[level][0], level))
    dropped = set(ranked[MAX_LEVELS:])
    return replace(
        counts,
        levels={level: counts.levels[level] for level in sorted(counts.levels.keys() - dropped)},
        tail=sum((counts.levels[level] for level in ranked[MAX_LEVELS:]), counts.tail),
        tail_levels=counts.tail_levels + len(dropped),
    )


@dataclass(frozen=True, eq=False)
class Counts:
    target: Target
    rows: RowCounts
    totals: AnyTotals
    features: tuple[FeatureCounts, ...]
    # Columns that could not be counted, with the reason.
    unsupported: dict[str, str]
    # The columns that were taken for ids. None of their values is kept.
    ids: tuple[str, ...] = ()
    # The features that `run` left off its card as calendar dates.
    dates: tuple[str, ...] = ()
    # The fit's `[features]`, `[binning]` and `[overrides]`, as a settings file has them.
    settings: dict[str, Any] = field(default_factory=dict)
    # Only from files that stored no settings: the features whose special values went unrecorded.
    unstored_special: tuple[str, ...] | None = None

    def withholding(self, ids: Sequence[str]) -> "Counts":
        """The counts with only the names of these columns."""
        features = tuple(one for one in self.features if one.name not in ids)
        return replace(self, features=features, ids=tuple(dict.fromkeys((*self.ids, *ids))))
