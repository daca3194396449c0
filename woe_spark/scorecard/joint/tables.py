"""From curves on the slices to a card's tables, around any values that are set by hand."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from woe_spark.binning.bins import holding_bins
from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import BinnedModel, Feature, HandSet
from woe_spark.binning.woe import weight_of_evidence
from woe_spark.errors import SettingsError
from woe_spark.findings import Finding
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Floats, Integers
from woe_spark.scorecard.card import Card, Estimate, FreeLogOdds, HandSetValue
from woe_spark.scorecard.caution import (
    TOLERANCE,
    caution_notes,
    cautious_log_odds,
    cautious_woe,
    held_findings,
    overreach,
    supported_slope,
    untested_free_bins,
    woe_of,
)
from woe_spark.scorecard.fitter import Fitted, correction_for, gini_costs, scaled_card, scaling_of
from woe_spark.scorecard.passes import BinTallies, PairEntries
from woe_spark.scorecard.regression import p_value
from woe_spark.scorecard.slices import to_bins
from woe_spark.scorecard.terms import Axis, Pair, Term
from woe_spark.settings import ScorecardSettings

from .curves import Curves
from .penalised import PenalisedFit, Prior
from .shapes import group_means, shaped

_SWEEPS = 4
# In units of chi-squared: a hundredth of a standard error.
_CONVERGED = 1e-4
_FURTHEST_LOG_ODDS = 20
# By table and bin, the log-odds of hand-set points. They include the table's share of the intercept.
_FixedLogOdds = Mapping[int, Mapping[int, float]]


def with_other_hand_set(model: BinnedModel, feature: Feature, hand_set: HandSet) -> Feature:
    """Replaces a feature's hand-set values. A WOE that is no longer set is as counted again."""
    if hand_set == feature.hand_set:
        return feature
    counted = weight_of_evidence(*feature.classes, Binary.cast(model.totals), feature.shrinkage)
    counted = (model.sign * counted + 0.0).tolist()
    woe = tuple(counted[i] if i in feature.hand_set_woe else one for i, one in enumerate(feature.woe))
    return feature.with_woe(woe).with_hand_set(hand_set)


