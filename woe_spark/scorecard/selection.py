"""Which features enter the card, and the step and figure that dropped each of the others."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from woe_spark.binning.counts import Counts
from woe_spark.binning.kinds import Kind
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.binning.search import SLICES
from woe_spark.binning.woe import ratio
from woe_spark.errors import NothingSelected, SettingsError, listing, suggestion
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import sum_by_code
from woe_spark.scans.batch import Flags, Floats, Integers

from .card import Dropped
from .regression import Regression, p_value

if TYPE_CHECKING:
    from woe_spark.settings import SelectionSettings

MIN_VARIANCE_EXPLAINED = 0.001
MAX_CANDIDATES = 1_000
# The share of the features that may be expected to be noise, as a multiple of `max_p_value`.
_FALSE_SHARE = 2
# The bar for a feature's p-value among the others tightens once fewer than one in this many are left.
_FEW_ADD = 4
# On noise, the best of m cuts has the tail of a chi-squared with about this times ln(m) more degrees.
_PER_LOG_CUTS = 0.6
# From this many grouped levels, a search moves well over this share of their noise out of the groups.
_LEVELS_TO_TELL = 20
_LEAST_MOVED = 0.25


@dataclass
class Selection(ABC):
    """Applies the steps in turn. A feature in `keep` passes them all."""

    model: BinnedModel
    limits: SelectionSettings
    # Each feature's PSI from train to holdout, where there is a holdout.
    psi: Mapping[str, float]
    unbinned: Mapping[str, Unbinned]
    dropped: dict[str, Dropped] = field(default_factory=dict, init=False)
    findings: list[Finding] = field(default_factory=list, init=False)

    # What the coefficients multiply, and what a feature does whose coefficient has no finite estimate.
    regressor: ClassVar[str]
    separates: ClassVar[str]

    @property
    @abstractmethod
    def expected_sign(self) -> int:
        """The sign of a coefficient that points the way that its feature does alone."""

    @abstractmethod
    def weakness(self, feature: Feature) -> Dropped | None:
        """Says why the feature tells too little on its own, if it does."""

    def strength(self, name: str) -> float:
        return self.model.strength(self.model.feature(name))

    def __post_init__(self) -> None:
        keep = self.limits.keep
        if absent := [name for name in keep if name not in self.model.names]:
            hint = suggestion(absent[0], self.model.names) or " Remove it."
            raise SettingsError(f"selection.keep names {listing(absent)}, not a feature.{hint}")
        if both := sorted(set(keep) & set(self.limits.drop)):
            raise SettingsError(f"{listing(both)} is in selection.keep and selection.drop. Keep one.")
        if len(keep) > (self.limits.max_features or len(keep)):
            raise SettingsError("selection.keep lists more features than selection.max_features. Raise it.")

    @property
    def tried(self) -> int:
        """How many features had a chance, however early they were dropped."""
        return max(len(set(self.model.names) - set(self.limits.drop)), 1)

    def remaining(self, names: Sequence[str]) -> list[str]:
        left = [name for name in names if name not in self.dropped]
        if not left:
            steps = ", ".join(sorted({why.step for why in self.dropped.values()}))
            error = NothingSelected(
                f"Selection dropped every feature (steps: {steps}). Add rows or features that tell more, "
                "name some in selection.keep, or loosen the [selection] limits."
            )
            error.dropped = self.dropped
            raise error
        return left

    def drop(self, name: str, step: str, figure: float | None, reason: str, by: str | None = None) -> None:
        """Notes the first step that drops a feature, unless it has to be kept."""
        if name not in self.limits.keep:
            self.dropped.setdefault(name, Dropped(step, figure and float(f"{figure:.7g}"), reason, by))

    def one_by_one(self) -> None:
        """Takes the steps that judge each feature alone, and so need no pass over the rows."""
        limits = self.limits
        for feature in self.model.features:
            name = feature.name
            missing = feature.missing_share
            psi = self.psi.get(name, 0)
            if name in limits.drop:
                self.drop(name, "drop", None, "listed in selection.drop")
            if feature.stored:
                self.drop(name, "levels", feature.bins.stored_levels, "too many levels for a card")
            if why := self.weakness(feature):
                self.drop(name, why.step, why.figure, why.reason)
            if missing > limits.max_missing_share:
                reason = f"{missing:.1%} missing, over {limits.max_missing_share:.0%}"
                self.drop(name, "missing", missing, reason)
            if psi > limits.max_psi:
                self.drop(name, "psi", psi, f"PSI {psi:.3f} on the holdout, over {limits.max_psi:g}")
        standing = [name for name in self.model.names if name not in self.dropped]
        standing.sort(key=lambda name: (name not in limits.keep, -self.strength(name)))
        for name in standing[MAX_CANDIDATES:]:
            self.drop(name, "screening", None, f"not among the {MAX_CANDIDATES:,} strongest features")

    def against_chance(self, names: Sequence[str], chi_squared: Floats) -> None:
        """Drops the features that tell no more alone than the best bins of that many columns of noise."""
        features = {one.name: one for one in self.model.features}
        tests = zip(names, chi_squared.tolist(), strict=True)
        p_values = np.array(
            [chance_of(features[name], figure, self.unbinned.get(name, Unbinned())) for name, figure in tests]
        )
        false_share = _FALSE_SHARE * self.limits.max_p_value
        if false_share >= 1:
            return
        for i in np.flatnonzero(~discoveries(p_values, self.tried, false_share)).tolist():
            reason = (
                f"could be chance: p-value {p_values[i]:.2g} once the choice of its bins is allowed for, "
                f"among {self.tried:,} feature(s) tried"
            )
            self.drop(names[i], "chance", p_values[i], reason)

    def overlapping(self, names: Sequence[str], correlation: Floats) -> None:
        """Drops the weaker of two correlated features, and then the highest VIF until all are low."""
        strengths = list(map(self.strength, names))
        correlation = correlation.round(10)
        standing: list[int] = []
        order = sorted(
            range(len(names)), key=lambda i: (names[i] not in self.limits.keep, -strengths[i], names[i])
        )
        for i in order:
            twin = max(standing, key=lambda j: abs(correlation[i, j]), default=None)
            if twin is not None and abs(correlation[i, twin]) > self.limits.max_correlation:
                reason = f"correlation {correlation[i, twin]:.2f} with {names[twin]!r}"
                self.drop(names[i], "correlation", correlation[i, twin], reason, by=names[twin])
            if names[i] not in self.dropped:
                standing.append(i)
        while standing:
            among = correlation[np.ix_(standing, standing)] + 1e-9 * np.eye(len(standing))
            vifs = np.diag(np.linalg.inv(among))
            free = [k for k, i in enumerate(standing) if names[i] not in self.limits.keep]
            # Ties go against the weaker feature, which stands later.
            worst = max(free, key=lambda k: (float(f"{vifs[k]:.5g}"), k), default=None)
            if worst is None or vifs[worst] <= self.limits.max_vif:
                return
            reason = f"VIF {vifs[worst]:.3g} is above {self.limits.max_vif:g}"
            self.drop(names[standing.pop(worst)], "vif", vifs[worst], reason)

    def separating(self, names: Sequence[str]) -> str | None:
        """Drops and names the weakest of the features that separate together, unless all have to be kept."""
        free = [name for name in names if name not in self.limits.keep]
        if not free:
            return None
        name = min(free, key=self.strength)
        others = [other for other in names if other != name]
        subject = f"with {listing(others, 3)}, it" if others else "it"
        reason = f"{subject} {self.separates}"
        self.drop(name, "separation", None, reason)
        action = None if others else "Check for leakage."
        text = f"Left out {name!r}: {reason}."
        self.findings.append(Finding("feature_separates", Severity.WARNING, text, action=action))
        return name

    def backward(self, fit: Regression, tried: int, one_at_a_time: bool = False) -> Regression:
        """Drops the weakest of `tried` features in turn, updating the fit from its information matrix."""
        before = dict(self.dropped)
        smaller = fit
        while name := self._drop_weakest(smaller, tried):
            smaller = smaller.without(name)
            if one_at_a_time:
                break
        if smaller.names or one_at_a_time:
            return smaller
        # Near separation the update is too rough to be trusted so far.
        self.dropped = before
        return self.backward(fit, tried, one_at_a_time=True)

    def _drop_weakest(self, fit: Regression, tried: int) -> str | None:
        support = self.expected_sign * fit.z[1:]
        free = [i for i, name in enumerate(fit.names) if name not in self.limits.keep]
        if not free:
            return None
        i = min(free, key=lambda i: support[i])
        name = fit.names[i]
        p = p_value(support[i])
        limits = self.limits
        # Benjamini and Hochberg's bar again, for when few of many features add anything to the others.
        bar = limits.max_p_value * min(_FEW_ADD * len(fit.names) / tried, 1)
        if support[i] < 0:
            coefficient = fit.coefficients[1 + i]
            reason = f"coefficient {coefficient:.3f} points against its {self.regressor}"
            self.drop(name, "sign", coefficient, reason)
        elif p > bar:
            self.drop(name, "p_value", p, f"p-value {p:.3f} is above {bar:.3g}")
        elif len(fit.names) > (limits.max_features or len(fit.names)):
            self.drop(name, "max_features", support[i], f"weakest (z {support[i]:.1f}) beyond the cap")
        return name if name in self.dropped else None


@dataclass
class WoeSelection(Selection):
    """Judges a feature by its information value."""

    # The features whose IV is not as counted, since their thin bins were made cautious.
    cautious: Collection[str] = ()
    # A feature that has one bin on its own may still add something to a joint card.
    needs_iv: bool = True

    regressor = "WOE"
    separates = "separates some events from non-events perfectly"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.limits.min_variance_explained is not None:
            raise SettingsError("selection.min_variance_explained is for a continuous target. Use min_iv.")

    @property
    def expected_sign(self) -> int:
        return -self.model.sign

    def weakness(self, feature: Feature) -> Dropped | None:
        iv = self.model.strength(feature)
        lacks_iv = iv == 0 and self.needs_iv
        if iv >= self.limits.min_iv and not lacks_iv:
            return None
        if feature.is_uncut:
            return Dropped("iv", iv, "no cut was accepted, as none beats chance within the limits on bins")
        reason = "its IV is 0" if lacks_iv else f"IV {iv:.4f} is below {self.limits.min_iv:g}"
        if feature.name in self.cautious:
            reason += ", once bins of few rows are discounted"
        return Dropped("iv", iv, reason)


@dataclass
class MeanSelection(Selection):
    """Judges a feature by the variance of a continuous target that it explains."""

    regressor = "means"
    separates = "predicts some targets of 0 or 1 perfectly"

    def __post_init__(self) -> None:
        super().__post_init__()
        if "min_iv" in self.limits.model_fields_set:
            raise SettingsError(
                "selection.min_iv does not apply to a continuous target. "
                "Use selection.min_variance_explained."
            )

    @property
    def expected_sign(self) -> int:
        return 1

    def weakness(self, feature: Feature) -> Dropped | None:
        share = round(self.model.strength(feature), 10)
        least = self.limits.min_variance_explained
        if least is None:
            least = MIN_VARIANCE_EXPLAINED
        if not share:
            return Dropped("variance", share, "it explains none of the variance")
        if share < least:
            return Dropped("variance", share, f"it explains {share:.2%} of the variance, below {least:.2%}")
        return None


# Whether a feature tells more than noise would seem to, once its bins are chosen to fit the target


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
