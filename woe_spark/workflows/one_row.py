"""Scores one row at a time, for a service that must answer in microseconds."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from woe_spark.deploy.apply import apply_rules
from woe_spark.deploy.columns import with_model_hash
from woe_spark.deploy.fitted_rules import card_rules
from woe_spark.deploy.python_file import to_python
from woe_spark.errors import DataError
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.settings import ScoreSettings


class RowScorer:
    """Runs the exported Python file, which reads typed values and plain spellings."""

    def __init__(self, card: AnyCard, settings: ScoreSettings, model_hash: str) -> None:
        self._given = card, settings, model_hash
        self._rules = with_model_hash(card_rules(card, settings), settings, model_hash)
        exported: dict[str, Any] = {}
        exec(to_python(self._rules, model_hash=""), exported)
        self._score = exported["score"]

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self._score(row)
        except (ValueError, TypeError, OverflowError):
            pass
        # As a table of one row, which reads spellings such as 83.7%, and words the errors.
        wanted = {feature.name for feature in self._rules.features}
        columns = {str(name): _column(name, row[name] if name in wanted else None) for name in row}
        return {name: column[0].as_py() for name, column in apply_rules(self._rules, columns).items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return RowScorer, self._given


def _column(name: str, value: Any) -> pa.Array:
    try:
        return pa.array([value], from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise DataError(f"{name!r} holds a {type(value).__name__} that cannot be read. Convert it.") from None
