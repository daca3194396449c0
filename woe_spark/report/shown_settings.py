"""The settings that a report states."""

import json
from collections.abc import Iterator
from typing import Any

from woe_spark.redaction import Redaction
from woe_spark.results import Document
from woe_spark.settings import InputSettings, Override, Settings

from .document import Column, Detail, Table
from .formats import shortened

# The defaults of these sections shape the result, so a validator needs them too.
_IN_FULL = ("binning", "selection", "scorecard")
# A joint card is not held to their defaults.
_OF_WOE_CARDS = ("min_iv", "max_correlation", "max_vif", "max_p_value")
FIT_SECTIONS = ("input", "target", "features", "binning", "overrides")
EVALUATE_SECTIONS = ("evaluate", "strategy", "grades")
RUN_SECTIONS = (*FIT_SECTIONS, "split", "selection", "scorecard", "rejects", *EVALUATE_SECTIONS)
_LISTS_OF_COLUMNS = ("features.include", "features.exclude", "selection.drop")
_MAX_WIDTH, _MOST_COLUMNS = 1_000, 12


def settings_table(settings: Document | None, *sections: str) -> Table:
    """The settings of these sections that a reader needs, without secrets. None means unknown."""
    rows = [
        row | {"whole": whole["value"]}
        for row, whole in zip(
            shown_settings(settings, *sections), shown_settings(settings, *sections, whole=True), strict=True
        )
    ]
    columns = [
        Column("Setting", "setting", "text"),
        Column("Value", "value", "text", Detail.PAGE),
        Column("Value", "whole", "text", Detail.WORKBOOK),
    ]
    note = (
        "Other settings have their defaults. "
        "Options for readers and writers are withheld, as they may hold credentials."
    )
    return Table(columns, rows, notes=[note], sheet="Settings")


def shown_settings(settings: Document | None, *sections: str, whole: bool = False) -> list[Document]:
    """Rows of `setting` and `value`, from these sections of the given settings. None means unknown."""
    if settings is None:
        return []
    defaults, rows = Settings.parse({}).model_dump(mode="json"), list[tuple[str, Any]]()
    if (settings.get("scorecard") or {}).get("method") == "joint":
        defaults["selection"] |= dict.fromkeys(_OF_WOE_CARDS)
    redaction = Redaction(settings)
    for section in sections:
        given = redaction.data(settings.get(section) or {}, (section,))
        if section == "overrides":
            rows += [row for name, override in given.items() for row in _overridden(name, override)]
        elif section == "binning" and settings.get("bins_given"):
            rows += [("bins", "those of a given model"), *_changed(section, given, defaults[section])]
        elif section in _IN_FULL:
            rows += _changed(section, defaults[section] | given, {})
        else:
            rows += _changed(section, given or {}, defaults[section] or {})
    return [
        {"setting": name, "value": _json(value) if whole else _folded(name, value)} for name, value in rows
    ]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _folded(setting: str, value: Any) -> str:
    if setting in _LISTS_OF_COLUMNS and len(value) > _MOST_COLUMNS:
        return f"{_folded(setting, value[:_MOST_COLUMNS])} and {len(value) - _MOST_COLUMNS:,} more"
    return shortened(_json(value), _MAX_WIDTH)


def _overridden(feature: str, given: Document) -> Iterator[tuple[str, Any]]:
    """A full dump cannot tell a default from the same value set on purpose, so it loses the latter."""
    defaults = Override.parse({}).model_dump(mode="json")
    return _changed(f"overrides.{feature}", given, defaults if given.keys() == defaults.keys() else {})


def _changed(section: str, given: Document, defaults: Document) -> Iterator[tuple[str, Any]]:
    for key, value in given.items():
        if key == "options" or value in (None, [], {}) or value == defaults.get(key):
            continue
        name = f"{section}.{key}"
        if key == "input":
            yield from _changed(name, value, InputSettings.parse({}).model_dump(mode="json"))
        elif key == "special":
            yield name, [values[0] if group is None else {group: values} for group, values in value]
        else:
            yield name, value
