"""The fitted model as a Python user holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import as_overrides
from woe_spark.findings import Finding
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.settings import FitSettings, Settings, Strategy, given
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import write_bytes
from woe_spark.storage.fitted import hash_of, save_model, write_model_files
from woe_spark.storage.publish import Staging

from . import needs
from .export import export
from .job import Job, Notes, Options, Result, Sources

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from pyspark.sql import DataFrame, SparkSession

    from woe_spark.report.document import Report

    from .editor import Editor


@dataclass(frozen=True, repr=False)
class Model(Result):
    """Each feature's bins, with their WOE or mean. Get one from `fit`, `rebin`, `refresh` or `load`."""

    _fit: Fit
    # What its report says it was given, if that differs from the settings that repeat another model's bins.
    _given: FitSettings | None = field(default=None, compare=False)

    @property
    def _model(self) -> BinnedModel:
        return self._fit.model

    def bins(self, feature: str | None = None) -> "pd.DataFrame":
        """Lists the bins with their counts and figures, as `bins.csv` does.

        Args:
            feature: The feature whose bins to list. By default, those of all features.

        Returns:
            A pandas DataFrame with one row for each bin. An undefined figure is NaN.

        Example:
            >>> int(model.bins("age")["count"].sum())
            2000
        """
        import pandas as pd

        chosen = None if feature is None else self._model.feature(feature)
        return pd.DataFrame(self._model.bin_records(chosen))

    def features(self) -> "pd.DataFrame":
        """Ranks the features by IV or, for a continuous target, by the variance that they explain.

        Returns:
            A pandas DataFrame with one row for each feature, strongest first.

        Example:
            >>> model.features().feature[0]
            'debt'
        """
        import pandas as pd

        return pd.DataFrame(self._model.feature_records())

    @property
    def skipped(self) -> dict[str, str]:
        """The columns that were not binned, with the reason."""
        return self._model.skipped

    @property
    def findings(self) -> list[Finding]:
        """The warnings and notes about the features' bins, each with a code that programs can test."""
        return self._model.findings

    @redacting
    def transform(
        self,
        df: Any,
        *,
        strategy: Strategy = "auto",
        labels: bool = False,
        keys: Sequence[str] | None = None,
        replace: bool = False,
        history: Sources = None,
        input: Options = None,
    ) -> Any:
        """Adds `<feature>_woe` for each feature.

        For a continuous target it adds `<feature>_mean`, and for a multiclass one `<feature>_woe_<class>`.

        Args:
            df: A path, or a Spark, pandas, Polars, DuckDB or Arrow table.
            strategy: On Spark, "expressions" compiles each mapping and "join" broadcasts it. "auto" joins
                the features that have many levels.
            labels: Whether to add `<feature>_bin` too, with the label of each row's bin.
            keys: The only input columns to keep. By default all are kept.
            replace: Whether to drop the features that are encoded.
            history: By name, each source of the history features: a table, a path or its settings. Without
                them, `df` must hold those features already.
            input: The `[input]` settings, which say how to read a path.

        Returns:
            The rows with the new columns, as the kind of table that they came as. On Spark it is lazy.

        Example:
            >>> list(model.transform(loans, keys=["loan_id"]).columns)
            ['loan_id', 'age_woe', 'job_woe', 'income_woe', 'debt_woe']
        """
        asked = {"strategy": strategy, "labels": labels, "keys": keys, "replace": replace}
        job = Job.of(df, transform=asked, history=history, input=input)
        source = job.read(needs.to_apply(self._model))
        return source.encode(self._model, self._fit.levels, job.settings.transform)

    @redacting
    def mapping(self, spark: "SparkSession") -> "DataFrame":
        """Lists every bin with its counts and figures, which Spark computes as in `woe`.

        Unlike `bins`, it lists each of a feature's stored levels. It needs a target of two classes.

        Args:
            spark: The session to make the DataFrame in.

        Returns:
            A Spark DataFrame with one row for each bin or stored level.
        """
        from woe_spark.engines.spark.scoring import level_frames
        from woe_spark.engines.spark.woe import mapping

        self._model.target.require_two_classes("mapping")
        return mapping(spark, self._model, level_frames(spark, self._fit.levels))

    def overrides(self) -> dict[str, dict[str, Any]]:
        """Writes out the bins as settings, to edit and pass to `rebin` or `fit`.

        Returns:
            By feature, the `overrides` that would draw its bins again.

        Example:
            >>> list(model.overrides()["age"])
            ['cuts', 'closed']
        """
        return as_overrides(self._model)

    def to_sql(
        self, dialect: str, table: str, *, labels: bool = False, keys: Sequence[str] | None = None
    ) -> str:
        """Writes one SELECT that gives the columns of `transform`.

        Args:
            dialect: The SQL dialect, such as "duckdb" or "postgres".
            table: The table to select from.
            labels: Whether to add `<feature>_bin` too.
            keys: The only input columns to keep. By default all are kept.

        Returns:
            The text of the query.

        Example:
            >>> "age_woe" in model.to_sql("duckdb", "loans")
            True
        """
        return self.export("sql", dialect=dialect, table=table, labels=labels, keys=keys)

    @redacting
    def export(
        self,
        to: str,
        path: PathLike | None = None,
        *,
        dialect: str | None = None,
        table: str | None = None,
        **transform: Any,
    ) -> Any:
        """Writes the model for another engine, which then gives the columns of `transform`.

        Args:
            to: The format: "sql", "python", "pmml", "onnx", "sas" or "cases".
            path: A file to write the result to as well.
            dialect: For SQL, the dialect.
            table: For SQL and SAS, the table to read.
            **transform: `labels` and `keys`, as `transform` takes them.

        Returns:
            Text, but bytes for "onnx" and an Arrow table for "cases".

        Example:
            >>> "age_woe" in model.export("python")
            True
        """
        return export(self._model, to, Settings.parse({"transform": transform}), dialect, table, path)

    def plot(self, feature: str, show: Literal["woe", "event_rate"] = "woe") -> "Figure":
        """Draws a feature's rows in each bin, beside the bins' outcomes with their 95% intervals.

        Args:
            feature: The feature to draw.
            show: For a target of two classes, whether to draw the WOE or the event rate.

        Returns:
            A matplotlib figure, which a notebook displays.
        """
        from woe_spark.report.model import feature_figure

        return feature_figure(self._model, feature, show)

    @redacting
    def edit(self, output: PathLike | None = None) -> "Editor":
        """Opens the bin editor in a notebook. It needs the extra `edit` and a target of two classes.

        Args:
            output: The folder that the editor offers to save in, and continues from.

        Returns:
            The editor. Its `model` has the bins that are on screen.
        """
        from woe_spark.editor.origin import Origin

        from .editing import edit_session
        from .editor import Editor

        return Editor(edit_session(Origin.of(self._fit), output))

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes the model as one JSON file, for `load`. Stored levels go into a folder `levels` beside it.

        Args:
            path: The file to write, on disk or at a URI. An earlier file is replaced.
        """
        save_model(self._fit, path)

    @redacting
    def save_counts(self, path: PathLike) -> None:
        """Writes the fine counts as one Parquet file, for `rebin`. A model that was loaded has none.

        Args:
            path: The file to write, on disk or at a URI. An earlier file is replaced.
        """
        write_bytes(path, counts_to_bytes(self._fit.require_counts()))

    def document(self) -> "Report":
        from woe_spark.report.model import model_report

        settings = self._given or self._fit.settings
        told = None if settings is None else stated(self._fit, settings)
        return model_report(self._model, told, hash_of(self._model))

    def write_files(self, folder: Staging, features: Sequence[object] | None = None) -> None:
        write_model_files(folder, self._fit, features)

    def notes(self) -> Notes:
        return Notes(self._model.rows, hash_of(self._model))

    def __repr__(self) -> str:
        model = self._model
        return (
            f"Model(target={model.target.column!r}, features={len(model.features)}, rows={model.rows.used})"
        )


def fit_in(model: Model) -> Fit:
    """Returns what the other jobs take of a model."""
    return model._fit


def stated(fit: Fit, settings: FitSettings) -> dict[str, Any]:
    """Returns what a report says that the fit was given."""
    return given(settings) | {"bins_given": fit.bins_given}
