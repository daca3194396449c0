"""The fitted model as a Python user holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from woe_spark.api import needs
from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel, bin_records, feature_records, of_two_classes
from woe_spark.binning.overrides import as_overrides
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.settings import Settings, Strategy, TransformSettings
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import write_bytes
from woe_spark.workflows import outputs
from woe_spark.workflows.carried import Sections

from .export import ExportFormat, export
from .sources import Options, source_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from pyspark.sql import DataFrame, SparkSession

    from .editor import Editor

Names = str | Sequence[str] | None


@dataclass(frozen=True, repr=False)
class Model:
    """Bins and WOE for each feature. Get one from `fit`, `rebin` or `load`."""

    _fit: Fit
    # Those of the card that this was refreshed from, for the next card.
    _card_settings: Sections = field(default_factory=dict, compare=False)

    @property
    def _model(self) -> BinnedModel:
        return self._fit.model

    def bins(self, feature: str | None = None) -> "pd.DataFrame":
        """One row per bin, for all features or for one."""
        import pandas as pd

        features = None if feature is None else [self._model.feature(feature)]
        return pd.DataFrame(bin_records(self._model, features))

    def features(self) -> "pd.DataFrame":
        """One row per feature, strongest first."""
        import pandas as pd

        return pd.DataFrame(feature_records(self._model))

    @property
    def skipped(self) -> dict[str, str]:
        """The columns that were not binned, with the reason."""
        return dict(self._model.skipped)

    @redacting
    def transform(
        self,
        df: Any,
        *,
        strategy: Strategy = "auto",
        labels: bool = False,
        keys: Sequence[str] | None = None,
        replace: bool = False,
        input: Options = None,
    ) -> Any:
        """Adds `<feature>_woe` to a Spark DataFrame or a path, lazily, or to a pandas, Polars or Arrow table.

        For a continuous target it adds `<feature>_mean`, and for a multiclass one `<feature>_woe_<class>`.
        `labels` also adds `<feature>_bin`. `replace` drops the encoded features, and `keys` drops every
        input column but those named.
        """
        asked = {"strategy": strategy, "labels": labels, "keys": keys, "replace": replace}
        settings = TransformSettings.parse(asked, "transform")
        return source_of(df, needs.to_apply(self._model), input).encode(
            self._model, self._fit.levels, settings
        )

    @redacting
    def mapping(self, spark: "SparkSession") -> "DataFrame":
        """Every bin with its counts and figures, computed by Spark as in `woe`."""
        from woe_spark.engines.spark.scoring import level_frames
        from woe_spark.engines.spark.woe import mapping

        return mapping(spark, of_two_classes(self._model, "mapping"), level_frames(spark, self._fit.levels))

    def overrides(self) -> dict[str, dict[str, Any]]:
        """The bins as the `overrides` that would draw them again, to edit and pass to `rebin` or `fit`."""
        return as_overrides(self._model)

    def to_sql(
        self, dialect: str, table: str, *, labels: bool = False, keys: Sequence[str] | None = None
    ) -> str:
        """One SELECT with the columns of `transform`, in a dialect such as duckdb or postgres."""
        return self.export("sql", dialect=dialect, table=table, labels=labels, keys=keys)

    @redacting
    def export(
        self,
        to: ExportFormat,
        path: PathLike | None = None,
        *,
        dialect: str | None = None,
        table: str | None = None,
        **transform: Any,
    ) -> Any:
        """As `Scorecard.export`, with the columns of `transform`. It also takes `labels` and `keys`."""
        return export(self._model, to, Settings.parse({"transform": transform}), dialect, table, path)

    def plot(self, feature: str, show: Literal["woe", "event_rate"] = "woe") -> "Figure":
        """A feature's rows per bin, with its WOE or event rate and 95% interval."""
        from woe_spark.report.notebook import feature_figure

        return feature_figure(self._model, feature, show)

    @redacting
    def edit(self, output: PathLike | None = None) -> "Editor":
        """The bin editor, for a notebook. Its `.model` has the bins that are on screen.

        `output` is the folder that it offers to save in, and continues from. Needs the extra `edit`.
        """
        from woe_spark.editor.origin import Origin
        from woe_spark.editor.session import EditSession

        from .editor import Editor

        return Editor(EditSession(Origin.of(self._fit), output))

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes the model as one JSON file. Stored levels go into a folder `levels` beside it."""
        outputs.save_model(self._fit, path)

    @redacting
    def save_counts(self, path: PathLike) -> None:
        """Writes the fine counts as one Parquet file, for `rebin`."""
        write_bytes(path, counts_to_bytes(self._fit.require_counts()))

    @redacting
    def save_report(self, path: PathLike) -> None:
        """Writes the report of `woe-spark fit` as one HTML file."""
        from woe_spark.report.html import fit_report

        settings = None if self._fit.settings is None else outputs.stated(self._fit, self._fit.settings)
        write_bytes(path, fit_report(self._model, settings, outputs.hash_of(self._model)).encode())

    def __repr__(self) -> str:
        model = self._model
        return (
            f"Model(target={model.target.column!r}, features={len(model.features)}, rows={model.rows.used})"
        )

    def _repr_html_(self) -> str:
        from woe_spark.report.notebook import model_html

        return model_html(self._model)


def fit_in(model: Model) -> Fit:
    """What the workflows take."""
    return model._fit


def fit_sections(target: Options, include: Names, exclude: Names, **sections: Options) -> dict[str, Any]:
    """Keyword arguments as sections of the settings. Only what was given counts as set."""
    features = (
        {"include": include, "exclude": exclude} if include is not None or exclude is not None else None
    )
    return {"target": target, "features": features, **sections}
