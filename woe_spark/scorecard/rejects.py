"""Reject inference refits a card's coefficients for all applicants. Its bins, WOE and features stay.

A pair or a jointly fitted feature has no coefficient, so its log-odds are multiplied by one that starts at 1.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.binning.bins import PROBABILITY, SCORE, bin_column
from woe_spark.binning.kinds.kind import Outcomes
from woe_spark.binning.target import Labelled, UsedRows
from woe_spark.binning.woe import gini_and_ks
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Scannable, sum_by_code
from woe_spark.scans.batch import Batch, Floats, Integers, numbers

from .card import Card, Estimate
from .caution import credible_slopes, untested_bins
from .distribution import ScoreCounter, ScoreDistribution
from .fitter import stretched, with_points
from .passes import CardScores, EntryWeights, PairEntries
from .regression import Likelihood, LikelihoodSums, Regression, packed_woe, regress, supported_slopes
from .tables import coefficient_rows
from .terms import Pair

if TYPE_CHECKING:
    from woe_spark.settings import RejectSettings, Settings

_MANY_REJECTS = 0.01
# Scores are counted to a tenth of a point, with this allowance.
_ROUNDING = 1e-7
# Log-odds that span less give a regression nothing to multiply.
_FLAT = 1e-4


def check_inference(settings: Settings) -> None:
    """Refuses the settings that reject inference cannot be combined with."""
    if settings.rejects is None:
        return
    if any(one.points for one in settings.overrides.values()):
        raise SettingsError("[rejects] refits whole features, and cannot keep hand-set points. Remove one.")
    if settings.scorecard.population_event_rate:
        raise SettingsError(
            "[rejects] and scorecard.population_event_rate both set the card's event rate. "
            "Undo oversampling with target.weight instead."
        )


def _assumption(settings: RejectSettings) -> str:
    factor = f"{settings.odds_factor:g} times"
    return {
        "fuzzy": f"a reject has {factor} the odds of the event that the accepts' card gives it",
        "parcelling": f"the rejects of a score band have {factor} the event rate of its accepts",
        "reweighting": "the rejects of a score band would have done as its accepts did",
    }[settings.method]


# The passes, which read the scores of the accepts' card


@dataclass(frozen=True, eq=False)
class _Bands:
    """Weights by band of the score, the riskiest first. Each band has accepts, and tied scores share one."""

    lowest: Floats
    accepts: Floats
    events: Floats
    rejects: Floats
    # Those who score below every accept are apart, as no accept is like them.
    rejects_below: float

    @classmethod
    def of(cls, accepts: ScoreDistribution, rejects: ScoreDistribution, most: int) -> _Bands:
        weights = accepts.sums.weights
        middles = np.round((np.cumsum(weights) - weights / 2) / weights.sum() * most, 9)
        starts = np.flatnonzero(np.diff(np.floor(middles), prepend=-1))
        lowest = accepts.scores[starts]
        bands = np.searchsorted(lowest, rejects.scores, "right")
        declined = sum_by_code(bands, rejects.sums.weights, len(starts) + 1)
        events = np.add.reduceat(accepts.sums.events, starts)
        return cls(lowest, np.add.reduceat(weights, starts), events, declined[1:], float(declined[0]))

    def index(self, batch: Batch) -> Integers:
        return np.searchsorted(self.lowest[1:], numbers(batch[SCORE]) + _ROUNDING, "right")

    def event_rates(self, factor: float = 1) -> Floats:
        return np.minimum(factor * self.events / self.accepts, 1)

    @property
    def inverse_acceptance(self) -> Floats:
        return 1 + self.rejects / self.accepts


@dataclass(frozen=True, eq=False)
class _AcceptSums(LikelihoodSums):
    """Sums that are not rescaled, so that they add. With `bands`, each accept stands for rejects too."""

    bands: _Bands | None = field(default=None, kw_only=True)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, SCORE] if self.bands else super().columns

    def observations(self, batch: Batch) -> tuple[Batch, Outcomes, Floats]:
        rows, outcomes, y = super().observations(batch)
        if self.bands is None:
            return rows, outcomes, y
        factors = self.bands.inverse_acceptance[self.bands.index(rows)]
        weights = factors if outcomes.weights is None else factors * outcomes.weights
        return rows, replace(outcomes, weights=weights), y

    def finish(self, state: Likelihood) -> Likelihood:
        return state


@dataclass(frozen=True, eq=False)
class _RejectSums(LikelihoodSums):
    """Takes a reject as a fraction of an event: by its band's event rate, or without `bands` its own odds."""

    factor: float = field(kw_only=True)
    bands: _Bands | None = field(default=None, kw_only=True)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, SCORE if self.bands else PROBABILITY]

    def observations(self, batch: Batch) -> tuple[Batch, Outcomes, Floats]:
        if self.bands:
            y = self.bands.event_rates(self.factor)[self.bands.index(batch)]
        else:
            chances = numbers(batch[PROBABILITY])
            y = self.factor * chances / (1 - chances + self.factor * chances)
        return batch, Labelled.read(batch, self.target).outcomes, y

    def finish(self, state: Likelihood) -> Likelihood:
        return state


