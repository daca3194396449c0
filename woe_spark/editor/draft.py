"""One feature as it stands in the editor: its bins, drawn by `rebin`'s code, and the holdout in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from woe_spark.binning.bins import Bins
from woe_spark.binning.counts import FeatureCounts
from woe_spark.binning.drawing import CellAxis
from woe_spark.binning.feature import fit_feature, in_needed_form, tally_bins
from woe_spark.binning.kinds import Binary
from woe_spark.binning.kinds.kind import ROWS
from woe_spark.binning.model import HAND_SET, Feature
from woe_spark.binning.overrides import bins_override, feature_override
from woe_spark.binning.spec import BinSpec
from woe_spark.binning.woe import information, weight_of_evidence
from woe_spark.results import Document
from woe_spark.scans.batch import Floats
from woe_spark.scans.feature_types import level_text
from woe_spark.scorecard.caution import with_cautious_woe, with_credible_woe
from woe_spark.settings import FitSettings
from woe_spark.values.reading import Reading

from .origin import Origin, SavedEdit

# Settings that the bins themselves spell out, each with the value that switches it off.
_SWITCHED_OFF: Document = {"special": [], "merge_missing": False, "outside": "extend"}
_IN_BINS = ("cuts", "groups", "closed", "special", "merge_missing", "merge_special", "outside")
_ONLY_FOR_SEARCH = ("keep_cuts", "order")
BY_LABEL = ("woe", "points")


@dataclass(frozen=True)
class Draft:
    """A feature with the edits made so far. An edit gives a new draft."""

    origin: Origin
    feature: Feature
    # The feature's own settings, but for those that its bins spell out.
    rules: Mapping[str, Any]
    # The trend that the bins had when they were last searched for.
    found_trend: str | None
    # The WOE and points that were set by hand for bins that have gone, by setting and then by `_members`.
    set_aside: Mapping[str, Mapping[frozenset[str], float]] = field(default_factory=dict)

    @classmethod
    def of(cls, origin: Origin, feature: Feature, rules: Mapping[str, Any]) -> "Draft":
        known = {key: value for key, value in rules.items() if key not in BY_LABEL}
        known |= feature_override(feature)
        return cls(origin, feature, {k: v for k, v in known.items() if k not in _IN_BINS}, feature.trend)

    @property
    def bins(self) -> Bins:
        return self.feature.bins

    @cached_property
    def override(self) -> Document:
        """What draws these very bins, also on top of the settings that the model was fitted with."""
        return feature_override(self.feature) if self.feature.stored else self._pinned(self.bins, self.rules)

    def differs_from(self, other: "Draft") -> bool:
        if self is other:
            return False
        return self.override != other.override or self.rules.get("order") != other.rules.get("order")

    @cached_property
    def spec(self) -> BinSpec:
        return self._spec(self.override)

    @cached_property
    def card_woe(self) -> tuple[float, ...]:
        """The WOE that a card is fitted on. It is more cautious than the counted one in thin bins."""
        if self.origin.is_joint:
            return self.feature.woe
        pinned = self.feature if self.feature.method == HAND_SET else self._fit(self.override)
        model = replace(self.origin.model, features=(pinned,))
        return with_credible_woe(with_cautious_woe(model)).features[0].woe

    @property
    def is_ordered(self) -> bool:
        return self.feature.ordered or bool(self.rules.get("order"))

    @cached_property
    def counts(self) -> FeatureCounts:
        return in_needed_form(self.origin.training.feature(self.feature.name), self.spec)

    @cached_property
    def axis(self) -> CellAxis:
        """The cells that the ranges divide."""
        cells = self.counts.histogram
        assert cells is not None, "only a feature with ranges has an axis"
        return CellAxis(cells[self.bins.unmerged.assign_numbers(cells.low) < self.bins.regular], self.spec)

    def setting(self, key: str) -> Any:
        """Read without validating all the settings, which would be slow for a list of a thousand features."""
        return self.rules.get(key, getattr(self.origin.binning, key))

    def with_bins(self, bins: Bins) -> "Draft":
        """A number set by hand goes with its bin, and returns with it, as when a level passes through."""
        labels = {_members(one.label): one.label for one in bins.bins}
        rules = {key: value for key, value in self.rules.items() if key not in BY_LABEL}
        set_aside = {}
        for key in BY_LABEL:
            known = dict(self.set_aside.get(key, {}))
            known |= {_members(label): value for label, value in self.rules.get(key, {}).items()}
            if kept := {label: known.pop(members) for members, label in labels.items() if members in known}:
                rules[key] = kept
            set_aside[key] = known
        return replace(self, feature=self._fit(self._pinned(bins, rules)), rules=rules, set_aside=set_aside)

    @property
    def saved_edit(self) -> SavedEdit:
        return SavedEdit(self.rules, self.found_trend)

    def restored(self, override: Document, edit: SavedEdit) -> "Draft":
        """The draft that had this `override`, in an earlier session."""
        return replace(self, feature=self._fit(override), rules=edit.rules, found_trend=edit.found_trend)

    def with_rules(self, **rules: Any) -> "Draft":
        """None removes a setting."""
        changed = {key: value for key, value in {**self.rules, **rules}.items() if value is not None}
        return replace(self, rules=changed).with_bins(self.bins)

    def searched(self, **wanted: Any) -> "Draft":
        """The optimal bins. What was merged into a bin joins the new one that is nearest in event rate."""
        asked = {"method": "optimal", **wanted}
        rules = {**self.rules, **{key: value for key, value in asked.items() if value != self.setting(key)}}
        free = {key: value for key, value in rules.items() if key not in BY_LABEL}
        drawn = bins_override(self.bins)
        free |= {key: drawn[key] for key in ("closed",) if key in drawn}
        free |= {"special": drawn.get("special", []), "merge_missing": False, "merge_special": {}}
        if "order" in free:
            special = {level for _, levels in self.bins.special for level in levels}
            free["order"] = [one for one in free["order"] if level_text(one, self.bins.type) not in special]
        for part, into in self.bins.merges:
            host = "nearest" if into < self.bins.regular else self.bins.parts[into].label
            if self.bins.parts[part].kind == "missing":
                free["merge_missing"] = host
            else:
                free["merge_special"][self.bins.parts[part].label] = host
        found = self._fit(free)
        draft = replace(self, rules=rules, found_trend=found.trend).with_bins(found.bins)
        return replace(draft, feature=draft.feature if draft.rules.keys() & BY_LABEL else found)

    @cached_property
    def small(self) -> list[bool]:
        shares = self.feature.counts / self.feature.counts.sum()
        return ((shares > 0) & (shares < self.small_share)).tolist()

    @property
    def empty(self) -> list[int]:
        """The ranges or groups without a row."""
        return [index for index, rows in enumerate(self.feature.rows[: self.bins.regular]) if not rows]

    @property
    def small_share(self) -> float:
        """A joint card has no limit unless one is set, since it smooths a bin with its neighbours."""
        share = self.setting("min_bin_share")
        if share is None:
            return 0 if self.origin.is_joint else 0.05
        return share

    @cached_property
    def against_trend(self) -> list[int]:
        """The bins whose event rate steps the wrong way from the bin before."""
        rates = self.feature.event_rates[: self.bins.regular]
        filled = np.flatnonzero(~np.isnan(rates))
        if not self.is_ordered or self.setting("trend") == "none" or len(filled) < 2:
            return []
        steps = np.diff(rates[filled])
        rises = steps > 1e-12
        falls = steps < -1e-12
        places = np.arange(len(steps))
        wrong = {
            "ascending": falls,
            "descending": rises,
            "peak": np.where(places < rates[filled].argmax(), falls, rises),
            "valley": np.where(places < rates[filled].argmin(), rises, falls),
        }
        # Where no trend was found or asked for, the bins are held against the one that they are nearest to.
        nearest = min(wrong.values(), key=lambda steps: int(steps.sum()))
        return filled[1:][wrong.get(self.wanted_trend or "", nearest)].tolist()

    @property
    def wanted_trend(self) -> str | None:
        asked = self.setting("trend")
        trend = self.found_trend if asked == "auto" else asked
        return None if trend in ("none", "flat") else trend

    def _pinned(self, bins: Bins, rules: Mapping[str, Any]) -> Document:
        earlier = self.origin.settings_of(self.feature.name)
        override = bins_override(bins)
        override |= {key: off for key, off in _SWITCHED_OFF.items() if key in earlier and key not in override}
        if "merge_special" in earlier:
            apart = {one.label: False for one in bins.parts if one.kind == "special"}
            override["merge_special"] = apart | override.get("merge_special", {})
        return override | {key: value for key, value in rules.items() if key not in _ONLY_FOR_SEARCH}

    def _spec(self, override: Document) -> BinSpec:
        name = self.feature.name
        settings = FitSettings.parse({"binning": self.origin.binning, "overrides": {name: override}})
        counts = self.origin.training.feature(name)
        spec = BinSpec.of(name, self.bins.type, settings, Reading(order=counts.reading.order))
        return spec.with_clear_order(counts)

    def _fit(self, override: Document) -> Feature:
        model = self.origin.model
        counts = self.origin.training.feature(self.feature.name)
        feature = fit_feature(counts, self._spec(override), model.totals, model.sign)
        return replace(feature, bins=replace(feature.bins, reading=self.bins.reading))


def _members(label: str) -> frozenset[str]:
    """What a bin holds, in whichever order its label lists it."""
    return frozenset(label.split(" | "))


@dataclass(frozen=True)
class HoldoutBins:
    """The holdout's rows in a draft's bins."""

    non_events: Floats
    events: Floats
    woe: Floats
    iv: float
    # By bin, the most rows that may be counted on the wrong side of its edges.
    uncertain_rows: Floats


def holdout_bins(draft: Draft) -> HoldoutBins | None:
    origin = draft.origin
    bins = draft.bins
    if origin.holdout is None or draft.feature.name not in origin.holdout.names:
        return None
    saved = origin.holdout.feature(draft.feature.name)
    counts = saved.as_levels() if bins.cuts is None else saved.as_histogram(np.empty(0))
    if counts is None:
        return None
    totals = Binary.cast(origin.holdout.totals)
    rows, non_events, events = tally_bins(counts, bins).T[:3]
    woe = np.full(len(bins), np.nan)
    if totals.non_events and totals.events:
        woe = weight_of_evidence(non_events, events, totals)
    with np.errstate(invalid="ignore"):
        iv = float(information(non_events, events, woe, totals).sum())
    shown = np.where(rows > 0, origin.model.sign * woe, np.nan)
    return HoldoutBins(non_events, events, shown, iv, _uncertain_rows(counts, draft))


def _uncertain_rows(counts: FeatureCounts, draft: Draft) -> Floats:
    """The holdout has cells of its own, so a cut that is exact in training may run through one of them."""
    bins: Bins = draft.bins
    rows = np.zeros(len(bins))
    cells = counts.histogram
    if cells is None:
        if counts.tail_levels and (unknown := [i for v, i in bins.listed.items() if v not in counts.levels]):
            rows[[*unknown, bins.other]] = counts.tail[ROWS]
        return rows
    mixed = cells[cells.low < cells.high]
    # Each bin that reaches into a cell holds one of its ends, a special value, or a number at a cut.
    cuts = np.array([*(bins.cuts or ()), *bins.limits])
    inner = [*cuts, *np.nextafter(cuts, np.inf), *np.nextafter(cuts, -np.inf), *draft.spec.special_numbers]
    points = np.concatenate([mixed.low, mixed.high, inner])
    cell = np.searchsorted(mixed.low, points, "right") - 1
    inside = points <= np.append(mixed.high, np.nan)[cell]
    cell, reached = np.divmod(
        np.unique(cell[inside] * len(bins) + bins.assign_numbers(points[inside])), len(bins)
    )
    shared = np.bincount(cell, minlength=len(mixed))[cell] > 1
    np.add.at(rows, reached[shared], mixed.tallies[cell[shared], ROWS])
    return rows
