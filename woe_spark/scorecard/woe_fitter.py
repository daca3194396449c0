"""The card that gives each feature one coefficient: on its WOE, or on its means for a continuous target."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from woe_spark.binning.bins import bin_column
from woe_spark.binning.kinds import Continuous
from woe_spark.binning.model import BinnedModel, Feature, HandSet
from woe_spark.errors import DataError, NoFeatures, listing
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Floats
from woe_spark.settings import ScorecardSettings

from .card import Card, Estimate, Link, logit
from .caution import caution_notes, cautious_gaps, credible_slopes, held_findings
from .fitter import Fitted, Fitter, Shortlist, card_of_means, scaled_card
from .joint.curves import Curves
from .joint.tables import Tables, with_other_hand_set
from .regression import (
    Likelihood,
    LikelihoodSums,
    LinearSums,
    Regression,
    Separation,
    correlation_of,
    packed_woe,
    regress,
    require_independent,
    supported_slopes,
)
from .selection import MeanSelection, Selection
from .slices import Slices

_CONSTANT = 1e-14
_STRAY_SHARE = 0.01


class WoeFitter(Fitter):
    """Keeps the bins. Pairs and hand-set values are fitted around the card by the penalised regression."""

    def keeps(self, hand_set: HandSet) -> bool:
        return bool(hand_set.points)

    def fit(self, shortlist: Shortlist, rows: Scannable, settings: ScorecardSettings) -> Fitted:
        model = shortlist.model
        selection = shortlist.selection
        if not model.kind.has_events:
            on_means = _OnMeans(model, rows, selection)
            return Fitted(on_means.card(on_means.select_and_regress()))

        on_woe = _OnWoe(_without_hand_set_points(model), rows, selection, settings)
        regression = on_woe.select_and_regress()
        card = on_woe.card(regression)
        card = replace(card, notes=tuple(caution_notes(card.model, shortlist.counted, ())))
        features = model.only(card.model.names).features
        if not settings.pairs and not any(one.hand_set.woe or one.hand_set.points for one in features):
            return Fitted(card)

        slices = [Slices.given(one, shortlist.bin_settings.rules(one.name).trend) for one in features]
        curves = Curves.around(card, regression.held, slices, rows, settings)
        curves.add_pairs(settings, shortlist)
        tables = Tables(curves, settings)
        if not curves.pairs and not any(one.hand_set.points for one in features):
            return tables.costed(card)
        fitted = tables.costed(tables.card(card.findings, shortlist.counted))
        return replace(fitted, before_pairs=card if curves.pairs else None)


def _without_hand_set_points(model: BinnedModel) -> BinnedModel:
    features = (with_other_hand_set(model, one, replace(one.hand_set, points=())) for one in model.features)
    return replace(model, features=tuple(features))


@dataclass
class _Stepwise(ABC):
    """Selection and regression in turn, until selection drops nothing more."""

    model: BinnedModel
    rows: Scannable
    selection: Selection | None
    # Why no feature can have a coefficient.
    nothing_left: ClassVar[str]

    @property
    @abstractmethod
    def first_intercept(self) -> float:
        """The intercept that fits the model's own rows while every coefficient is 0."""

    @abstractmethod
    def sums(self, names: Sequence[str], coefficients: Floats) -> LikelihoodSums:
        """Returns the aggregation of one pass for these features."""

    @abstractmethod
    def support(self, names: Sequence[str], coefficients: Floats) -> Mapping[int, float]:
        """Returns by term the most that the rows support of each coefficient that goes beyond it."""

    @abstractmethod
    def set_aside(self, found: Separation, among: Sequence[str]) -> str:
        """Names the feature to go on without when a fit diverges, or raises."""

    def one_pass(self, names: Sequence[str], coefficients: Floats) -> Likelihood:
        return self.rows.result_of(self.sums(names, coefficients))

    def start(self, names: Sequence[str]) -> Floats:
        return np.append(self.first_intercept, np.zeros(len(names)))

    @cached_property
    def first_pass(self) -> Likelihood:
        """The sums at the start for all features. They hold the sandwich's middle, for the score tests."""
        return self.one_pass(self.model.names, self.start(self.model.names))

    def at_start(self, names: Sequence[str]) -> Likelihood:
        term = {name: position for position, name in enumerate(self.model.names, 1)}
        return self.first_pass.only([0, *(term[name] for name in names)])

    def correlation(self, names: Sequence[str]) -> Floats:
        return correlation_of(self.at_start(names).feature_covariance)

    def select_and_regress(self) -> Regression:
        """Fits the features that selection leaves. Constant ones are passed over, whatever the selection."""
        selection = self.selection
        spreads = np.diag(self.first_pass.feature_covariance)
        names = [name for name, spread in zip(self.model.names, spreads, strict=True) if spread > _CONSTANT]
        if selection and names:
            selection.against_chance(names, self.at_start(names).score_tests)
            names = selection.remaining(names)
            selection.overlapping(names, self.correlation(names))
            names = selection.remaining(names)
        while names:
            require_independent(names, self.correlation(names))
            try:
                fit = regress(names, self.start(names), self.one_pass, self.support, self.at_start(names))
            except Separation as found:
                names.remove(self.set_aside(found, names))
                continue
            return self._backward(fit, selection) if selection else fit
        raise NoFeatures(f"{self.nothing_left} Add other features.")

    def _backward(self, fit: Regression, selection: Selection) -> Regression:
        """Drops all that it can from one information matrix in each round. The refit only confirms it."""
        tried = len(fit.names)
        while (smaller := selection.backward(fit, tried)) is not fit:
            names = selection.remaining(smaller.names)
            try:
                fit = regress(names, smaller.coefficients, self.one_pass, self.support)
            except Separation:
                # Fewer features cannot separate, so the updated coefficients were too poor a start.
                fit = regress(names, self.start(names), self.one_pass, self.support)
        return fit

    @property
    def selected(self) -> BinnedModel:
        return self.model.only(self.selection.remaining(self.model.names)) if self.selection else self.model

    def findings(self, fit: Regression, expected_sign: int, values: str, constant: str) -> Iterator[Finding]:
        """Reports what is odd about the fit. `constant` says why some features have no coefficient."""
        yield from held_findings(fit.held)
        names = self.selected.names
        if unfitted := [name for name in names if name not in fit.names]:
            text = constant.format(listing(unfitted))
            yield Finding("constant_feature", Severity.WARNING, text, action="Leave it out.")
        if self.selection:
            yield from self.selection.findings
        slopes = zip(names, fit.slopes(names), strict=True)
        if against := [name for name, slope in slopes if expected_sign * slope.coefficient < 0]:
            text = f"The coefficient of {listing(against)} points against its {values}."
            action = "Leave it out, unless its effect beside the other features can be explained."
            yield Finding("coefficient_reversed", Severity.WARNING, text, action=action)