@dataclass(frozen=True, eq=False)
class Tables:
    """Makes cards from finished curves. All have the same bins, and differ in their hand-set values."""

    curves: Curves
    settings: ScorecardSettings

    def card(self, findings: Iterable[Finding], counted: BinnedModel | None = None) -> Card:
        """Returns the card with all its hand-set values. `counted` has its WOE before any caution."""
        card = self._card({}, findings)
        return replace(
            card,
            standard_errors="robust" if self.curves.training.robust else "model",
            notes=tuple(caution_notes(card.model, counted or card.model, card.free)),
        )

    def costed(self, card: Card) -> Fitted:
        """Refits the card without each of its hand-set values, and notes on it what each costs."""
        values = []
        without = []
        for position, feature in enumerate(card.model.features):
            for setting in ("woe", "points"):
                given = getattr(feature.hand_set, setting)
                for label, value in given:
                    rest: Any = tuple(one for one in given if one[0] != label)
                    other = self._card({feature.name: replace(feature.hand_set, **{setting: rest})})
                    fitted = (
                        other.model.features[position].woe if setting == "woe" else other.points[position]
                    )
                    instead = fitted[card.labels[position].index(label)]
                    values.append(HandSetValue(feature.name, setting, label, value, instead, None))
                    without.append(other)
        costs = zip(values, gini_costs(card, without, self._rows), strict=True)
        return Fitted(
            replace(card, overrides=tuple(replace(one, gini_cost=cost) for one, cost in costs)), without
        )

    @cached_property
    def _features(self) -> dict[int, Feature]:
        curves = self.curves
        return {table: curves.binned(table) for table in curves.kept if table not in curves.pairs}

    @property
    def _rows(self) -> Scannable:
        return to_bins(self.curves.features, self._features.values()).applied_to(self.curves.training.rows)

    @cached_property
    def _bins(self) -> dict[int, Integers]:
        """By table, the bin of each slice. A pair's entries stay as they are."""
        curves = self.curves
        bins = {t: holding_bins(curves.features[t].bins, one.bins) for t, one in self._features.items()}
        return bins | {table: np.arange(curves.layout.terms[table].size) for table in curves.pairs}

    def _by_bin(self, table: int, by_slice: Floats) -> Floats:
        return by_slice[np.unique(self._bins[table], return_index=True)[1]]

    @cached_property
    def _pairs(self) -> tuple[Pair, ...]:
        def on_bins(axis: Axis) -> Axis:
            groups = self._by_bin(axis.feature, np.array(axis.groups))
            return Axis(list(self._features).index(axis.feature), tuple(groups.tolist()))

        on_slices = [self.curves.layout.terms[table] for table in self.curves.pairs]
        if not on_slices:
            return ()
        terms = [Term(term.name, tuple(map(on_bins, term.axes))) for term in on_slices]
        features = list(self._features.values())
        names = [one.name for one in features] + [term.name for term in terms]
        if taken := [term.name for term in terms if names.count(term.name) > 1]:
            raise SettingsError(
                f"A pair would be named {taken[0]!r}, as a feature or another pair is. "
                "Rename the column that has ' x ' in its name."
            )
        counter = BinTallies(self.curves.model.target, {term.name: term.size for term in terms})
        tallies = self._rows.derive(PairEntries(features, terms)).result_of(counter)
        pairs = []
        for term in terms:
            rows, non_events, events, *_ = tallies[term.name].T.tolist()
            pairs.append(Pair(term, tuple(map(int, rows)), tuple(non_events), tuple(events)))
        return tuple(pairs)

    def _card(self, changed: Mapping[str, HandSet], findings: Iterable[Finding] = ()) -> Card:
        """Fits the card with these features' hand-set values in place of their own."""
        curves = self.curves
        features = {}
        # A feature with a hand-set WOE has one coefficient on its WOE, also on a joint card.
        on_woe = []
        for table, feature in self._features.items():
            hand_set = changed.get(feature.name, curves.features[table].hand_set)
            features[table] = with_other_hand_set(curves.model, feature, hand_set)
            if curves.on_woe:
                on_woe.append(table)
            elif hand_set.woe:
                on_woe.append(table)
                features[table] = cautious_woe(curves.model, features[table])
        fit, held = self._supported_fit(features, on_woe)
        is_penalised = not curves.on_woe or bool(curves.pairs)

        def estimate(value: float, error: float) -> Estimate:
            p = None if is_penalised else float(f"{p_value(value / error):.7g}")
            return Estimate(round(value, 6) + 0.0, round(error, 6), p)

        def slope(table: int) -> Estimate:
            return Estimate(held[table], None, None) if table in held else estimate(*fit.coefficient(table))

        free = {
            curves.layout.terms[table].name: self._free(table, features.get(table), fit.without_intercept)
            for table in curves.kept
            if table not in on_woe
        }
        intercept = estimate(*fit.intercept)
        if is_penalised:
            # Given the tables, the intercept would seem far more certain than it is.
            intercept = intercept._replace(standard_error=None)
        newly_held = [features[table].name for table in held if features[table].name not in curves.held]
        return scaled_card(
            replace(curves.model, features=tuple(features.values())),
            intercept,
            tuple(slope(table) if table in on_woe else None for table in features),
            curves.training.event_rate,
            self.settings,
            [*findings, *held_findings(newly_held)],
            self._pairs,
            free,
        )

    def _supported_fit(
        self, features: Mapping[int, Feature], on_woe: Sequence[int]
    ) -> tuple[PenalisedFit, dict[int, float]]:
        """Returns the fit in which no bin overreaches, and the coefficients that were held back for it."""
        curves = self.curves
        by_hand = {table: self._log_odds_by_hand(feature) for table, feature in features.items()}
        free = self._shaped({table: one for table, one in features.items() if table not in on_woe}, by_hand)
        held = {table: curves.held[one.name] for table, one in features.items() if one.name in curves.held}
        while True:
            fit = self._fit(features, on_woe, by_hand, free, held)
            free_before = free.copy()
            held_before = held.copy()
            for table in curves.pairs:
                # The features have already had what the rows of a pair's entry show on their own.
                entries = free[curves.layout.spans[table]]
                beyond = self._overreach(table, entries, np.zeros(len(entries)), fit)
                entries -= np.sign(entries) * np.where(beyond > TOLERANCE, beyond, 0)
            for table, feature in features.items():
                span = curves.layout.spans[table]
                woe = woe_of(curves.model, feature)
                values = self._by_bin(table, fit.without_intercept[span])
                is_fitted = np.isin(np.arange(len(woe)), list(by_hand[table]), invert=True)
                beyond = np.where(is_fitted, self._overreach(table, values, woe, fit), 0)
                if beyond.max() <= TOLERANCE:
                    continue
                if table in on_woe:
                    slope = held[table] if table in held else fit.coefficient(table)[0]
                    held[table] = supported_slope(slope, woe, beyond)
                else:
                    # Clipping keeps the trend.
                    supported = (values - np.sign(values) * beyond)[is_fitted]
                    free[span] = free[span].clip(supported.min(), supported.max())
            if held == held_before and np.abs(free - free_before).max() < _CONVERGED:
                return fit, held

    @cached_property
    def _classes(self) -> Floats:
        """The non-events and the events in each entry, which follow from the sums at even odds."""
        layout = self.curves.layout
        even = self.curves.fit.likelihood.one_pass(layout, np.zeros(layout.size), None)
        return np.array([2 * even.curvature - even.residual, 2 * even.curvature + even.residual])

    def _overreach(self, table: int, values: Floats, woe: Floats, fit: PenalisedFit) -> Floats:
        span = self.curves.layout.spans[table]
        in_bin = np.eye(len(values))[self._bins[table]]
        found = self._classes[:, span] @ in_bin
        expected = found + np.outer([1, -1], fit.likelihood.gradient[span] @ in_bin)
        return overreach(values, woe, found, expected, self.curves.training.row_weights)

    def _fit(
        self,
        features: Mapping[int, Feature],
        on_woe: Sequence[int],
        by_hand: _FixedLogOdds,
        free: Floats,
        slopes: Mapping[int, float],
    ) -> PenalisedFit:
        """Fits the intercept and the coefficients on WOE that `slopes` lacks, for the card as it stands."""
        curves = self.curves
        layout = curves.layout
        fixed = free.copy()
        without_intercept = np.ones(layout.size, bool)
        priors = [Prior.nothing(term.size) for term in layout.terms]
        for table in curves.kept:
            span = layout.spans[table]
            bins = self._bins[table]
            without_intercept[span] = False
            if table in on_woe:
                woe = woe_of(curves.model, features[table])[bins]
                fixed[span] = slopes.get(table, 0) * woe
                if table not in slopes:
                    priors[table] = Prior.proportional(woe)
            for index, log_odds in by_hand.get(table, {}).items():
                fixed[span][bins == index] = log_odds
                without_intercept[span][bins == index] = True
        # Binning moves single slices far, but hardly changes the curvature of the intercept alone.
        likelihood = curves.fit.likelihood.copy(keeps_information=not on_woe and not any(by_hand.values()))
        fit = PenalisedFit(likelihood, priors, fixed, without_intercept, len(curves.kept))
        fit.converge(_CONVERGED)
        return fit

    def _log_odds_by_hand(self, feature: Feature) -> dict[int, float]:
        scaling = scaling_of(self.settings)
        correction = correction_for(self.settings, self.curves.training.event_rate)
        zero = scaling.neutral(correction, len(self.curves.kept))
        log_odds = {i: (zero - points) / scaling.factor for i, points in feature.hand_set_points.items()}
        for index, points in feature.hand_set_points.items():
            given = f"overrides.{feature.name}.points holds {points:g}"
            if scaling.whole_points and points != round(points):
                raise SettingsError(f"{given}. Give whole points, or set scorecard.whole_points = false.")
            if abs(log_odds[index]) > _FURTHEST_LOG_ODDS:
                raise SettingsError(f"{given}, but a bin of this card has about {zero:.0f}. Stay nearer.")
        return log_odds

    def _shaped(self, features: Mapping[int, Feature], by_hand: _FixedLogOdds) -> Floats:
        """Returns the log-odds by slice, less the intercept, that fit the bins and are nearest the curves."""
        curves = self.curves
        spans = curves.layout.spans
        smooth = curves.fit.without_intercept
        for table, shrinkage in curves.shrinkage.items():
            smooth[spans[table]] *= 1 - shrinkage
        share = curves.fit.intercept[0] / len(curves.kept)
        binned = smooth.copy()
        for table, own in by_hand.items():
            for index, value in own.items():
                binned[spans[table]][self._bins[table] == index] = value - share
        for table in (curves.pairs if curves.on_woe else curves.kept) * _SWEEPS:
            binned[spans[table]] = self._reshaped(table, binned, smooth, list(by_hand.get(table, ())))
        # Last, so that no other table makes up for it.
        for table, feature in features.items():
            by_bin = cautious_log_odds(feature, self._by_bin(table, binned[spans[table]]))
            binned[spans[table]] = by_bin[self._bins[table]]
        return binned

    def _reshaped(self, table: int, binned: Floats, smooth: Floats, by_hand: Sequence[int]) -> Floats:
        """Returns one table's log-odds by slice, which make up for how far all `binned` are from `smooth`."""
        likelihood = self.curves.fit.likelihood
        span = self.curves.layout.spans[table]
        bins = self._bins[table]
        feature = self._features.get(table)
        curvature = np.diag(likelihood.information)[span]
        weights = np.bincount(bins, curvature).astype(np.float64)
        values = group_means(bins, binned[span] + likelihood.unexplained(table, binned - smooth), curvature)
        is_set = np.isin(np.arange(len(values)), by_hand)
        is_free = ~is_set & (weights > 0)
        if feature:
            is_free &= np.array(feature.rows) > 0
        if feature and feature.ordered:
            along = np.flatnonzero(is_free[: feature.bins.regular])
            values[along] = shaped(values[along], weights[along], self.curves.features[table].rules.trend)
        if is_free.any():
            # The free bins keep their level. Otherwise they could follow a hand-set bin, and undo it.
            level = group_means(bins, smooth[span], curvature) - values
            values += np.average(level[is_free], weights=weights[is_free])
        takes_worst = feature and feature.empty_bin == "worst" and is_free.any()
        values[~is_free] = values[is_free].max() if takes_worst else 0
        return np.where(is_set, self._by_bin(table, binned[span]), values)[bins]

    def _free(self, table: int, feature: Feature | None, log_odds: Floats) -> FreeLogOdds:
        """Returns a table's log-odds by bin, with the errors and the evidence of its curve."""
        fit = self.curves.fit
        span = self.curves.layout.spans[table]
        values = (self._by_bin(table, log_odds[span]).round(6) + 0.0).tolist()
        weights = np.eye(len(values))[:, self._bins[table]] * np.diag(fit.likelihood.information)[span]
        means = weights / weights.sum(axis=1, keepdims=True).clip(1e-300)
        errors = np.sqrt(np.diag(means @ fit.covariance(table) @ means.T).clip(0)).round(6).tolist()
        if feature:
            for index in [*feature.hand_set_points, *np.flatnonzero(untested_free_bins(feature))]:
                errors[index] = None
            for index, woe in enumerate(self.curves.model.applied(feature)):
                if woe is None and index not in feature.hand_set_points:
                    values[index] = None
        return FreeLogOdds(tuple(values), tuple(one or None for one in errors), round(fit.evidence(table), 3))
