"""Settings read in the light of the data: one feature's by its type, and all by the kind of target."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from woe_spark.errors import SettingsError, listing
from woe_spark.scans.feature_types import (
    ORDERED_TYPES,
    TIME_TYPES,
    FeatureType,
    level_text,
    parse_number,
    written_cut,
)
from woe_spark.settings import FitSettings, Override, ScorecardSettings, Settings
from woe_spark.settings.section import Section
from woe_spark.values.reading import BLANKS, Reading

from .bins import Bins
from .counters import FeaturePlan
from .counts import FeatureCounts
from .hints import clear_order, codes_in
from .kinds import KINDS
from .screening import is_asked_for
from .target import Target

RARE_LEVEL = 10

_SECTIONS_FOR_EVENTS = ("strategy", "grades", "rejects")
# The keys of `[scorecard]` that apply to a card without a score.
_CARD_KEYS = ("standard_errors", "reasons", "no_reason", "reason_baseline", "ratios")


def special_words(column: str, settings: FitSettings) -> list[str]:
    """Returns the special values of a column that could not be numbers."""
    values = (value for _, group in settings.rules(column).special for value in group)
    return [v.strip(BLANKS) for v in values if isinstance(v, str) and parse_number(v, "number") is None]


@dataclass(frozen=True)
class BinSpec:
    """How one feature is to be binned: its settings, with their values read as the feature's type."""

    name: str
    type: FeatureType
    rules: Override
    # The settings that were made for this feature, rather than for all.
    own: Collection[str]
    cuts: tuple[float, ...] | None
    kept_cuts: tuple[float, ...]
    groups: tuple[tuple[str, ...], ...] | None
    order: tuple[str, ...]
    reading: Reading
    # Whether the settings name it as a feature, and so for cards even if it is a calendar date.
    is_wanted: bool
    # The codes that were found among its values. They are special, unless the cuts are hand-set.
    codes: tuple[float, ...] = ()

    @classmethod
    def for_counts(cls, counts: FeatureCounts, settings: FitSettings) -> "BinSpec":
        spec = cls.of(counts.name, counts.type, settings, counts.reading).with_clear_order(counts)
        spec = replace(spec, codes=spec._codes_in(counts))
        return spec if spec.hand_set else spec.with_codes_special()

    def with_clear_order(self, counts: FeatureCounts) -> "BinSpec":
        """Puts levels such as "1 year" and "10+ years" in order, unless `order` is set or empty."""
        is_open = self.type == "text" and self.rules.method == "optimal" and not counts.tail_levels
        if not is_open or self.order or self.hand_set or "order" in self.own:
            return self
        levels = counts.levels.keys() - self._special_texts
        return replace(self, order=tuple(clear_order([one for one in levels if counts.levels[one].any()])))

    def _codes_in(self, counts: FeatureCounts) -> tuple[float, ...]:
        """Looks for codes, unless the feature lists its own special values or the list for all is empty."""
        is_off_for_all = "special" in self.rules.model_fields_set and not self.rules.special
        is_off = is_off_for_all or "special" in self.own
        ranged = None if is_off or self.by_level else counts.as_histogram(np.empty(0))
        if ranged is None or ranged.histogram is None:
            return ()
        cells = ranged.histogram[~np.isin(ranged.histogram.low, self.special_numbers)]
        codes = codes_in(cells, self.type)
        if not codes:
            return ()
        # A code that the given cuts part from all ordinary values is not pooled with them.
        cuts = np.array(self.cuts or self.kept_cuts)
        side: Any = "right" if self.rules.closed == "left" else "left"
        ordinary = np.searchsorted(cuts, cells.low[~np.isin(cells.low, codes)], side)
        return tuple(code for code in codes if np.searchsorted(cuts, code, side) in ordinary)

    def with_codes_special(self) -> "BinSpec":
        if not self.codes:
            return self
        found = ((None, (written_cut(code, self.type),)) for code in self.codes)
        return replace(self, rules=self.rules.model_copy(update={"special": (*self.rules.special, *found)}))

    @classmethod
    def of(
        cls, name: str, feature_type: FeatureType, settings: FitSettings, reading: Reading | None = None
    ) -> "BinSpec":
        reading = reading or Reading()
        rules = settings.rules(name)
        override = settings.overrides.get(name)

        def texts(values: Iterable[Any]) -> tuple[str, ...]:
            return tuple(_levels(values, feature_type, reading))

        spec = cls(
            name,
            feature_type,
            rules,
            own=() if override is None else override.model_fields_set,
            cuts=None if rules.cuts is None else _cuts(rules.cuts, f"overrides.{name}.cuts", feature_type),
            kept_cuts=_cuts(rules.keep_cuts, f"overrides.{name}.keep_cuts", feature_type),
            groups=None if rules.groups is None else tuple(texts(group) for group in rules.groups if group),
            order=texts(rules.order),
            reading=reading,
            is_wanted=rules.use_date and is_asked_for(name, settings),
        )
        if reading.order and feature_type == "text" and not spec.order and spec.groups is None:
            special = spec._special_texts
            spec = replace(spec, order=tuple(level for level in reading.order if level not in special))
        spec._check()
        return spec

    def _check(self) -> None:
        special = self._special_texts
        listed = Counter([*special, *self.listed_levels])
        if twice := [level for level, times in listed.items() if times > 1]:
            raise SettingsError(f"The settings of {self.name!r} list {listing(twice)} twice. Keep one.")
        if self.kept_cuts and (self.by_level or self.cuts is not None):
            raise SettingsError(f"overrides.{self.name}.keep_cuts only applies to ranges found by a method.")
        unreadable = [level for level in self.listed_levels if parse_number(level, self.type) is None]
        if self.type in TIME_TYPES and "special" in self.own:
            unreadable += [value for value in special if parse_number(value, self.type) is None]
        if self.type in ORDERED_TYPES and unreadable:
            raise SettingsError(f"overrides.{self.name} lists {listing(unreadable)}. Give a {self.type}.")

    @property
    def _special_texts(self) -> list[str]:
        return [text for _, group in self.rules.special for text in _levels(group, self.type, self.reading)]

    @property
    def special_words(self) -> tuple[str, ...]:
        return tuple(text for text in self._special_texts if parse_number(text, self.type) is None)

    @property
    def listed_levels(self) -> list[str]:
        return list(self.order) if self.groups is None else [level for g in self.groups for level in g]

    @property
    def hand_set(self) -> bool:
        return self.cuts is not None or self.groups is not None

    @property
    def by_level(self) -> bool:
        return self.type not in ORDERED_TYPES or self.rules.by_level

    @property
    def min_level_count(self) -> float:
        default = 0 if self.rules.method == "levels" else RARE_LEVEL
        return default if self.rules.min_level_count is None else self.rules.min_level_count

    def special_bins(self, occurring: Collection[str]) -> Bins:
        """Makes bins for the special values. One set for all features must suit this type, or occur here."""
        groups = []
        for name, values in self.rules.special:
            texts = _levels(values, self.type, self.reading)
            kept = [
                t
                for t, value in texts.items()
                if "special" in self.own or self._suits(value) or t in occurring
            ]
            if kept:
                groups.append((name, tuple(kept)))
        reading = replace(self.reading.keeping(occurring), order=())
        return Bins(self.type, special=tuple(groups), reading=reading)

    def _suits(self, value: Any) -> bool:
        if self.type in ORDERED_TYPES:
            return not isinstance(value, bool) and parse_number(value, self.type) is not None
        return isinstance(value, str if self.type == "text" else bool)

    @property
    def special_numbers(self) -> list[float]:
        parsed = (parse_number(value, self.type) for value in self.special_bins(()).listed)
        return [number for number in parsed if number is not None]

    def plan(self, holds_words: bool = False) -> FeaturePlan:
        """Says how to count the feature so that these settings can be followed exactly."""
        if self.by_level and not holds_words:
            # A word for missing stays a level where it occurs, however rarely.
            words = self.reading.missing if self.type == "text" else ()
            kept = (*self._special_texts, *self.listed_levels, *words)
            return FeaturePlan(self.name, self.type, True, (), kept, self.reading)
        exact = (*(self.cuts or ()), *self.kept_cuts, *self.special_numbers)
        return FeaturePlan(self.name, self.type, False, exact, self.special_words, self.reading)


