"""`woe-spark score`: a table in; the same table with scores and reasons out."""

from woe_spark.api import needs
from woe_spark.api.loading import hash_of, load
from woe_spark.api.scorecard import Scorecard
from woe_spark.errors import SettingsError

from .job import Job


def run(job: Job, model: str) -> None:
    card = load(model)
    if not isinstance(card, Scorecard):
        raise SettingsError(f"{model} holds bins but no points. Pass the scorecard.json that `run` writes.")
    job.note(model_hash=hash_of(card))
    table = job.read(needs.to_apply(card._card.model))
    rows = job.write_table(card._score(table, job.settings.score))
    job.show(f"Scored {rows:,} rows.")
