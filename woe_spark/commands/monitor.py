"""`woe-spark monitor`: new rows in; their drift from a model's training rows out."""

from collections.abc import Sequence

from woe_spark.api import needs
from woe_spark.api.loading import load, model_of
from woe_spark.api.monitoring import monitor_table
from woe_spark.core.binning.overrides import target_of
from woe_spark.core.drift.findings import tidy_records
from woe_spark.core.target import RowCounts
from woe_spark.report.monitor_summary import monitor_summary
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.documents import as_json

from .job import Job


def run(job: Job, model: str) -> Sequence[str]:
    loaded, settings = load(model), job.settings
    fitted = model_of(loaded)._model
    target = target_of(fitted, settings.target)
    table = job.read(needs.to_apply(fitted, target, [settings.monitor.period]))
    with job.stage("Comparing"):
        found = monitor_table(table, loaded, target, settings.monitor)
    job.note(rows=RowCounts(**found["rows"]), model_hash=found["model_hash"])
    job.output.write("monitor.json", as_json(found))
    job.output.write(
        "monitor.csv", as_csv({"model_hash": found["model_hash"]} | row for row in tidy_records(found))
    )
    if settings.output.report:
        with job.stage("Drawing the report"):
            from woe_spark.report.html import monitor_report

            job.output.write("report.html", monitor_report(found, job.given_settings))
    job.show(monitor_summary(found))
    return found["tripped"]
