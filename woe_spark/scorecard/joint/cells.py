"""Each feature's cells: narrow bins, of which both its plain bins and its jointly fitted ones are unions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from woe_spark.binning.bins import UNLIMITED, Bins
from woe_spark.binning.counts import Counts, FeatureCounts
from woe_spark.binning.drawing import candidate_cuts, heavy_cell_findings
from woe_spark.binning.feature import (
    assemble,
    code_findings,
    fit_feature,
    hand_set_in,
    in_needed_form,
    tally_bins,
)
from woe_spark.binning.histogram import Histogram
from woe_spark.binning.kinds import EVENTS, NON_EVENTS
from woe_spark.binning.model import JOINT, Feature, HandSet, WoeModel
from woe_spark.binning.spec import BinSpec
from woe_spark.scans.aggregation import sum_by_code
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scans.feature_types import ORDERED_TYPES
from woe_spark.scorecard.chance import Unbinned, searched_freedom
from woe_spark.settings import FitSettings, Override

from .packing import PackedFeature, containing_bins

MAX_LEVEL_CELLS = 64
_SLICES, _MANY_FEATURES = 32, 60
# Levels of noise have some evidence in one table of four. A long list of them has to show more than that.
_FEW_LEVELS, _PER_LOG_LEVELS = 10, 3.0
_DRAWING = {"cuts", "groups", "merge_missing", "merge_special"}


@dataclass(frozen=True, eq=False)
class FeatureCells:
    # The feature as plain WOE bins it.
    plain: Feature
    bins: Bins
    tallies: Floats
    rules: Override
    # None where the bins are given.
    recipe: BinSpec | None = None
    # What is set by hand. It names the card's bins, so it waits until those are known.
    judgement: HandSet = HandSet()  # noqa: RUF009
    unbinned: Unbinned = Unbinned()  # noqa: RUF009
    # The feature in its hand-set bins, if the cells are finer than those. `plain` then ignores them.
    drawn: Feature | None = None
    # What is said of its values, which holds for any bins.
    warnings: Sequence[str] = ()

    @classmethod
    def given(cls, feature: Feature, trend: str = "auto") -> "FeatureCells":
        """Unless a trend is asked for, bins whose event rates turn twice have points that may do so too."""
        tallies = np.column_stack([feature.rows, *feature.classes, *feature.class_squares])
        trend = "none" if trend == "auto" and feature.trend == "none" else trend
        rules = Override.model_construct().model_copy(update={"trend": trend})
        return cls(feature, feature.bins, tallies, rules, judgement=feature.judgement)

    @classmethod
    def of(cls, model: WoeModel, counts: FeatureCounts, settings: FitSettings, slices: int) -> "FeatureCells":
        """Hand-set bins add to the usual cells, so setting a card's own bins by hand leaves its fit alone."""
        feature = model.feature(counts.name)
        recipe = BinSpec.for_counts(counts, settings)
        given = replace(cls.given(feature), rules=recipe.rules)
        numbers_by_level = recipe.groups is not None and recipe.type in ORDERED_TYPES
        if recipe.rules.method != "optimal" or numbers_by_level or feature.bins.limits != UNLIMITED:
            return given
        free = BinSpec.for_counts(counts, _undrawn(settings, counts.name))
        exact = in_needed_form(counts, recipe)
        counts = _without_fences(exact, free) if recipe.hand_set else exact
        plain = feature if free == recipe else fit_feature(counts, free, model.totals, model.sign)
        if len(free.order) > MAX_LEVEL_CELLS or _contents(plain.bins) != _contents(feature.bins):
            return given
        bins, drawn = plain.bins.unmerged, feature if recipe.hand_set else None
        also = drawn.bins if drawn else bins
        warnings = []
        if counts.histogram is None:
            bins = replace(bins, groups=_level_cells(bins, also, counts, 2 * slices, bool(free.order)))
        else:
            cuts = candidate_cuts(counts.histogram, free, model.totals, slices)
            bins = replace(bins, cuts=tuple(sorted({*cuts, *(bins.cuts or ()), *(also.cuts or ())})))
            warnings = heavy_cell_findings(counts.histogram, free, model.totals)
        if drawn and free.order:
            drawn = replace(drawn, ordered=tuple(chain(*also.groups)) == free.order)
        tallies = tally_bins(exact, bins)
        return cls(
            plain, bins, tallies, recipe.rules, free if drawn else recipe, drawn=drawn, warnings=warnings
        )

    @cached_property
    def searched_freedom(self) -> float:
        """The degrees of freedom that went into choosing the cells from the outcomes."""
        if self.recipe is None:
            return searched_freedom(self.plain, self.unbinned)
        rests = [len(group) - 1 for group in self.bins.groups if len(group) > 1]
        return sum(rests) if len(rests) > 1 else 0

    @cached_property
    def charge(self) -> float:
        """What comes off its evidence: Akaike's charge for that freedom, and one for many levels."""
        levels = 0 if self.plain.ordered else sum(map(len, self.bins.groups))
        return 2 * self.searched_freedom + _PER_LOG_LEVELS * math.log(max(levels / _FEW_LEVELS, 1))

    @property
    def name(self) -> str:
        return self.plain.name

    @property
    def packed(self) -> PackedFeature:
        return PackedFeature(self.name, self.bins)

    @property
    def plain_bins(self) -> Integers:
        return containing_bins(self.bins, self.plain.bins)

    @cached_property
    def weights(self) -> Floats:
        return self.tallies[:, NON_EVENTS] + self.tallies[:, EVENTS]

    @cached_property
    def shares(self) -> Floats:
        return (self.weights / self.weights.sum()).round(10)

    def joined(self, model: WoeModel, groups: Integers, warnings: Sequence[str] = ()) -> Feature:
        """The feature whose bins join the ranges or levels that share a number in `groups`."""
        if self.recipe is None:
            return self.plain
        groups = groups[: self.bins.regular]
        if self.bins.cuts is None:
            members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
            levels = [[level for cell in cells for level in self.bins.groups[cell]] for cells in members]
            in_order = list if self.recipe.order else sorted
            bins = replace(self.bins, groups=tuple(tuple(in_order(group)) for group in levels))
        else:
            bins = replace(self.bins, cuts=tuple(np.array(self.bins.cuts)[np.diff(groups) != 0].tolist()))
        tallies = sum_by_code(containing_bins(self.bins, bins), self.tallies, len(bins))
        warnings = [*self.warnings, *code_findings(self.recipe), *warnings]
        joined = assemble(self.recipe, bins, tallies, model.totals, model.sign, warnings)
        return replace(joined, method=JOINT)


