"""Models and cards to and from the bytes of their files."""

import json

from woe_spark.core.model import WoeModel
from woe_spark.core.scorecard.card import Card

from . import card_file, model_file
from .documents import as_json, header, refusing_damage, require_format

_VERSIONS = {"model": model_file.VERSION, "scorecard": card_file.VERSION}


def to_bytes(fitted: WoeModel | Card) -> bytes:
    kind = "scorecard" if isinstance(fitted, Card) else "model"
    entry = card_file.CardEntry.of(fitted) if isinstance(fitted, Card) else model_file.ModelEntry.of(fitted)
    return as_json(header(kind, _VERSIONS[kind]) | entry.model_dump(mode="json", exclude_defaults=True))


def from_bytes(data: bytes, source: str) -> WoeModel | Card:
    """`source` names the file in messages."""
    with refusing_damage(source):
        document = json.loads(data)
        kind = require_format(document, _VERSIONS, source)
        del document["format"], document["format_version"]
        if kind == "scorecard":
            return card_file.CardEntry.model_validate(document).card()
        return model_file.ModelEntry.model_validate(document).model()
