"""Settings from a TOML file, under the flags, under `--set`."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from woe_spark.errors import SettingsError
from woe_spark.settings import Settings
from woe_spark.storage.files import read_bytes

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_KEY_PART = r'"[^"]*"|[^.="]+'
_ASSIGNMENT = re.compile(rf"((?:{_KEY_PART})(?:\.(?:{_KEY_PART}))+)=(.*)", re.DOTALL)
# Naming one of these on the command line displaces whichever the file names.
_ALTERNATIVES = {"input": ("path", "table", "query"), "output": ("path", "table")}


def load_settings(conf: str | None, flagged: Mapping[str, Any], assignments: Sequence[str]) -> Settings:
    values = {} if conf is None else _read(conf)
    changes = [(key.split("."), value) for key, value in flagged.items()] + [*map(_parse, assignments)]
    for (section, key, *_), _value in changes:
        if key in _ALTERNATIVES.get(section, ()):
            for displaced in _ALTERNATIVES[section]:
                _table(values, [section]).pop(displaced, None)
    for keys, value in changes:
        _table(values, keys[:-1])[keys[-1]] = value
    return Settings.parse(values)


def _read(conf: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_bytes(conf).decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(
            f"{conf} is not a TOML settings file: {error}. Settings are UTF-8, with text in quotes; "
            "a table goes after --input."
        ) from None


def _parse(assignment: str) -> tuple[list[str], Any]:
    """The keys and value of `a.b=value`. A key with a dot in it goes in double quotes."""
    match = _ASSIGNMENT.fullmatch(assignment)
    if match is None:
        raise SettingsError(f"--set {assignment!r} is malformed. Write --set section.key=value.")
    keys = [part.strip().strip('"') for part in re.findall(_KEY_PART, match[1])]
    try:
        # The brackets keep a # from starting a comment that would swallow the rest of the text.
        (value,) = tomllib.loads(f"value = [{match[2]}]")["value"]
    except ValueError:
        return keys, match[2]
    return keys, value


def _table(values: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    for depth, key in enumerate(keys, 1):
        values = values.setdefault(key, {})
        if not isinstance(values, dict):
            raise SettingsError(f"{'.'.join(keys[:depth])} = {values!r} has no keys to set. Set it whole.")
    return values
