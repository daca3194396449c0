"""From bin means to an additive table: selection, and a linear regression or a fractional logit."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from woe_spark.binning.bins import bin_column
from woe_spark.binning.feature import fit_feature
from woe_spark.binning.model import MeanModel
from woe_spark.binning.spec import BinSpec
from woe_spark.errors import DataError, listing
from woe_spark.metrics.accuracy import figures_of
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.arrays import Floats
from woe_spark.scorecard.card import Estimate
from woe_spark.scorecard.error_sums import ErrorCounter, totals_of
from woe_spark.scorecard.regression import Likelihood, Regression, Separation
from woe_spark.scorecard.stepwise import require_few_candidates, select_and_regress
from woe_spark.scorecard.support import held_warnings, supported_slopes
from woe_spark.settings import EvaluateSettings, FitSettings

from .selection import MeanSelection
from .sums import FractionSums, LinearSums
from .table import PREDICTION, AdditiveTable, Link, Predictions, logit, points_of, regressor


def build_table(model: MeanModel, rows: Scannable, selection: MeanSelection | None) -> AdditiveTable:
    """From the training rows packed as bin numbers. Without `selection`, every feature is used."""
    totals = model.totals
    link: Link = "logistic" if totals.is_fraction else "identity"
    fit = _select_and_regress(model, link, rows, selection)
    dropped, intercept = selection.dropped if selection else {}, fit.estimates()[0]
    if link == "identity":
        spread = math.sqrt(totals.variance)
        intercept = Estimate(
            totals.mean + spread * intercept.coefficient, spread * fit.errors[0].round(10).item(), None
        )
    model = model.only(set(model.names) - set(dropped))
    estimates, warnings = fit.slopes(model.names), selection.warnings if selection else []
    warnings += held_warnings(fit.held)
    if constant := [name for name in model.names if name not in fit.names]:
        warnings.append(f"Every bin of {listing(constant)} has the same mean, so its coefficient is 0.")
    if against := [name for name, one in zip(model.names, estimates, strict=True) if one.coefficient < 0]:
        warnings.append(f"The coefficient of {listing(against)} points against its means.")
    if link == "identity" and 0 < totals.mean < 1 and totals.variance < 0.5 and totals.layout.lowest > -1:
        warnings.append(
            f"The target runs from {totals.layout.lowest:g} to {totals.layout.highest:g}, so the table is "
            "linear, and may predict beyond that range. For a fractional logit, cap the target at 0 and 1."
        )
    points = points_of(model, link, estimates)
    return _with_bands(
        AdditiveTable(model, link, intercept, estimates, points, dropped, tuple(warnings)), rows
    )


def _select_and_regress(
    model: MeanModel, link: Link, rows: Scannable, selection: MeanSelection | None
) -> Regression:
    names = selection.remaining(model.names) if selection else model.names
    require_few_candidates(names)
    mean, spread = model.totals.mean, math.sqrt(model.totals.variance) if link == "identity" else 1
    features = {name: model.feature(name) for name in names}
    values = {
        name: np.nan_to_num(regressor(model, one, link))[one.bins.bin_of_part] / spread
        for name, one in features.items()
    }

    def sums(used: Sequence[str], coefficients: Floats) -> FractionSums:
        given = model.target, {bin_column(name): values[name] for name in used}, coefficients, True
        return LinearSums(*given, mean=mean, spread=spread) if link == "identity" else FractionSums(*given)

    def one_pass(used: Sequence[str], coefficients: Floats) -> Likelihood:
        return rows.result_of(sums(used, coefficients))

    def support(used: Sequence[str], coefficients: Floats) -> dict[int, float]:
        # Under least squares a bin pulls back harder the further it is taken.
        return {} if link == "identity" else supported_slopes((rows, sums(used, coefficients)))

    def set_aside(found: Separation, _: Sequence[str]) -> str:
        if selection and (name := selection.separating(found.features)):
            return name
        subject = "it" if len(found.features) == 1 else "their sum"
        raise DataError(
            f"The regression on {listing(found.features)} does not converge: {subject} "
            f"{MeanSelection.separates}. Check for leakage, and use fewer features or fewer bins."
        ) from None

    start = np.append(0 if link == "identity" else logit(np.array(mean)), np.zeros(len(names)))
    if fit := select_and_regress(
        names, start, one_pass(names, start), one_pass, support, selection, set_aside
    ):
        return fit
    raise DataError("No feature's bins differ in their mean. Add other features.")


def _with_bands(table: AdditiveTable, rows: Scannable) -> AdditiveTable:
    """Adds what monitoring compares new predictions with."""
    sums = rows.derive(Predictions(table)).result_of(ErrorCounter(table.model.target, PREDICTION))
    deciles = FitSettings.parse({"binning": {"method": "quantile", "max_bins": 10}})
    bands = fit_feature(
        sums.actual_by_prediction, BinSpec.of("prediction", "number", deciles), totals_of(sums.actual)
    )
    gini = figures_of(sums, EvaluateSettings())["gini"]
    return replace(table, bands=replace(bands, warnings=()), training_gini=gini and round(gini, 10))
