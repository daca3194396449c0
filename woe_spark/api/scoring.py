"""The jobs of `score` and `transform`, which write a table with more columns than they read."""

from dataclasses import dataclass

from woe_spark.api import needs
from woe_spark.deploy.columns import Scoring
from woe_spark.engines.table import Source
from woe_spark.errors import SettingsError
from woe_spark.scorecard.card import Card
from woe_spark.storage.fitted import bins_of, hash_of, load_fitted, stored_value

from .job import Job


@dataclass(frozen=True)
class ScoredRows:
    """A table and what is to be added to it. No row is computed until the output writes it."""

    source: Source
    scoring: Scoring
    model_hash: str
    # The start of the summary, which the number of rows completes.
    done: str

    def summary(self, rows: int) -> str:
        return f"{self.done} {rows:,} rows."


def score_job(job: Job, model: str) -> ScoredRows:
    card = load_fitted(model)
    if not isinstance(card, Card):
        raise SettingsError(f"{model} holds bins but no points. Pass the scorecard.json that `run` writes.")
    model_hash = hash_of(card)
    scoring = Scoring.of_card(card, job.settings.score, model_hash)
    return ScoredRows(job.read(needs.to_apply(card.model)).underived, scoring, model_hash, "Scored")


def transform_job(job: Job, model: str) -> ScoredRows:
    loaded = load_fitted(model)
    fit = bins_of(loaded)
    scoring = Scoring.of_model(fit.model, fit.levels, job.settings.transform)
    done = f"Encoded {len(fit.model.features):,} features in"
    source = job.read(needs.to_apply(fit.model)).underived
    return ScoredRows(source, scoring, hash_of(stored_value(loaded)), done)
