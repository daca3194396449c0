"""Whether a feature tells more than noise would seem to, once its bins are chosen to fit the target."""

import math
from typing import NamedTuple

import numpy as np

from woe_spark.binning.counts import Counts
from woe_spark.binning.kinds import Kind
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.binning.search import SLICES
from woe_spark.binning.woe import ratio
from woe_spark.scans.aggregation import sum_by_code
from woe_spark.scans.arrays import Flags, Floats, Integers

# On noise, the best of m cuts has the tail of a chi-squared with about this times ln(m) more degrees.
_PER_LOG_CUTS = 0.6
# From this many grouped levels, a search moves well over this share of their noise out of the groups.
_LEVELS_TO_TELL = 20
_LEAST_MOVED = 0.25


class Unbinned(NamedTuple):
    """What the fine counts say of a feature's ordinary values. Without those, the most is assumed."""

    values: float = math.inf
    # The chi-squared of a steady rise or fall, which owes nothing to the bins.
    trend: float | None = None
    # The chi-squared between levels that share a group.
    within_groups: float = 0


def unbinned_of(model: BinnedModel, counts: Counts) -> dict[str, Unbinned]:
    """Reads it off the counts, for the features that are binned into ranges or into groups of levels."""
    by_name = {one.name: one for one in counts.features}
    found = {}
    for feature in model.features:
        own = by_name[feature.name]
        bins = feature.bins.unmerged
        if own.histogram is not None and bins.cuts is not None:
            tallies = own.histogram.tallies[bins.assign_numbers(own.histogram.low) < bins.regular]
            trend = _trend_test(tallies, counts.totals) if len(tallies) > 2 else None
            found[feature.name] = Unbinned(len(tallies), trend)
        elif levels := [level for group in bins.groups for level in group if level in own.levels]:
            tallies = np.array([own.levels[level] for level in levels])
            groups = np.array([bins.listed[level] for level in levels])
            found[feature.name] = Unbinned(within_groups=_within_groups(tallies, groups, counts.totals))
    return found


def _within_groups(tallies: Floats, groups: Integers, totals: Kind) -> float:
    """Returns Pearson's chi-squared of the levels about the means of their groups."""
    weights = totals.weights(tallies)
    outcomes = totals.outcome_sums(tallies)
    by_group = sum_by_code(groups, np.column_stack([outcomes, weights]), groups.max() + 1)
    means = ratio(by_group[:, 0], by_group[:, 1])[groups]
    variances = totals.spreads(tallies).sum() * weights / weights.sum()
    return round(float(np.nansum(ratio((outcomes - weights * means) ** 2, variances))), 6)


def _trend_test(tallies: Floats, totals: Kind) -> float:
    """Returns the score test on the values' ranks, with the variance of `Likelihood.score_tests`."""
    weights = totals.weights(tallies)
    outcomes = totals.outcome_sums(tallies)
    spreads = totals.spreads(tallies)
    shares = weights / weights.sum()
    ranks = np.cumsum(shares) - shares / 2 - 0.5
    variance = max(spreads @ ranks**2, spreads.sum() * shares @ ranks**2)
    return round(float((outcomes @ ranks) ** 2 / variance), 6) if variance > 0 else 0


def freedom_of(feature: Feature, unbinned: Unbinned) -> float:
    """Returns the degrees of freedom in a feature's WOE or means: its bins, and the search for them."""
    return int(np.count_nonzero(feature.rows)) - 1 + searched_freedom(feature, unbinned)


def searched_freedom(feature: Feature, unbinned: Unbinned) -> float:
    """Returns the degrees of freedom that went into choosing the bins.

    It ignores who chose them, since bins that are set by hand were usually drawn from the same outcomes.
    """
    bins = feature.bins
    levels = sum(map(len, bins.groups))
    if bins.cuts is None and not feature.ordered:
        return _grouping_freedom(levels - bins.regular, unbinned.within_groups)
    values = levels or unbinned.values
    if not 1 < bins.regular < values:
        return 0
    # The search tries a cut between each two slices, or each two values if those are fewer.
    return min(_PER_LOG_CUTS * math.log(min(values - 1, SLICES)), values - bins.regular)


def _grouping_freedom(grouped: int, within_groups: float) -> float:
    """Charges one for each level that was grouped, unless the groups were plainly chosen on other rows."""
    if grouped < _LEVELS_TO_TELL:
        return grouped
    # Noise adds about 1 to the chi-squared for each level. A search on these rows moves it between groups.
    moved = 1 - within_groups / grouped
    return grouped * float(np.clip(moved / _LEAST_MOVED, 0, 1))


def chance_of(feature: Feature, chi_squared: float, unbinned: Unbinned) -> float:
    """Returns the lesser p-value of the bins' `chi_squared` and of the trend, allowing for trying both."""
    from scipy.special import chdtrc

    chances = [chdtrc(max(freedom_of(feature, unbinned), 1), round(chi_squared, 6))]
    if unbinned.trend is not None:
        chances.append(chdtrc(1, unbinned.trend))
    return min(float(min(chances)) * len(chances), 1)


def discoveries(p_values: Floats, tried: int, false_share: float) -> Flags:
    """Flags the p-values that pass, of which at most `false_share` is expected to be noise.

    This is the step-down of Gavrilov, Benjamini and Sarkar. The best has to stand out among all that were
    tried, and the bar eases as more pass it.
    """
    ordered = np.sort(p_values)
    ranks = np.arange(1, len(ordered) + 1)
    bars = false_share * ranks / (tried + 1 - ranks * (1 - false_share))
    passing = ordered[np.logical_and.accumulate(ordered <= bars)]
    return p_values <= passing.max(initial=-1)
