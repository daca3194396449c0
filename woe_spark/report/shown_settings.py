"""What a report states of the settings, and of where the data came from. It holds no secrets."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from woe_spark.redaction import Redaction
from woe_spark.settings import InputSettings, Override, Settings

from .document import Column, Detail, Table
from .formats import shortened

TABLE_SECTIONS = ("input", "cases", "history", "derive", "outcome")
FIT_SECTIONS = (*TABLE_SECTIONS, "target", "features", "binning", "overrides")
# The defaults of these sections shape the result, so a validator needs them too.
_IN_FULL = ("binning", "selection", "scorecard")
# A joint card is not held to their defaults.
_OF_WOE_CARDS = ("min_iv", "max_correlation", "max_vif", "max_p_value")
_LISTS_OF_COLUMNS = ("features.include", "features.exclude", "selection.drop")
_MOST_COLUMNS = 12
_MAX_WIDTH = 1_000
_SCHEME_AND_HOST = re.compile(r"^[\w:+.-]+://[^/]*")
# A pattern or a partition, which does not say by itself what the data is.
_NAMELESS = re.compile(r"^[*?\[{]|=")

Given = Mapping[str, Any]


class _Setting(NamedTuple):
    name: str
    value: Any


def data_name(settings: Given | None) -> str:
    """The name of the file or table that `[input]` names, or "" if there is none.

    The host and the folders above are left out, so that a report does not depend on where it was made.
    """
    source = Redaction(settings).data((settings or {}).get("input") or {})
    path = _SCHEME_AND_HOST.sub("", source.get("path") or "")
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]
    named = [place for place, part in enumerate(parts) if not _NAMELESS.search(part)]
    name = "/".join(parts[max(named, default=0) :]) or source.get("table")
    partition = [f"{column}={value}" for column, value in source.get("partition", {}).items()]
    return shortened("/".join([name, *partition]), 120) if name else ""


def settings_table(settings: Given | None, *sections: str) -> Table:
    """The settings of these sections that a reader needs. None stands for settings that are not known."""
    columns = [
        Column("Setting", "name", "text"),
        Column("Value", _abridged, "text", Detail.PAGE),
        Column("Value", lambda setting: _json(setting.value), "text", Detail.WORKBOOK),
    ]
    rows = [] if settings is None else list(_stated(settings, sections))
    note = (
        "Other settings have their defaults. "
        "Options for readers and writers are withheld, as they may hold credentials."
    )
    return Table(columns, rows, notes=[note], sheet="Settings")


def _stated(settings: Given, sections: tuple[str, ...]) -> Iterator[_Setting]:
    defaults = Settings.parse({}).model_dump(mode="json")
    if (settings.get("scorecard") or {}).get("method") == "joint":
        defaults["selection"] |= dict.fromkeys(_OF_WOE_CARDS)
    redaction = Redaction(settings)
    for section in sections:
        given = redaction.data(settings.get(section) or {}, (section,))
        if section == "overrides":
            for feature, override in given.items():
                yield from _overridden(feature, override)
        elif section == "history":
            for name, source in given.items():
                yield from _changed(f"history.{name}", source, {})
        elif section == "derive":
            yield from (_Setting(f"derive.{name}", formula) for name, formula in given.items())
        elif section == "binning" and settings.get("bins_given"):
            yield _Setting("bins", "those of a given model")
            yield from _changed(section, given, defaults[section])
        elif section in _IN_FULL:
            yield from _changed(section, defaults[section] | given, {})
        else:
            yield from _changed(section, given, defaults[section] or {})


def _overridden(feature: str, given: Given) -> Iterator[_Setting]:
    """A full dump cannot tell a default from the same value set on purpose, so it loses the latter."""
    defaults = Override.parse({}).model_dump(mode="json")
    return _changed(f"overrides.{feature}", given, defaults if given.keys() == defaults.keys() else {})


def _changed(section: str, given: Given, defaults: Given) -> Iterator[_Setting]:
    for key, value in given.items():
        if key == "options" or value in (None, [], {}) or value == defaults.get(key):
            continue
        name = f"{section}.{key}"
        if key == "input":
            yield from _changed(name, value, InputSettings.parse({}).model_dump(mode="json"))
        elif key == "special":
            yield _Setting(name, [values[0] if group is None else {group: values} for group, values in value])
        else:
            yield _Setting(name, value)


def _abridged(setting: _Setting) -> str:
    if setting.name in _LISTS_OF_COLUMNS and len(setting.value) > _MOST_COLUMNS:
        first = shortened(_json(setting.value[:_MOST_COLUMNS]), _MAX_WIDTH)
        return f"{first} and {len(setting.value) - _MOST_COLUMNS:,} more"
    return shortened(_json(setting.value), _MAX_WIDTH)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
