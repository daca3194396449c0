"""`woe-spark count`: a table in; counts out, for `rebin` to add to others."""

from woe_spark.api import needs
from woe_spark.workflows.count_plan import count_table as count
from woe_spark.binning.overrides import keeping_bins
from woe_spark.binning.target import Target
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.workflows.inputs import load

from .job import Job


def run(job: Job, model: str | None = None) -> None:
    kept = None if model is None else load(model).model
    settings = job.settings if kept is None else keeping_bins(kept, job.settings)
    target = Target.given(settings.target)  # fails before Spark starts
    table = job.read(needs.to_learn(settings) if kept is None else needs.to_apply(kept, target))
    with job.stage("Counting"):
        counts = count(table, settings, kept)
    job.note(rows=counts.rows)
    job.output.write("counts.parquet", counts_to_bytes(counts))
    job.show(f"Counted {len(counts.features):,} features in {counts.rows.used:,} rows.")
