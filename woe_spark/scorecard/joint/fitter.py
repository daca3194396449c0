"""The joint card: which features it starts from, and the order of its steps."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from woe_spark.binning.counts import Counts
from woe_spark.binning.feature import hand_set_in
from woe_spark.binning.model import BinnedModel, HandSet
from woe_spark.errors import SettingsError
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Floats
from woe_spark.scorecard.card import logit
from woe_spark.scorecard.caution import with_cautious_woe, woe_of
from woe_spark.scorecard.fitter import Fitted, Fitter, Shortlist, empty_card
from woe_spark.scorecard.regression import Likelihood, LikelihoodSums, correlation_of, packed_woe
from woe_spark.scorecard.selection import Selection, freedom_of
from woe_spark.scorecard.slices import Slices, to_bins
from woe_spark.settings import FitSettings, ScorecardSettings, SelectionSettings

from .curves import Curves, are_few, require_few
from .sums import TrainingRows
from .tables import Tables

# Each feature gets about this many slices, or half as many when there are many features.
_SLICES = 32
_MANY_FEATURES = 60
_START_PASSES = 3
# The limits that judge a feature by its own WOE, at the values that pass everything.
_OPEN_LIMITS = {"min_iv": 0.0, "max_correlation": 1.0, "max_vif": np.inf}


class JointFitter(Fitter):
    """Fits a smooth curve over each feature's slices, all at once, and then cuts the curves into bins."""

    finds_bins = True

    def settings_for_bins(self, settings: FitSettings) -> FitSettings:
        """Leaves out the hand-set WOE and points, which name bins that have yet to be found."""
        unset: dict[str, dict[str, float]] = {"woe": {}, "points": {}}
        overrides = {name: one.model_copy(update=unset) for name, one in settings.overrides.items()}
        return settings.model_copy(update={"overrides": overrides})

    def slices(self, model: BinnedModel, counts: Counts | None, settings: FitSettings) -> Sequence[Slices]:
        if counts is None:
            return [Slices.given(feature, settings.rules(feature.name).trend) for feature in model.features]
        by_name = {one.name: one for one in counts.features}
        for_bins = self.settings_for_bins(settings)
        each = _SLICES if len(model.features) <= _MANY_FEATURES else _SLICES // 2
        return [
            replace(
                Slices.of(model, by_name[name], for_bins, each), hand_set=hand_set_in(settings.rules(name))
            )
            for name in model.names
        ]

    def keeps(self, hand_set: HandSet) -> bool:
        return bool(hand_set.points or hand_set.woe)

    def limits(self, limits: SelectionSettings) -> SelectionSettings:
        unset = {key: value for key, value in _OPEN_LIMITS.items() if key not in limits.model_fields_set}
        return limits.model_copy(update=unset)

    def fit(self, shortlist: Shortlist, rows: Scannable, settings: ScorecardSettings) -> Fitted:
        selection = shortlist.selection
        training = TrainingRows.of(rows, shortlist.model.target, settings.standard_errors == "robust")
        features, start = _starting_point(shortlist, training)
        curves = Curves.of(shortlist.model, features, training, start)
        keep = [i for i, one in enumerate(features) if not selection or one.name in selection.limits.keep]
        if selection:
            curves.select(keep, selection.limits.max_features, selection.tried)
        curves.converge()
        curves = _with_bins_and_pairs(curves, keep, settings, shortlist)
        findings = _close_selection(curves, selection) if selection else []
        if not curves.kept:
            cause = "No feature adds more than noise would."
            return Fitted(empty_card(shortlist.model, training.event_rate, settings, cause))
        tables = Tables(curves, settings)
        return tables.costed(tables.card(findings))


def _with_bins_and_pairs(
    curves: Curves, keep: Collection[int], settings: ScorecardSettings, shortlist: Shortlist
) -> Curves:
    """If the hand-set bins are those that the fit finds anyway, the card is the same as without them."""
    if any(one.drawn for one in curves.features):
        undrawn = curves.copy()
        # The fit's own bins may leave a named pair nothing to work on.
        with suppress(SettingsError):
            undrawn.find_bins(keep)
            undrawn.add_pairs(settings, shortlist)
            if undrawn.are_as_drawn:
                undrawn.follow_drawn()
                return undrawn
    curves.follow_drawn()
    curves.find_bins(keep)
    curves.add_pairs(settings, shortlist)
    return curves


