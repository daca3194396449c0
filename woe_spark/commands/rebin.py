"""`woe-spark rebin`: saved counts in; the files of `fit` out, with no Spark."""

from collections.abc import Sequence

from woe_spark.binning.fit import rebin_counts as rebin
from woe_spark.binning.overrides import keeping_bins
from woe_spark.storage.counts_file import load_counts
from woe_spark.workflows.inputs import load

from .fit import conclude
from .job import Job


def run(job: Job, counts: Sequence[str], model: str | None = None) -> None:
    kept = None if model is None else load(model).model
    settings = job.settings if kept is None else keeping_bins(kept, job.settings)
    with job.stage("Binning"):
        fitted = rebin(load_counts(counts), settings, kept)
    conclude(job, fitted)
