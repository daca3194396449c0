"""A feature's slices: narrow bins, of which both its own bins and its jointly fitted ones are unions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from woe_spark.binning.bins import UNLIMITED, BinNumbers, Bins, holding_bins
from woe_spark.binning.counts import FeatureCounts
from woe_spark.binning.drawing import candidate_cuts, heavy_cell_findings
from woe_spark.binning.feature import assemble, code_findings, fit_feature, in_needed_form, tally_bins
from woe_spark.binning.histogram import Histogram
from woe_spark.binning.kinds.kind import EVENTS, NON_EVENTS
from woe_spark.binning.model import JOINT, BinnedModel, Feature, HandSet
from woe_spark.binning.spec import BinSpec
from woe_spark.findings import Finding
from woe_spark.scans.aggregation import sum_by_code
from woe_spark.scans.batch import Floats, Integers
from woe_spark.scans.feature_types import ORDERED_TYPES
from woe_spark.settings import FitSettings, Override

from .passes import SlicesToBins, as_packed_by
from .selection import Unbinned, searched_freedom

_MAX_ORDERED_LEVELS = 64
# Levels of noise have some evidence in one table of four. A long list of them has to show more than that.
_FEW_LEVELS = 10
_PER_LOG_LEVELS = 3.0
# The overrides that draw bins by hand, or may name such bins.
_DRAWING = {"cuts", "groups", "merge_missing", "merge_special"}


@dataclass(frozen=True, eq=False)
class Slices:
    """The slices of one feature.

    Attributes:
        alone: The feature as it is binned on its own.
        bins: The slices.
        tallies: Their training rows.
        rules: The settings that its bins and points have to follow.
        spec: How to make bins from the slices, or None if the bins are given and are the slices.
        hand_set: What is set by hand. It names the card's bins, so it waits until those are known.
        unbinned: What the fine counts say of its values.
        drawn: The feature in its hand-set bins, if the slices are finer than those. `alone` ignores them.
        findings: Those on its values, which hold for any bins.
    """

    alone: Feature
    bins: Bins
    tallies: Floats
    rules: Override
    spec: BinSpec | None = None
    hand_set: HandSet = HandSet()  # noqa: RUF009
    unbinned: Unbinned = Unbinned()  # noqa: RUF009
    drawn: Feature | None = None
    findings: Sequence[Finding] = ()

    @classmethod
    def given(cls, feature: Feature, trend: str = "auto") -> "Slices":
        """Takes a feature's bins as its slices. If their event rates turn twice, their points may too."""
        tallies = np.column_stack([feature.rows, *feature.classes, *feature.class_squares])
        if trend == "auto" and feature.trend == "none":
            trend = "none"
        rules = Override.model_construct().model_copy(update={"trend": trend})
        return cls(feature, feature.bins, tallies, rules, hand_set=feature.hand_set)

    @classmethod
    def of(cls, model: BinnedModel, counts: FeatureCounts, settings: FitSettings, slices: int) -> "Slices":
        """Cuts a feature into about this many slices.

        Hand-set bins only add to the usual slices, so setting a card's own bins by hand leaves its fit alone.
        """
        feature = model.feature(counts.name)
        spec = BinSpec.for_counts(counts, settings)
        given = replace(cls.given(feature), rules=spec.rules)
        numbers_by_level = spec.groups is not None and spec.type in ORDERED_TYPES
        if spec.rules.method != "optimal" or numbers_by_level or feature.bins.limits != UNLIMITED:
            return given
        free = BinSpec.for_counts(counts, _undrawn(settings, counts.name))
        exact = in_needed_form(counts, spec)
        counts = _without_fences(exact, free) if spec.hand_set else exact
        alone = feature if free == spec else fit_feature(counts, free, model.totals, model.sign)
        if len(free.order) > _MAX_ORDERED_LEVELS or _contents(alone.bins) != _contents(feature.bins):
            return given

        own = alone.bins.unmerged
        drawn = feature if spec.hand_set else None
        also = drawn.bins if drawn else own
        findings: Sequence[Finding] = ()
        if counts.histogram is None:
            bins = replace(own, groups=_level_slices(own, also, counts, 2 * slices, bool(free.order)))
        else:
            cuts = candidate_cuts(counts.histogram, free, model.totals, slices)
            bins = replace(own, cuts=tuple(sorted({*cuts, *(own.cuts or ()), *(also.cuts or ())})))
            findings = heavy_cell_findings(counts.histogram, free, model.totals)
        if drawn and free.order:
            drawn = replace(drawn, ordered=tuple(chain(*also.groups)) == free.order)
        tallies = tally_bins(exact, bins)
        return cls(alone, bins, tallies, spec.rules, free if drawn else spec, drawn=drawn, findings=findings)

    @property
    def name(self) -> str:
        return self.alone.name

    @property
    def own_bins(self) -> Integers:
        """For each slice, the bin of `alone` that holds it."""
        return holding_bins(self.bins, self.alone.bins)

    @cached_property
    def weights(self) -> Floats:
        return self.tallies[:, NON_EVENTS] + self.tallies[:, EVENTS]

    @cached_property
    def shares(self) -> Floats:
        return (self.weights / self.weights.sum()).round(10)

    @cached_property
    def searched_freedom(self) -> float:
        """The degrees of freedom that went into choosing the slices from the outcomes."""
        if self.spec is None:
            return searched_freedom(self.alone, self.unbinned)
        rests = [len(group) - 1 for group in self.bins.groups if len(group) > 1]
        return sum(rests) if len(rests) > 1 else 0

    @cached_property
    def charge(self) -> float:
        """What comes off its evidence: Akaike's charge for that freedom, and one for many levels."""
        levels = 0 if self.alone.ordered else sum(map(len, self.bins.groups))
        return 2 * self.searched_freedom + _PER_LOG_LEVELS * math.log(max(levels / _FEW_LEVELS, 1))

    def joined(self, model: BinnedModel, groups: Integers, findings: Sequence[Finding] = ()) -> Feature:
        """Returns the feature whose bins join the ranges or levels that share a number in `groups`."""
        if self.spec is None:
            return self.alone
        groups = groups[: self.bins.regular]
        if self.bins.cuts is None:
            members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
            levels = [[level for one in slices for level in self.bins.groups[one]] for slices in members]
            in_order = list if self.spec.order else sorted
            bins = replace(self.bins, groups=tuple(tuple(in_order(group)) for group in levels))
        else:
            bins = replace(self.bins, cuts=tuple(np.array(self.bins.cuts)[np.diff(groups) != 0].tolist()))
        tallies = sum_by_code(holding_bins(self.bins, bins), self.tallies, len(bins))
        findings = [*self.findings, *code_findings(self.spec), *findings]
        return replace(assemble(self.spec, bins, tallies, model.totals, model.sign, findings), method=JOINT)


