"""The files that each job writes, whether a command or Python asked for it."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import tomli_w

from woe_spark.binning.fit import Fit
from woe_spark.binning.model import Feature, bin_records, feature_records
from woe_spark.binning.overrides import as_overrides, without_defaults
from woe_spark.locations import PathLike
from woe_spark.results import Document, plain_data
from woe_spark.settings import FitSettings, Settings, given
from woe_spark.storage import model_file
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.csv_file import as_csv
from woe_spark.storage.files import write_bytes
from woe_spark.storage.fitted import hash_of as hash_of
from woe_spark.storage.fitted import to_bytes
from woe_spark.storage.publish import Staging


def save_model(fit: Fit, path: PathLike) -> None:
    for feature in fit.model.features:
        if feature.stored:
            _save_levels(fit.levels[feature.name], feature, model_file.levels_beside(path, feature))
    write_bytes(path, to_bytes(fit.model))


def write_fit(folder: Staging, fit: Fit, settings: Settings) -> None:
    _write_model(folder, fit, feature_records(fit.model))
    if settings.output.report:
        from woe_spark.report.html import fit_report

        folder.write("report.html", fit_report(fit.model, stated(fit, settings), hash_of(fit.model)))


def stated(fit: Fit, settings: FitSettings) -> Document:
    """What a report says that the fit was given."""
    return given(settings) | {"bins_given": fit.bins_given}


def _write_model(folder: Staging, fit: Fit, features: Sequence[object]) -> None:
    model = fit.model
    sign = {"binning": {"flip_sign": True}} if model.flip_sign else {}
    save_model(fit, folder.location("model.json"))
    folder.write("counts.parquet", counts_to_bytes(fit.require_counts()))
    folder.write("bins.csv", as_csv(bin_records(model)))
    folder.write("features.csv", as_csv(plain_data(features)))
    overrides = without_defaults(as_overrides(model), fit.settings)
    folder.write("overrides.toml", tomli_w.dumps(sign | {"overrides": overrides}))


def _save_levels(source: Any, feature: Feature, uri: str) -> None:
    # The folder is named by its content, so a whole one never needs replacing.
    if model_file.is_whole(uri, feature):
        return
    if isinstance(source, str | pa.Table):
        model_file.copy_levels(source, uri)
    else:
        from woe_spark.engines.spark.session import spark_path

        source.write.mode("overwrite").parquet(spark_path(uri))
    model_file.require_whole(uri, feature)
