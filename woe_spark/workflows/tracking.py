"""Logs a run to MLflow: its settings, metrics and files, and the card as a model."""

from woe_spark.deploy.columns import rules_of, with_model_hash
from woe_spark.deploy.formats import as_bytes, require_extra
from woe_spark.redaction import Redaction
from woe_spark.results import plain_data
from woe_spark.settings import Settings, given
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.files import as_json
from woe_spark.storage.fitted import hash_of, to_bytes

from .run import AnyRun
from .run_outputs import run_page


def log_to_mlflow(run: AnyRun, settings: Settings) -> str:
    """Returns the model's URI."""
    require_extra("mlflow")
    from woe_spark.deploy.mlflow_run import log_run

    metrics, own = run.validation.metrics(), given(settings)
    files = {
        "scorecard.json": to_bytes(run.card),
        "scorecard.csv": as_bytes(as_csv(plain_data(run.card.point_rows()))),
        "metrics.json": as_json(metrics),
    }
    if settings.output.report:
        files["report.html"] = run_page(run, settings).encode()
    model_hash = hash_of(run.card)
    rules = with_model_hash(rules_of(run.card, settings), settings.score, model_hash)
    return log_run(rules, model_hash, Redaction(own).data(own), metrics, files)
