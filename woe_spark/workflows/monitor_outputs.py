"""The files that each job writes, whether a command or Python asked for it."""

from woe_spark.binning.model import BinnedModel
from woe_spark.results import Document, plain_data
from woe_spark.scorecard.card import Card
from woe_spark.settings import Settings, given
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.files import as_json, header
from woe_spark.storage.fitted import hash_of
from woe_spark.storage.publish import Staging
from woe_spark.validation.drift.monitoring import Monitoring, tidy_rows


def monitor_document(found: Monitoring, fitted: BinnedModel | Card) -> Document:
    """The content of monitor.json."""
    return header("monitor", 1) | {"model_hash": hash_of(fitted)} | plain_data(found)


def write_monitoring(
    folder: Staging, found: Monitoring, fitted: BinnedModel | Card, settings: Settings
) -> None:
    document = monitor_document(found, fitted)
    folder.write("monitor.json", as_json(document))
    folder.write(
        "monitor.csv", as_csv({"model_hash": document["model_hash"]} | row for row in tidy_rows(found))
    )
    if settings.output.report:
        from woe_spark.report.html import monitor_report

        folder.write("report.html", monitor_report(document, given(settings)))
