"""Opens and saves models and cards, together with the files beside them.

The levels of a feature that has too many for `model.json` are Parquet tables in `levels/<digest>`.
"""

import hashlib
import json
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

from . import model_file
from .card_file import CardEntry, TableEntry
from .counts_file import counts_to_bytes
from .files import (
    as_csv,
    as_json,
    header,
    parse_nested,
    read_bytes,
    refusing_damage,
    require_format,
    write_bytes,
)
from .migration import migrate, with_settings_read_off
from .publish import Staging

_VERSIONS = {"model": model_file.VERSION, "scorecard": 3, "additive_table": 2}
# Kept beside the fields, so that a changed copy of a model does not inherit it.
_FILE_HASH = "_file_hash"


def to_bytes(fitted: BinnedModel | Card) -> bytes:
    if isinstance(fitted, BinnedModel):
        kind = "model"
        fields = model_file.stored_model(fitted)
    elif fitted.has_score:
        kind = "scorecard"
        fields = CardEntry.of(fitted).written()
    else:
        kind = "additive_table"
        fields = TableEntry.of(fitted).written()
    return as_json(header(kind, _VERSIONS[kind]) | fields)


def hash_of(fitted: BinnedModel | Card) -> str:
    """Returns the model hash: the SHA-256 of the file that it was migrated from, or else would write."""
    return vars(fitted).get(_FILE_HASH) or hashlib.sha256(to_bytes(fitted)).hexdigest()


def from_bytes(data: bytes, source: str) -> BinnedModel | Card:
    """Reads a file of any released version. `source` names it in messages."""
    with refusing_damage(source):
        document = parse_nested(json.loads, data, source)
        kind = require_format(document, _VERSIONS, source)
        if int(document["format_version"]) == _VERSIONS[kind]:
            return _read(kind, document)
        file_hash = hashlib.sha256(as_json(document)).hexdigest()
        migrate(document)
        fitted = _read(kind, document)
        vars(fitted)[_FILE_HASH] = file_hash
        return fitted


def _read(kind: str, document: dict[str, Any]) -> BinnedModel | Card:
    fields = {name: value for name, value in document.items() if name not in ("format", "format_version")}
    if kind == "model":
        return model_file.read_model(fields)
    if kind == "additive_table":
        return TableEntry.model_validate(fields).card()
    entry = CardEntry.model_validate(fields)
    return entry.card() if entry.reasons.stores_settings else with_settings_read_off(entry.card())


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
    import pyarrow.dataset as ds

    # The folder is named by its content, so a whole one never needs replacing.
    if _is_whole(uri, feature):
        return
    if isinstance(source, str | pa.Table):
        fs, path = filesystem(uri)
        levels = _dataset(source) if isinstance(source, str) else source
        ds.write_dataset(
            levels, path, format="parquet", filesystem=fs, existing_data_behavior="delete_matching"
        )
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


def _dataset(uri: str) -> Any:
    import pyarrow.dataset as ds

    fs, path = filesystem(uri)
    return ds.dataset(path, filesystem=fs, format="parquet")
