"""`woe-spark run`: a table in; a validated scorecard out."""

from woe_spark.deploy.formats import require_extra
from woe_spark.report.additive_table import table_summary
from woe_spark.report.model_summary import run_summary
from woe_spark.scorecard.carried import carried_over, handed_on
from woe_spark.storage.fitted import hash_of
from woe_spark.workflows import run as workflow
from woe_spark.workflows.inputs import load
from woe_spark.workflows.run_outputs import write_run
from woe_spark.workflows.tracking import log_to_mlflow

from .job import Job


def run(job: Job, bins: str | None = None, mlflow: bool = False) -> None:
    if mlflow:
        require_extra("mlflow")
    settings = job.settings
    kept = None
    if bins is not None:
        loaded = load(bins)
        kept = loaded.model
        settings = carried_over(handed_on(loaded), settings, kept)
    done = workflow.run(settings, job.read, job.stage, kept)
    warnings = list(map(str, done.validation.findings))
    job.note(rows=done.validation.rows, model_hash=hash_of(done.card), warnings=warnings)
    with job.stage("Saving"):
        write_run(job.output, done, settings)
    if isinstance(done, workflow.Run):
        job.show(run_summary(done.card, done.validation))
    else:
        job.show(table_summary(done.card, done.validation))
    if mlflow:
        with job.stage("Logging to MLflow"):
            job.show(f"The card is in MLflow as {log_to_mlflow(done, settings)}")
