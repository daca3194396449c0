"""`woe-spark score`: a table in; the same table with scores and reasons out."""

from woe_spark.api import needs
from woe_spark.errors import SettingsError
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.storage.fitted import hash_of
from woe_spark.workflows.inputs import load

from .destination import ObservedThinRows, SparkSource
from .job import Job


def run(job: Job, model: str) -> None:
    card = load(model)
    if not isinstance(card, AnyCard):
        raise SettingsError(f"{model} holds bins but no points. Pass the scorecard.json that `run` writes.")
    model_hash = hash_of(card)
    job.note(model_hash=model_hash)
    table = job.read(needs.to_apply(card.model))
    settings = job.settings.score.model_copy(
        update={"keys": job.kept_columns(job.settings.score.keys, table)}
    )
    observed = ObservedThinRows(card.model)
    source = SparkSource(table, observed)
    rows = job.write_table(source.score(card, settings, model_hash), observed)
    job.show(f"Scored {rows:,} rows.")
