"""Fits one feature: its bins, their figures, and what a modeller should be told about them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from woe_spark.binning.kinds.binary import TWO_CLASSES
from woe_spark.binning.kinds.kind import EVENT, ROWS
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.findings import Finding
from woe_spark.scans.aggregation import sum_by_code
from woe_spark.scans.batch import Floats
from woe_spark.scans.feature_types import ORDERED_TYPES, number_text
from woe_spark.settings import FitSettings, Override

from .bins import Bins
from .counters import LevelCounter, LevelRequest, LevelSummary
from .counts import MAX_LEVELS, FeatureCounts
from .drawing import level_bins, range_bins, with_merges
from .kinds import Binary, Kind
from .model import HAND_SET, Feature, HandSet, StoredLevels, by_bin, feature_finding
from .screening import is_calendar_date
from .spec import RARE_LEVEL, BinSpec
from .target import Target

_ALSO_FOLLOWS = {"peak": ("ascending", "descending"), "valley": ("ascending", "descending")}


def fit_feature(counts: FeatureCounts, spec: BinSpec, totals: Kind, sign: int = 1) -> Feature:
    """Bins a feature from its fine counts. A `sign` of -1 flips its WOE."""
    counts = in_needed_form(counts, spec)
    special = spec.special_bins(counts.levels)
    if counts.histogram is None:
        bins, findings = level_bins(counts, spec, special, totals)
        _require_listed_levels_kept(counts, bins)
    else:
        bins, findings = range_bins(counts.histogram, spec, special, totals)
    findings += code_findings(spec)
    return assemble(spec, bins, tally_bins(counts, bins), totals, sign, findings)


def deciles(name: str, counts: FeatureCounts, totals: Kind) -> Feature:
    """Bins a card's scores or predictions into tenths, as if they were one more feature."""
    settings = FitSettings.parse({"binning": {"method": "quantile", "max_bins": 10}})
    return replace(fit_feature(counts, BinSpec.of(name, "number", settings), totals), findings=())


def in_needed_form(counts: FeatureCounts, spec: BinSpec) -> FeatureCounts:
    """Converts the counts to levels or to a histogram, as the settings need, or says why it cannot."""
    needs_rare_levels = spec.min_level_count < RARE_LEVEL and not spec.listed_levels
    if counts.withholds_levels and (needs_rare_levels or needs_stored_levels(counts, spec)):
        raise DataError(
            f"The counts keep no level of {counts.name!r} with under {RARE_LEVEL} rows, as such levels may "
            "identify people. Run fit with these settings."
        )
    converted = counts.as_levels() if spec.by_level else counts.as_histogram(spec.plan().fences)
    if converted is None or needs_stored_levels(converted, spec):
        raise DataError(
            f"{counts.name!r} has too many distinct values for the saved counts to bin it "
            f"{'by level' if spec.by_level else 'into ranges'}. Run fit with these settings, or exclude it."
        )
    words = counts.levels.keys() - spec.special_words
    if counts.histogram is not None and words:
        raise DataError(
            f"{counts.name!r} holds {listing(sorted(words))} among its numbers. Declare it special."
        )
    return converted


def _require_listed_levels_kept(counts: FeatureCounts, bins: Bins) -> None:
    unknown = [level for level in bins.listed if level not in counts.levels]
    if counts.tail_levels and unknown:
        most = "" if counts.withholds_levels else f"{MAX_LEVELS:,} "
        raise DataError(
            f"The saved counts keep only the {most}most frequent levels of {counts.name!r}, and "
            f"not {listing(unknown)}. Run fit with these settings."
        )


def tally_bins(counts: FeatureCounts, bins: Bins) -> Floats:
    """Puts the fine counts into the bins by the same rule that later puts rows into them."""
    codes = [bins.assign_levels(pa.array(counts.levels, pa.string())), np.array([bins.missing, bins.other])]
    tallies = [counts.level_tallies, np.array([counts.missing, counts.tail])]
    if counts.histogram is not None:
        codes.append(bins.assign_numbers(counts.histogram.low))
        tallies.append(counts.histogram.tallies)
    return sum_by_code(np.concatenate(codes), np.concatenate(tallies), len(bins))


def assemble(
    spec: BinSpec, unmerged: Bins, tallies: Floats, totals: Kind, sign: int, findings: Iterable[Finding]
) -> Feature:
    """Makes a feature from its bins before any merge, their tallies, and what drawing them has found."""
    rules = spec.rules
    bins = with_merges(unmerged, tallies, spec, totals)
    merged = bins.merge(tallies)
    figures = totals.figures(merged, rules.shrinkage, sign)
    feature = Feature(
        spec.name,
        type(totals),
        _method(spec, bins),
        bins,
        rows=tuple(merged[:, ROWS].astype(np.int64).tolist()),
        weights=by_bin(figures.weights),
        values=by_bin(figures.values),
        variances=tuple(figures.variances),
        squares=by_bin(totals.squares_of(merged).T) if totals.is_sampled else None,
        missing_share=bins.share("missing", totals.weights(tallies)),
        special_share=bins.share("special", totals.weights(tallies)),
        ordered=bool(spec.order) or (spec.type in ORDERED_TYPES and spec.groups is None),
        shrinkage=rules.shrinkage,
        empty_bin=rules.empty_bin,
        is_wanted_date=spec.is_wanted and is_calendar_date(spec.name, bins),
    )
    doubts = [*_broken_rules(feature, spec), *totals.doubts(feature, sign)]
    findings = [*findings, *(feature_finding(code, text) for code, text in doubts)]
    feature = replace(feature, findings=tuple(replace(one, feature=spec.name) for one in findings))
    return feature.with_hand_set(hand_set_in(rules))


