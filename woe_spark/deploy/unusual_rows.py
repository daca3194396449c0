"""Counts the rows that training did not prepare a model for, while the model is applied.

Rows in thin bins lead to a warning. A rise in missing and unseen values fails the job.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.binning.bins import Bins, holding_bins
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.errors import FailedCheck
from woe_spark.metrics.significance import SIGNIFICANCE, binomial_p, wilson
from woe_spark.scans.batch import Flags
from woe_spark.scorecard.card import Segment
from woe_spark.scorecard.segments import SegmentedCard
from woe_spark.scorecard.terms import Term
from woe_spark.validation.drift import shift_p

from .rules import Lookup, Rules

if TYPE_CHECKING:
    from woe_spark.settings import CheckSettings

# The sum of each added column over some rows, and their number under ROWS.
Sums = Mapping[str, int]
ROWS = "_woe_spark_rows"
_Flagging = Callable[[Feature], "FlaggedBins | None"]

# The most that a batch's luck alone may fail it, over all its features.
_FALSE_ALARMS = 0.001
_TRAINING_CONFIDENCE = 0.99
_MAX_LISTED = 10
# Far above training's share is beyond this multiple of it plus this margin, and in this many rows.
_MULTIPLE = 2
_MARGIN = 0.01
_MIN_ROWS = 10


@dataclass(frozen=True)
class FlaggedBins:
    """Those bins of a feature whose rows are counted.

    Attributes:
        name: The feature.
        bins: Bins in which the values to count stand alone.
        flags: For each bin, 1 if it is counted.
        training_share: The share of the training rows in those bins.
        training_rows: The rows that this is a share of.
        segment: The segment within which the rows are counted, if any.
        among: The sum that holds the rows which the count is a share of.
        is_bound: Whether `training_share` is only the most that it can have been.
    """

    name: str
    bins: Bins
    flags: tuple[int, ...]
    training_share: float
    training_rows: int
    segment: Segment | None = None
    among: str = ROWS
    is_bound: bool = False

    @property
    def title(self) -> str:
        return self.segment.title(self.name) if self.segment else self.name

    @property
    def against_training(self) -> str:
        at_most = "at most " if self.is_bound else ""
        return f"against {at_most}{self.training_share:.1%} in training"


def _flagged(feature: Feature, flags: Flags) -> FlaggedBins:
    # New rows may be sampled as the training rows were, or be the population that the weights stand for.
    share = max(float(np.dot(sizes, flags) / np.sum(sizes)) for sizes in (feature.rows, feature.counts))
    return FlaggedBins(feature.name, feature.bins, tuple(map(int, flags)), share, sum(feature.rows))


def _thin(feature: Feature) -> FlaggedBins | None:
    """Flags the thin and the empty bins. With stored levels, unseen ones are to be expected."""
    flags = feature.thin | (np.array(feature.rows) == 0)
    return _flagged(feature, flags) if flags.any() and not feature.stored else None


def _unknown(feature: Feature) -> FlaggedBins:
    """Flags the missing values and, unless the levels are so many that they are stored, the unseen ones."""
    bins = feature.bins
    if feature.stored:
        bins = replace(bins.unmerged, stored_levels=0)
        flags = tuple(int(one.kind == "missing") for one in bins.bins)
        return FlaggedBins(feature.name, bins, flags, feature.missing_share, sum(feature.rows))
    unknown = (np.array(feature.rows) == 0) | [one.kind in ("missing", "other") for one in bins.bins]
    found = _flagged(feature, unknown)
    if unknown[bins.missing]:
        return found
    # Missing values share a bin with others.
    unknown = unknown[bins.bin_of_part] | [one.kind == "missing" for one in bins.parts]
    share = min(found.training_share + feature.missing_share, 1)
    return replace(found, bins=bins.unmerged, flags=tuple(map(int, unknown)), training_share=share)


def _in_segments(card: SegmentedCard, flag: _Flagging) -> Iterator[FlaggedBins]:
    """Flags each segment's own features. A column may well be empty in a segment that does not use it."""
    in_own_cards = sum(sum(one.card.model.features[0].rows) for one in card.segments if one.levels)
    for position, segment in enumerate(card.segments):
        features = (one for one in segment.card.model.features if one.name != card.by)
        for own in filter(None, map(flag, features)):
            common = card.model.feature(own.name).bins
            flags = tuple(np.take(own.flags, holding_bins(common, own.bins)).tolist())
            found = replace(own, bins=common, flags=flags, segment=segment, among=f"{ROWS}_{position}")
            left_over = own.training_rows - in_own_cards
            if not segment.levels and left_over > 0:
                # The card of all rows does not know how many of the flagged ones were among those it scores.
                share = min(own.training_share * own.training_rows / left_over, 1)
                found = replace(found, training_share=share, training_rows=left_over, is_bound=True)
            yield found


