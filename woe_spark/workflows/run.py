"""The whole job: count, bin, pack, then select, regress and validate on the packed rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace

from woe_spark.binning.counts import Counts
from woe_spark.binning.fit import Fit, bin_counts, without_dates
from woe_spark.binning.model import BinnedModel, MeanModel, WoeModel
from woe_spark.errors import DataError, SettingsError, WoeSparkError
from woe_spark.findings import Finding
from woe_spark.metrics.decisions import compared_columns
from woe_spark.scans.samples import HOLDOUT, TRAIN
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.carried import to_store
from woe_spark.scorecard.fitting import fit_card, settings_for_bins
from woe_spark.scorecard.reasons import settle_reasons
from woe_spark.scorecard.reject_filter import rejects_of
from woe_spark.settings import Settings
from woe_spark.validation.former import (
    SampleValidation,
    column_results,
    data_record,
    findings,
    maturity_warnings,
    period_warnings,
    set_aside_columns,
    stability_of,
    table_columns,
    table_findings,
    with_holdout,
    with_suspected_leaks,
)
from woe_spark.validation.results import Validation
from woe_spark.validation.run import validate

from .additive_table import TableRun, build_and_validate
from .scans import Counted, Packed, Read, Scans

Stage = Callable[[str], AbstractContextManager[object]]


@dataclass(frozen=True)
class Run:
    fit: Fit
    card: Card
    validation: Validation
    # For the editor to show beside the training counts. Absent when the holdout is a separate table.
    holdout_counts: Counts | None


AnyRun = Run | TableRun


def run(
    settings: Settings, read: Read, stage: Stage = nullcontext, bins: BinnedModel | None = None
) -> AnyRun:
    """With `bins`, the card is built on that model's bins, counted again on the training rows."""
    scans = Scans(settings, read, bins)
    noted: list[Finding] = []
    with _shown_on_failure(noted), ExitStack() as caches:
        with stage("Counting and binning"):
            counted = scans.count()
            noted += map(Finding, counted.warnings)
            fit = bin_counts(
                scans.train, counted.train, settings_for_bins(scans.fitting, settings.scorecard), bins
            )
            fit = without_dates(fit, {*settings.features.include, *settings.selection.keep})
        with stage("Packing"):
            packed = caches.enter_context(scans.pack(fit.model, counted))
            noted += [*packed.uneven_split, *_given_bins_findings(bins, fit.model)]
        finish = _additive_table if isinstance(fit.model, MeanModel) else _scorecard
        return finish(_Scanned(scans, counted, fit, packed), settings, stage, noted)


@dataclass(frozen=True)
class _Scanned:
    scans: Scans
    counted: Counted
    fit: Fit
    packed: Packed


def _scorecard(scanned: _Scanned, settings: Settings, stage: Stage, noted: list[Finding]) -> Run:
    scans, counted, packed, model = scanned.scans, scanned.counted, scanned.packed, scanned.fit.model
    assert isinstance(model, WoeModel)
    rows, candidates = packed.with_rejects, packed.candidates

    with stage("Selecting and regressing"):
        stability = {
            name: stability_of(candidates.on_bins(rows[name]), candidates.model, name)
            for name in packed.samples
            if name != TRAIN
        }
        psi = {} if packed.uneven_split else {name: drift.psi for name, drift in stability[HOLDOUT].items()}
        rejects = rows.get(rejects_of(TRAIN))
        fit = fit_card(candidates, rows[TRAIN], settings, psi=psi, rejects=rejects, against_woe=True)
        card, model, comparison = fit.card, fit.model, fit.comparison(rows[HOLDOUT])
        samples = {name: fit.on_bins(one) for name, one in rows.items()}
        if settings.scorecard.method == "joint":
            for name, drifts in stability.items():
                drifts |= stability_of(samples[name], card.model, name)

    with stage("Validating"):
        card, validated = validate(samples, card, stability, settings, fit.against_woe)
        auc = validated[HOLDOUT].evaluation.get("against_woe", {}).get("champion_auc")
        comparison = comparison if auc is None else replace(comparison, woe_holdout_gini=2 * auc - 1)
        card = replace(card, baselines=fit.card.baselines)
        card = settle_reasons(card, [samples[name] for name in (TRAIN, rejects_of(TRAIN)) if name in samples])
        data = data_record(counted.data, counted.described, rows, validated)
        inferred = fit.reject_summary(card, rows[HOLDOUT])

    names = list(scans.table.types)
    set_aside = set_aside_columns(scans.reject_columns, compared_columns(settings))
    columns = column_results(names, scans.split_by, model, card, stability[HOLDOUT], set_aside)
    found = [*noted, *findings(card, validated, bool(inferred))]
    found += map(
        Finding, maturity_warnings(data.periods) if data.periods else period_warnings(scans.table, settings)
    )
    validation = Validation(scans.holdout, validated, columns, found, data, inferred, comparison)
    validation = with_suspected_leaks(validation, samples[TRAIN], model, card, settings.features.exclude)
    return Run(replace(scanned.fit, model=model), card, validation, counted.holdout)


def _additive_table(scanned: _Scanned, settings: Settings, stage: Stage, noted: list[Finding]) -> TableRun:
    scans, counted, packed, model = scanned.scans, scanned.counted, scanned.packed, scanned.fit.model
    assert isinstance(model, MeanModel)
    with stage("Selecting, regressing and validating"):
        table, validated = build_and_validate(
            packed.samples, model, settings, not packed.uneven_split, counted.train
        )
        data = data_record(counted.data, counted.described, packed.samples, validated)
    columns = table_columns(list(scans.table.types), scans.split_by, model, table, validated[HOLDOUT])
    found = [*noted, *table_findings(table, validated)]
    validation = SampleValidation(scans.holdout, validated, columns, found, data)
    train = packed.samples[TRAIN]
    validation = with_suspected_leaks(validation, train, model, table, settings.features.exclude)
    table = with_holdout(table, validated[HOLDOUT])
    table = replace(table, settings=to_store(settings))
    return TableRun(scanned.fit, table, validation, counted.holdout)


def _given_bins_findings(bins: BinnedModel | None, model: BinnedModel) -> list[Finding]:
    if bins is None or bins.totals == model.totals:
        return []
    text = (
        "The given bins were not found on these training rows. "
        "If they saw the holdout, its figures are optimistic."
    )
    return [Finding(text)]


@contextmanager
def _shown_on_failure(noted: Sequence[Finding]) -> Iterator[None]:
    try:
        yield
    except WoeSparkError as error:
        if not noted:
            raise
        kind = SettingsError if isinstance(error, SettingsError) else DataError
        raise kind("\n".join([str(error), *(f"Warning: {finding}" for finding in noted)])) from error
