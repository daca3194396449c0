"""Opens and saves a model together with the files beside it.

The levels of a feature that has too many for `model.json` are Parquet tables in `levels/<digest>`.
"""

import posixpath
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import tomli_w

from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.binning.overrides import as_overrides, without_defaults
from woe_spark.errors import DataError
from woe_spark.locations import PathLike, filesystem, for_people, locate
from woe_spark.results import plain_data
from woe_spark.scorecard.card import Card

from .counts_file import counts_to_bytes
from .files import as_csv, read_bytes, write_bytes
from .fitted import from_bytes, to_bytes
from .publish import Staging


def load_fitted(path: PathLike) -> Fit | Card:
    """Opens a card, or a model with the stored levels that it names."""
    fitted = from_bytes(read_bytes(path), for_people(path))
    if not isinstance(fitted, BinnedModel):
        return fitted
    stored = [feature for feature in fitted.features if feature.stored]
    levels = {one.name: _require_whole(_levels_beside(path, one), one) for one in stored}
    return Fit(fitted, levels=levels, path=locate(path))


def bins_of(loaded: Fit | Card) -> Fit:
    """Returns a model as it is, or a card's model."""
    if isinstance(loaded, Fit):
        return loaded
    loaded.require_whole("a model")
    return Fit(loaded.model)


def stored_value(loaded: Fit | Card) -> BinnedModel | Card:
    """Returns what the file holds."""
    return loaded.model if isinstance(loaded, Fit) else loaded


def save_model(fit: Fit, path: PathLike) -> None:
    """Writes any stored levels first, so that a model is never there without them."""
    for feature in fit.model.features:
        if feature.stored:
            _save_levels(fit.levels[feature.name], feature, _levels_beside(path, feature))
    write_bytes(path, to_bytes(fit.model))


def write_model_files(folder: Staging, fit: Fit, features: Sequence[object] | None = None) -> None:
    """Writes the files of `fit`, all but the report. `features` replaces the rows of `features.csv`."""
    model = fit.model
    save_model(fit, folder.location("model.json"))
    folder.write("counts.parquet", counts_to_bytes(fit.require_counts()))
    folder.write("bins.csv", as_csv(model.bin_records()))
    folder.write(
        "features.csv", as_csv(plain_data(model.feature_records() if features is None else features))
    )
    sign = {"binning": {"flip_sign": True}} if model.flip_sign else {}
    overrides = without_defaults(as_overrides(model), fit.settings)
    folder.write("overrides.toml", tomli_w.dumps(sign | {"overrides": overrides}))


def levels_name(feature: Feature) -> str:
    """Returns the folder of a feature's stored levels, relative to the model's."""
    assert feature.stored is not None
    return f"levels/{feature.stored.digest}"


def _levels_beside(model_path: PathLike, feature: Feature) -> str:
    return f"{posixpath.dirname(locate(model_path))}/{levels_name(feature)}"


def _save_levels(source: Any, feature: Feature, uri: str) -> None:
    # The folder is named by its content, so a whole one never needs replacing.
    if _is_whole(uri, feature):
        return
    if isinstance(source, str | pa.Table):
        _copy_levels(source, uri)
    else:
        from woe_spark.engines.spark.session import spark_path

        source.write.mode("overwrite").parquet(spark_path(uri))
    _require_whole(uri, feature)


def _is_whole(uri: str, feature: Feature) -> bool:
    try:
        return _dataset(uri).count_rows() == feature.bins.stored_levels
    except (OSError, pa.ArrowException):
        return False


def _require_whole(uri: str, feature: Feature) -> str:
    """Returns the URI if the levels are all there. A lost file would silently turn them into "other"."""
    if not _is_whole(uri, feature):
        raise DataError(
            f"The levels of {feature.name!r} are absent or incomplete in {for_people(uri)}. "
            "Copy the levels folder together with the model."
        )
    return uri


def _copy_levels(source: str | pa.Table, destination: str) -> None:
    import pyarrow.dataset as ds

    fs, path = filesystem(destination)
    ds.write_dataset(
        _dataset(source) if isinstance(source, str) else source,
        path,
        format="parquet",
        filesystem=fs,
        existing_data_behavior="delete_matching",
    )


def _dataset(uri: str) -> Any:
    import pyarrow.dataset as ds

    fs, path = filesystem(uri)
    return ds.dataset(path, filesystem=fs, format="parquet")