@dataclass
class _OnWoe(_Stepwise):
    """The logistic regression of an event on each feature's WOE."""

    settings: ScorecardSettings
    # The event rate of the rows, which need not be those that the model was fitted on.
    sample_rate: float = field(init=False)
    robust: bool = field(init=False, default=True)
    nothing_left = "Each feature's WOE is constant or separates the classes perfectly."

    def __post_init__(self) -> None:
        first = self.first_pass
        self.robust = self.settings.standard_errors == "robust" or first.has_unequal_weights
        # At the start, the intercept's gradient is the events less those that the model's rate expects.
        guess = self.model.totals.mean
        self.sample_rate = float(guess + first.gradient[0] * guess * (1 - guess) / first.information[0, 0])
        if not 1e-12 < self.sample_rate < 1 - 1e-12:
            raise DataError("The table holds only one of the model's two classes. A regression needs both.")

    @property
    def first_intercept(self) -> float:
        return logit(self.model.totals.mean)

    def sums(self, names: Sequence[str], coefficients: Floats) -> LikelihoodSums:
        return LikelihoodSums(self.model.target, packed_woe(self.model, names), coefficients, self.robust)

    def support(self, names: Sequence[str], coefficients: Floats) -> Mapping[int, float]:
        held = credible_slopes(list(map(self.model.feature, names)), coefficients)
        return held or supported_slopes((self.rows, self.sums(names, coefficients)))

    def set_aside(self, found: Separation, among: Sequence[str]) -> str:
        if alone := [name for name in among if _separates_alone(self.model.feature(name))]:
            found = Separation(alone[0])
        if self.selection:
            if name := self.selection.separating(found.features):
                return name
        elif len(found.features) == 1 and _has_stray_rows(self.model.feature(found.features[0])):
            return found.features[0]
        raise found from None

    def card(self, fit: Regression) -> Card:
        model = self.selected
        constant = (
            "The WOE of {} is constant, or differs only in a few rows of one class. "
            "No coefficient can be estimated, so it is 0."
        )
        findings = self.findings(fit, -model.sign, "WOE", constant)
        intercept = fit.estimates()[0]
        card = scaled_card(
            model, intercept, fit.slopes(model.names), self.sample_rate, self.settings, findings
        )
        return replace(card, standard_errors="model" if fit.gradient_variance is None else "robust")


