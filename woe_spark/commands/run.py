"""`woe-spark run`: a table in; a validated scorecard out."""

from woe_spark.api.procedure import run_procedure
from woe_spark.core.target import RowCounts
from woe_spark.report.model_summary import run_summary
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.documents import as_json, digest
from woe_spark.storage.fitted import to_bytes

from .job import Job
from .model_files import write_model


def run(job: Job) -> None:
    outcome = run_procedure(job.settings, job.read, job.stage)
    card, metrics, card_file = outcome.card, outcome.metrics, to_bytes(outcome.card)
    job.note(rows=RowCounts(**metrics["rows"]), model_hash=digest(card_file))
    write_model(job, outcome.model, outcome.columns)
    job.output.write("scorecard.json", card_file)
    job.output.write("scorecard.csv", as_csv(card.point_records()))
    job.output.write("metrics.json", as_json(metrics))
    if job.settings.output.report:
        with job.stage("Drawing the report"):
            from woe_spark.report.html import run_report

            page = run_report(
                outcome.model._model,
                card,
                metrics,
                outcome.columns,
                job.given_settings,
                digest(card_file),
            )
            job.output.write("report.html", page)
    job.show(run_summary(metrics, outcome.columns))
