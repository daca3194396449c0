"""`woe-spark export`: a model or a card as one SELECT, on standard output."""

import logging
import sys

from woe_spark.api.loading import load
from woe_spark.api.scorecard import Scorecard

from .job import Job


def run(job: Job, model: str, dialect: str, table: str) -> None:
    fitted = load(model)
    if isinstance(fitted, Scorecard):
        options = job.settings.score.model_dump()
    else:
        options = job.settings.transform.model_dump(include={"labels", "keys"})
        if job.settings.transform.replace:
            logging.getLogger(__name__).warning(
                "SQL cannot do transform.replace. List transform.keys instead."
            )
    # As bytes, since a terminal's wrapping or encoding would change the levels in it.
    sys.stdout.buffer.write(f"{fitted.to_sql(dialect, table, **options)}\n".encode())
