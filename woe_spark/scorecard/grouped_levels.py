"""Keeps a group of many small levels from earning what only its lucky choice shows.

The search puts the levels that happened to have no events into one bin. That bin has many rows and no
events, though its levels are only somewhat safer than the rest.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from woe_spark.binning.model import Feature, Totals, WoeModel
from woe_spark.binning.woe import weight_of_evidence
from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import effective_rows

# In log-odds. Groups of well-filled levels, and those that were not chosen on these rows, stay within it.
_TOLERANCE = math.log(3)
# Levels are taken to differ by at least this share of what noise alone would show, so that none is flat.
_LEAST_SIGNAL = 0.1


def credible_woe(feature: Feature) -> Floats | None:
    """Each group's WOE of the default sign, if as counted some group's is too far beyond that."""
    levels = np.array([len(group) for group in feature.bins.groups])
    if feature.ordered or not 1 < len(levels) < levels.sum() or not any(feature.rows[: len(levels)]):
        return None
    totals = Totals(sum(feature.non_events), sum(feature.events), sum(feature.rows))
    counted = weight_of_evidence(*feature.classes, totals, feature.shrinkage)[: len(levels)]
    rates = _credible_rates(feature, levels, totals.events / totals.weight)
    credible = np.log((1 - rates) / rates * totals.events / totals.non_events).round(10)
    return credible if (np.abs(counted) - np.abs(credible)).max() > _TOLERANCE else None


def _credible_rates(feature: Feature, levels: Floats, overall: float) -> Floats:
    """Bühlmann's credibility: the smaller a group's levels, the further it is drawn to the overall rate."""
    rows = effective_rows(feature.classes, feature.class_squares, overall)[: len(levels)]
    gaps = np.nan_to_num(feature.event_rates[: len(levels)] - overall)
    chi_squared = rows @ gaps**2 / (overall * (1 - overall))
    # Each level adds about 1 to the chi-squared by chance.
    signal = max(chi_squared / levels.sum() - 1, _LEAST_SIGNAL)
    rows_for_half_credit = rows.sum() / levels.sum() / signal
    return overall + gaps * rows / (rows + levels * rows_for_half_credit)


def with_credible_woe(model: WoeModel) -> WoeModel:
    return replace(model, features=tuple(_discounted(model, feature) for feature in model.features))


def _discounted(model: WoeModel, feature: Feature) -> Feature:
    """With its `credible_woe`, but for the values that were set by hand."""
    if (credible := credible_woe(feature)) is None:
        return feature
    by_bin = dict(enumerate((model.sign * credible + 0.0).tolist())) | feature.hand_set_woe
    return replace(feature, woe=tuple(by_bin.get(i, woe) for i, woe in enumerate(feature.woe)))


def credible_log_odds(feature: Feature, log_odds: Floats) -> Floats:
    """Free log-odds that make no group safer than the safest `credible_woe`."""
    if (credible := credible_woe(feature)) is None:
        return log_odds
    is_free_group = np.arange(len(log_odds)) < len(credible)
    is_free_group[list(feature.hand_set_points)] = False
    return np.where(is_free_group, log_odds.clip(-credible.max()), log_odds)


def credible_slopes(features: Sequence[Feature], coefficients: Floats) -> dict[int, float]:
    """By term, the coefficients to hold at 1, as the rows that chose the groups would undo their discount."""
    return {
        term: math.copysign(1, coefficients[term])
        for term, feature in enumerate(features, 1)
        if abs(coefficients[term]) > 1 and credible_woe(feature) is not None
    }