def _levels(values: Iterable[Any], feature_type: FeatureType, reading: Reading) -> dict[str, Any]:
    """Keys a setting's values by the levels that they stand for."""
    return {reading.trim(level_text(value, feature_type)): value for value in values}


def _cuts(values: Sequence[Any], setting: str, feature_type: FeatureType) -> tuple[float, ...]:
    if values and feature_type not in ORDERED_TYPES:
        raise SettingsError(
            f"{setting} needs numbers or dates, but the column is {feature_type}. Use groups."
        )
    cuts = []
    for value in values:
        cut = parse_number(value, feature_type)
        if cut is None:
            raise SettingsError(f"{setting} holds {value!r}, but the column is a {feature_type}. Give one.")
        cuts.append(cut)
    if any(first >= second for first, second in pairwise(cuts)):
        raise SettingsError(f"{setting} = [{listing(values)}] must rise strictly. Sort them; list each once.")
    return tuple(cuts)


def check_binning(target: Target, settings: FitSettings) -> None:
    """Refuses by name what the kind of target cannot follow in `[binning]` and `[overrides]`."""
    kind = KINDS[target.kind]
    own = {f"overrides.{name}": rules for name, rules in settings.overrides.items()}
    for place, rules in {"binning": settings.binning, **own}.items():
        refused = [key for key in kind.refused_rules if getattr(rules, key, None)]
        if rules.empty_bin == "worst" and not kind.has_events:
            refused.append('empty_bin = "worst"')
        if rules.trend not in ("auto", "none") and not kind.has_trend:
            refused.append("trend")
        _refuse(target, [f"{place}.{key}" for key in refused])
        if kind.has_events and rules.min_rate_gap > 1:
            raise SettingsError(
                f"{place}.min_rate_gap = {rules.min_rate_gap:g}, but rates end at 1. Lower it."
            )


