"""How good predictions and scores are: from a table, a typed matrix or saved metrics."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from woe_spark.binning.kinds import KINDS
from woe_spark.binning.spec import check_evaluate
from woe_spark.binning.target import Target
from woe_spark.constants import WeightKind
from woe_spark.engines.table import Table
from woe_spark.errors import DataError, NoRows, SettingsError
from woe_spark.findings import Finding, Severity
from woe_spark.locations import PathLike, for_people
from woe_spark.metrics.counting import AsDecimals
from woe_spark.metrics.decisions import (
    DecisionPlan,
    asks_for_decisions,
    assess_decisions,
    carried_columns,
    number_columns,
    points_columns,
)
from woe_spark.metrics.evaluation import (
    evaluate_classes,
    evaluate_numbers,
    evaluated_columns,
    metrics_of_matrix,
    metrics_of_sum,
    skill_findings,
)
from woe_spark.metrics.result import Metrics, tidy
from woe_spark.redaction import redacting
from woe_spark.results import measurements, plain_data
from woe_spark.scorecard.distribution import ScoreSampler
from woe_spark.settings import Settings, given
from woe_spark.storage.files import as_csv, as_json, parse_nested, read_bytes, write_bytes
from woe_spark.storage.publish import Staging
from woe_spark.values.text_types import ColumnUses

from .job import Job, Notes, Result
from .needs import target_section

if TYPE_CHECKING:
    import pandas as pd

    from woe_spark.report.document import Report

_MATRIX_SETTINGS = ("beta", "order", "confidence", "false_positive_cost", "false_negative_cost")


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Result):
    """The figures of one evaluation, overall and by segment."""

    _metrics: Metrics
    _settings: Settings

    @property
    def threshold(self) -> float | None:
        """The threshold that was given or chosen, if any."""
        return self._metrics.threshold

    def to_dict(self) -> dict[str, Any]:
        """Gives every figure as plain data.

        Returns:
            The content of metrics.json. An undefined figure is None, with its reason under "undefined".

        Example:
            >>> evaluate_matrix([[8, 2], [1, 9]]).to_dict()["accuracy"]
            0.85
        """
        return plain_data(self._metrics)

    def table(self) -> "pd.DataFrame":
        """Gives the figures as a long table.

        Returns:
            The content of metrics.csv, with a row for each figure. Its columns are segment, those of `by`,
            metric, class, value, lower and upper.

        Example:
            >>> list(evaluate_matrix([[8, 2], [1, 9]]).table())
            ['segment', 'metric', 'class', 'value', 'lower', 'upper']
        """
        import pandas as pd

        names, rows = tidy(self._metrics)
        return pd.DataFrame(rows, columns=names).astype(dict.fromkeys(("value", "lower", "upper"), float))

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes `to_dict()` as JSON, which `sum_evaluations` reads.

        Args:
            path: The file to write, on disk or at a URI. An earlier file is replaced.
        """
        write_bytes(path, as_json(self.to_dict()))

    def document(self) -> "Report":
        from woe_spark.report.evaluation import evaluation_document

        return evaluation_document(self._metrics, given(self._settings))

    def write_files(self, folder: Staging) -> None:
        folder.write("metrics.json", as_json(self.to_dict()))
        names, rows = tidy(self._metrics)
        records = (dict(zip(names, row, strict=True)) for row in rows)
        # Counts and truth values share the column with figures, so all are written as floats.
        floats = (one | {"value": one["value"] and float(one["value"])} for one in records)
        folder.write("metrics.csv", as_csv(floats))

    def notes(self) -> Notes:
        return Notes(self._metrics.rows, findings=self._metrics.findings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Evaluation) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        metrics = self._metrics
        parts = (metrics.confusion, metrics.scores, metrics.errors)
        headlines = (one for part in parts for one in measurements(part) if one.is_headline)
        figures = [f"{one.name}={one.value:.4f}" for one in headlines if isinstance(one.value, float)]
        return f"Evaluation({', '.join([f'rows={metrics.rows.used}', *figures])})"