def _method(spec: BinSpec, bins: Bins) -> str:
    if spec.hand_set:
        return HAND_SET
    return "levels" if bins.cuts is None and spec.rules.method != "optimal" else spec.rules.method


def hand_set_in(rules: Override) -> HandSet:
    return HandSet(tuple(sorted(rules.woe.items())), tuple(sorted(rules.points.items())), rules.note)


def code_findings(spec: BinSpec) -> list[Finding]:
    """Reports the codes that were found among the feature's values."""
    if not spec.codes:
        return []
    codes = ", ".join(number_text(code, spec.type) for code in spec.codes)
    found = f"Looks like a code, being frequent and apart from the other values: {codes}."
    if spec.hand_set:
        remedy = "The hand-set cuts pool it with them. List it in `special` for a bin of its own."
        return [feature_finding("code_pooled", f"{found} {remedy}")]
    remedy = "It has a special bin of its own. Set special = [] if it is a real value."
    return [feature_finding("code_found", f"{found} {remedy}")]


def _broken_rules(feature: Feature, spec: BinSpec) -> Iterator[tuple[str, str]]:
    """Yields a code and a text wherever the bins do not do as the settings say."""
    rules = spec.rules
    # The search explains any constraint that it could not keep, but a later merge can break a trend.
    was_searched = feature.method == "optimal"
    if not was_searched:
        for name in _broken_limits(feature, rules):
            yield "limit_broken", f"The bins break {name} = {getattr(rules, name)!r}."
    if (feature.bins.merges or not was_searched) and not _follows(feature, rules.trend):
        yield "trend_broken", f"The {feature.kind.measure} does not follow trend = {rules.trend!r}."
    if "trend" in spec.own and not feature.ordered:
        yield "trend_without_order", "Its levels have no order, so trend does not apply. Set `order`."


def _follows(feature: Feature, trend: str) -> bool:
    return trend in ("auto", "none") or feature.trend in (None, "flat", trend, *_ALSO_FOLLOWS.get(trend, ()))


def _broken_limits(feature: Feature, rules: Override) -> list[str]:
    regular = feature.bins.regular
    shares = feature.counts[:regular] / feature.counts.sum()
    gaps = np.abs(np.diff(feature.observed_means[:regular]))
    broken = {
        "min_bins": regular < rules.min_bins,
        "max_bins": regular > rules.max_bins,
        "min_bin_share": (shares < (rules.min_bin_share or 0)).any(),
        "min_bin_events": feature.kind.has_events
        and (feature.class_evidence[EVENT, :regular] < rules.min_bin_events).any(),
        "min_rate_gap": feature.ordered and (gaps < rules.min_rate_gap - 1e-12).any(),
    }
    return [name for name, is_broken in broken.items() if is_broken and name in rules.model_fields_set]


class LevelStore(Protocol):
    """A table whose engine can keep the counts and WOE of more levels than the driver holds."""

    def store_levels(self, request: LevelRequest, /) -> LevelSummary: ...


def needs_stored_levels(counts: FeatureCounts, spec: BinSpec) -> bool:
    """Says whether each level is to have its own WOE, and they are more than the counts keep."""
    return bool(counts.tail_levels) and spec.rules.method == "levels" and not (spec.groups or spec.order)


def fit_stored_levels(
    table: LevelStore, target: Target, counts: FeatureCounts, spec: BinSpec, totals: Binary, sign: int
) -> tuple[Feature, Any]:
    """Fits a feature whose levels stay with the engine, in one more scan. Also returns their table."""
    _require_storable(counts, spec)
    special = spec.special_bins(counts.levels)
    request = LevelRequest(
        LevelCounter(spec.plan(), target),
        totals,
        special=tuple(special.matched),
        min_rows=spec.min_level_count,
        shrinkage=spec.rules.shrinkage,
        flip_sign=sign < 0,
    )
    found = table.store_levels(request)
    if not found.levels:
        raise SettingsError(f"No level of {counts.name!r} reaches min_level_count. Lower it.")
    counts = counts.in_layout(TWO_CLASSES)
    nothing = np.zeros(TWO_CLASSES.width)
    of_special = [sum((counts.levels.get(one, 0) for one in group), nothing) for _, group in special.special]
    tallies = np.array([found.tally, *of_special, counts.missing, found.rare_tally])
    text = "With so many levels, the IV is flattered by chance. Encode out of fold to train on it."
    bins = replace(special, stored_levels=found.levels)
    feature = assemble(spec, bins, tallies, totals, sign, [feature_finding("iv_flattered", text)])
    # Java's and numpy's logarithms differ in the last bit.
    iv = float(f"{found.iv:.12g}")
    stored = StoredLevels(f"{found.digest % 2**64:016x}", iv, spec.min_level_count)
    return replace(feature, stored=stored, ordered=False), found.table


def _require_storable(counts: FeatureCounts, spec: BinSpec) -> None:
    many = f'{counts.name!r} has more than {MAX_LEVELS:,} values, so with method = "levels"'
    whole = counts.type == "number" and all(level.lstrip("-").isdecimal() for level in counts.levels)
    if counts.type != "text" and not whole:
        raise DataError(f"{many} they must be texts or whole numbers. Use another method for it.")
    if spec.rules.merge_missing is not None or spec.rules.merge_special:
        raise SettingsError(f"{many} its bins cannot be merged. Remove merge_missing and merge_special.")
    if spec.rules.woe:
        raise SettingsError(f"{many} its WOE cannot be set by hand. Remove woe.")
