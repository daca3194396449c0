"""WOE encoding as `pyspark.ml` stages, for `Pipeline` and `CrossValidator`."""

import json
from typing import Any

from pyspark import keyword_only
from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasInputCols, HasLabelCol, HasWeightCol
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame

from woe_spark.api import fitting
from woe_spark.api import model as api
from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.engines.spark.scoring import level_frames
from woe_spark.storage.fitted import from_bytes, levels_name, to_bytes

__all__ = ["WoeEncoder", "WoeEncoderModel"]


def _param(name: str, doc: str) -> Param[Any]:
    return Param(Params._dummy(), name, doc)


def _for_json(value: Any) -> Any:
    """Converts numpy's numbers and dates, since Spark saves Params as JSON, which knows neither."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


class WoeEncoderModel(Model, DefaultParamsReadable["WoeEncoderModel"], DefaultParamsWritable):
    """A fitted `WoeEncoder`. Its `transform` adds the columns of `woe_spark.Model.transform`.

    It is saved and loaded like any stage, alone or in a `PipelineModel`.
    """

    # Spark saves only Params, so the fitted state has to be one.
    modelJson = _param("modelJson", "the content of model.json")

    def __init__(self) -> None:
        super().__init__()
        self._levels: dict[str, DataFrame] = {}

    @property
    def model(self) -> api.Model:
        """The fitted model, with its bins and features."""
        return api.Model(Fit(self._bins(), None, self._levels))

    def _bins(self) -> BinnedModel:
        fitted = from_bytes(self.getOrDefault(self.modelJson).encode(), "The stage's model")
        assert isinstance(fitted, BinnedModel)
        return fitted

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self.model.transform(dataset)

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader["WoeEncoderModel"]:
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    """Also writes the tables of stored levels."""

    def __init__(self, stage: WoeEncoderModel) -> None:
        super().__init__(stage)
        self._stage = stage

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        for name, levels in self._stage._levels.items():
            levels.write.parquet(f"{path}/{levels_name(self._stage._bins().feature(name))}")


class _Reader(DefaultParamsReader[WoeEncoderModel]):
    def load(self, path: str) -> WoeEncoderModel:
        stage = super().load(path)
        stored = [feature for feature in stage._bins().features if feature.stored]
        stage._levels = {f.name: self.sparkSession.read.parquet(f"{path}/{levels_name(f)}") for f in stored}
        return stage


class WoeEncoder(
    Estimator[WoeEncoderModel],
    HasInputCols,
    HasLabelCol,
    HasWeightCol,
    DefaultParamsReadable["WoeEncoder"],
    DefaultParamsWritable,
):
    """Fits bins and WOE as `woe_spark.fit` does.

    Args:
        inputCols: The columns to encode. Give them when a later stage names the WOE columns, since ids and
            constants are otherwise skipped.
        labelCol: The column that holds the outcome.
        weightCol: The column that holds each row's sampling weight.
        event: The label of an event, or a list of them. 0/1, boolean and Yes/No targets need none.
        nonEvent: The label of a non-event, or a list. Rows that are neither are left out.
        kind: "binary", the default, "continuous" or "multiclass".
        binning: The `[binning]` settings, for every feature.
        overrides: By feature, its own settings.

    Example:
        >>> WoeEncoder(inputCols=["age", "job"], labelCol="bad", binning={"max_bins": 6}).getInputCols()
        ['age', 'job']
    """

    event = _param("event", "the label or labels of an event")
    nonEvent = _param("nonEvent", "the label or labels of a non-event")
    kind = _param("kind", "the kind of target: binary, continuous or multiclass")
    binning = _param("binning", "the [binning] settings, as a dict")
    overrides = _param("overrides", "the [overrides] settings, as a dict by feature")

    _input_kwargs: dict[str, Any]

    @keyword_only
    def __init__(
        self,
        *,
        inputCols: list[str] | None = None,
        labelCol: str = "label",
        weightCol: str | None = None,
        event: Any = None,
        nonEvent: Any = None,
        kind: str | None = None,
        binning: dict[str, Any] | None = None,
        overrides: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.setParams(**self._input_kwargs)

    def setParams(self, **params: Any) -> "WoeEncoder":
        """Sets several parameters at once.

        Args:
            **params: Any of the constructor's keywords. One that is None stays as it was.

        Returns:
            This stage.
        """
        storable = json.loads(json.dumps(params, default=_for_json))
        return self._set(**{name: value for name, value in storable.items() if value is not None})

    def setInputCols(self, value: list[str]) -> "WoeEncoder":
        """Sets the columns to encode.

        Args:
            value: Their names.

        Returns:
            This stage.
        """
        return self.setParams(inputCols=value)

    def setLabelCol(self, value: str) -> "WoeEncoder":
        """Sets the column that holds the outcome.

        Args:
            value: Its name.

        Returns:
            This stage.
        """
        return self.setParams(labelCol=value)

    def setWeightCol(self, value: str) -> "WoeEncoder":
        """Sets the column that holds each row's weight.

        Args:
            value: Its name.

        Returns:
            This stage.
        """
        return self.setParams(weightCol=value)

    def _fit(self, dataset: DataFrame) -> WoeEncoderModel:
        given = {param.name: value for param, value in self.extractParamMap().items()}
        fitted = fitting.fit(
            dataset,
            given["labelCol"],
            event=given.get("event"),
            non_event=given.get("nonEvent"),
            kind=given.get("kind"),
            weight=given.get("weightCol"),
            include=given.get("inputCols"),
            binning=given.get("binning"),
            overrides=given.get("overrides"),
        )
        fit = api.fit_in(fitted)
        stage = WoeEncoderModel()._set(modelJson=to_bytes(fit.model).decode())
        stage._levels = level_frames(dataset.sparkSession, fit.levels)
        return stage
