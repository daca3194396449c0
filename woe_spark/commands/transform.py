"""`woe-spark transform`: a table in; the same table with its WOE out."""

from woe_spark.api import needs
from woe_spark.api.loading import hash_of, load, model_of

from .job import Job


def run(job: Job, model: str) -> None:
    loaded = load(model)
    fitted = model_of(loaded)
    job.note(model_hash=hash_of(loaded))
    table = job.read(needs.to_apply(fitted._model))
    rows = job.write_table(fitted._encode(table, job.settings.transform))
    job.show(f"Encoded {len(fitted._model.features):,} features in {rows:,} rows.")
