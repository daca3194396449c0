"""The files that each job writes, whether a command or Python asked for it."""

from woe_spark.metrics.figures import Figures
from woe_spark.metrics.tidy import tidy
from woe_spark.settings import Settings, given
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.files import as_json
from woe_spark.storage.publish import Staging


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
