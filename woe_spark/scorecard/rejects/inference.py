"""Refits a card's coefficients for all applicants. Its bins, WOE and features stay those of the accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.binning.target import UsedRows
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.arrays import Floats
from woe_spark.scorecard.build import with_training_scores
from woe_spark.scorecard.card import Card, Estimate
from woe_spark.scorecard.design import CardScores, CellWeights, LikelihoodSums
from woe_spark.scorecard.grouped_levels import credible_slopes
from woe_spark.scorecard.regression import Likelihood, Regression, regress
from woe_spark.scorecard.support import supported_slopes
from woe_spark.scorecard.thin_bins import best_ordinary_points, untested_bins
from woe_spark.scorecard.unseen import with_points
from woe_spark.settings import RejectSettings, Settings
from woe_spark.validation.drift.counter import ScoreCounter, ScoreCounts

from .bands import Bands, weights_of
from .sums import AcceptSums, RejectSums

_MANY_REJECTS = 0.01


@dataclass(frozen=True)
class BandRow:
    lowest_score: float
    accepts: float
    event_rate: float
    rejects: float
    # With parcelling, the rejects' event rate. With re-weighting, what multiplies each accept's weight.
    inferred_event_rate: float | None
    weight: float | None


@dataclass(frozen=True)
class RejectInference:
    card: Card
    accepts_card: Card
    settings: RejectSettings
    # Sums of weights, in training.
    accepts: float
    rejects: float
    accepts_event_rate: float
    # What the assumption makes of the rejects.
    rejects_event_rate: float
    bands: tuple[BandRow, ...]
    warnings: tuple[str, ...]


def assumption(settings: RejectSettings) -> str:
    factor = f"{settings.odds_factor:g} times"
    return {
        "fuzzy": f"a reject has {factor} the odds of the event that the accepts' card gives it",
        "parcelling": f"the rejects of a score band have {factor} the event rate of its accepts",
        "reweighting": "the rejects of a score band would have done as its accepts did",
    }[settings.method]


def check_inference(settings: Settings) -> None:
    if settings.rejects is None:
        return
    conflicts = {
        'scorecard.method = "joint"': settings.scorecard.method == "joint",
        "scorecard.pairs": settings.scorecard.pairs,
        "hand-set points": any(one.points for one in settings.overrides.values()),
    }
    if given := [name for name, is_set in conflicts.items() if is_set]:
        raise SettingsError(
            f"[rejects] refits one coefficient per feature, and cannot keep {given[0]}. Remove one."
        )
    if settings.scorecard.population_event_rate:
        raise SettingsError(
            "[rejects] and scorecard.population_event_rate both set the card's event rate. "
            "Undo oversampling with target.weight instead."
        )


def infer(card: Card, accepts: Scannable, rejects: Scannable, settings: RejectSettings) -> RejectInference:
    """From the accepts' card and the packed training rows."""
    if any(feature.judgement.points for feature in card.model.features):
        raise SettingsError("[rejects] cannot keep the hand-set points of the given bins. Remove one.")
    target, scores = card.model.target, CardScores(card, fails_on_refusal=True)
    observed, declined = accepts.derive(UsedRows(target), scores), rejects.derive(scores)
    of_accepts, by_bin = observed.result_of(ScoreCounter(target)), CellWeights(card)
    of_rejects, in_bins = declined.aggregate([ScoreCounter(target), by_bin])
    if not weights_of(of_rejects).any():
        raise DataError(
            "Every training row that rejects.filter matches has a weight of 0. Check the weights."
        )
    bands = Bands.of(of_accepts, of_rejects, settings.bands)
    fit, inferred_rate = _refit(card, observed, declined, bands, settings)
    refitted = with_training_scores(_with_coefficients(card, fit, settings), accepts)
    return RejectInference(
        refitted,
        card,
        settings,
        float(bands.accepts.sum()),
        float(weights_of(of_rejects).sum()),
        float(bands.events.sum() / bands.accepts.sum()),
        round(inferred_rate, 10),
        () if settings.method == "fuzzy" else _band_rows(bands, settings),
        (
            *_warnings(refitted, card, bands, of_rejects, settings),
            *_unlike_accepts(card, by_bin.by_term(in_bins)),
        ),
    )