# The results


@dataclass(frozen=True)
class BandRow:
    lowest_score: float
    accepts: float
    event_rate: float
    rejects: float
    # With parcelling, the rejects' event rate.
    inferred_event_rate: float | None
    # With re-weighting, what multiplies each accept's weight.
    weight: float | None


@dataclass(frozen=True)
class CardFigures:
    """What a card's points achieve on the held-out accepts."""

    gini: float | None
    expected_event_rate: float
    event_rate: float


@dataclass(frozen=True)
class CoefficientChange:
    feature: str
    accepts_only: float
    with_rejects: float


@dataclass(frozen=True)
class PointsChange:
    feature: str
    bin: str
    accepts_only: float | None
    with_rejects: float | None


@dataclass(frozen=True)
class RejectSummary:
    """The card with and without reject inference, as `metrics.json` and the report give it."""

    method: str
    assumption: str
    # Sums of weights, in training.
    accepts: float
    rejects: float
    accepts_event_rate: float
    rejects_event_rate: float
    # The share of the training rejects that reach the cut-off, if there is one.
    rejects_approved: float | None
    accepts_only: CardFigures
    with_rejects: CardFigures
    coefficients: tuple[CoefficientChange, ...]
    points: tuple[PointsChange, ...]
    bands: tuple[BandRow, ...]


@dataclass(frozen=True)
class RejectInference:
    """A card that was refitted for all applicants, with the packed rejects and their `EntryWeights`."""

    card: Card
    accepts_card: Card
    settings: RejectSettings
    rejects: Scannable
    reject_weights: list[Floats]
    rejects_event_rate: float
    bands: _Bands

    def summary(self, card: Card, holdout: Scannable) -> RejectSummary:
        """Compares the accepts' card with `card`, which is the refitted one with its cut-off."""
        before = self.accepts_card
        approved = None
        if card.cutoff is not None:
            scores = self.rejects.derive(CardScores(card)).result_of(ScoreCounter(card.model.target))
            approved = scores.approval_rate(card.cutoff)
        coefficients = zip(coefficient_rows(before), coefficient_rows(card), strict=True)
        points = [
            PointsChange(term.name, label, old, new)
            for term, *by_entry in zip(card.terms, card.labels, before.points, card.points, strict=True)
            for label, old, new in zip(*by_entry, strict=True)
        ]
        return RejectSummary(
            method=self.settings.method,
            assumption=_assumption(self.settings),
            accepts=float(self.bands.accepts.sum()),
            rejects=float(self.bands.rejects.sum() + self.bands.rejects_below),
            accepts_event_rate=float(self.bands.events.sum() / self.bands.accepts.sum()),
            rejects_event_rate=self.rejects_event_rate,
            rejects_approved=approved,
            accepts_only=_figures(before, holdout),
            with_rejects=_figures(card, holdout),
            coefficients=tuple(
                CoefficientChange(old.feature, old.coefficient, new.coefficient) for old, new in coefficients
            ),
            points=tuple(points),
            bands=tuple(self._band_rows()),
        )

    def _band_rows(self) -> Iterator[BandRow]:
        bands = self.bands
        if self.settings.method == "fuzzy":
            return
        is_parcelled = self.settings.method == "parcelling"
        rejects = bands.rejects.copy()
        if is_parcelled:
            rejects[0] += bands.rejects_below
        rates = bands.event_rates()
        inferred = bands.event_rates(self.settings.odds_factor)
        for i, lowest in enumerate(bands.lowest.tolist()):
            yield BandRow(
                lowest,
                float(bands.accepts[i]),
                float(rates[i]),
                float(rejects[i]),
                inferred_event_rate=float(inferred[i]) if is_parcelled else None,
                weight=None if is_parcelled else float(bands.inverse_acceptance[i]),
            )