def _close_selection(curves: Curves, selection: Selection) -> list[Finding]:
    """Notes why features left, and reports a limit that was set in vain."""
    for table, why in curves.left.items():
        if table not in curves.kept:
            selection.drop(curves.features[table].name, why.step, why.figure, why.reason)
    if "max_p_value" not in selection.limits.model_fields_set:
        return []
    text = "selection.max_p_value does not apply to the joint card, whose penalised points have no p-values."
    return [Finding("setting_unused", Severity.NOTE, text)]


def _starting_point(shortlist: Shortlist, training: TrainingRows) -> tuple[list[Slices], Floats]:
    """Returns the features to fit, and for their slices the log-odds of a rough regression on their WOE."""
    features = list(shortlist.slices)
    model = with_cautious_woe(replace(shortlist.model, features=tuple(one.alone for one in features)))
    rows = to_bins(features, model.features).applied_to(training.rows)

    def one_pass(names: Sequence[str], coefficients: Floats) -> Likelihood:
        return rows.result_of(LikelihoodSums(model.target, packed_woe(model, names), coefficients))

    coefficients = np.append(logit(training.event_rate), np.zeros(len(features)))
    sums = one_pass(model.names, coefficients)
    if shortlist.selection:
        chosen = _screened(features, sums, shortlist.selection)
        terms = [0, *(1 + i for i in chosen)]
        features = [features[i] for i in chosen]
        coefficients = coefficients[terms]
        sums = sums.only(terms)
    require_few(features)
    # A ridge and a short step are enough to survive twins and perfect predictors.
    ridge = np.append(1e-6, np.ones(len(features)))
    for done in range(_START_PASSES):
        if done:
            sums = one_pass([one.name for one in features], coefficients)
        step = np.linalg.solve(sums.information + np.diag(ridge), sums.gradient - ridge * coefficients)
        coefficients = coefficients + step / max(np.abs(step).max(), 1)
    slopes = zip(coefficients[1:], features, strict=True)
    start = np.concatenate([slope * woe_of(model, one.alone)[one.own_bins] for slope, one in slopes])
    # Rounded, so that the order in which tasks were summed does not show.
    return features, (start + coefficients[0] / len(features)).round(3)


def _screened(features: Sequence[Slices], sums: Likelihood, selection: Selection) -> list[int]:
    """Returns the positions of as many features as can be fitted, chosen by their WOE."""
    names = [one.name for one in features]
    covariance = sums.feature_covariance
    if selection.limits.max_correlation < 1 or math.isfinite(selection.limits.max_vif):
        varying = np.flatnonzero(np.diag(covariance) > 1e-14)
        selection.overlapping(
            [names[i] for i in varying], correlation_of(covariance[np.ix_(varying, varying)])
        )
    standing = [names.index(name) for name in selection.remaining(names)]
    if are_few([features[i] for i in standing]):
        return standing
    kept = [i for i in standing if names[i] in selection.limits.keep]
    chosen: list[int] = []
    for i, gain in _forward(sums, features, standing, kept):
        if i in kept or are_few([features[j] for j in (*chosen, i)]):
            chosen.append(i)
        else:
            reason = f"its WOE adds too little (net chi-squared {gain:.1f}) to be among the features fitted"
            selection.drop(names[i], "screening", gain, reason)
    return sorted(chosen or standing)


def _forward(
    sums: Likelihood, features: Sequence[Slices], among: Sequence[int], first: Collection[int]
) -> Iterator[tuple[int, float]]:
    """Yields each feature in the order of forward selection, with its chi-squared less Akaike's charge.

    Without the charge, noise whose bins were fitted to the outcome would take the places of real features.
    """
    charges = 2 * np.array([freedom_of(one.alone, one.unbinned) for one in features])
    # The search leaves a gentle slope uncut, so its WOE shows nothing of it. A slope has one degree.
    trends = np.array([(one.unbinned.trend or 0) - 2 if one.alone.is_uncut else -np.inf for one in features])
    total = sums.information[0, 0]
    information = sums.feature_covariance * total
    gradient = sums.gradient[1:] - sums.information[0, 1:] * sums.gradient[0] / total
    waiting = list(among)
    while waiting:
        spread = np.diag(information).clip(0) + 1
        gains = np.maximum(gradient**2 / spread - charges, trends).round(5)
        best = max(waiting, key=lambda i: (i in first, gains[i]))
        waiting.remove(best)
        yield best, float(gains[best])
        pull = information[best] / spread[best]
        gradient = gradient - pull * gradient[best]
        information = information - np.outer(pull, information[best])
