"""From curves on the cells to a card's tables, around any values that are set by hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from woe_spark.binning.model import Feature, HandSet
from woe_spark.errors import SettingsError
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scorecard.build import correction_for, scale, scaling_of
from woe_spark.scorecard.card import Card, Dropped, Estimate, FreeLogOdds
from woe_spark.scorecard.regression import p_value
from woe_spark.scorecard.support import TOLERANCE, held_warnings, overreach, supported_slope
from woe_spark.scorecard.terms import Axis, Pair, Term
from woe_spark.scorecard.thin_bins import cautious_log_odds, cautious_woe, untested_free_bins
from woe_spark.settings import ScorecardSettings

from .cells import woe_of
from .fit import Curves, group_means
from .judgement import rejudged
from .packing import as_bins, containing_bins
from .passes import PairCounter, TrainingRows
from .priors import Prior
from .regression import PenalisedFit
from .shapes import shaped

_SWEEPS = 4
# In units of chi-squared: a hundredth of a standard error.
_CONVERGED = 1e-4
_FURTHEST_LOG_ODDS = 20
# By table and bin: log-odds that include the table's share of the intercept.
_HandSet = Mapping[int, Mapping[int, float]]


@dataclass(frozen=True, eq=False)
class Tables:
    curves: Curves
    training: TrainingRows
    settings: ScorecardSettings
    dropped: dict[str, Dropped]

    @cached_property
    def features(self) -> dict[int, Feature]:
        return {
            table: self.curves.binned(table) for table in self.curves.kept if table not in self.curves.pairs
        }

    @cached_property
    def _bins(self) -> dict[int, Integers]:
        """By table, the bin of each cell. A pair's entries stay as they are."""
        cells, terms = self.curves.features, self.curves.layout.terms
        bins = {table: containing_bins(cells[table].bins, one.bins) for table, one in self.features.items()}
        return bins | {table: np.arange(terms[table].size) for table in self.curves.pairs}

    @cached_property
    def _pairs(self) -> tuple[Pair, ...]:
        def on_bins(axis: Axis) -> Axis:
            groups = self._by_bin(axis.feature, np.array(axis.groups))
            return Axis(list(self.features).index(axis.feature), tuple(groups.tolist()))

        terms = [self.curves.layout.terms[table] for table in self.curves.pairs]
        features, target = list(self.features.values()), self.training.target
        names = [one.name for one in features] + [term.name for term in terms]
        if taken := [term.name for term in terms if names.count(term.name) > 1]:
            raise SettingsError(
                f"A pair would be named {taken[0]!r}, as a feature or another pair is. "
                "Rename the column that has ' x ' in its name."
            )
        counters = [PairCounter(target, features, Term(t.name, tuple(map(on_bins, t.axes)))) for t in terms]
        rows = as_bins(self.training.rows, self.curves.features, features)
        return tuple(rows.aggregate(counters)) if counters else ()

    def _by_bin(self, table: int, by_cell: Floats) -> Floats:
        return by_cell[np.unique(self._bins[table], return_index=True)[1]]

    def card(self, judgements: Mapping[str, HandSet], warnings: Sequence[str] = ()) -> Card:
        """A feature with a hand-set WOE has one coefficient on its WOE, whatever the method."""
        curves = self.curves
        features = {i: rejudged(curves.model, one, judgements[one.name]) for i, one in self.features.items()}
        on_woe = [i for i, one in features.items() if i in curves.plain or one.judgement.woe]
        features |= {i: cautious_woe(curves.model, features[i]) for i in on_woe if i not in curves.plain}
        fit, held = self._supported_fit(features, on_woe)
        log_odds, is_penalised = fit.without_intercept, len(on_woe) < len(curves.kept) or not curves.plain

        def estimate(value: float, error: float) -> Estimate:
            p = None if is_penalised else float(f"{p_value(value / error):.7g}")
            return Estimate(round(value, 6) + 0.0, round(error, 6), p)

        def slope(table: int) -> Estimate:
            return Estimate(held[table], None, None) if table in held else estimate(*fit.coefficient(table))

        free = {
            curves.layout.terms[table].name: self._free(table, features.get(table), log_odds)
            for table in curves.kept
            if table not in on_woe
        }
        # Given the tables, the intercept would seem far more certain than it is.
        intercept = estimate(*fit.intercept)
        intercept = intercept._replace(standard_error=None) if is_penalised else intercept
        return scale(
            replace(curves.model, features=tuple(features.values())),
            intercept,
            tuple(slope(table) if table in on_woe else None for table in features),
            self.training.event_rate,
            self.settings,
            self.dropped,
            [
                *warnings,
                *curves.card_warnings,
                *held_warnings([features[t].name for t in held if features[t].name not in curves.held]),
            ],
            self._pairs,
            free,
        )

    def _supported_fit(
        self, features: Mapping[int, Feature], on_woe: Sequence[int]
    ) -> tuple[PenalisedFit, dict[int, float]]:
        """The fit in which no bin overreaches, and the coefficients that had to be held back for it."""
        hand_set = {table: self._hand_set(feature) for table, feature in features.items()}
        free = self._shaped({t: one for t, one in features.items() if t not in on_woe}, hand_set)
        held = {t: self.curves.held[one.name] for t, one in features.items() if one.name in self.curves.held}
        while True:
            fit = self._fit(features, on_woe, hand_set, free, held)
            before = free.copy(), held.copy()
            for table in self.curves.pairs:
                # The features have already had what the rows of a pair's cell show on their own.
                cells = free[self.curves.layout.spans[table]]
                beyond = self._overreach(table, cells, np.zeros(len(cells)), fit)
                cells -= np.sign(cells) * beyond * (beyond > TOLERANCE)
            for table, feature in features.items():
                span, woe = self.curves.layout.spans[table], woe_of(self.curves.model, feature)
                values = self._by_bin(table, fit.without_intercept[span])
                fitted = np.isin(np.arange(len(woe)), list(hand_set[table]), invert=True)
                beyond = self._overreach(table, values, woe, fit) * fitted
                if beyond.max() <= TOLERANCE:
                    continue
                if table in on_woe:
                    slope = held[table] if table in held else fit.coefficient(table)[0]
                    held[table] = supported_slope(slope, woe, beyond)
                else:
                    # Clipping keeps the trend.
                    supported = (values - np.sign(values) * beyond)[fitted]
                    free[span] = free[span].clip(supported.min(), supported.max())
            if held == before[1] and np.abs(free - before[0]).max() < _CONVERGED:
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
        return overreach(values, woe, found, expected, self.training.row_weights)

    def _fit(
        self,
        features: Mapping[int, Feature],
        on_woe: Sequence[int],
        hand_set: _HandSet,
        free: Floats,
        slopes: Mapping[int, float],
    ) -> PenalisedFit:
        """The intercept and the coefficients on WOE that `slopes` lacks, for the card as it stands."""
        curves, layout = self.curves, self.curves.layout
        fixed, held = free.copy(), np.ones(layout.size, bool)
        priors = [Prior.nothing(term.size) for term in layout.terms]
        for table in curves.kept:
            span, bins = layout.spans[table], self._bins[table]
            held[span] = False
            if table in on_woe:
                woe = woe_of(curves.model, features[table])[bins]
                fixed[span] = slopes.get(table, 0) * woe
                if table not in slopes:
                    priors[table] = Prior.proportional(woe)
            for index, log_odds in hand_set.get(table, {}).items():
                fixed[span][bins == index], held[span][bins == index] = log_odds, True
        # Binning moves single cells far, but hardly changes the curvature of the intercept alone.
        likelihood = curves.fit.likelihood.copy(keeps_information=not on_woe and not any(hand_set.values()))
        fit = PenalisedFit(likelihood, priors, fixed, held, len(curves.kept))
        fit.converge(_CONVERGED)
        return fit

    def _hand_set(self, feature: Feature) -> dict[int, float]:
        scaling = scaling_of(self.settings)
        zero = scaling.neutral(correction_for(self.settings, self.training.event_rate), len(self.curves.kept))
        log_odds = {i: (zero - points) / scaling.factor for i, points in feature.hand_set_points.items()}
        for index, points in feature.hand_set_points.items():
            given = f"overrides.{feature.name}.points holds {points:g}"
            if scaling.whole_points and points != round(points):
                raise SettingsError(f"{given}. Give whole points, or set scorecard.whole_points = false.")
            if abs(log_odds[index]) > _FURTHEST_LOG_ODDS:
                raise SettingsError(f"{given}, but a bin of this card has about {zero:.0f}. Stay nearer.")
        return log_odds

    def _shaped(self, features: Mapping[int, Feature], hand_set: _HandSet) -> Floats:
        """The log-odds by cell, without the intercept, that are nearest the curves and fit the bins."""
        curves, likelihood = self.curves, self.curves.fit.likelihood
        smooth, curvature = curves.fit.without_intercept, np.diag(likelihood.information)
        for table, shrinkage in curves.shrinkage.items():
            smooth[curves.layout.spans[table]] *= 1 - shrinkage
        share, binned = curves.fit.intercept[0] / len(curves.kept), smooth.copy()
        for table, own in hand_set.items():
            for index, value in own.items():
                binned[curves.layout.spans[table]][self._bins[table] == index] = value - share
        for table in [table for table in curves.kept if table not in curves.plain] * _SWEEPS:
            span, bins, feature = curves.layout.spans[table], self._bins[table], self.features.get(table)
            weights = np.bincount(bins, curvature[span]).astype(np.float64)
            now = self._by_bin(table, binned[span])
            wanted = binned[span] + likelihood.unexplained(table, binned - smooth)
            values = group_means(bins, wanted, curvature[span])
            by_hand = np.isin(np.arange(len(values)), list(hand_set.get(table, ())))
            free = ~by_hand & (weights > 0) & (np.array(feature.rows) > 0 if feature else True)
            if feature and feature.ordered:
                along = np.flatnonzero(free[: feature.bins.regular])
                values[along] = shaped(values[along], weights[along], curves.features[table].rules.trend)
            if free.any():
                # The free bins keep their level. Otherwise they could follow a hand-set bin, and undo it.
                level = group_means(bins, smooth[span], curvature[span]) - values
                values += np.average(level[free], weights=weights[free])
            worst = feature and feature.empty_bin == "worst" and free.any()
            values[~free] = values[free].max() if worst else 0
            binned[span] = np.where(by_hand, now, values)[bins]
        # Last, so that no other table makes up for it.
        for table, feature in features.items():
            span = curves.layout.spans[table]
            binned[span] = cautious_log_odds(feature, self._by_bin(table, binned[span]))[self._bins[table]]
        return binned

    def _free(self, table: int, feature: Feature | None, log_odds: Floats) -> FreeLogOdds:
        fit, span, bins = self.curves.fit, self.curves.layout.spans[table], self._bins[table]
        values = (self._by_bin(table, log_odds[span]).round(6) + 0.0).tolist()
        weights = np.eye(len(values))[:, bins] * np.diag(fit.likelihood.information)[span]
        means = weights / weights.sum(axis=1, keepdims=True).clip(1e-300)
        errors = np.sqrt(np.diag(means @ fit.covariance(table) @ means.T).clip(0)).round(6).tolist()
        if feature:
            for index in [*feature.hand_set_points, *np.flatnonzero(untested_free_bins(feature))]:
                errors[index] = 0
            for index, woe in enumerate(self.curves.model.applied_woe(feature)):
                if woe is None and index not in feature.hand_set_points:
                    values[index] = None
        return FreeLogOdds(tuple(values), tuple(one or None for one in errors), round(fit.evidence(table), 3))
