"""Typed results as the plain data of JSON files, CSV files and report tables."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from woe_spark.metrics.figures import Undefined

Document = dict[str, Any]
# As a field's metadata: its value's own fields stand in its place, or none do when it is None.
INLINE = {"written": "inline"}
# As a field's metadata: it is left out when it is None.
OPTIONAL = {"written": "optional"}
# As the metadata of a field named <figure>_interval: it goes under "intervals", by the figure's name.
INTERVAL = {"written": "interval"}


def plain_data(value: Any) -> Any:
    """Dicts, lists and scalars, with None for an undefined figure. Its reason goes under "undefined"."""
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, Mapping):
        return {key: plain_data(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(inner) for inner in value]
    if not is_dataclass(value):
        return value
    document: Document = {}
    for field in fields(value):
        inner, written = getattr(value, field.name), field.metadata.get("written")
        if written == "inline":
            document |= plain_data(inner) or {}
        elif written == "interval":
            document.setdefault("intervals", {})[field.name.removesuffix("_interval")] = plain_data(inner)
        elif isinstance(inner, Undefined):
            document[field.name] = None
            document.setdefault("undefined", {})[field.name] = inner.reason
        elif written is None or inner is not None:
            document[field.name] = plain_data(inner)
    if isinstance(getattr(type(value), "verdict", None), property):
        document["verdict"] = value.verdict  # type: ignore[union-attr]
    return document
