"""Keeps bins of a few rows from setting points, or the mark that reasons are measured against."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from woe_spark.binning.model import HAND_SET, JOINT, Feature, WoeModel
from woe_spark.binning.woe import HALF_ROW
from woe_spark.errors import listing
from woe_spark.scans.arrays import Flags, Floats
from woe_spark.scans.evidence import unit_weights

from .grouped_levels import credible_log_odds, credible_woe
from .terms import Pair

BY_HAND, FEW_ROWS = "set by hand", "few training rows"
_WHEN_EMPTY = {
    "auto": "scored as the lowest well-filled bin",
    "zero": "scored as neutral",
    "worst": "scored as the worst bin",
    "error": "refused",
}


def untested_bins(feature: Feature) -> Flags:
    """The thin bins, but for those that the search weighed against noise or that the user drew."""
    regular = np.arange(len(feature.bins)) < feature.bins.regular
    by_hand = np.isin(np.arange(len(regular)), [*feature.hand_set_woe])
    return feature.thin & ~by_hand & ~(regular & (feature.method in ("optimal", JOINT, HAND_SET)))


def with_cautious_woe(model: WoeModel) -> WoeModel:
    return replace(model, features=tuple(cautious_woe(model, feature) for feature in model.features))


def cautious_woe(model: WoeModel, feature: Feature) -> Feature:
    """A thin bin is made no safer than neutral, and no riskier than the feature's worst well-filled bin."""
    safety = model.sign * np.array(feature.woe)
    untested = untested_bins(feature)
    bounded = np.where(untested, safety.clip(safety[~untested].min(initial=0), 0), safety)
    if feature.squares is not None:
        bounded = _within_own_rows(model, feature, bounded)
    return replace(feature, woe=tuple((model.sign * bounded + 0.0).tolist()))


def _within_own_rows(model: WoeModel, feature: Feature, safety: Floats) -> Floats:
    """A bin of one class is padded by half a row of its own stratum, which may weigh far above the mean."""
    classes = np.array(feature.classes)
    lacking = (classes == 0).any(axis=0) & (feature.counts > 0)
    lacking[list(feature.hand_set_woe)] = False
    padded = classes + HALF_ROW * unit_weights(classes, feature.class_squares)
    with np.errstate(divide="ignore", invalid="ignore"):
        own = np.log(padded[0] / padded[1] * model.totals.events / model.totals.non_events)
    return np.where(lacking, safety.clip(np.minimum(own, 0), np.maximum(own, 0)), safety)


def untested_free_bins(feature: Feature) -> Flags:
    """With free points, a range is smoothed with its neighbours and held to a trend, and needs no bounds."""
    untested = untested_bins(feature)
    untested[: feature.bins.regular] &= not feature.ordered
    untested[list(feature.hand_set_points)] = False
    return untested


def cautious_log_odds(feature: Feature, log_odds: Floats) -> Floats:
    """The same bounds on free log-odds. A penalty that is learnt from the rows does not hold such a bin."""
    log_odds = credible_log_odds(feature, log_odds)
    untested = untested_free_bins(feature)
    trusted = ~untested & (feature.counts > 0)
    if not untested.any() or not trusted.any():
        return log_odds
    # The thin bins have pulled the centre their way, which must not leave them ahead of the rest.
    neutral = max(float(np.average(log_odds[trusted], weights=feature.counts[trusted])), 0)
    return np.where(untested, log_odds.clip(neutral, log_odds[trusted].max(initial=neutral)), log_odds)


def best_ordinary_points(feature: Feature | Pair, points: Sequence[float | None]) -> float:
    """Of the well-filled ranges or levels; failing those, of any well-filled bin, or of any with rows."""
    filled = np.array(feature.rows) > 0
    regular = np.arange(len(filled)) < (feature.bins.regular if isinstance(feature, Feature) else len(filled))
    among = next(
        bins for bins in (filled & ~feature.thin & regular, filled & ~feature.thin, filled) if bins.any()
    )
    return max(value for value, chosen in zip(points, among, strict=True) if chosen and value is not None)


def empty_flag(treatment: str) -> str:
    return f"no training rows: {_WHEN_EMPTY[treatment]}"


def bin_flag(feature: Feature, index: int, lowest: bool = False) -> str:
    """`lowest` says that an empty bin takes the lowest points, unless `empty_bin` is set."""
    if index in feature.hand_set_points or index in feature.hand_set_woe:
        return BY_HAND
    if not feature.rows[index]:
        return empty_flag("zero" if feature.empty_bin == "auto" and not lowest else feature.empty_bin)
    return FEW_ROWS if feature.thin[index] else ""


def notes(model: WoeModel, counted: WoeModel, free: Collection[str]) -> Iterator[str]:
    """What the card does where training had little or nothing to go on. `counted` has the WOE as counted."""
    for treatment in _WHEN_EMPTY.values():
        complete = [f.name for f in model.features if bin_flag(f, f.bins.missing, True).endswith(treatment)]
        if complete:
            yield f"Training had no missing values of {listing(complete, 50)}, so one will be {treatment}."
    for feature in model.features:
        if credible_woe(feature) is not None:
            yield f"The points of {feature.name!r} are discounted for the luck in grouping its small levels."
        untested = untested_bins(feature)
        if feature.name in free:
            bounded = untested_free_bins(feature)
        else:
            bounded = untested & np.not_equal(feature.woe, counted.feature(feature.name).woe)
        labels = np.array([one.label[:40] + "…" * (len(one.label) > 40) for one in feature.bins.bins], object)
        if changed := labels[bounded].tolist():
            yield (
                f"Few rows are behind {listing(changed, 3)} of {feature.name!r}, "
                "so the points there are neutral or cautious."
            )
        if as_counted := labels[untested & ~bounded].tolist():
            yield f"Few rows are behind the points for {listing(as_counted, 3)} of {feature.name!r}."
