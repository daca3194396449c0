"""How good predictions and scores are: from a table, a typed matrix or saved metrics."""

import copy
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from woe_spark.api import needs
from woe_spark.binning.target import Target
from woe_spark.constants import TargetKind, WeightKind
from woe_spark.errors import DataError
from woe_spark.locations import PathLike, for_people
from woe_spark.metrics.matrices import assess_matrix, assess_sum
from woe_spark.metrics.tidy import tidy
from woe_spark.redaction import redacting
from woe_spark.settings import EvaluateSettings, Settings, TargetSettings, given
from woe_spark.storage.files import as_json, parse_nested, read_bytes, write_bytes
from woe_spark.workflows import evaluate as workflow

from .needs import target_section
from .sources import source_of

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The figures of one evaluation, overall and by segment."""

    _metrics: dict[str, Any]
    _settings: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def threshold(self) -> float | None:
        """The threshold that was given or chosen, if any."""
        return self._metrics.get("threshold")

    def to_dict(self) -> dict[str, Any]:
        """Everything, as the plain data of metrics.json. An undefined figure is None."""
        return copy.deepcopy(self._metrics)

    def table(self) -> "pd.DataFrame":
        """One row per figure: segment, the `by` columns, metric, class, value, lower, upper."""
        import pandas as pd

        names, rows = tidy(self._metrics)
        return pd.DataFrame(rows, columns=names).astype(dict.fromkeys(("value", "lower", "upper"), float))

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes `to_dict()` as JSON, which `sum_evaluations` reads."""
        write_bytes(path, as_json(self._metrics))

    @redacting
    def save_report(self, path: PathLike) -> None:
        """Writes the report of `woe-spark evaluate` as one HTML file."""
        from woe_spark.report.html import evaluation_report

        write_bytes(path, evaluation_report(self._metrics, self._settings).encode())

    def __repr__(self) -> str:
        shown = [
            name
            for name in ("accuracy", "kappa", "auc", "ks", "rmse", "r2")
            if self._metrics.get(name) is not None
        ]
        figures = "".join(f", {name}={self._metrics[name]:.4f}" for name in shown)
        return f"Evaluation(rows={self._metrics['rows']['used']}{figures})"

    def _repr_html_(self) -> str:
        from woe_spark.report.notebook import evaluation_html

        return evaluation_html(self.to_dict())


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
    kind: TargetKind | None = None,
    by: str | Sequence[str] | None = None,
    threshold: float | str | None = None,
    strategy: Mapping[str, Any] | None = None,
    grades: Mapping[str, Any] | None = None,
    input: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Evaluation:
    """Evaluates a column of predicted classes, a column of scores, or both, exactly.

    With kind="continuous", `prediction` is a number, and gets RMSE, MAE, R², Gini and calibration.
    `df` is a table, or a path to read with the `input` settings. `threshold` is a score, or the
    criterion that chooses one: "f", "kappa", "youden" or "cost". Any other `[evaluate]` setting is a keyword
    too, such as higher_is_safer, probability, challenger and reference. `strategy` and `grades` take the
    settings of those sections.

    >>> evaluate(loans, target="bad", score="debt", by="job").to_dict()["gini"] > 0.3
    True
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    asked = {"prediction": prediction, "score": score, "by": by, "threshold": threshold, **settings}
    parsed = Settings.parse({"target": labels, "evaluate": asked, "strategy": strategy, "grades": grades})
    outcome = Target.given(parsed.target)
    table = source_of(df, needs.to_evaluate(outcome, parsed), input).table
    return Evaluation(workflow.evaluate(table, outcome, parsed), given(parsed))


def evaluate_matrix(
    matrix: Any, labels: Sequence[Any] | None = None, *, event: Any = None, **settings: Any
) -> Evaluation:
    """Evaluates a confusion matrix of counts, rows actual and columns predicted, without Spark.

    The labels default to 0, 1, ... The settings that apply are beta, order and confidence.

    >>> evaluate_matrix([[100, 10], [10, 1]], ["stays", "leaves"], event="leaves").to_dict()["kappa"]
    0.0
    """
    rows = matrix.to_numpy() if hasattr(matrix, "to_numpy") else matrix
    parsed = EvaluateSettings.parse({"matrix": rows, "labels": labels, **settings}, "evaluate")
    return Evaluation(assess_matrix(parsed, _event(event)))


@redacting
def sum_evaluations(
    evaluations: Iterable[Evaluation | Mapping[str, Any] | PathLike], *, event: Any = None, **settings: Any
) -> Evaluation:
    """Evaluates the sum of earlier confusion matrices, overall and by segment, without Spark.

    Each item is an Evaluation, its `to_dict()` or the path of a metrics.json.
    The settings are those of `evaluate_matrix`.
    """
    items = [evaluations] if isinstance(evaluations, str | os.PathLike | Evaluation) else evaluations
    saved = dict(_named_metrics(number, item) for number, item in enumerate(items, 1))
    return Evaluation(assess_sum(saved, EvaluateSettings.parse(settings, "evaluate"), _event(event)))


def _event(event: Any) -> tuple[Any, ...]:
    return TargetSettings.parse({"event": event}, "target").event


def _named_metrics(number: int, item: Any) -> tuple[str, Any]:
    if not isinstance(item, str | os.PathLike):
        return f"Item {number}", item.to_dict() if isinstance(item, Evaluation) else item
    try:
        return f"Item {number}, {for_people(item)},", parse_nested(
            json.loads, read_bytes(item), for_people(item)
        )
    except ValueError:
        raise DataError(f"{for_people(item)} is not JSON. Name a metrics.json that evaluate wrote.") from None
