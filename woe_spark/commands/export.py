"""`woe-spark export`: a model or a card as one SELECT, on standard output."""

import sys

from woe_spark.api.loading import load
from woe_spark.api.scorecard import Scorecard

from .job import Job


def run(job: Job, model: str, dialect: str, table: str) -> None:
    fitted = load(model)
    options = job.settings.score.model_dump() if isinstance(fitted, Scorecard) else {}
    # As bytes, since a terminal's wrapping or encoding would change the levels in it.
    sys.stdout.buffer.write(f"{fitted.to_sql(dialect, table, **options)}\n".encode())
