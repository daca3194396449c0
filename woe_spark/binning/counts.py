"""The fine counts of a table, which are all that binning ever sees of it."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from woe_spark.binning.kinds.kind import EVENTS, NON_EVENTS, ROWS
from woe_spark.constants import OUTCOMES
from woe_spark.errors import DataError, NoRows, listing
from woe_spark.features.definitions import History
from woe_spark.scans.aggregation import added
from woe_spark.scans.batch import Floats
from woe_spark.scans.feature_types import EXACT_INTEGERS, FeatureType, number_text, parse_number
from woe_spark.values.reading import Reading

from .histogram import EXACT, Histogram
from .kinds import Kind
from .target import RowCounts, Target

MAX_LEVELS = 10_000


@dataclass(frozen=True, eq=False)
class FeatureCounts:
    """One feature's tallies. With a histogram, `levels` holds only the special words among its numbers."""

    name: str
    type: FeatureType
    histogram: Histogram | None = None
    levels: dict[str, Floats] = field(default_factory=dict)
    _: KW_ONLY
    missing: Floats
    # The joint tally and the number of the levels that are withheld, or beyond the MAX_LEVELS most frequent.
    tail: Floats
    tail_levels: int = 0
    reading: Reading = field(default_factory=Reading)
    layout: Kind

    @classmethod
    def blank(
        cls, name: str, feature_type: FeatureType, by_level: bool, reading: Reading, layout: Kind
    ) -> "FeatureCounts":
        histogram = None if by_level else Histogram.empty(layout.width)
        nothing = np.zeros(layout.width)
        return cls(
            name, feature_type, histogram, missing=nothing, tail=nothing, reading=reading, layout=layout
        )

    def in_layout(self, layout: Kind) -> "FeatureCounts":
        """Converts the counts to a layout that their own was joined into."""
        if layout == self.layout:
            return self
        cells = self.histogram
        convert = partial(self.layout.convert, into=layout)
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
        """The number of distinct values besides missing. A coarsened histogram has at least this many."""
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
        """Adds the counts of other rows. That is exact unless a level is in the tail of only one."""
        if self.layout != other.layout:
            layout = self.layout.joined(other.layout)
            return self.in_layout(layout).plus(other.in_layout(layout), fences, wanted)
        histograms = [part.histogram for part in (self, other) if part.histogram is not None]
        both = replace(
            self,
            histogram=Histogram.merged(histograms, fences) if histograms else None,
            levels=added(self.levels, other.levels),
            missing=self.missing + other.missing,
            tail=self.tail + other.tail,
            tail_levels=self.tail_levels + other.tail_levels,
        )
        return most_frequent(both, wanted)

    def as_levels(self) -> "FeatureCounts | None":
        """Converts the counts to levels, or gives None if the histogram does not tell all values apart."""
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
        """Converts the counts to a histogram, or gives None when some levels were not kept."""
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
    return counts.keeping(counts.levels.keys() - ranked[MAX_LEVELS:])


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """The target's own counts.

    Attributes:
        labels: The labels that occur, up to a limit.
        rows: The rows that were used and left out.
        tally: The tally of the rows that were used.
        squares: The same tally, of the squared weights.
        layout: The layout of both.
    """

    labels: list[str]
    rows: RowCounts
    tally: Floats
    squares: Floats
    layout: Kind

    @classmethod
    def of(cls, rows: RowCounts, totals: Kind) -> "LabelCounts":
        """Does the reverse of `totals`, but cannot bring back the labels."""
        tally = np.array([rows.used, *totals.sums])
        squares = np.zeros(len(tally))
        squares[1 : 1 + len(totals.squares or ())] = totals.squares
        return cls([], rows, tally, squares, totals.layout)

    @property
    def totals(self) -> Kind:
        totals = replace(self.layout, sums=tuple(self.tally.tolist()[1:]), rows=self.rows.used)
        return replace(totals, squares=tuple(totals.class_sums(self.squares[None])[0].tolist()))

    def require_variety(self, target: Target) -> None:
        """Fails unless there is something to tell apart."""
        name = f"Target {target.column!r}"
        if not self.rows.read:
            raise NoRows
        if target.has_events:
            self._require_both_classes(target)
        if not self.rows.used:
            raise DataError(f"{name} is null, or has no weight, in every row. Check the input.")
        if sameness := self.totals.sameness():
            raise DataError(f"{name} {sameness}")

    def _require_both_classes(self, target: Target) -> None:
        found = f"Target {target.column!r} has the labels {listing(self.labels) or '(only nulls)'}."
        is_built = set(self.labels) <= set(OUTCOMES) and target.non_event == ("non_event",)
        if is_built and not (self.tally[EVENTS] and self.tally[NON_EVENTS]):
            raise DataError(
                f"{found} A fit needs both events and non-events. Check outcome.event, and that "
                "outcome.window ends by outcome.until."
            )
        later = " To add these rows to others later, use `count`." if len(self.labels) == 1 else ""
        if not self.tally[EVENTS]:
            raise DataError(f"{found} {target.absent_event(self.labels)}{later}")
        if not self.tally[NON_EVENTS]:
            raise DataError(
                f"{found} No row is a non-event, and WOE needs both classes. Check target.non_event.{later}"
            )


@dataclass(frozen=True, eq=False)
class Counts:
    """The fine counts of a table's target and features.

    Attributes:
        target: The target, with its labels spelled out.
        rows: The rows that were used and left out.
        totals: The target's totals.
        features: Each feature's counts.
        unsupported: The columns that could not be counted, with the reason.
        ids: The columns that were taken for ids. None of their values is kept.
        dates: The features that `run` left off its card as calendar dates.
        settings: The fit's `[features]`, `[binning]` and `[overrides]`, as a settings file has them.
        unstored_special: For a file that stored no settings, the features that had special values.
        history: How the history features and the outcome were built.
    """

    target: Target
    rows: RowCounts
    totals: Kind
    features: tuple[FeatureCounts, ...]
    unsupported: dict[str, str]
    ids: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    unstored_special: tuple[str, ...] | None = None
    history: tuple[History, ...] = ()

    def withholding(self, ids: Sequence[str]) -> "Counts":
        """Returns the counts with only the names of these columns."""
        features = tuple(one for one in self.features if one.name not in ids)
        return replace(self, features=features, ids=tuple(dict.fromkeys((*self.ids, *ids))))
