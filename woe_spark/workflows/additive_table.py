"""What `fit_scorecard` and `run` do for a continuous target, once its rows are packed as bin numbers."""

from collections.abc import Mapping
from dataclasses import dataclass

from woe_spark.binning.bins import BinNumbers, bin_columns
from woe_spark.binning.counts import Counts
from woe_spark.binning.fit import Fit
from woe_spark.binning.model import ClassModel, MeanModel
from woe_spark.binning.spec import check_table
from woe_spark.binning.target import UsedRows
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, NoRows
from woe_spark.scans.samples import HOLDOUT, OUT_OF_TIME, TRAIN
from woe_spark.scorecard.chance import unbinned_of
from woe_spark.scorecard.continuous.build import build_table
from woe_spark.scorecard.continuous.selection import MeanSelection
from woe_spark.scorecard.continuous.table import PREDICTION, AdditiveTable, Predictions
from woe_spark.settings import ScorecardSettings, SelectionSettings, Settings
from woe_spark.validation.drift.other_kinds import OtherStability, OtherStabilityCounter
from woe_spark.validation.results import SampleResult, SampleValidation

from .evaluate import measure_errors


@dataclass(frozen=True)
class TableRun:
    """As `Run`, for a continuous target."""

    fit: Fit
    card: AdditiveTable
    validation: SampleValidation
    holdout_counts: Counts | None


def fit_table(
    table: Table, model: MeanModel | ClassModel, settings: ScorecardSettings, limits: SelectionSettings | None
) -> AdditiveTable:
    """On given bins, from all of a table's rows, in one scan. Without `limits`, every feature is used."""
    check_table(model.target, settings)
    assert isinstance(model, MeanModel)
    selection = None if limits is None else _selection(model, limits, {})
    table.require_target(model.target)
    table.require_features(model.features)
    columns = [*model.target.columns, *bin_columns(model.features)]
    with table.derive(BinNumbers.of(model.features)).cached(columns) as packed:
        if not packed:
            raise NoRows
        return build_table(model, packed[None], selection)


def build_and_validate(
    samples: Mapping[str, Table],
    model: MeanModel,
    settings: Settings,
    heeds_psi: bool,
    counts: Counts,
) -> tuple[AdditiveTable, dict[str, SampleResult]]:
    """Selection gets the holdout's PSI alone, which no row's amount can move."""
    others = [name for name in (HOLDOUT, OUT_OF_TIME) if name in samples]
    drifts = {name: _stability(samples[name], model, None).features for name in others}
    psi = {name: drift.psi for name, drift in drifts[HOLDOUT].items() if heeds_psi}
    # Dropping a column that was excluded anyway is no mistake.
    drop = tuple(name for name in settings.selection.drop if name in model.names)
    selection = _selection(model, settings.selection.model_copy(update={"drop": drop}), psi, counts)
    table, results = build_table(model, samples[TRAIN], selection), {}
    for name in (TRAIN, *others):
        predicted = samples[name].derive(Predictions(table, fails_on_refusal=True))
        errors = measure_errors(predicted, model.target, PREDICTION, settings.evaluate)
        shift = None if name == TRAIN else _stability(samples[name], table.model, table).score
        results[name] = SampleResult(errors | {"prediction": "prediction"}, shift, drifts.get(name, {}))
    return table, results


def _selection(
    model: MeanModel, limits: SelectionSettings, psi: Mapping[str, float], counts: Counts | None = None
) -> MeanSelection:
    """With the steps taken that need no pass over the rows."""
    selection = MeanSelection(model, limits, psi, unbinned=unbinned_of(model, counts) if counts else {})
    selection.one_by_one()
    return selection


def _stability(rows: Table, model: MeanModel, table: AdditiveTable | None) -> OtherStability:
    """On the kind of rows that training used."""
    counter = OtherStabilityCounter(model, table, model.target)
    found = counter.compare(rows.derive(UsedRows(model.target), *counter.steps).result_of(counter))
    if found is None:
        raise DataError("No held-out row has a target, so nothing can be validated. Check [split].")
    return found