@redacting
def evaluate(
    df: Any,
    target: str,
    *,
    prediction: str | None = None,
    score: str | None = None,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: str | None = None,
    by: str | Sequence[str] | None = None,
    threshold: float | str | None = None,
    strategy: Mapping[str, Any] | None = None,
    grades: Mapping[str, Any] | None = None,
    input: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Evaluation:
    """Evaluates a column of predictions, a column of scores, or both, exactly and on every row.

    Args:
        df: A table, or a path to read.
        target: The column of actual classes or numbers.
        prediction: A column of predicted classes or, with `kind="continuous"`, of predicted numbers.
        score: A numeric column that ranks the rows. Higher is riskier, unless `higher_is_safer=True`.
        event: The label or labels of the event. The default is 1, true or Yes.
        non_event: The label or labels of the non-event. Rows with any other label are then left out.
        weight: A column of weights.
        weight_kind: "sampling", or "frequency" where a weight counts rows.
        trials: A column of trials, among which the target counts the events.
        kind: "binary", "multiclass" or "continuous".
        by: The columns whose combinations of values are the segments.
        threshold: A score, or the criterion that chooses one: "f", "kappa", "youden" or "cost".
        strategy: The `[strategy]` settings, which tabulate and choose cut-offs.
        grades: The `[grades]` settings, which make grades and test their PDs.
        input: The `[input]` settings, for a path.
        **settings: Any other `[evaluate]` setting, such as `probability`, `challenger` or `reference`.

    Returns:
        The figures, overall and by segment.

    Example:
        >>> evaluate(loans, target="bad", score="debt", by="job").to_dict()["gini"] > 0.3
        True
    """
    job = Job.of(
        df,
        target=target_section(target, event, non_event, weight, weight_kind, trials, kind),
        evaluate={"prediction": prediction, "score": score, "by": by, "threshold": threshold, **settings},
        strategy=strategy,
        grades=grades,
        input=input,
    )
    return _of_table(job)


def evaluate_matrix(
    matrix: Any, labels: Sequence[Any] | None = None, *, event: Any = None, **settings: Any
) -> Evaluation:
    """Evaluates a confusion matrix of counts.

    Args:
        matrix: Whole counts, with a row for each actual class and a column for each predicted one.
        labels: The classes, in the order of the rows. The default is 0, 1, 2 and so on.
        event: The label of the event, where there are two classes.
        **settings: `beta`, `order`, `confidence` and the costs of mistakes, as under `[evaluate]`.

    Returns:
        The figures of the matrix.

    Example:
        >>> evaluate_matrix([[100, 10], [10, 1]], ["stays", "leaves"], event="leaves").to_dict()["kappa"]
        0.0
    """
    rows = matrix.to_numpy() if hasattr(matrix, "to_numpy") else matrix
    parsed = _matrix_settings(event, settings, matrix=rows, labels=labels)
    return Evaluation(metrics_of_matrix(parsed.evaluate, parsed.target.event), parsed)


@redacting
def sum_evaluations(
    evaluations: Iterable[Evaluation | Mapping[str, Any] | PathLike], *, event: Any = None, **settings: Any
) -> Evaluation:
    """Evaluates the sum of earlier confusion matrices, matched by label and by segment.

    Args:
        evaluations: Each is an Evaluation, its `to_dict()` or the path of a metrics.json.
        event: The label of the event, in place of the one that the evaluations have.
        **settings: `beta`, `order`, `confidence` and the costs of mistakes, as under `[evaluate]`.

    Returns:
        The figures of the sum. Those of scores do not add up, and are left out.

    Example:
        >>> monday = evaluate_matrix([[8, 2], [1, 9]])
        >>> sum_evaluations([monday, monday]).to_dict()["confusion_matrix"]
        [[16, 4], [2, 18]]
    """
    parsed = _matrix_settings(event, settings)
    is_single = isinstance(evaluations, str | os.PathLike | Evaluation | Mapping)
    items: Iterable[Any] = [evaluations] if is_single else evaluations
    saved = {}
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            saved[f"Item {number}, {for_people(item)},"] = _read_metrics(item)
        else:
            saved[f"Item {number}"] = item.to_dict() if isinstance(item, Evaluation) else item
    return Evaluation(metrics_of_sum(saved, parsed.evaluate, parsed.target.event), parsed)


def _matrix_settings(event: Any, settings: Mapping[str, Any], **typed: Any) -> Settings:
    parsed = Settings.parse({"target": {"event": event}, "evaluate": {**typed, **settings}})
    if unused := [name for name, value in settings.items() if name not in _MATRIX_SETTINGS and value]:
        raise SettingsError(f"evaluate.{unused[0]} needs a table, and this is a matrix. Leave it out.")
    return parsed


def evaluate_job(job: Job, matrices: Sequence[str] = ()) -> Evaluation:
    """Evaluates the job's table, or else `matrices`: one that is typed out, or the paths of saved ones."""
    settings = job.settings
    asked = settings.evaluate
    if not matrices and asked.matrix is None:
        return _of_table(job)
    if matrices and (asked.prediction or asked.score):
        raise SettingsError("--matrix stands in for a table, so it cannot go with a prediction or a score.")
    asks_for_decisions(settings)
    options = asked.model_dump(include=set(_MATRIX_SETTINGS))
    is_typed = len(matrices) == 1 and matrices[0].startswith("[")
    if matrices and not is_typed:
        return sum_evaluations(matrices, event=settings.target.event, **options)
    matrix = _typed_matrix(matrices[0]) if is_typed else asked.matrix
    return evaluate_matrix(matrix, asked.labels, event=settings.target.event, **options)


def _of_table(job: Job) -> Evaluation:
    settings = job.settings
    target = Target.given(settings.target)
    table = job.read(_needs(target, settings))
    with job.stage("Evaluating"):
        metrics = _measure(table, target, settings)
    findings = list(skill_findings(metrics))
    uses_probability = settings.strategy or settings.grades or settings.evaluate.reference
    if settings.evaluate.probability is not None and not uses_probability:
        text = "evaluate.probability is not used without [strategy], [grades] or evaluate.reference."
        findings.insert(0, Finding("setting_unused", Severity.NOTE, text))
    return Evaluation(metrics.with_findings(findings), settings)


def _needs(target: Target, settings: Settings) -> ColumnUses:
    """Says how to read a text file, and fails on settings that make no evaluation."""
    asked = settings.evaluate
    check_evaluate(target, settings)
    evaluated_columns(target, asked)
    asks_for_decisions(settings)
    labels = [target.column] if target.holds_labels else []
    numbers = [asked.score, asked.probability, *target.number_columns, *number_columns(settings).values()]
    if asked.prediction is not None:
        (labels if KINDS[target.kind].holds_labels else numbers).append(asked.prediction)
    return ColumnUses(
        typed={name: "number" for name in numbers if name is not None},
        learns_from=lambda column: column in labels or bool(points_columns(settings, [column])),
        labels=labels,
    )


def _measure(table: Table, target: Target, settings: Settings) -> Metrics:
    asked = settings.evaluate
    predicts_classes = KINDS[target.kind].holds_labels
    table.require_target(target)
    require = table.require_labels if predicts_classes else table.require_number
    require(asked.prediction, "evaluate.prediction")
    table.require_number(asked.score, "evaluate.score")
    table.require_number(asked.probability, "evaluate.probability")
    require_decision_columns(table, target, settings)

    # Thresholds and labels are written in the decimals that a float32 shows.
    named = [asked.score, asked.prediction, asked.probability, *carried_columns(settings)]
    if target.trials is None:
        named.append(target.column)
    rows = table.derive(AsDecimals(tuple(name for name in _number_columns(table) if name in named)))
    if not predicts_classes:
        return evaluate_numbers(rows, target, str(asked.prediction), asked)
    if asks_for_decisions(settings):
        return _with_decisions(rows.by_class(target), target, settings)
    metrics, _ = evaluate_classes(rows.by_class(target), target, asked)
    return metrics


def require_decision_columns(table: Table, target: Target, settings: Settings) -> None:
    """Fails unless the table has the columns that the decisions and the segments read."""
    for setting, name in number_columns(settings).items():
        table.require_number(name, setting)
        target.refuse_trials_in([name], setting)
    labels = [("evaluate.by", name) for name in settings.evaluate.by]
    if settings.grades and settings.grades.column is not None:
        labels.append(("grades.column", settings.grades.column))
    for setting, name in labels:
        table.require_labels(name, setting)
        target.refuse_trials_in([name], setting)


def _number_columns(table: Table) -> list[str]:
    typed = (name for name, found in table.types.items() if found == "number")
    return [name for name in typed if name not in table.numbers_with_words]


def _with_decisions(table: Table, target: Target, settings: Settings) -> Metrics:
    """Decisions take several passes, so the one scan of the table copies the columns involved."""
    asked = settings.evaluate
    points = points_columns(settings, _number_columns(table))
    kept = [*evaluated_columns(target, asked).names, *carried_columns(settings), *points.values()]
    if asked.probability is not None:
        kept.append(asked.probability)
    with table.cached(kept) as copies:
        if not copies:
            raise NoRows
        rows = copies[None]
        metrics, _ = evaluate_classes(rows, target, asked)
        scores = metrics.scores
        assert scores is not None
        plan = DecisionPlan.for_table(target, settings, scores.criteria.are_probabilities, points)
        sample = rows.result_of(ScoreSampler(plan.scored))
        return metrics.with_decisions(assess_decisions(rows, plan, sample, scores, metrics.segment_scores))


def _typed_matrix(text: str) -> object:
    try:
        return parse_nested(json.loads, text, "--matrix")
    except ValueError:
        raise SettingsError(f"--matrix {text} is malformed. Write it like '[[100, 10], [10, 1]]'.") from None


def _read_metrics(path: PathLike) -> Any:
    try:
        return parse_nested(json.loads, read_bytes(path), for_people(path))
    except ValueError:
        raise DataError(f"{for_people(path)} is not JSON. Name a metrics.json that evaluate wrote.") from None