def _figures(card: Card, rows: Scannable) -> CardFigures:
    sums = rows.derive(CardScores(card)).result_of(ScoreCounter(card.model.target)).labelled().scored().sums
    gini = gini_and_ks(sums.non_events, sums.events)[0] if sums.has_both_classes else None
    weight = sums.labelled_weights.sum()
    return CardFigures(gini, float(sums.expected.sum() / weight), float(sums.events.sum() / weight))


# The inference


def infer(card: Card, accepts: Scannable, rejects: Scannable, settings: RejectSettings) -> RejectInference:
    """Refits the accepts' card on the packed training rows of both."""
    if any(feature.hand_set.points for feature in card.model.features):
        raise SettingsError("[rejects] cannot keep the hand-set points of the given bins. Remove one.")
    target = card.model.target
    scores = CardScores(card, fails_on_refusal=True)
    pairs = PairEntries(card.model.features, [pair.term for pair in card.pairs])
    scored_accepts = accepts.derive(UsedRows(target), scores, pairs)
    scored_rejects = rejects.derive(scores, pairs)
    of_rejects, reject_weights = scored_rejects.aggregate([ScoreCounter(target), EntryWeights(card)])
    if not of_rejects.sums.weights.any():
        raise DataError(
            "Every training row that rejects.filter matches has a weight of 0. Check the weights."
        )
    bands = _Bands.of(scored_accepts.result_of(ScoreCounter(target)), of_rejects, settings.bands)
    fit, inferred_rate = _refit(card, scored_accepts, scored_rejects, bands, settings)
    refitted = _with_coefficients(card, fit, settings)
    findings = (
        *card.findings,
        *_findings(card, fit, bands, of_rejects, settings),
        *_unlike_accepts(card, reject_weights),
    )
    refitted = replace(refitted, findings=findings)
    return RejectInference(refitted, card, settings, rejects, reject_weights, round(inferred_rate, 10), bands)


def _regressors(card: Card) -> tuple[dict[str, float], dict[str, Floats]]:
    """Returns by term the coefficient to start from, and by packed column the values that it multiplies."""
    estimates = [*card.estimates, *(None for _ in card.pairs)]
    start = {}
    values: dict[str, Floats] = {}
    for table, estimate, effects in zip(card.tables, estimates, card.effects, strict=True):
        log_odds = np.nan_to_num(np.array(effects, float))
        if estimate and (estimate.standard_error or estimate.coefficient):
            start[table.name] = estimate.coefficient
            values |= packed_woe(card.model, [table.name])
        elif not estimate and np.ptp(log_odds[table.counts > 0]) > _FLAT:
            entries = slice(None) if isinstance(table, Pair) else table.bins.bin_of_part
            start[table.name] = 1.0
            values[bin_column(table.name)] = log_odds[entries]
    return start, values


def _refit(
    card: Card, accepts: Scannable, rejects: Scannable, bands: _Bands, settings: RejectSettings
) -> tuple[Regression, float]:
    """Returns the fit, and the event rate that it takes the rejects to have."""
    model = card.model
    fitted, values = _regressors(card)
    start = np.array([card.intercept.coefficient, *fitted.values()])
    by_band = None if settings.method == "fuzzy" else bands
    inferred = _RejectSums(model.target, values, start, factor=settings.odds_factor, bands=by_band)
    # A penalised card is not at the accepts' own optimum. The penalty balances their gradient and goes on
    # doing so, or else the refit would undo it even where the rejects change nothing.
    penalty = np.zeros(len(start))
    if card.free:
        penalty = accepts.result_of(_AcceptSums(model.target, values, start)).gradient

    def parts(coefficients: Floats) -> list[tuple[Scannable, LikelihoodSums]]:
        if settings.method == "reweighting":
            return [(accepts, _AcceptSums(model.target, values, coefficients, robust=True, bands=bands))]
        of_accepts = _AcceptSums(model.target, values, coefficients)
        return [(accepts, of_accepts), (rejects, replace(inferred, coefficients=coefficients))]

    def one_pass(_: Sequence[str], coefficients: Floats) -> Likelihood:
        first, *others = (rows.result_of(sums) for rows, sums in parts(coefficients))
        total = sum(others, first)
        penalised = total.log_likelihood - float(penalty @ (coefficients - start))
        total = replace(total, log_likelihood=penalised, gradient=total.gradient - penalty)
        return total.with_mean_weight_one()

    def support(names: Sequence[str], coefficients: Floats) -> dict[int, float]:
        held = credible_slopes(model.only(names).features, coefficients)
        return held or supported_slopes(*parts(coefficients))

    if settings.method == "reweighting":
        with np.errstate(invalid="ignore"):
            rate = bands.rejects @ bands.event_rates() / bands.rejects.sum()
    else:
        # At log-odds of 0, the intercept's gradient is the events less half the weight.
        even = rejects.result_of(replace(inferred, values={}, coefficients=np.zeros(1)))
        rate = 0.5 + even.gradient[0] / even.weight
    return regress(list(fitted), start, one_pass, support), float(rate)