def to_bins(slices: Iterable[Slices], features: Iterable[Feature]) -> SlicesToBins:
    """Returns the step that turns rows packed as `slices` into rows packed as the bins of `features`."""
    return as_packed_by(BinNumbers.of(slices), BinNumbers.of(features))


def _undrawn(settings: FitSettings, name: str) -> FitSettings:
    """Returns the settings without the feature's hand-set bins, or the merges that may name them."""
    own = settings.overrides.get(name, Override())
    kept = {key: getattr(own, key) for key in own.model_fields_set - _DRAWING}
    overrides = {name: Override.model_construct(**kept)} if name in settings.overrides else {}
    return settings.model_copy(update={"overrides": overrides})


def _without_fences(counts: FeatureCounts, free: BinSpec) -> FeatureCounts:
    """Returns the counts as they would have been without the hand-set cuts."""
    if counts.histogram is None:
        return counts
    return replace(counts, histogram=Histogram.merged([counts.histogram], free.plan().fences))


def _contents(bins: Bins) -> object:
    """Returns what two sets of bins must share to have slices in common."""
    return set(chain(*bins.groups)), bins.special


def _level_slices(
    bins: Bins, drawn: Bins, counts: FeatureCounts, most: int, ordered: bool
) -> tuple[tuple[str, ...], ...]:
    """Gives each frequent level a slice. The others share one if they share their own bin and a drawn one."""
    levels = [level for group in bins.groups for level in group]
    if ordered:
        return tuple((level,) for level in levels)
    frequent = set(sorted(levels, key=lambda level: (-counts.levels[level][0], level))[:most])
    rests = defaultdict(list)
    for level in levels:
        if level not in frequent:
            rests[bins.listed[level], drawn.listed[level]].append(level)
    return (*((level,) for level in sorted(frequent)), *map(tuple, rests.values()))