class _FlaggedRows:
    """An engine adds the `counted` columns with the other outputs, sums them and drops them."""

    def __init__(self, fitted: BinnedModel | SegmentedCard, flag: _Flagging, prefix: str) -> None:
        self._fitted = fitted
        found: list[FlaggedBins | None]
        if isinstance(fitted, SegmentedCard):
            # No points rest on the bins of the dividing column, so none of them is too thin.
            dividing = [flag(fitted.divider)] if flag is _unknown else []
            found = [*dividing, *_in_segments(fitted, flag)]
        else:
            found = list(map(flag, fitted.features))
        self.columns = {f"{prefix}_{position}": one for position, one in enumerate(found) if one}
        of_segments = dict.fromkeys(one.among for one in self.columns.values() if one.segment)
        self.counted = (*self.columns, *of_segments)

    def added_to(self, rules: Rules) -> Rules:
        names = [feature.name for feature in rules.features]
        features = list(rules.features)
        outputs = dict(rules.outputs)
        for column, flagged in self.columns.items():
            position = names.index(flagged.name)
            if flagged.bins != features[position].bins:
                position = len(features)
                features.append(flagged)
            if flagged.segment is None:
                outputs[column] = Lookup(Term.single(position, flagged), flagged.flags)
                continue
            assert isinstance(self._fitted, SegmentedCard)
            halves = self._fitted.halves(flagged.segment)
            both = Term(flagged.name, (halves, *Term.single(position, flagged).axes))
            outputs[column] = Lookup(both, (*flagged.flags, *[0] * len(flagged.flags)))
            outputs[flagged.among] = Lookup(Term(flagged.name, (halves,)), (1, 0))
        return replace(rules, features=tuple(features), outputs=outputs)


class ThinRows(_FlaggedRows):
    """The rows in bins that training never or barely filled."""

    def __init__(self, fitted: BinnedModel | SegmentedCard) -> None:
        super().__init__(fitted, _thin, "_woe_spark_thin")

    def by_feature(self, sums: Sums) -> dict[str, int]:
        return {thin.title: sums[column] for column, thin in self.columns.items() if sums[column]}

    def warnings(self, sums: Sums) -> Iterator[str]:
        for column, thin in self.columns.items():
            count = sums[column]
            rows = sums[thin.among]
            before = thin.training_share
            if count < _MIN_ROWS or count / rows <= _MULTIPLE * before + _MARGIN:
                continue
            trained = np.array([before, 1 - before]) * thin.training_rows
            if shift_p(trained, np.array([count, rows - count])) < SIGNIFICANCE / len(self.columns):
                yield (
                    f"{count:,} rows ({count / rows:.1%}) fall in bins of {thin.title!r} that training never "
                    f"or barely filled, {thin.against_training}. Check how it is coded, or fit again."
                )


class UnusualRows:
    """Both kinds of count, which an engine takes while it writes, so that they cost no scan."""

    def __init__(self, fitted: BinnedModel | SegmentedCard) -> None:
        self.thin = ThinRows(fitted)
        self.unknown = _FlaggedRows(fitted, _unknown, "_woe_spark_unknown")
        self.columns = tuple(dict.fromkeys((*self.thin.counted, *self.unknown.counted)))

    def added_to(self, rules: Rules) -> Rules:
        return self.unknown.added_to(self.thin.added_to(rules))


def check_unknown(
    columns: Mapping[str, FlaggedBins],
    sums: Sums,
    checks: CheckSettings,
    by_period: Callable[[], Mapping[str, Sums]],
) -> None:
    """Fails if a feature's unknown values have risen by more than the limit, in all or in any period.

    One bad day hides among many good ones, so a rise within the limit is traced to its periods. That
    may take a scan, so `by_period` is asked only if some feature has risen beyond sampling error.
    """
    limit = checks.max_unknown_rise
    if limit is False:
        return
    _refuse_rises(columns, {"": sums}, limit)
    risen = {
        name: unknown
        for name, unknown in columns.items()
        if _has_risen(unknown, sums[name], sums[unknown.among], 0, len(columns))
    }
    if risen:
        _refuse_rises(risen, by_period(), limit)


def _has_risen(unknown: FlaggedBins, count: int, rows: int, limit: float, tests: int) -> bool:
    allowed = _highest_share(unknown) + limit
    if count <= allowed * rows:
        return False
    level = _FALSE_ALARMS / tests
    # The chance of exactly this count settles a quiet batch without scipy, which is slow to import.
    ways = math.lgamma(rows + 1) - math.lgamma(count + 1) - math.lgamma(rows - count + 1)
    exactly = math.exp(ways + count * math.log(allowed) + (rows - count) * math.log1p(-allowed))
    return exactly < level and binomial_p(rows, count, allowed) < level


def _refuse_rises(columns: Mapping[str, FlaggedBins], periods: Mapping[str, Sums], limit: float) -> None:
    """`periods` has the sums by a name such as day=2025-03-01, which is empty for all the rows."""
    lines = []
    for period in sorted(periods):
        for name, unknown in columns.items():
            rows = periods[period][unknown.among]
            count = periods[period][name]
            if _has_risen(unknown, count, rows, limit, len(periods) * len(columns)):
                place = f"{unknown.title!r} in {period}" if period else repr(unknown.title)
                found = f"{count:,} of {rows:,} rows ({count / rows:.1%})"
                lines.append(f"\n  {place}: {found}, {unknown.against_training}.")
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"\n  And {len(lines) - _MAX_LISTED:,} more."]
    if lines:
        raise FailedCheck(
            f"Missing and unseen values rose by more than checks.max_unknown_rise = {limit:g}:"
            f"{''.join(lines)}",
            "Look for a column that is empty, absent from some files or coded differently, and run again. "
            "If the rows are right, raise checks.max_unknown_rise or set it to false.",
        )


def _highest_share(unknown: FlaggedBins) -> float:
    """The training rows are a sample too."""
    rows = unknown.training_rows
    interval = wilson(unknown.training_share * rows, rows, _TRAINING_CONFIDENCE)
    return interval[1] if interval else 1
