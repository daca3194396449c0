"""The steps of `run` that depend on `scorecard.method`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from woe_spark.binning.counts import Counts
from woe_spark.binning.model import HandSet, WoeModel
from woe_spark.errors import WoeSparkError
from woe_spark.metrics.decisions.card_steps import WoeCardScores
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.build import build_card, candidates
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.chance import Unbinned, unbinned_of
from woe_spark.scorecard.joint.build import Built, build, selection_for
from woe_spark.scorecard.joint.cells import FeatureCells, before_judgement, cells_of
from woe_spark.scorecard.joint.judgement import costs, gini_of
from woe_spark.scorecard.joint.packing import CellsToBins, as_bins
from woe_spark.scorecard.selection import Selection
from woe_spark.scorecard.thin_bins import with_cautious_woe
from woe_spark.settings import FitSettings, ScorecardSettings, Settings
from woe_spark.validation.results import Comparison, Finding, OverrideResult, SampleResult

Cells = Sequence[FeatureCells]
Samples = Mapping[str, Scannable]


def for_binning(fitting: FitSettings, settings: ScorecardSettings) -> FitSettings:
    return before_judgement(fitting) if settings.method == "joint" else fitting


def cells_for(model: WoeModel, counts: Counts, fitting: FitSettings, settings: ScorecardSettings) -> Cells:
    """What the rows are packed as: the bins, or for the joint method the narrower cells."""
    if settings.method == "joint":
        cells = cells_of(model, counts, fitting)
    else:
        cells = [FeatureCells.given(one, fitting.rules(one.name).trend) for one in model.features]
    unbinned = unbinned_of(model, counts)
    return [replace(one, unbinned=unbinned.get(one.name, Unbinned())) for one in cells]


def on_bins(packed: Samples, cells: Cells, model: WoeModel) -> dict[str, Scannable]:
    return {name: as_bins(rows, cells, model.features) for name, rows in packed.items()}


def build_on(
    train: Scannable, cells: Cells, counted: WoeModel, settings: Settings, psi: Mapping[str, float]
) -> Built:
    model, scorecard, selection = _candidates(cells, counted, settings, psi)
    return build(model, cells, train, scorecard, selection, counted)


def _candidates(
    cells: Cells, counted: WoeModel, settings: Settings, psi: Mapping[str, float]
) -> tuple[WoeModel, ScorecardSettings, Selection]:
    """Dropping a column that was excluded anyway is no mistake."""
    model = with_cautious_woe(counted)
    changed = [
        one.name for one, before in zip(model.features, counted.features, strict=True) if one != before
    ]
    drop = tuple(name for name in settings.selection.drop if name in model.names)
    scorecard = settings.scorecard
    limits = settings.selection.model_copy(update={"drop": drop})
    selection = selection_for(model, cells, scorecard, limits, psi, changed)
    return candidates(model, selection), scorecard, selection


def compare(built: Built, packed: Samples, cells: Cells, counted: WoeModel) -> Comparison:
    card, woe_gini = built.card, None
    # The plain card is only for comparison, so it is no failure if there can be none.
    with suppress(WoeSparkError):
        if built.plain:
            woe_gini = gini_of(built.plain, on_bins(packed, cells, counted)[HOLDOUT])
    found = costs(card, built.without, as_bins(packed[HOLDOUT], cells, card.model.features))
    return Comparison(woe_gini, list(map(OverrideResult, card.overrides, found)) or None)


def with_woe_scores(
    packed: Samples, cells: Cells, counted: WoeModel, settings: Settings, psi: Mapping[str, float]
) -> Samples | None:
    """The rows with the scores of the WOE card that a joint card is tested against, if there can be one."""
    if settings.scorecard.method != "joint":
        return None
    on_woe = settings.scorecard.model_copy(update={"method": "woe", "pairs": 0})
    try:
        # What is set by hand names the joint card's bins.
        unjudged = [replace(one, judgement=HandSet()) for one in cells]
        model, scorecard, selection = _candidates(
            unjudged, counted, settings.model_copy(update={"scorecard": on_woe}), psi
        )
        card, _ = build_card(model, on_bins(packed, cells, counted)[TRAIN], scorecard, selection, counted)
    except WoeSparkError:
        return None
    step = WoeCardScores(card, CellsToBins.of(cells, card.model.features))
    return {name: rows.derive(step) for name, rows in packed.items()}


def with_woe_gini(comparison: Comparison, holdout: SampleResult) -> Comparison:
    """The paired test has measured it."""
    auc = holdout.evaluation.get("against_woe", {}).get("champion_auc")
    return comparison if auc is None else replace(comparison, woe_holdout_gini=2 * auc - 1)


def with_bins_of(card: Card, model: WoeModel) -> WoeModel:
    """The features that are not on the card keep their plain bins."""
    on_card = dict(zip(card.model.names, card.model.features, strict=True))
    return replace(model, features=tuple(on_card.get(one.name, one) for one in model.features))


def unused_overrides(cells: Cells, card: Card) -> list[Finding]:
    return [
        Finding("It is not on the card, so its hand-set values have no effect there.", one.name)
        for one in cells
        if (one.judgement.woe or one.judgement.points) and one.name not in card.model.names
    ]
