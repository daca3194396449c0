"""The files that each job writes, whether a command or Python asked for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from woe_spark.api.model import stated
from woe_spark.binning.model import of_two_classes
from woe_spark.locations import PathLike
from woe_spark.results import plain_data
from woe_spark.settings import Settings, given
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.files import as_json
from woe_spark.storage.fitted import hash_of, to_bytes
from woe_spark.storage.folder import OutputFolder
from woe_spark.storage.model_folder import write_model_files
from woe_spark.storage.publish import Staging
from woe_spark.storage.record import RunRecord
from woe_spark.storage.workbook import Sheet, as_workbook
from woe_spark.validation.former import check_card

from .run import AnyRun, Run


def write_run(folder: Staging, run: AnyRun, settings: Settings) -> None:
    check_card(folder, run, settings.checks)
    write_model_files(folder, run.fit, run.validation.columns)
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
