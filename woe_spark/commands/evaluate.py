"""`woe-spark evaluate`: a table, a typed matrix or saved metrics in; metrics and a report out."""

import json
from collections.abc import Sequence

from woe_spark.api import needs
from woe_spark.api.evaluation import Evaluation, evaluate_matrix, sum_evaluations
from woe_spark.binning.target import RowCounts, Target
from woe_spark.errors import SettingsError
from woe_spark.metrics.decisions.columns import asks_for_decisions
from woe_spark.metrics.figures import Figures
from woe_spark.report.evaluation_summary import evaluation_summary
from woe_spark.settings import Settings
from woe_spark.storage.files import parse_nested
from woe_spark.workflows.evaluate import evaluate
from woe_spark.workflows.evaluation_outputs import write_evaluation

from .job import Job


def run(job: Job, matrices: Sequence[str] = ()) -> None:
    typed = _from_matrices(job.settings, matrices)
    metrics = _from_table(job) if typed is None else typed.to_dict()
    job.note(rows=RowCounts(**metrics["rows"]), warnings=metrics["warnings"])
    write_evaluation(job.output, metrics, job.settings)
    job.show(evaluation_summary(metrics))


def _from_table(job: Job) -> Figures:
    target, settings = Target.given(job.settings.target), job.settings
    table = job.read(needs.to_evaluate(target, settings))
    with job.stage("Evaluating"):
        return evaluate(table, target, settings)


def _from_matrices(settings: Settings, matrices: Sequence[str]) -> Evaluation | None:
    """`--matrix` gives one matrix, typed out, or the paths of saved ones."""
    evaluate, event = settings.evaluate, settings.target.event
    if matrices and (evaluate.prediction or evaluate.score):
        raise SettingsError("--matrix stands in for a table, so it cannot go with a prediction or a score.")
    asks_for_decisions(settings)
    options = evaluate.model_dump(include={"beta", "order", "confidence"})
    if len(matrices) == 1 and matrices[0].startswith("["):
        return evaluate_matrix(_typed(matrices[0]), evaluate.labels, event=event, **options)
    if matrices:
        return sum_evaluations(matrices, event=event, **options)
    if evaluate.matrix is None:
        return None
    return evaluate_matrix(evaluate.matrix, evaluate.labels, event=event, **options)


def _typed(matrix: str) -> object:
    try:
        return parse_nested(json.loads, matrix, "--matrix")
    except ValueError:
        raise SettingsError(
            f"--matrix {matrix} is malformed. Write it like '[[100, 10], [10, 1]]'."
        ) from None
