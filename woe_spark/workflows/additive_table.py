"""TEMPORARY: the validation of a continuous target's card, until `validate` serves every kind."""

from dataclasses import dataclass
from typing import Any

from woe_spark.api.evaluation import measure_errors
from woe_spark.binning.target import UsedRows
from woe_spark.errors import DataError
from woe_spark.scans.samples import HOLDOUT, OUT_OF_TIME, TRAIN
from woe_spark.scorecard.fitting import Candidates, fit_card
from woe_spark.scorecard.passes import PREDICTION, CardScores
from woe_spark.validation.former import OtherStabilityCounter
from woe_spark.validation.results import SampleResult


@dataclass(frozen=True)
class TableRun:
    fit: Any
    card: Any
    validation: Any
    holdout_counts: Any


def build_and_validate(samples, model, settings, heeds_psi, counts):
    others = [name for name in (HOLDOUT, OUT_OF_TIME) if name in samples]
    drifts = {name: _stability(samples[name], model, None).features for name in others}
    psi = {name: drift.psi for name, drift in drifts[HOLDOUT].items() if heeds_psi}
    candidates = Candidates.of(model, settings.scorecard, settings, counts)
    table = fit_card(candidates, samples[TRAIN], settings, psi=psi).card
    results = {}
    for name in (TRAIN, *others):
        predicted = samples[name].derive(CardScores(table, fails_on_refusal=True))
        errors = measure_errors(predicted, model.target, PREDICTION, settings.evaluate)
        shift = None if name == TRAIN else _stability(samples[name], table.model, table).score
        results[name] = SampleResult(errors | {"prediction": "prediction"}, shift, drifts.get(name, {}))
    return table, results


def _stability(rows, model, table):
    counter = OtherStabilityCounter(model, table, model.target)
    found = counter.compare(rows.derive(UsedRows(model.target), *counter.steps).result_of(counter))
    if found is None:
        raise DataError("No held-out row has a target, so nothing can be validated. Check [split].")
    return found
