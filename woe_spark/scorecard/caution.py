"""Keeps a card from giving a bin more than its rows support.

Three things would do so. A thin bin's WOE is mostly chance. The search puts the small levels that happened to
have no events into one group, which then looks far safer than it is. And one coefficient serves all of a
feature's bins, so when it grows to fit a small gap between full bins it takes an extreme bin along.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import HAND_SET, JOINT, BinnedModel, Feature
from woe_spark.binning.woe import HALF_ROW, THIN_ROWS, weight_of_evidence
from woe_spark.errors import listing
from woe_spark.findings import Finding, Severity
from woe_spark.scans.batch import Flags, Floats
from woe_spark.scans.evidence import effective_rows, unit_weights

from .card import ByEntry, Estimate, Link, logit

# In log-odds. Ordinary fits stay well within it, and so remain those of maximum likelihood.
TOLERANCE = math.log(3)
# Levels are taken to differ by at least this share of what noise alone would show, so that none is flat.
_LEAST_SIGNAL = 0.1
_LONGEST_LABEL = 40
# What becomes of a row in a bin without training rows, by the setting `empty_bin`.
WHEN_EMPTY = {
    "auto": "scored as the lowest well-filled bin",
    "zero": "scored as neutral",
    "worst": "scored as the worst bin",
    "error": "refused",
}


def woe_of(model: BinnedModel, feature: Feature) -> Floats:
    """Returns the WOE that each bin's rows are given, with 0 for a bin that refuses its rows."""
    return np.nan_to_num(np.array(model.applied(feature), np.float64))


# Thin bins


def untested_bins(feature: Feature) -> Flags:
    """Flags the thin bins, except those that the search weighed against noise or that the user drew."""
    untested = feature.thin.copy()
    untested[list(feature.hand_set_woe)] = False
    if feature.method in ("optimal", JOINT, HAND_SET):
        untested[: feature.bins.regular] = False
    return untested


def untested_free_bins(feature: Feature) -> Flags:
    """Flags those whose free points need bounds. A range is smoothed with its neighbours, and needs none."""
    untested = untested_bins(feature)
    untested[list(feature.hand_set_points)] = False
    if feature.ordered:
        untested[: feature.bins.regular] = False
    return untested


def with_cautious_woe(model: BinnedModel) -> BinnedModel:
    return replace(model, features=tuple(cautious_woe(model, feature) for feature in model.features))


def cautious_woe(model: BinnedModel, feature: Feature) -> Feature:
    """Makes each thin bin no safer than neutral, and no riskier than the feature's worst well-filled bin."""
    safety = model.sign * np.array(feature.woe)
    untested = untested_bins(feature)
    bounded = np.where(untested, safety.clip(safety[~untested].min(initial=0), 0), safety)
    if feature.squares is not None:
        bounded = _within_own_rows(Binary.cast(model.totals), feature, bounded)
    return feature.with_woe(tuple((model.sign * bounded + 0.0).tolist()))


def _within_own_rows(totals: Binary, feature: Feature, safety: Floats) -> Floats:
    """Pads a bin of one class by half a row of its own stratum, which may weigh far above the mean."""
    classes = np.array(feature.classes)
    lacking = (classes == 0).any(axis=0) & (feature.counts > 0)
    lacking[list(feature.hand_set_woe)] = False
    padded = classes + HALF_ROW * unit_weights(classes, feature.class_squares)
    with np.errstate(divide="ignore", invalid="ignore"):
        own = np.log(padded[0] / padded[1] * totals.events / totals.non_events)
    return np.where(lacking, safety.clip(np.minimum(own, 0), np.maximum(own, 0)), safety)


def cautious_log_odds(feature: Feature, log_odds: Floats) -> Floats:
    """Bounds free log-odds as WOE is bounded, since a learnt penalty does not hold such bins."""
    log_odds = _credible_log_odds(feature, log_odds)
    untested = untested_free_bins(feature)
    trusted = ~untested & (feature.counts > 0)
    if not untested.any() or not trusted.any():
        return log_odds
    # The thin bins have pulled the centre their way, which must not leave them ahead of the rest.
    neutral = max(float(np.average(log_odds[trusted], weights=feature.counts[trusted])), 0)
    return np.where(untested, log_odds.clip(neutral, log_odds[trusted].max(initial=neutral)), log_odds)


def cautious_gaps(model: BinnedModel, feature: Feature, link: Link) -> Floats:
    """Returns each bin's mean less the overall one, on the scale of the link. NaN if the bin fails the job.

    Rows at the overall mean are added to a thin bin. With even one, a mean of 0 or 1 has finite log-odds.
    """
    overall = model.totals.mean
    rows = feature.counts / model.totals.mean_weight if feature.squares is None else feature.evidence
    added = np.where(untested_bins(feature), THIN_ROWS, 1 if link == "logistic" else 0)
    gaps = np.array(model.applied(feature), np.float64) - overall
    gaps *= rows / np.maximum(rows + added, 1e-300)
    if link == "identity":
        return gaps
    means = overall + gaps
    return np.where(gaps == 0, 0.0, np.log(means / (1 - means)) - logit(overall))


def points_of_means(model: BinnedModel, link: Link, estimates: Sequence[Estimate]) -> tuple[ByEntry, ...]:
    """Returns the points of a continuous target's card: each coefficient times its `cautious_gaps`."""
    points = []
    for feature, estimate in zip(model.features, estimates, strict=True):
        by_bin = estimate.coefficient * cautious_gaps(model, feature, link) + 0.0
        points.append(tuple(None if math.isnan(one) else one for one in by_bin.tolist()))
    return tuple(points)


# Groups of many small levels