def before_judgement(settings: FitSettings) -> FitSettings:
    """Without the hand-set WOE and points, which name bins that the joint fit has yet to find."""
    overrides = {
        name: one.model_copy(update={"woe": {}, "points": {}}) for name, one in settings.overrides.items()
    }
    return settings.model_copy(update={"overrides": overrides})


def cells_of(model: WoeModel, counts: Counts, settings: FitSettings) -> list[FeatureCells]:
    """For a model that was fitted `before_judgement`."""
    by_name, plain = {one.name: one for one in counts.features}, before_judgement(settings)
    slices, cells = _SLICES if len(model.features) <= _MANY_FEATURES else _SLICES // 2, []
    for name in model.names:
        found = FeatureCells.of(model, by_name[name], plain, slices)
        cells.append(replace(found, judgement=hand_set_in(settings.rules(name))))
    return cells


def woe_of(model: WoeModel, feature: Feature) -> Floats:
    """0 for a bin that refuses its rows."""
    return np.nan_to_num(np.array(model.applied_woe(feature), np.float64))


def _undrawn(settings: FitSettings, name: str) -> FitSettings:
    """Without the feature's hand-set bins, or the merges that may name them."""
    own = settings.overrides.get(name, Override())
    kept = {key: getattr(own, key) for key in own.model_fields_set - _DRAWING}
    overrides = {name: Override.model_construct(**kept)} if name in settings.overrides else {}
    return settings.model_copy(update={"overrides": overrides})


def _without_fences(counts: FeatureCounts, free: BinSpec) -> FeatureCounts:
    """As they would have been counted without the hand-set cuts."""
    if counts.histogram is None:
        return counts
    return replace(counts, histogram=Histogram.merged([counts.histogram], free.plan().fences))


def _contents(bins: Bins) -> object:
    """What two sets of bins must share to have cells in common."""
    return set(chain(*bins.groups)), bins.special


def _level_cells(
    bins: Bins, drawn: Bins, counts: FeatureCounts, most: int, ordered: bool
) -> tuple[tuple[str, ...], ...]:
    """A cell for each frequent level. The others share one if they share a plain bin and a drawn one."""
    levels = [level for group in bins.groups for level in group]
    if ordered:
        return tuple((level,) for level in levels)
    frequent = set(sorted(levels, key=lambda level: (-counts.levels[level][0], level))[:most])
    rests = defaultdict(list)
    for level in levels:
        if level not in frequent:
            rests[bins.listed[level], drawn.listed[level]].append(level)
    return (*((level,) for level in sorted(frequent)), *map(tuple, rests.values()))
