"""The whole way from a model to a card, given the passes over the rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from woe_spark.binning.counts import FeatureCounts
from woe_spark.binning.feature import fit_feature
from woe_spark.binning.histogram import EXACT, Histogram
from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import Feature, Totals, WoeModel
from woe_spark.binning.spec import BinSpec
from woe_spark.binning.target import UsedRows
from woe_spark.binning.woe import gini_and_ks
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.results import Undefined
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.arrays import Floats
from woe_spark.settings import FitSettings, ScorecardSettings
from woe_spark.validation.drift.counter import Observed, ScoreCounter

from .card import Card, Dropped, Estimate, FreeLogOdds, Scaling
from .design import CardScores, LikelihoodSums
from .grouped_levels import credible_slopes, with_credible_woe
from .regression import Likelihood, Regression, Separation
from .selection import Selection
from .stepwise import require_few_candidates, select_and_regress
from .support import held_warnings, supported_slopes
from .terms import Pair
from .thin_bins import best_ordinary_points, notes
from .unseen import with_points

_STRAY_SHARE = 0.01


def candidates(model: WoeModel, selection: Selection | None) -> WoeModel:
    """The features that the regression starts from. Without `selection`, that is all of them."""
    if selection:
        selection.one_by_one()
        model = model.only(selection.remaining(model.names))
    _require_cardable(model)
    return with_credible_woe(model)


def build_card(
    model: WoeModel,
    rows: Scannable,
    settings: ScorecardSettings,
    selection: Selection | None,
    counted: WoeModel,
) -> tuple[Card, Mapping[str, float]]:
    """From the `candidates`, and the training rows packed as their bin numbers.

    `counted` is the model before any WOE was made cautious. Also returns the coefficients held back.
    """
    fit, sample_rate = _select_and_regress(model, rows, selection, settings.standard_errors == "robust")
    card = _scale(model, fit, sample_rate, settings, selection)
    return finish(card, rows, settings, counted), fit.held


def finish(card: Card, rows: Scannable, settings: ScorecardSettings, counted: WoeModel) -> Card:
    """Adds what follows from the points, however they were fitted."""
    baselines = tuple(map(best_ordinary_points, card.tables, card.points))
    return with_training_scores(
        replace(card, baselines=baselines, notes=tuple(notes(card.model, counted, card.free))), rows
    )


def with_training_scores(card: Card, rows: Scannable) -> Card:
    """Adds what monitoring compares new scores with."""
    target = card.model.target
    counts = rows.derive(UsedRows(target), CardScores(card)).result_of(ScoreCounter(target))
    scores, sums = counts
    seen = Observed(*sums.T)
    tallies = np.column_stack([seen.rows, *seen.classes, *seen.class_squares])
    gini, _ = gini_and_ks(*seen.classes[:, ~np.isnan(scores)])
    _, error = counts.auc()
    card = replace(card, training_auc_se=None if isinstance(error, Undefined) else round(error, 10))
    return replace(card, score_bands=_bands(scores, tallies), training_gini=round(gini, 10))


def _require_cardable(model: WoeModel) -> None:
    if stored := [feature.name for feature in model.features if feature.stored]:
        raise SettingsError(f"{listing(stored)} has too many levels for a card. Give it another method.")
    require_few_candidates(model.names)


def _select_and_regress(
    model: WoeModel, rows: Scannable, selection: Selection | None, robust: bool
) -> tuple[Regression, float]:
    """The fit, and the event rate of the rows that it was made on. Unequal weights make it `robust`."""

    def sums(names: Sequence[str], coefficients: Floats, robust: bool = False) -> LikelihoodSums:
        return LikelihoodSums.of_woe(model, list(map(model.feature, names)), coefficients, robust)

    def one_pass(names: Sequence[str], coefficients: Floats) -> Likelihood:
        return rows.result_of(sums(names, coefficients, robust or first.has_unequal_weights))

    def support(names: Sequence[str], coefficients: Floats) -> dict[int, float]:
        held = credible_slopes(list(map(model.feature, names)), coefficients)
        return held or supported_slopes((rows, sums(names, coefficients)))

    guess = model.totals.events / (model.totals.events + model.totals.non_events)
    start = np.append(_logit(guess), np.zeros(len(model.features)))
    first = rows.result_of(sums(model.names, start, robust=True))
    # These rows need not be the model's. At the start, the intercept's gradient is events less those guessed.
    sample_rate = guess + first.gradient[0] * guess * (1 - guess) / first.information[0, 0]
    if not 1e-12 < sample_rate < 1 - 1e-12:
        raise DataError("The table holds only one of the model's two classes. A regression needs both.")
    set_aside = partial(_set_aside, model, selection)
    if fit := select_and_regress(model.names, start, first, one_pass, support, selection, set_aside):
        return fit, float(sample_rate)
    raise DataError("Each feature's WOE is constant or separates the classes perfectly. Add other features.")


def _separates_alone(feature: Feature) -> bool:
    """Whether some WOE has only events on one side of it, and only non-events on the other."""
    of_non_events, of_events = (np.array(feature.woe)[counts > 0] for counts in feature.classes)
    return bool(of_non_events.min() >= of_events.max() or of_non_events.max() <= of_events.min())


def _set_aside(model: WoeModel, selection: Selection | None, found: Separation, among: Sequence[str]) -> str:
    """The feature to go on without. Unless selecting, only a few stray rows excuse that."""
    if alone := [name for name in among if _separates_alone(model.feature(name))]:
        found = Separation(alone[0])
    if selection and (name := selection.separating(found.features)):
        return name
    feature = model.feature(found.features[0])
    one_class = sum(rows for index, rows in enumerate(feature.rows) if feature.flag(index))
    if not selection and len(found.features) == 1 and 0 < one_class < _STRAY_SHARE * sum(feature.rows):
        return feature.name
    raise found from None


def _scale(
    model: WoeModel,
    fit: Regression,
    sample_rate: float,
    settings: ScorecardSettings,
    selection: Selection | None,
) -> Card:
    dropped = selection.dropped if selection else {}
    model = model.only(set(model.names) - set(dropped))
    estimates, warnings = fit.slopes(model.names), held_warnings(fit.held)
    if constant := [name for name in model.names if name not in fit.names]:
        warnings.append(
            f"The WOE of {listing(constant)} is constant, or differs only in a few rows of one class. "
            "No coefficient can be estimated, so it is 0."
        )
    warnings += selection.warnings if selection else []
    slopes = zip(model.names, estimates, strict=True)
    if against := [name for name, estimate in slopes if model.sign * estimate.coefficient > 0]:
        warnings.append(f"The coefficient of {listing(against)} points against its WOE.")
    card = scale(model, fit.estimates()[0], estimates, sample_rate, settings, dropped, warnings)
    return card if fit.gradient_variance is None else replace(card, standard_errors="robust")


def scaling_of(settings: ScorecardSettings) -> Scaling:
    return Scaling(settings.base_score, settings.base_odds, settings.points_to_double, settings.whole_points)


def correction_for(settings: ScorecardSettings, sample_rate: float) -> float:
    return round(_logit(settings.population_event_rate or sample_rate) - _logit(sample_rate), 10)


def scale(
    model: WoeModel,
    intercept: Estimate,
    estimates: tuple[Estimate | None, ...],
    sample_rate: float,
    settings: ScorecardSettings,
    dropped: dict[str, Dropped],
    warnings: list[str],
    pairs: tuple[Pair, ...] = (),
    free: Mapping[str, FreeLogOdds] | None = None,
) -> Card:
    """The card of these log-odds, with its points."""
    scaling, correction = scaling_of(settings), correction_for(settings, sample_rate)
    intercept = intercept._replace(coefficient=round(intercept.coefficient + correction, 10))
    if correction:
        warnings.append(
            f"Probabilities are for an event rate of {settings.population_event_rate:.2%}, so they are not "
            f"calibrated to this sample's {sample_rate:.2%}."
        )
    card = Card(
        model,
        intercept,
        correction,
        estimates,
        scaling,
        points=(),
        reasons=(*model.names, *(pair.name for pair in pairs)),
        dropped=dropped,
        warnings=tuple(dict.fromkeys(warnings)),
        pairs=pairs,
        free=free or {},
        standard_errors=settings.standard_errors,
    )
    return with_points(card)


def _logit(rate: float) -> float:
    return math.log(rate / (1 - rate))


def _bands(scores: Floats, tallies: Floats) -> Feature:
    """The scores in deciles, as if they were one more feature."""
    scored = ~np.isnan(scores)
    cells = Histogram(EXACT, scores[scored], scores[scored], tallies[scored])
    counts = FeatureCounts(
        "score",
        "number",
        cells,
        missing=tallies[~scored].sum(axis=0),
        tail=0 * tallies[0],
        layout=Binary(sampled=True),
    )
    recipe = BinSpec.of(
        "score", "number", FitSettings.parse({"binning": {"method": "quantile", "max_bins": 10}})
    )
    rows, non_events, events, *squares = tallies.sum(axis=0).tolist()
    totals = Totals(non_events, events, int(rows), tuple(squares))
    return replace(fit_feature(counts, recipe, totals, 1), warnings=())
