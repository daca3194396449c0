"""`woe-spark rebin`: saved counts in; the files of `fit` out, with no Spark."""

from collections.abc import Sequence

from woe_spark.api.fitting import rebin_counts
from woe_spark.api.loading import load, model_of
from woe_spark.core.binning.overrides import keeping_bins

from .job import Job
from .model_files import conclude_fit


def run(job: Job, counts: Sequence[str], model: str | None = None) -> None:
    kept = None if model is None else model_of(load(model))
    settings = job.settings if kept is None else keeping_bins(kept._model, job.settings)
    with job.stage("Binning"):
        fitted = rebin_counts(counts, settings, kept)
    conclude_fit(job, fitted)
