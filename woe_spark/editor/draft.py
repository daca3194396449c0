"""What the user has decided: a draft of each feature, drawn by `rebin`'s code, and the state of them all."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from woe_spark.binning.bins import Bins
from woe_spark.binning.counts import FeatureCounts
from woe_spark.binning.drawing import CellAxis
from woe_spark.binning.feature import fit_feature, in_needed_form
from woe_spark.binning.model import HAND_SET, BinnedModel, Feature
from woe_spark.binning.overrides import bins_override, feature_override, without_defaults
from woe_spark.binning.spec import BinSpec
from woe_spark.results import Document
from woe_spark.scans.feature_types import level_text
from woe_spark.scorecard.caution import with_cautious_woe, with_credible_woe
from woe_spark.settings import FitSettings
from woe_spark.settings.section import laid_over
from woe_spark.values.reading import Reading

from .origin import Choices, Origin, SavedEdits

# Settings that the bins themselves spell out, each with the value that switches it off.
_SWITCHED_OFF: Document = {"special": [], "merge_missing": False, "outside": "extend"}
_IN_BINS = ("cuts", "groups", "closed", "special", "merge_missing", "merge_special", "outside")
_ONLY_FOR_SEARCH = ("keep_cuts", "order")
_BY_LABEL = ("woe", "points")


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
        known = {key: value for key, value in rules.items() if key not in _BY_LABEL}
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
        rules = {key: value for key, value in self.rules.items() if key not in _BY_LABEL}
        set_aside = {}
        for key in _BY_LABEL:
            known = dict(self.set_aside.get(key, {}))
            known |= {_members(label): value for label, value in self.rules.get(key, {}).items()}
            if kept := {label: known.pop(members) for members, label in labels.items() if members in known}:
                rules[key] = kept
            set_aside[key] = known
        return replace(self, feature=self._fit(self._pinned(bins, rules)), rules=rules, set_aside=set_aside)

    @property
    def hand_set_labels(self) -> list[str]:
        return [label for key in _BY_LABEL for label in self.rules.get(key, {})]

    @property
    def beyond_bins(self) -> Document:
        """What has to be stored beside the bins, for a later session to restore this draft."""
        return {"rules": self.rules, "found_trend": self.found_trend}

    def restored(self, override: Document, rules: Document, found_trend: str | None) -> "Draft":
        """The draft that had this `override`, in an earlier session."""
        return replace(self, feature=self._fit(override), rules=rules, found_trend=found_trend)

    def with_rules(self, **rules: Any) -> "Draft":
        """None removes a setting."""
        changed = {key: value for key, value in {**self.rules, **rules}.items() if value is not None}
        return replace(self, rules=changed).with_bins(self.bins)

    def searched(self, **wanted: Any) -> "Draft":
        """The optimal bins. What was merged into a bin joins the new one that is nearest in event rate."""
        asked = {"method": "optimal", **wanted}
        rules = {**self.rules, **{key: value for key, value in asked.items() if value != self.setting(key)}}
        free = {key: value for key, value in rules.items() if key not in _BY_LABEL}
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
        return replace(draft, feature=draft.feature if draft.rules.keys() & _BY_LABEL else found)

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
        name = self.feature.name
        earlier = {*self.origin.settings.get("binning", {}), *self.origin.overrides.get(name, {})}
        if name in self.origin.with_special:
            earlier.add("special")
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


@dataclass(frozen=True, eq=False)
class State:
    """Every feature's draft and place on the card. An edit gives a new state, and undo an earlier one."""

    origin: Origin
    drafts: Mapping[str, Draft]
    choices: Choices

    @classmethod
    def at_start(cls, origin: Origin) -> "State":
        drafts = [Draft.of(origin, one, origin.overrides.get(one.name, {})) for one in origin.model.features]
        return cls(origin, {}, origin.choices).with_drafts(*drafts)

    def with_saved(self, saved: SavedEdits) -> "State":
        state = self
        for name, edit in saved.edited.items():
            draft = Draft.of(self.origin, saved.model.feature(name), edit["rules"])
            state = state.with_drafts(replace(draft, found_trend=edit["found_trend"]))
        for name, choice in saved.choices.items():
            state = state.with_choice(name, choice)
        return state

    def with_drafts(self, *drafts: Draft) -> "State":
        return replace(self, drafts={**self.drafts, **{one.feature.name: one for one in drafts}})

    def with_choice(self, name: str, choice: str | None) -> "State":
        """Anything but "keep" and "drop" leaves the feature to selection."""
        choices = {other: one for other, one in self.choices.items() if other != name}
        if choice in ("keep", "drop"):
            choices[name] = choice
        return replace(self, choices=choices)

    def differing(self, other: "State") -> list[str]:
        """Returns the features whose bins or whose place on the card differ in the other state."""
        return [
            name
            for name, draft in self.drafts.items()
            if draft.differs_from(other.drafts[name]) or self.choices.get(name) != other.choices.get(name)
        ]

    def choices_since(self, other: "State") -> Choices:
        """Only these are stored, so that a later run's own `[selection]` still holds for the rest."""
        names = [name for name in self.drafts if self.choices.get(name) != other.choices.get(name)]
        return {name: self.choices.get(name) for name in names}

    def edits_since(self, other: "State") -> Document:
        """Returns what `with_edits` needs to get here from the other state, as JSON."""
        drafts = {
            name: {"override": draft.override, **draft.beyond_bins}
            for name, draft in self.drafts.items()
            if draft.differs_from(other.drafts[name])
        }
        return {"drafts": drafts, "choices": self.choices_since(other)}

    def with_edits(self, edits: Document) -> "State":
        drafts = [self.drafts[name].restored(**one) for name, one in edits["drafts"].items()]
        state = self.with_drafts(*drafts)
        for name, choice in edits["choices"].items():
            state = state.with_choice(name, choice)
        return state

    @property
    def model(self) -> BinnedModel:
        return replace(self.origin.model, features=tuple(draft.feature for draft in self.drafts.values()))

    @property
    def overrides(self) -> Document:
        return {name: draft.override for name, draft in self.drafts.items()}

    @property
    def selection(self) -> Document:
        """The section `[selection]`, unless it is as it was at the start."""
        if self.choices == self.origin.choices:
            return {}
        lists = {key: [name for name, one in self.choices.items() if one == key] for key in ("keep", "drop")}
        return {"selection": lists}

    def overrides_file(self) -> Document:
        """The content of overrides.toml. Beyond the bins, it has the limits that a run warns by."""
        origin = self.origin
        sign = {"binning": {"flip_sign": True}} if origin.model.flip_sign else {}
        earlier = FitSettings.parse({"binning": origin.binning, "overrides": origin.overrides})
        return sign | self.selection | {"overrides": without_defaults(self.overrides, earlier)}

    def run_settings(self) -> Document:
        """The settings of the command that is shown on saving, which lays one saved file over the other."""
        return laid_over(self.origin.settings_file, self.overrides_file())