def _credible_woe(feature: Feature) -> Floats | None:
    """Returns each group's credible WOE, of the default sign, if some group's own is too far beyond it."""
    levels = np.array([len(group) for group in feature.bins.groups])
    if feature.ordered or not 1 < len(levels) < levels.sum() or not any(feature.rows[: len(levels)]):
        return None
    totals = Binary.of(sum(feature.non_events), sum(feature.events), sum(feature.rows))
    counted = weight_of_evidence(*feature.classes, totals, feature.shrinkage)[: len(levels)]
    rates = _credible_rates(feature, levels, totals.events / totals.weight)
    credible = np.log((1 - rates) / rates * totals.events / totals.non_events).round(10)
    return credible if (np.abs(counted) - np.abs(credible)).max() > TOLERANCE else None


def _credible_rates(feature: Feature, levels: Floats, overall: float) -> Floats:
    """Applies Bühlmann's credibility: the smaller a group's levels, the nearer it is to the overall rate."""
    rows = effective_rows(feature.classes, feature.class_squares, overall)[: len(levels)]
    gaps = np.nan_to_num(feature.event_rates[: len(levels)] - overall)
    chi_squared = rows @ gaps**2 / (overall * (1 - overall))
    # Each level adds about 1 to the chi-squared by chance.
    signal = max(chi_squared / levels.sum() - 1, _LEAST_SIGNAL)
    rows_for_half_credit = rows.sum() / levels.sum() / signal
    return overall + gaps * rows / (rows + levels * rows_for_half_credit)


def with_credible_woe(model: BinnedModel) -> BinnedModel:
    """Discounts the WOE of lucky groups of levels. Values that were set by hand stay."""
    features = []
    for feature in model.features:
        credible = _credible_woe(feature)
        if credible is None:
            features.append(feature)
            continue
        by_bin = dict(enumerate((model.sign * credible + 0.0).tolist())) | feature.hand_set_woe
        features.append(feature.with_woe(tuple(by_bin.get(i, woe) for i, woe in enumerate(feature.woe))))
    return replace(model, features=tuple(features))


def _credible_log_odds(feature: Feature, log_odds: Floats) -> Floats:
    """Makes no group's free log-odds safer than the safest credible WOE."""
    credible = _credible_woe(feature)
    if credible is None:
        return log_odds
    is_free_group = np.arange(len(log_odds)) < len(credible)
    is_free_group[list(feature.hand_set_points)] = False
    return np.where(is_free_group, log_odds.clip(-credible.max()), log_odds)


def credible_slopes(features: Sequence[Feature], coefficients: Floats) -> dict[int, float]:
    """Returns by term the slopes to hold at 1, as the rows that chose groups would undo the discount."""
    return {
        term: math.copysign(1, coefficients[term])
        for term, feature in enumerate(features, 1)
        if abs(coefficients[term]) > 1 and _credible_woe(feature) is not None
    }


# Coefficients that overreach


def overreach(log_odds: Floats, own: Floats, found: Floats, expected: Floats, row_weights: Floats) -> Floats:
    """Returns by bin how far `log_odds` go beyond both its `own` and what other features leave to explain.

    `found` and `expected` have a row for the non-events and one for the events. As in a WOE, half a row
    stands in for a class that a bin lacks.
    """
    least = np.maximum(found, HALF_ROW * row_weights[:, None])
    too_few = np.log(least / np.maximum(expected, 1e-300))
    unsupported = np.where(log_odds > 0, too_few[0], too_few[1])
    return np.minimum(np.abs(log_odds) - np.abs(own), unsupported).clip(0) * found.any(axis=0)


def supported_slope(slope: float, values: Floats, beyond: Floats) -> float:
    """Returns the coefficient that takes back each overreach of more than the tolerance."""
    excess = beyond[beyond > TOLERANCE] / np.abs(values[beyond > TOLERANCE])
    return round(math.copysign(abs(slope) - excess.max(), slope), 6)


# What the reader is told


def held_findings(held: Collection[str]) -> Iterator[Finding]:
    if held:
        text = (
            f"The coefficient of {listing(held)} is held back, as the best fit would give a bin far more "
            "than its own rows support."
        )
        yield Finding("coefficient_held_back", Severity.WARNING, text, action="Check its smallest bins.")


def caution_notes(model: BinnedModel, counted: BinnedModel, free: Collection[str]) -> Iterator[str]:
    """Says what a card does where training had little to go on. `counted` has the WOE before any caution."""
    complete = [feature for feature in model.features if _never_missing(feature)]
    for empty_bin, treatment in WHEN_EMPTY.items():
        if names := [feature.name for feature in complete if feature.empty_bin == empty_bin]:
            yield f"Training had no missing values of {listing(names, 5)}, so one will be {treatment}."
    for feature in model.features:
        name = feature.name
        if _credible_woe(feature) is not None:
            yield f"The points of {name!r} are discounted for the luck in grouping its small levels."
        untested = untested_bins(feature)
        if name in free:
            bounded = untested_free_bins(feature)
        else:
            bounded = untested & np.not_equal(feature.woe, counted.feature(name).woe)
        if bounded.any():
            bins = _some_labels(feature, bounded)
            yield f"Few rows are behind {bins} of {name!r}, so the points there are neutral or cautious."
        if (untested & ~bounded).any():
            bins = _some_labels(feature, untested & ~bounded)
            yield f"Few rows are behind the points for {bins} of {name!r}."


def _never_missing(feature: Feature) -> bool:
    index = feature.bins.missing
    return not feature.rows[index] and index not in feature.hand_set_woe | feature.hand_set_points


def _some_labels(feature: Feature, bins: Flags) -> str:
    labels = [feature.bins.bins[index].label for index in np.flatnonzero(bins)]
    return listing([one if len(one) <= _LONGEST_LABEL else one[:_LONGEST_LABEL] + "…" for one in labels], 3)