def _refit(
    card: Card, accepts: Scannable, rejects: Scannable, bands: Bands, settings: RejectSettings
) -> tuple[Regression, float]:
    """The fit, and the event rate that it takes the rejects to have."""
    model, method = card.model, settings.method
    fitted = {
        name: one for name, one in zip(model.names, card.estimates, strict=True) if one and one.standard_error
    }
    start = np.array([one.coefficient for one in (card.intercept, *fitted.values())])
    values = LikelihoodSums.of_woe(model, list(map(model.feature, fitted)), start).values
    by_band = None if method == "fuzzy" else bands
    inferred = RejectSums(model.target, values, start, factor=settings.odds_factor, bands=by_band)

    def parts(coefficients: Floats) -> list[tuple[Scannable, LikelihoodSums]]:
        if method == "reweighting":
            return [(accepts, AcceptSums(model.target, values, coefficients, True, bands=bands))]
        of_accepts = AcceptSums(model.target, values, coefficients)
        return [(accepts, of_accepts), (rejects, replace(inferred, coefficients=coefficients))]

    def one_pass(_: Sequence[str], coefficients: Floats) -> Likelihood:
        first, *others = (rows.result_of(sums) for rows, sums in parts(coefficients))
        return sum(others, first).with_mean_weight_one()

    def support(names: Sequence[str], coefficients: Floats) -> dict[int, float]:
        held = credible_slopes(list(map(model.feature, names)), coefficients)
        return held or supported_slopes(*parts(coefficients))

    if method == "reweighting":
        with np.errstate(invalid="ignore"):
            rate = bands.rejects @ bands.parcelled_rates(1) / bands.rejects.sum()
    else:
        # At log-odds of 0, the intercept's gradient is the events less half the weight.
        even = rejects.result_of(replace(inferred, values={}, coefficients=np.zeros(1)))
        rate = 0.5 + even.gradient[0] / even.weight
    return regress(list(fitted), start, one_pass, support=support), float(rate)


def _with_coefficients(card: Card, fit: Regression, settings: RejectSettings) -> Card:
    """Inferred outcomes are no evidence, so the errors stay the accepts'. Re-weighting infers none."""
    reweighted = settings.method == "reweighting"

    def updated(before: Estimate, after: Estimate) -> Estimate:
        return after if reweighted else before._replace(coefficient=after.coefficient)

    intercept, *slopes = fit.estimates()
    by_name = dict(zip(fit.names, slopes, strict=True))
    card = replace(
        card,
        intercept=updated(card.intercept, intercept),
        estimates=tuple(
            one and updated(one, by_name.get(name, one))
            for name, one in zip(card.model.names, card.estimates, strict=True)
        ),
        notes=(
            *card.notes,
            f"The points include reject inference, which assumes that {assumption(settings)}.",
        ),
        standard_errors="robust" if reweighted else card.standard_errors,
    )
    card = with_points(card)
    return replace(card, baselines=tuple(map(best_ordinary_points, card.tables, card.points)))


def _band_rows(bands: Bands, settings: RejectSettings) -> tuple[BandRow, ...]:
    parcelled, none = settings.method == "parcelling", [None] * len(bands.lowest)
    rejects = bands.rejects.copy()
    rejects[0] += bands.rejects_below * parcelled
    columns = [one.tolist() for one in (bands.lowest, bands.accepts, bands.parcelled_rates(1), rejects)]
    columns.append(bands.parcelled_rates(settings.odds_factor).tolist() if parcelled else none)
    columns.append(none if parcelled else bands.inverse_acceptance.tolist())
    return tuple(BandRow(*row) for row in zip(*columns, strict=True))


def _warnings(
    card: Card, before: Card, bands: Bands, rejects: ScoreCounts, settings: RejectSettings
) -> Iterator[str]:
    share = bands.rejects_below / weights_of(rejects).sum()
    if share > _MANY_REJECTS:
        fate = (
            "Re-weighting leaves them out"
            if settings.method == "reweighting"
            else "Their risk is extrapolated"
        )
        yield f"{share:.0%} of the rejects score below every accept, so no outcome speaks for them. {fate}."
    if weights_of(rejects, "events").any():
        yield "Some rejects are labelled as events. A reject's label is not used, so check rejects.filter."
    for name, now, then in zip(card.model.names, card.estimates, before.estimates, strict=True):
        if now and then and now.coefficient * then.coefficient < 0:
            yield f"Reject inference reverses the coefficient of {name!r}."


def _unlike_accepts(card: Card, rejects_by_bin: Sequence[Floats]) -> Iterator[str]:
    """A policy rule leaves a bin to the rejects, and a coefficient cannot move a WOE of 0."""
    for feature, labels, rejects in zip(card.model.features, card.labels, rejects_by_bin, strict=True):
        unknown = np.flatnonzero(((feature.counts == 0) | untested_bins(feature)) & (rejects > 0))
        if (share := rejects[unknown].sum() / rejects.sum()) > _MANY_REJECTS:
            yield (
                f"{share:.0%} of the rejects are in {listing([labels[i] for i in unknown], 3)} of "
                f"{feature.name!r}, which few or no accepts fill. Inference cannot find their risk there, so "
                "keep the rule that declined them, or set that WOE by hand."
            )
