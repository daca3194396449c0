"""Counts the rows that training did not prepare a model for, while the model is applied.

Rows in thin bins lead to a warning. A rise in missing and unseen values fails the job.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.binning.bins import Bins
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.errors import FailedCheck
from woe_spark.metrics.significance import SIGNIFICANCE, wilson
from woe_spark.scans.arrays import Flags
from woe_spark.scorecard.terms import Term
from woe_spark.validation.drift import excess_p, shift_p

from .rules import Lookup, Rules

if TYPE_CHECKING:
    from woe_spark.settings import CheckSettings

# The sum of each added column over some rows, and their number under ROWS.
Sums = Mapping[str, int]
ROWS = "_woe_spark_rows"

# The most that a batch's luck alone may fail it, over all its features.
_FALSE_ALARMS = 0.001
_TRAINING_CONFIDENCE = 0.99
_MAX_LISTED = 10
# Far above training's share is beyond this multiple of it plus this margin, and in this many rows.
_MULTIPLE = 2
_MARGIN = 0.01
_MIN_ROWS = 10


def _thin_or_empty(feature: Feature) -> Flags:
    return feature.thin | (np.array(feature.rows) == 0)


def _training_share(feature: Feature) -> float:
    """New rows may be sampled as the training rows were, or be the population that the weights stand for."""
    thin = _thin_or_empty(feature)
    return max(float(np.dot(sizes, thin) / np.sum(sizes)) for sizes in (feature.rows, feature.counts))


@dataclass(frozen=True)
class ThinRows:
    """An engine adds the `columns` with the other outputs, sums them and drops them."""

    model: BinnedModel

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each column's feature, by position. With stored levels, unseen ones are to be expected."""
        return {
            f"_woe_spark_thin_{position}": position
            for position, feature in enumerate(self.model.features)
            if not feature.stored and _thin_or_empty(feature).any()
        }

    def added_to(self, rules: Rules) -> Rules:
        features = self.model.features
        flags = {
            name: Lookup(Term.single(i, features[i]), tuple(map(int, _thin_or_empty(features[i]))))
            for name, i in self.columns.items()
        }
        return replace(rules, outputs=rules.outputs | flags)

    def by_feature(self, sums: Mapping[str, int]) -> dict[str, int]:
        return {self.model.features[i].name: sums[name] for name, i in self.columns.items() if sums[name]}

    def warnings(self, by_feature: Mapping[str, int], rows: int) -> list[str]:
        found = []
        for name, count in by_feature.items():
            feature = self.model.feature(name)
            before = _training_share(feature)
            if count < _MIN_ROWS or count / rows <= _MULTIPLE * before + _MARGIN:
                continue
            trained = np.array([before, 1 - before]) * sum(feature.rows)
            if shift_p(trained, np.array([count, rows - count])) < SIGNIFICANCE / len(self.columns):
                found.append(
                    f"{count:,} rows ({count / rows:.1%}) fall in bins of {name!r} that training never or "
                    f"barely filled, against {before:.1%} in training. Check how it is coded, or fit again."
                )
        return found


@dataclass(frozen=True)
class UnknownValues:
    """Which of a feature's values are unknown, as bins in which those stand alone."""

    name: str
    bins: Bins
    flags: tuple[int, ...]
    training_share: float
    training_rows: int

    @classmethod
    def of(cls, feature: Feature) -> UnknownValues:
        bins = feature.bins
        rows = np.array(feature.rows)
        if feature.stored:
            # Among so many levels, unseen ones are to be expected.
            bins = replace(bins.unmerged, stored_levels=0)
            flags = tuple(int(one.kind == "missing") for one in bins.bins)
            return cls(feature.name, bins, flags, feature.missing_share, int(rows.sum()))
        unknown = (rows == 0) | [one.kind in ("missing", "other") for one in bins.bins]
        # New rows may be sampled as the training rows were, or be the population that the weights stand for.
        share = max(float(counts[unknown].sum() / counts.sum()) for counts in (rows, feature.counts))
        if not unknown[bins.missing]:
            # Missing values share a bin with others.
            unknown = unknown[bins.bin_of_part] | [one.kind == "missing" for one in bins.parts]
            share += feature.missing_share
            bins = bins.unmerged
        return cls(feature.name, bins, tuple(map(int, unknown)), min(share, 1), int(rows.sum()))


@dataclass(frozen=True)
class UnknownRows:
    """An engine adds the `columns` with the other outputs, sums them and drops them."""

    model: BinnedModel

    @cached_property
    def columns(self) -> dict[str, UnknownValues]:
        features = enumerate(self.model.features)
        return {f"_woe_spark_unknown_{i}": UnknownValues.of(feature) for i, feature in features}

    def added_to(self, rules: Rules) -> Rules:
        features = list(rules.features)
        outputs = dict(rules.outputs)
        for position, (column, unknown) in enumerate(self.columns.items()):
            if unknown.bins != features[position].bins:
                position = len(features)
                features.append(unknown)
            outputs[column] = Lookup(Term.single(position, unknown), unknown.flags)
        return replace(rules, features=tuple(features), outputs=outputs)


class UnusualRows:
    """Both kinds of count, which an engine takes while it writes, so that they cost no scan."""

    def __init__(self, model: BinnedModel) -> None:
        self.thin = ThinRows(model)
        self.unknown = UnknownRows(model)
        self.columns = (*self.thin.columns, *self.unknown.columns)

    def added_to(self, rules: Rules) -> Rules:
        return self.unknown.added_to(self.thin.added_to(rules))


def check_unknown(
    columns: Mapping[str, UnknownValues],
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
        if _has_risen(unknown, sums[name], sums[ROWS], 0, len(columns))
    }
    if risen:
        _refuse_rises(risen, by_period(), limit)


def _has_risen(unknown: UnknownValues, count: int, rows: int, limit: float, tests: int) -> bool:
    allowed = _highest_share(unknown) + limit
    return count > allowed * rows and excess_p(rows, count / rows, allowed) < _FALSE_ALARMS / tests


def _refuse_rises(columns: Mapping[str, UnknownValues], periods: Mapping[str, Sums], limit: float) -> None:
    """`periods` has the sums by a name such as day=2025-03-01, which is empty for all the rows."""
    lines = []
    for period in sorted(periods):
        rows = periods[period][ROWS]
        for name, unknown in columns.items():
            count = periods[period][name]
            if _has_risen(unknown, count, rows, limit, len(periods) * len(columns)):
                place = f"{unknown.name!r} in {period}" if period else repr(unknown.name)
                lines.append(
                    f"\n  {place}: {count:,} of {rows:,} rows ({count / rows:.1%}), "
                    f"against {unknown.training_share:.1%} in training."
                )
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"\n  And {len(lines) - _MAX_LISTED:,} more."]
    if lines:
        raise FailedCheck(
            f"Missing and unseen values rose by more than checks.max_unknown_rise = {limit:g}:"
            f"{''.join(lines)}",
            "Look for a column that is empty, absent from some files or coded differently, and run again. "
            "If the rows are right, raise checks.max_unknown_rise or set it to false.",
        )


def _highest_share(unknown: UnknownValues) -> float:
    """The training rows are a sample too."""
    rows = unknown.training_rows
    interval = wilson(unknown.training_share * rows, rows, _TRAINING_CONFIDENCE)
    return interval[1] if interval else 1
