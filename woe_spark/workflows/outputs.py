"""The files that each job writes, whether a command or Python asked for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import tomli_w

from woe_spark.binning.model import BinnedFeature
from woe_spark.binning.models import AnyModel, bin_records, feature_records, of_two_classes
from woe_spark.binning.overrides import as_overrides, without_defaults
from woe_spark.locations import PathLike
from woe_spark.metrics.figures import Figures
from woe_spark.metrics.tidy import tidy
from woe_spark.results import Document, plain_data
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.settings import FitSettings, Settings, given
from woe_spark.storage import levels_file
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.files import as_json, header, write_bytes
from woe_spark.storage.fitted import hash_of as hash_of
from woe_spark.storage.fitted import to_bytes
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.publish import Staging
from woe_spark.storage.record import RunRecord
from woe_spark.storage.workbook import Sheet, as_workbook
from woe_spark.validation.drift.monitoring import Monitoring, tidy_rows

from .checks import check_card
from .fit import Fit
from .run import AnyRun, Run


def save_model(fit: Fit, path: PathLike) -> None:
    for feature in fit.model.features:
        if feature.stored:
            _save_levels(fit.levels[feature.name], feature, levels_file.levels_beside(path, feature))
    write_bytes(path, to_bytes(fit.model))


def write_fit(folder: Staging, fit: Fit, settings: Settings) -> None:
    _write_model(folder, fit, feature_records(fit.model))
    if settings.output.report:
        from woe_spark.report.html import fit_report

        folder.write("report.html", fit_report(fit.model, stated(fit, settings), hash_of(fit.model)))


def stated(fit: Fit, settings: FitSettings) -> Document:
    """What a report says that the fit was given."""
    return given(settings) | {"bins_given": fit.bins_given}


def write_run(folder: Staging, run: AnyRun, settings: Settings) -> None:
    check_card(folder, run, settings.checks)
    _write_model(folder, run.fit, run.validation.columns)
    if run.holdout_counts is not None:
        folder.write("holdout_counts.parquet", counts_to_bytes(run.holdout_counts))
    folder.write("scorecard.json", to_bytes(run.card))
    folder.write("scorecard.csv", as_csv(plain_data(run.card.point_rows())))
    folder.write("metrics.json", as_json(run.validation.metrics()))
    if settings.output.report:
        folder.write("report.html", run_page(run, settings))
    if settings.output.report and isinstance(run, Run):
        folder.write("tables.xlsx", _run_workbook(run, settings))


def _run_workbook(run: Run, settings: Settings) -> bytes:
    from woe_spark.report.sheets import run_sheets

    model = of_two_classes(run.fit.model, "The workbook")
    sheets = run_sheets(model, run.card, run.validation, stated(run.fit, settings), hash_of(run.card))
    return as_workbook(map(Sheet._make, sheets))


def run_page(run: AnyRun, settings: Settings) -> str:
    from woe_spark.report.additive_table import table_page
    from woe_spark.report.html import run_report

    page: Callable[..., str] = run_report if isinstance(run, Run) else table_page
    return page(run.fit.model, run.card, run.validation, stated(run.fit, settings), hash_of(run.card))


def write_evaluation(folder: Staging, metrics: Figures, settings: Settings) -> None:
    names, rows = tidy(metrics)
    folder.write("metrics.json", as_json(metrics))
    records = (dict(zip(names, row, strict=True)) for row in rows)
    folder.write(
        "metrics.csv", as_csv(one | {"value": one["value"] and float(one["value"])} for one in records)
    )
    if settings.output.report:
        from woe_spark.report.html import evaluation_report

        folder.write("report.html", evaluation_report(metrics, given(settings)))


def monitor_document(found: Monitoring, fitted: AnyModel | AnyCard) -> Document:
    """The content of monitor.json."""
    return header("monitor", 1) | {"model_hash": hash_of(fitted)} | plain_data(found)


def write_monitoring(
    folder: Staging, found: Monitoring, fitted: AnyModel | AnyCard, settings: Settings
) -> None:
    document = monitor_document(found, fitted)
    folder.write("monitor.json", as_json(document))
    folder.write(
        "monitor.csv", as_csv({"model_hash": document["model_hash"]} | row for row in tidy_rows(found))
    )
    if settings.output.report:
        from woe_spark.report.html import monitor_report

        folder.write("report.html", monitor_report(document, given(settings)))


def save_run(run: AnyRun, settings: Settings, path: PathLike) -> None:
    """Publishes the files of the command `run`, as safely as it does."""
    record = RunRecord(command="run", settings=given(settings), model_hash=hash_of(run.card))
    record.rows, record.warnings = asdict(run.validation.rows), list(map(str, run.validation.findings))
    with published(path, record) as folder:
        write_run(folder, run, settings)


@contextmanager
def published(path: PathLike, record: RunRecord) -> Iterator[Staging]:
    folder = OutputFolder(path)
    Staging.recover(folder)
    folder.check()
    staging = Staging(folder)
    try:
        yield staging
        record.finish()
        staging.publish(record)
    finally:
        staging.discard()


def _write_model(folder: Staging, fit: Fit, features: Sequence[object]) -> None:
    model = fit.model
    sign = {"binning": {"flip_sign": True}} if model.flip_sign else {}
    save_model(fit, folder.location("model.json"))
    folder.write("counts.parquet", counts_to_bytes(fit.require_counts()))
    folder.write("bins.csv", as_csv(bin_records(model)))
    folder.write("features.csv", as_csv(plain_data(features)))
    overrides = without_defaults(as_overrides(model), fit.settings)
    folder.write("overrides.toml", tomli_w.dumps(sign | {"overrides": overrides}))


def _save_levels(source: Any, feature: BinnedFeature, uri: str) -> None:
    # The folder is named by its content, so a whole one never needs replacing.
    if levels_file.is_whole(uri, feature):
        return
    if isinstance(source, str | pa.Table):
        levels_file.copy_levels(source, uri)
    else:
        from woe_spark.engines.spark.paths import spark_path

        source.write.mode("overwrite").parquet(spark_path(uri))
    levels_file.require_whole(uri, feature)
