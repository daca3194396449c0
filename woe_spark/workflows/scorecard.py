"""A card on given bins, from all of a table's rows, in one scan."""

from dataclasses import replace

from woe_spark.binning.bins import BinNumbers, bin_columns
from woe_spark.binning.fit import Fit, without_dates
from woe_spark.binning.model import WoeModel
from woe_spark.binning.spec import check_run
from woe_spark.engines.table import Table
from woe_spark.errors import NoRows
from woe_spark.metrics.decisions.columns import carried_columns
from woe_spark.scans.samples import TRAIN
from woe_spark.scorecard.build import candidates
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.scorecard.joint.build import build, selection_for
from woe_spark.scorecard.joint.cells import FeatureCells
from woe_spark.scorecard.reasons import check_reasons, with_reasons
from woe_spark.settings import FitSettings, SelectionSettings, Settings
from woe_spark.validation.samples import validate

from .additive_table import fit_table
from .carried import to_store
from .evaluate import require_decision_columns


def fit_scorecard(table: Table, fit: Fit, settings: Settings, selects: bool) -> AnyCard:
    """Unless it `selects`, every feature but a date is used."""
    limits = settings.selection if selects else None
    fit = without_dates(fit, settings.selection.keep)
    card: AnyCard
    if isinstance(fit.model, WoeModel):
        card = _fit_card(table, fit.model, settings, limits, fit.settings or FitSettings())
    else:
        check_run(fit.model.target, settings)
        card = fit_table(table, fit.model, settings.scorecard, limits)
    return replace(card, settings=to_store(settings))


def _fit_card(
    table: Table, model: WoeModel, settings: Settings, limits: SelectionSettings | None, fitting: FitSettings
) -> Card:
    """`fitting` has the trends that free points must follow."""
    scorecard = settings.scorecard
    has_cutoff = bool(settings.strategy and settings.strategy.rule)
    check_reasons(scorecard, [*model.names, *model.skipped], has_cutoff)
    cells = [FeatureCells.given(feature, fitting.rules(feature.name).trend) for feature in model.features]
    selection = None if limits is None else selection_for(model, cells, scorecard, limits, {})
    model = candidates(model, selection)
    table.require_target(model.target)
    table.require_features(model.features)
    require_decision_columns(table, model.target, settings)
    columns = [*model.target.columns, *bin_columns(model.features), *carried_columns(settings)]
    with table.by_class(model.target).derive(BinNumbers.of(model.features)).cached(columns) as packed:
        if not packed:
            raise NoRows
        rows = packed[None]
        card = build(model, cells, rows, scorecard, selection, counted=model).card
        if has_cutoff or settings.grades:
            card, _ = validate({TRAIN: rows}, card, {}, settings)
        return with_reasons(card, scorecard, [rows])
