"""`woe-spark transform`: a table in; the same table with its WOE out."""

from woe_spark.api import needs
from woe_spark.storage.fitted import hash_of
from woe_spark.workflows.inputs import bins_of, load, stored_value

from .destination import ObservedThinRows, SparkSource
from .job import Job


def run(job: Job, model: str) -> None:
    loaded = load(model)
    fit = bins_of(loaded)
    job.note(model_hash=hash_of(stored_value(loaded)))
    table = job.read(needs.to_apply(fit.model))
    keys = job.kept_columns(job.settings.transform.keys, table)
    settings = job.settings.transform.model_copy(update={"keys": keys})
    observed = ObservedThinRows(fit.model)
    rows = job.write_table(SparkSource(table, observed).encode(fit.model, fit.levels, settings), observed)
    job.show(f"Encoded {len(fit.model.features):,} features in {rows:,} rows.")