def check_evaluate(target: Target, settings: Settings) -> None:
    """Refuses by name the settings of an evaluation that the kind of target cannot follow."""
    target.require_job("evaluate", "Set another target.kind.")
    kind = KINDS[target.kind]
    if not kind.has_events:
        if settings.evaluate.score is not None:
            raise SettingsError(
                f"evaluate.score does not apply to a {kind.name} target. Pass the predicted "
                f"{'class' if kind.holds_labels else 'number'} as --prediction (prediction= in Python)."
            )
        _refuse(target, [f"[{name}]" for name in _SECTIONS_FOR_EVENTS if getattr(settings, name) is not None])
    if kind.evaluate_keys is not None:
        _refuse(target, _changed("evaluate", settings.evaluate, kind.evaluate_keys))


def check_table(target: Target, settings: ScorecardSettings) -> None:
    """Refuses a card for a kind of target that has none, and the settings that need a score."""
    kind = KINDS[target.kind]
    if "scorecard" not in kind.jobs:
        raise SettingsError(
            f"A scorecard predicts two classes or a number, and {target.column!r} is {kind.name}. Encode the "
            "features with fit and transform, train a classifier such as MLlib's LogisticRegression on them, "
            "and measure it with evaluate. docs/targets.md has an example."
        )
    if kind.has_events:
        return
    refused = _changed("scorecard", settings, _CARD_KEYS)
    if settings.reason_baseline == "cutoff":
        refused.append('scorecard.reason_baseline = "cutoff"')
    # The errors of such a card are always robust.
    if "standard_errors" in settings.model_fields_set and settings.standard_errors == "model":
        refused.append('scorecard.standard_errors = "model"')
    _refuse(target, refused)


def check_run(target: Target, settings: Settings) -> None:
    check_table(target, settings.scorecard)
    check_evaluate(target, settings)


def _changed(name: str, section: Section, allowed: Collection[str]) -> list[str]:
    return [
        f"{name}.{key}"
        for key, declared in type(section).model_fields.items()
        if key not in allowed and getattr(section, key) != declared.get_default(call_default_factory=True)
    ]


def _refuse(target: Target, settings: Sequence[str]) -> None:
    if settings:
        raise SettingsError(f"{settings[0]} does not apply to a {target.kind} target. Remove it.")
