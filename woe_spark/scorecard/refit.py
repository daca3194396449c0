"""Refits a card on newer rows, which are packed as its bins: its intercept, its slope too, or all points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.binning.target import Target, is_sampled
from woe_spark.errors import DataError, listing
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Floats
from woe_spark.settings import FitSettings, ScorecardSettings

from .card import ByEntry, Card, Estimate, logit
from .carried import handed_on
from .caution import with_cautious_woe, with_credible_woe
from .distribution import MIN_CLASS_ROWS
from .figures import recounted, with_segment_cards, with_training_figures
from .fitter import Shortlist, on_one_scale, stretched, times
from .joint.fitter import JointFitter
from .passes import CardScores
from .reasons import with_wording
from .regression import CalibrationSums, Likelihood, Separation, regress
from .segments import SegmentedCard, naming_segment
from .slices import Slices
from .woe_fitter import WoeFitter

_Card = TypeVar("_Card", bound=Card)


@dataclass(frozen=True)
class Calibration:
    """The regression of the outcome on a card's log-odds. A card that is right has 0 and 1.

    Attributes:
        intercept: What is added to every row's log-odds.
        slope: What multiplies them first. It has no standard error if it was held at 1.
        segment: The segment whose card it is of, if there are segments.
    """

    intercept: float
    intercept_se: float | None
    slope: float
    slope_se: float | None
    segment: str | None = None


def refit_card(
    parent: Card, rows: Scannable, target: Target, refit: str, correction: float
) -> tuple[Card, list[Calibration]]:
    """Returns the card for rows that all have an outcome. New points come without calibrations.

    `correction` is the shift in log-odds from these rows to their population.
    """
    if not isinstance(parent, SegmentedCard):
        card, calibrations = _refitted(parent, rows, target, refit, correction)
        [card] = on_one_scale([card], parent.scale)
        return with_training_figures(card, rows), calibrations

    cards = []
    calibrations = []
    for segment in parent.segments:
        own = replace(segment.card, settings=parent.settings, parent=parent.parent)
        with naming_segment(segment.name):
            card, found = _refitted(own, parent.fitted_rows(segment, rows), target, refit, correction)
        cards.append(card)
        calibrations += [replace(one, segment=segment.name) for one in found]
    counted = recounted(parent.model, rows, target)
    whole = replace(parent, model=counted, recounted=None, correction=correction)
    if calibrations:
        whole = _with_counts(replace(whole, model=parent.model), counted)
    return with_segment_cards(whole, on_one_scale(cards, parent.scale), rows), calibrations


def _refitted(
    card: Card, rows: Scannable, target: Target, refit: str, correction: float
) -> tuple[Card, list[Calibration]]:
    counted = recounted(card.model, rows, target, fewest=MIN_CLASS_ROWS)
    if refit == "points":
        return _with_new_points(card, counted, rows, correction), []
    calibration = _calibrate(card, rows, counted, has_slope=refit == "slope")
    return _with_counts(_recalibrated(card, calibration, correction), counted), [calibration]


def _with_counts(card: _Card, counted: BinnedModel) -> _Card:
    """Adds the new rows' counts. They get the WOE behind the points, which outcomes must not run against."""
    both = zip(counted.features, card.model.features, strict=True)
    features = tuple(replace(new, values=old.values, hand_set=old.hand_set) for new, old in both)
    model = replace(card.model, target=counted.target)
    return replace(card, model=model, recounted=replace(counted, features=features))


def _calibrate(card: Card, rows: Scannable, counted: BinnedModel, has_slope: bool) -> Calibration:
    """Regresses the outcomes on the card's log-odds, or with those as the offset."""
    target = counted.target
    scored = rows.derive(CardScores(card, fails_on_refusal=True))
    names = ["score"] if has_slope else []
    fitted = range(1 + len(names))

    def one_pass(_: Sequence[str], coefficients: Floats) -> Likelihood:
        both = coefficients if has_slope else np.append(coefficients, 1)
        return scored.result_of(CalibrationSums(target, {}, both, is_sampled(target))).only(list(fitted))

    shift = logit(counted.totals.mean) - logit(card.baseline_model.totals.mean) - card.correction
    try:
        intercept, *slopes = regress(names, np.array([shift, 1])[fitted], one_pass).estimates()
    except Separation:
        raise DataError(
            "No slope can be estimated: the scores are all alike, or they separate the classes perfectly. "
            "Check the target, or refit only the intercept."
        ) from None
    [slope] = slopes or [Estimate(1.0, None, None)]
    if slope.coefficient <= 0:
        raise DataError(
            f"The card ranks these rows backwards: its slope is {slope.coefficient:.3f}. "
            "Check the target and its event, or refit the points."
        )
    return Calibration(
        intercept.coefficient, intercept.standard_error, slope.coefficient, slope.standard_error
    )


