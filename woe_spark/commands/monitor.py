"""`woe-spark monitor`: new rows in; their drift from a model's training rows out."""

from collections.abc import Sequence

from woe_spark.api import needs
from woe_spark.binning.overrides import target_of
from woe_spark.errors import NoRows
from woe_spark.report.monitor_summary import monitor_summary
from woe_spark.storage.fitted import hash_of
from woe_spark.storage.model_folder import stored_value
from woe_spark.validation.checks import check_rows
from woe_spark.workflows.inputs import load
from woe_spark.workflows.monitor import monitor
from woe_spark.workflows.monitor_outputs import write_monitoring

from .job import Job


def run(job: Job, model: str) -> Sequence[str]:
    loaded, settings = load(model), job.settings
    fitted, target = stored_value(loaded), target_of(loaded.model, settings.target)
    table = job.read(needs.to_apply(loaded.model, target, [settings.monitor.period]))
    with job.stage("Comparing"):
        try:
            found = monitor(table, fitted, settings.target, settings.monitor)
        except NoRows:
            check_rows(0, settings.checks)
            raise
    check_rows(found.overall.rows.read, settings.checks)
    job.note(rows=found.overall.rows, model_hash=hash_of(fitted), warnings=found.warnings)
    with job.stage("Saving"):
        write_monitoring(job.output, found, fitted, settings)
    job.show(monitor_summary(found))
    return found.tripped
