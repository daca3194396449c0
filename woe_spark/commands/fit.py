"""`woe-spark fit`: a table in; bins, WOE and counts out."""

from woe_spark.api import needs
from woe_spark.api.fitting import fit_table
from woe_spark.api.loading import load, model_of
from woe_spark.core.binning.overrides import keeping_bins, target_of
from woe_spark.core.target import Target
from woe_spark.settings import FitSettings

from .job import Job
from .model_files import conclude_fit


def run(job: Job, model: str | None = None) -> None:
    settings: FitSettings = job.settings
    given, kept = settings.target, None
    if model is None:
        Target.given(given)  # fails before Spark starts
        table = job.read(needs.to_learn(settings))
    else:
        kept = model_of(load(model))
        settings = keeping_bins(kept._model, settings)
        table = job.read(needs.to_apply(kept._model, target_of(kept._model, given)))
    with job.stage("Counting and binning"):
        fitted = fit_table(table, settings, kept)
    conclude_fit(job, fitted)
