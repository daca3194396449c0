"""A card by either method, with its pairs and around its hand-set values."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.binning.model import WoeModel
from woe_spark.errors import SettingsError, listing, suggestion
from woe_spark.scans.aggregation import Scannable
from woe_spark.scorecard.build import build_card, finish
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.selection import Selection, WoeSelection
from woe_spark.settings import ScorecardSettings, SelectionSettings

from .candidates import require_few, starting_point
from .cells import FeatureCells, woe_of
from .fit import Curves
from .judgement import costed, rejudged
from .packing import as_bins
from .passes import TrainingRows
from .tables import Tables

# The limits that judge a feature by its plain WOE, at the values that pass everything.
_OPEN_LIMITS = {"min_iv": 0.0, "max_correlation": 1.0, "max_vif": np.inf}


@dataclass(frozen=True)
class Built:
    card: Card
    # For each of `card.overrides`, the card that is refitted without it.
    without: Sequence[Card] = ()
    # With the method woe, the card before any pairs were added.
    plain: Card | None = None


def selection_for(
    model: WoeModel,
    cells: Sequence[FeatureCells],
    settings: ScorecardSettings,
    limits: SelectionSettings,
    psi: Mapping[str, float],
    cautious: Sequence[str] = (),
) -> Selection:
    """Features that are named in a pair or have hand-set points are kept, unless they are in `drop`."""
    joint = settings.method == "joint"
    judged = [one.name for one in cells if one.judgement.points or (joint and one.judgement.woe)]
    named = [name for pair in _named_pairs(settings, model.names) for name in pair]
    keep = dict.fromkeys([*limits.keep, *(name for name in (*judged, *named) if name not in limits.drop)])
    if len(limits.keep) <= (limits.max_features or len(keep)) < len(keep):
        raise SettingsError(
            f"Pairs, hand-set values and selection.keep need {len(keep)} features. "
            "Raise selection.max_features."
        )
    unset = {
        key: value for key, value in _OPEN_LIMITS.items() if joint and key not in limits.model_fields_set
    }
    limits = limits.model_copy(update={"keep": tuple(keep), **unset})
    unbinned = {one.name: one.unbinned for one in cells}
    return WoeSelection(model, limits, psi, cautious, needs_iv=not joint, unbinned=unbinned)


def build(
    model: WoeModel,
    cells: Sequence[FeatureCells],
    rows: Scannable,
    settings: ScorecardSettings,
    selection: Selection | None,
    counted: WoeModel,
) -> Built:
    """From the `candidates`, and the training rows packed as `cells`."""
    cells = [one for one in cells if one.name in model.names]
    plain = None
    robust = settings.standard_errors == "robust"
    if settings.method == "joint":
        training = TrainingRows.of(rows, model.target, robust)
        curves = _joint_curves(model, cells, training, settings, selection)
        warnings: Sequence[str] = _unused_limits(selection)
    else:
        plain, held = build_card(_without_points(model), rows, settings, selection, counted)
        trends = {one.name: one.rules.trend for one in cells}
        cells = [FeatureCells.given(model.feature(name), trends[name]) for name in plain.model.names]
        if not settings.pairs and not any(one.judgement.woe or one.judgement.points for one in cells):
            return Built(plain)
        training = TrainingRows.of(rows, model.target, robust)
        curves, warnings = _woe_curves(plain, held, cells, training), plain.warnings
        _add_pairs(curves, settings, selection)
    dropped = curves.note_dropped(selection) if selection else {}
    tables = Tables(curves, training, settings, dropped)
    judgements = {one.name: one.judgement for one in curves.features}
    rows = as_bins(rows, cells, tables.features.values())
    if plain and not curves.pairs and not any(one.points for one in judgements.values()):
        card = plain
    else:
        card = tables.card(judgements, warnings)
        card = replace(card, standard_errors="robust" if training.robust else "model")
        card = finish(card, rows, settings, card.model if settings.method == "joint" else counted)
    if settings.pairs and not card.pairs:
        card = replace(card, notes=(*card.notes, "No pair adds more than noise would, so the card has none."))
    card, without = costed(card, rows, lambda changed: tables.card(judgements | changed))
    return Built(card, without, plain if card.pairs else None)


def _joint_curves(
    model: WoeModel,
    cells: Sequence[FeatureCells],
    training: TrainingRows,
    settings: ScorecardSettings,
    selection: Selection | None,
) -> Curves:
    """If the hand-set bins are those that the fit finds anyway, the card is the same as without them."""
    features, start = starting_point(model, cells, training, selection)
    curves = Curves.of(model, features, (), training, start, {})
    keep = [i for i, one in enumerate(features) if not selection or one.name in selection.limits.keep]
    if selection:
        curves.select(keep, selection.limits.max_features, selection.tried)
    curves.converge()

    def with_bins(curves: Curves) -> Curves:
        curves.find_bins(keep)
        _add_pairs(curves, settings, selection)
        return curves

    # The fit's own bins may leave a named pair nothing to work on.
    with suppress(SettingsError):
        if any(one.drawn for one in features) and (found := with_bins(curves.copy())).are_as_drawn:
            found.follow_drawn()
            return found
    curves.follow_drawn()
    return with_bins(curves)


def _woe_curves(
    plain: Card, held: Mapping[str, float], cells: Sequence[FeatureCells], training: TrainingRows
) -> Curves:
    require_few(cells)
    slopes = [estimate.coefficient if estimate else 0 for estimate in plain.estimates]
    start = np.concatenate([b * woe_of(plain.model, one.plain) for b, one in zip(slopes, cells, strict=True)])
    start += (plain.intercept.coefficient - plain.correction) / len(cells)
    return Curves.of(plain.model, cells, range(len(cells)), training, start.round(3), held)


def _without_points(model: WoeModel) -> WoeModel:
    features = (rejudged(model, one, replace(one.judgement, points=())) for one in model.features)
    return replace(model, features=tuple(features))


def _named_pairs(settings: ScorecardSettings, names: Sequence[str]) -> Sequence[tuple[str, str]]:
    pairs = () if isinstance(settings.pairs, int) else settings.pairs
    if absent := [name for pair in pairs for name in pair if name not in names]:
        hint = suggestion(absent[0], names) or " Remove the pair."
        raise SettingsError(f"scorecard.pairs names {listing(absent)}, which is not a feature in use.{hint}")
    return pairs


def _add_pairs(curves: Curves, settings: ScorecardSettings, selection: Selection | None) -> None:
    names = [one.name for one in curves.features]
    if named := _named_pairs(settings, names):
        curves.add_pairs([(names.index(a), names.index(b)) for a, b in named], (), len(named))
    elif isinstance(settings.pairs, int) and settings.pairs:
        # A pair brings both of its features, which a cap might not allow.
        among = curves.kept if selection and selection.limits.max_features else range(len(names))
        # Cells that were fitted to noise would flatter a pair as well.
        among = [i for i in among if i in curves.kept or not curves.features[i].searched_freedom]
        # A pair's points could run against a trend that was asked for.
        free = [i for i in among if curves.features[i].rules.trend in ("auto", "none")]
        curves.add_pairs((), free, settings.pairs)


def _unused_limits(selection: Selection | None) -> list[str]:
    text = "selection.max_p_value does not apply to the joint card, whose penalised points have no p-values."
    return [text] if selection and "max_p_value" in selection.limits.model_fields_set else []