def _recalibrated(card: Card, calibration: Calibration, correction: float) -> Card:
    """Moves every entry's log-odds alike, so that no two rows change places. `correction` is added too."""
    slope = calibration.slope
    intercept = round(calibration.intercept + slope * card.intercept.coefficient + correction, 10)
    points = card.scale.points(intercept, [times(effects, slope) for effects in card.effects])
    features = tuple(map(_with_moved_points, card.model.features, points))
    return replace(
        card,
        model=replace(card.model, features=features),
        intercept=Estimate(intercept, None, None),
        estimates=tuple(one and _stretched_estimate(one, slope) for one in card.estimates),
        free={name: stretched(own, slope) for name, own in card.free.items()},
        unseen_log_odds=tuple(round(slope * one, 10) + 0.0 for one in card.unseen_log_odds),
        points=points,
        correction=correction,
        # Their costs, and what was found of the fit, are those of the parent's rows.
        overrides=(),
        findings=(),
    )


def _stretched_estimate(estimate: Estimate, slope: float) -> Estimate:
    coefficient, error = times(estimate[:2], slope)
    return Estimate(coefficient or 0.0, error, estimate.p_value)


def _with_moved_points(feature: Feature, points: ByEntry) -> Feature:
    """Hand-set points move with the rest, as they were chosen for their place among those."""
    by_hand = feature.hand_set_points
    moved = sorted((feature.bins.bins[index].label, float(points[index] or 0)) for index in by_hand)
    return replace(feature, hand_set=replace(feature.hand_set, points=tuple(moved)))


def _with_new_points(card: Card, counted: BinnedModel, rows: Scannable, correction: float) -> Card:
    """Fits every term again by the card's own method. `counted` has its bins, with the WOE of these rows."""
    settings = ScorecardSettings.parse(handed_on(card).get("scorecard"), "scorecard")
    pairs = tuple(tuple(card.features_of(pair.term)) for pair in card.pairs)
    population_rate = 1 / (1 + math.exp(-logit(counted.totals.mean) - correction)) if correction else None
    scale = vars(card.scale)
    settings = settings.model_copy(update={**scale, "pairs": pairs, "population_event_rate": population_rate})
    model = with_credible_woe(with_cautious_woe(counted))
    trends = map(_trend, card.model.features, card.effects)
    slices = list(map(Slices.given, counted.features, trends))
    shortlist = Shortlist(model, counted, slices, FitSettings(), None, [pair.term for pair in card.pairs])
    fitter = JointFitter() if card.method == "joint" else WoeFitter()
    fitted = with_wording(fitter.fit(shortlist, rows, settings).card, settings)
    findings = (*fitted.findings, *_emptied_bins(card.model, counted))
    return replace(fitted, dropped=card.dropped, findings=findings, parent=card.parent)


def _emptied_bins(before: BinnedModel, now: BinnedModel) -> Iterator[Finding]:
    for old, new in zip(before.features, now.features, strict=True):
        emptied = np.flatnonzero(np.greater(old.rows, 0) & np.equal(new.rows, 0))
        if labels := [new.bins.bins[index].label for index in emptied]:
            text = f"No new row is in {listing(labels, 3)}, which the card now treats as never seen."
            action = "If such values will come again, update on more rows, or refit only the slope."
            yield Finding("bin_emptied", Severity.WARNING, text, new.name, action)


def _trend(feature: Feature, log_odds: ByEntry) -> str:
    """Returns the direction that free points keep, as a card does not store whether it was asked for."""
    regular = feature.bins.regular
    is_fitted = np.array(feature.rows) > 0
    is_fitted[list(feature.hand_set_points)] = False
    steps = np.diff(np.array(log_odds, float)[:regular][is_fitted[:regular]])
    rises = (steps > 0).any()
    falls = (steps < 0).any()
    if not feature.ordered or rises == falls:
        return "auto"
    return "ascending" if rises else "descending"
