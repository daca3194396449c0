"""The part of a logged MLflow model that is the same for every card. It is copied after the Python export."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from dateutil.tz import tzlocal
from mlflow.pyfunc import scoring_server
from mlflow.pyfunc.model import PythonModel
from mlflow.types.schema import AnyType

_ZONE_SETTING = "spark.sql.session.timeZone"
_OFFSET = re.compile(r"(Z|[-+]\d\d:\d\d)$")
_AS_TEXT = """Pass it as text with its offset: date_format(column, "yyyy-MM-dd HH:mm:ss.SSSSSSXXX")."""


class Card(PythonModel):
    def __init__(
        self,
        score: Callable[[Mapping[str, Any]], dict[str, Any]],
        inputs: Sequence[str],
        outputs: Sequence[str],
        zoned: Sequence[str],
    ) -> None:
        """`zoned` are the inputs that had times with a zone in training."""
        self.score = score
        self.inputs = inputs
        self.outputs = outputs
        self.zoned = zoned

    def load_context(self, context: Any) -> None:
        _accept_csv()

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        frame = pd.DataFrame(model_input)
        summer = frame.assign(**{name: _with_zone(frame[name], True) for name in self.zoned})
        winter = frame.assign(**{name: _with_zone(frame[name], False) for name in self.zoned})
        scored = self._scored(summer)
        if not summer.equals(winter) and scored != self._scored(winter):
            raise ValueError(f"A time of {self.zoned} is in the hour that clocks repeat. {_AS_TEXT}")
        # A reason that a row lacks is empty, because spark_udf would turn None into the text "None".
        filled = [["" if row[name] is None else row[name] for name in self.outputs] for row in scored]
        return pd.DataFrame(filled, frame.index, self.outputs)

    def _scored(self, frame: pd.DataFrame) -> list[dict[str, Any]]:
        rows = zip(*(_values(frame[name]) for name in self.inputs), strict=True)
        return [self.score(dict(zip(self.inputs, row, strict=True))) for row in rows]


def _values(column: pd.Series) -> list[Any]:
    # As objects, 4-byte floats would be widened into other numbers.
    narrow = str(column.dtype).lower() == "float32"
    values = column.to_numpy("float32", na_value=float("nan")) if narrow else column.astype(object)
    return [None if gap else value for value, gap in zip(values, column.isna(), strict=True)]


def _with_zone(column: pd.Series, summer: bool) -> pd.Series:
    """Spark hands over times in its session's zone, but without it. `summer` settles a repeated hour."""
    zone = _spark_zone()
    if zone is not None and pd.api.types.is_datetime64_dtype(column):
        return column.dt.tz_localize(zone, ambiguous=[summer] * len(column))
    # In an environment of its own, spark_udf serves the model from a process that cannot ask for the zone.
    is_served = zone is None and "SPARK_AUTH_SOCKET_TIMEOUT" in os.environ
    if is_served and any(isinstance(one, str) and not _OFFSET.search(one) for one in column):
        raise ValueError(f"Spark has dropped the zone of {column.name!r}. {_AS_TEXT}")
    return column


def _spark_zone() -> Any:
    """That of the task that runs this, or of the session whose `toPandas` may have made the frame."""
    if "pyspark.sql" not in sys.modules:
        return None
    if task := sys.modules["pyspark"].TaskContext.get():
        # A task is told only the settings that were set. This one is otherwise the machine's zone.
        return task.getLocalProperty(_ZONE_SETTING) or tzlocal()
    session = sys.modules["pyspark.sql"].SparkSession.getActiveSession()
    return session.conf.get(_ZONE_SETTING) if session else None


def _accept_csv() -> None:
    """MLflow's server refuses CSV for a model whose inputs take any type. This has it pass on the texts.

    Without a signature it would guess instead, and make 7 of the level 007 and a gap of the level None.
    """
    parse = scoring_server.parse_csv_input

    def parse_texts(csv_input: Any, schema: Any = None) -> Any:
        if schema is None or not all(isinstance(kind, AnyType) for kind in schema.input_types()):
            return parse(csv_input, schema)
        return pd.read_csv(csv_input, dtype=str, keep_default_na=False, na_values=[""])

    if parse.__name__ != parse_texts.__name__:
        scoring_server.parse_csv_input = parse_texts
