"""Which features enter the card, and the step and figure that dropped each of the others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.findings import Finding, Severity
from woe_spark.scans.arrays import Floats

from .card import Dropped
from .chance import Unbinned, chance_of, discoveries
from .regression import Regression, p_value

if TYPE_CHECKING:
    from woe_spark.settings import SelectionSettings

MIN_VARIANCE_EXPLAINED = 0.001
MAX_CANDIDATES = 1_000
# The share of the features that may be expected to be noise, as a multiple of `max_p_value`.
_FALSE_SHARE = 2
# The bar for a feature's p-value among the others tightens once fewer than one in this many are left.
_FEW_ADD = 4

STEPS = (
    "drop",
    "levels",
    "iv",
    "variance",
    "missing",
    "psi",
    "chance",
    "correlation",
    "vif",
    "screening",
    "evidence",
    "separation",
    "sign",
    "p_value",
    "max_features",
)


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
            steps = ", ".join(step for step in STEPS if any(d.step == step for d in self.dropped.values()))
            raise DataError(
                f"Selection dropped every feature (steps: {steps}). Add rows or features that tell more, "
                "name some in selection.keep, or loosen the [selection] limits."
            )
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