def _separates_alone(feature: Feature) -> bool:
    """Whether some WOE has only events on one side of it, and only non-events on the other."""
    of_non_events, of_events = (np.array(feature.woe)[counts > 0] for counts in feature.classes)
    return bool(of_non_events.min() >= of_events.max() or of_non_events.max() <= of_events.min())


def _has_stray_rows(feature: Feature) -> bool:
    """Whether its bins of one class hold so few rows that they are no sign of a leak."""
    one_class = (np.array(feature.classes) == 0).any(axis=0)
    return bool(0 < np.array(feature.rows)[one_class].sum() < _STRAY_SHARE * sum(feature.rows))


@dataclass
class _OnMeans(_Stepwise):
    """The linear regression or fractional logit of an amount on each feature's bin means."""

    nothing_left = "No feature's bins differ in their mean."

    @property
    def link(self) -> Link:
        return "logistic" if self.model.totals.link == "logistic" else "identity"

    @property
    def spread(self) -> float:
        """The unit of a linear regression's outcome, which keeps its sums near 1."""
        return math.sqrt(self.model.totals.variance) if self.link == "identity" else 1

    @property
    def first_intercept(self) -> float:
        return 0 if self.link == "identity" else logit(self.model.totals.mean)

    @cached_property
    def _values(self) -> dict[str, Floats]:
        values = {}
        for feature in self.model.features:
            gaps = np.nan_to_num(cautious_gaps(self.model, feature, self.link))
            values[feature.name] = gaps[feature.bins.bin_of_part] / self.spread
        return values

    def sums(self, names: Sequence[str], coefficients: Floats) -> LikelihoodSums:
        target = self.model.target
        values = {bin_column(name): self._values[name] for name in names}
        if self.link == "logistic":
            return LikelihoodSums(target, values, coefficients, robust=True)
        return LinearSums(target, values, coefficients, True, mean=self.model.totals.mean, spread=self.spread)

    def support(self, names: Sequence[str], coefficients: Floats) -> Mapping[int, float]:
        if self.link == "identity":
            # Under least squares a bin pulls back harder the further it is taken.
            return {}
        return supported_slopes((self.rows, self.sums(names, coefficients)))

    def set_aside(self, found: Separation, among: Sequence[str]) -> str:
        if self.selection and (name := self.selection.separating(found.features)):
            return name
        subject = "it" if len(found.features) == 1 else "their sum"
        raise DataError(
            f"The regression on {listing(found.features)} does not converge: {subject} "
            f"{MeanSelection.separates}. Check for leakage, and use fewer features or fewer bins."
        ) from None

    def card(self, fit: Regression) -> Card:
        model = self.selected
        totals = Continuous.cast(model.totals)
        intercept = fit.estimates()[0]
        constant = "Every bin of {} has the same mean, so its coefficient is 0."
        findings = list(self.findings(fit, 1, "means", constant))
        if self.link == "identity":
            error = self.spread * fit.errors[0].round(10).item()
            intercept = Estimate(totals.mean + self.spread * intercept.coefficient, error, None)
            findings += _nearly_a_rate(totals)
        return card_of_means(model, self.link, intercept, fit.slopes(model.names), findings)


def _nearly_a_rate(totals: Continuous) -> Iterator[Finding]:
    if 0 < totals.mean < 1 and totals.variance < 0.5 and totals.lowest > -1:
        text = (
            f"The target runs from {totals.lowest:g} to {totals.highest:g}, so the table is linear, and may "
            "predict beyond that range."
        )
        action = "For a fractional logit, cap the target at 0 and 1."
        yield Finding("rate_beyond_its_range", Severity.WARNING, text, action=action)
