"""Models and cards to and from the bytes of their files."""

import hashlib
import json
from typing import Any

from woe_spark.binning.model import BinnedModel
from woe_spark.scorecard.card import Card

from . import model_file
from .card_file import CardEntry, TableEntry
from .files import as_json, header, parse_nested, refusing_damage, require_format
from .migration import migrate, with_settings_read_off

_VERSIONS = {"model": model_file.VERSION, "scorecard": 3, "additive_table": 2}
# Kept beside the fields, so that a changed copy of a model does not inherit it.
_FILE_HASH = "_file_hash"


def to_bytes(fitted: BinnedModel | Card) -> bytes:
    entry: model_file.Entry
    if isinstance(fitted, BinnedModel):
        kind = "model"
        entry = model_file.model_entry(fitted)
    elif fitted.has_score:
        kind = "scorecard"
        entry = CardEntry.of(fitted)
    else:
        kind = "additive_table"
        entry = TableEntry.of(fitted)
    return as_json(header(kind, _VERSIONS[kind]) | entry.model_dump(mode="json", exclude_defaults=True))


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
