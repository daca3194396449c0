"""Models and cards to and from the bytes of their files."""

import hashlib
import json
from typing import Any

from woe_spark.binning.model import BinnedModel, ClassModel, MeanModel
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.continuous.table import AdditiveTable, AnyCard

from . import card_file, model_file, table_file
from .files import as_json, header, parse_nested, refusing_damage, require_format
from .migration import migrate
from .model_file import ClassModelEntry, MeanModelEntry

_VERSIONS = {
    "model": model_file.VERSION,
    "scorecard": card_file.VERSION,
    "additive_table": table_file.VERSION,
}
# Kept beside the fields, so that a changed copy of a model does not inherit it.
_FILE_HASH = "_file_hash"


def to_bytes(fitted: BinnedModel | AnyCard) -> bytes:
    kind = {Card: "scorecard", AdditiveTable: "additive_table"}.get(type(fitted), "model")
    document = _entry(fitted).model_dump(mode="json", exclude_defaults=True)
    return as_json(header(kind, _VERSIONS[kind]) | document)


def _entry(fitted: BinnedModel | AnyCard) -> model_file.Entry:
    if isinstance(fitted, AdditiveTable):
        return table_file.TableEntry.of(fitted)
    if isinstance(fitted, Card):
        return card_file.CardEntry.of(fitted)
    if isinstance(fitted, MeanModel):
        return MeanModelEntry.of(fitted)
    return ClassModelEntry.of(fitted) if isinstance(fitted, ClassModel) else model_file.ModelEntry.of(fitted)


def hash_of(fitted: BinnedModel | AnyCard) -> str:
    """The model hash: what `sha256sum` gives for the file that it was migrated from, or else would write."""
    return vars(fitted).get(_FILE_HASH) or hashlib.sha256(to_bytes(fitted)).hexdigest()


def from_bytes(data: bytes, source: str) -> BinnedModel | AnyCard:
    """`source` names the file in messages."""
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


def _read(kind: str, document: dict[str, Any]) -> BinnedModel | AnyCard:
    fields = {name: value for name, value in document.items() if name not in ("format", "format_version")}
    if kind == "scorecard":
        return card_file.CardEntry.model_validate(fields).card()
    if kind == "additive_table":
        return table_file.TableEntry.model_validate(fields).table()
    if (target_kind := fields.get("target", {}).get("kind")) == "continuous":
        return MeanModelEntry.model_validate(fields).model()
    if target_kind == "multiclass":
        return ClassModelEntry.model_validate(fields).model()
    return model_file.ModelEntry.model_validate(fields).model()