def _with_coefficients(card: Card, fit: Regression, settings: RejectSettings) -> Card:
    """Keeps the accepts' standard errors, as inferred outcomes are no evidence.

    Re-weighting infers none, so it has errors of its own, unless a penalty would make them wrong.
    """
    has_own_errors = settings.method == "reweighting" and not card.free

    def updated(before: Estimate, after: Estimate) -> Estimate:
        return after if has_own_errors else before._replace(coefficient=after.coefficient)

    intercept, *slopes = fit.estimates()
    by_name = dict(zip(fit.names, slopes, strict=True))
    estimates = zip(card.model.names, card.estimates, strict=True)
    free = {
        name: stretched(own, by_name[name].coefficient) for name, own in card.free.items() if name in by_name
    }
    note = f"The points include reject inference, which assumes that {_assumption(settings)}."
    card = replace(
        card,
        intercept=updated(card.intercept, intercept),
        estimates=tuple(one and updated(one, by_name.get(name, one)) for name, one in estimates),
        free={**card.free, **free},
        notes=(*card.notes, note),
        standard_errors="robust" if has_own_errors else card.standard_errors,
    )
    return with_points(card)


def _findings(
    card: Card, fit: Regression, bands: _Bands, rejects: ScoreDistribution, settings: RejectSettings
) -> Iterator[Finding]:
    share = bands.rejects_below / rejects.sums.weights.sum()
    if share > _MANY_REJECTS:
        fate = (
            "Re-weighting leaves them out"
            if settings.method == "reweighting"
            else "Their risk is extrapolated"
        )
        text = f"{share:.0%} of the rejects score below every accept, so no outcome speaks for them. {fate}."
        action = "Do not rely on the probabilities of the lowest scores."
        yield Finding("rejects_below_accepts", Severity.WARNING, text, action=action)
    if rejects.sums.events.any():
        text = "Some rejects are labelled as events. A reject's label is not used."
        yield Finding("rejects_labelled", Severity.WARNING, text, action="Check rejects.filter.")
    before, _ = _regressors(card)
    for name, now in zip(fit.names, fit.coefficients[1:], strict=True):
        if now * before[name] < 0:
            text = f"Reject inference reverses the coefficient of {name!r}."
            action = "Leave it out, or assume less of the rejects."
            yield Finding("rejects_reverse_coefficient", Severity.WARNING, text, action=action)


def _unlike_accepts(card: Card, rejects_by_bin: Sequence[Floats]) -> Iterator[Finding]:
    """Reports the bins that a policy rule leaves to the rejects, as no coefficient can move a WOE of 0."""
    for feature, labels, rejects in zip(card.model.features, card.labels, rejects_by_bin, strict=False):
        unknown = np.flatnonzero(((feature.counts == 0) | untested_bins(feature)) & (rejects > 0))
        share = rejects[unknown].sum() / rejects.sum()
        if share > _MANY_REJECTS:
            text = (
                f"{share:.0%} of the rejects are in {listing([labels[i] for i in unknown], 3)} of "
                f"{feature.name!r}, which few or no accepts fill. Inference cannot find their risk there."
            )
            action = "Keep the rule that declined them, or set that WOE by hand."
            yield Finding("rejects_in_thin_bins", Severity.WARNING, text, action=action)
