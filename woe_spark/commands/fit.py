"""`woe-spark fit`: a table in; bins, WOE and counts out."""

from woe_spark.api import needs
from woe_spark.workflows.count_plan import fit_table as fit
from woe_spark.binning.fit import Fit
from woe_spark.binning.overrides import keeping_bins
from woe_spark.binning.target import Target
from woe_spark.report.model_summary import model_summary
from woe_spark.settings import Settings
from woe_spark.storage.fitted import hash_of
from woe_spark.workflows.inputs import load
from woe_spark.workflows.outputs import write_fit

from .job import Job


def run(job: Job, model: str | None = None) -> None:
    kept = None if model is None else load(model).model
    settings = job.settings if kept is None else keeping_bins(kept, job.settings)
    target = Target.given(settings.target)  # fails before Spark starts
    table = job.read(needs.to_learn(settings) if kept is None else needs.to_apply(kept, target))
    with job.stage("Counting and binning"):
        fitted = fit(table, settings, kept)
    conclude(job, fitted)


def conclude(job: Job, fitted: Fit) -> None:
    job.note(rows=fitted.model.rows, model_hash=hash_of(fitted.model))
    with job.stage("Saving"):
        # Those of a rebin include the settings that it carried over, which its report states.
        write_fit(
            job.output, fitted, fitted.settings if isinstance(fitted.settings, Settings) else job.settings
        )
    job.show(model_summary(fitted.model))
