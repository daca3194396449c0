"""Settings from TOML files, each over the one before, under the flags, under `--set`."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from woe_spark.errors import SettingsError
from woe_spark.settings import Settings
from woe_spark.settings.section import declared_types, displace, holds_only_text, laid_over
from woe_spark.storage.files import MAX_NESTING, parse_nested, read_bytes

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_FILE_MB = 64
_KEY_PART = r'"[^"]*"|[^.="]+'
_ASSIGNMENT = re.compile(rf"((?:{_KEY_PART})(?:\.(?:{_KEY_PART}))+)=(.*)", re.DOTALL)
_STRING = r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
_BARE_VALUE = re.compile(rf"{_STRING}|([\w.:+-]+(?: \d[\d.:Z+-]+)?)(?=\s*[,\]}}])")
# The parser's time grows with the square of the number of parts in a key.
_DEEP_KEY = re.compile(rf"(?:^\[*|[{{,]) *(?:(?:[\w-]+|{_STRING}) *\. *){{{MAX_NESTING}}}", re.MULTILINE)


def load_settings(files: Sequence[str], flagged: Mapping[str, Any], assignments: Sequence[str]) -> Settings:
    """`flagged` has the flags' values by the settings' dotted names, and `assignments` those of --set."""
    changes = [(key.split("."), value) for key, value in flagged.items()]
    changes += [_parse(assignment) for assignment in assignments]
    values: dict[str, Any] = {}
    for file in files:
        values = laid_over(values, _read(file))
    for keys, value in changes:
        for depth in range(1, len(keys)):
            displace(_table(values, keys[:depth]), keys[:depth], keys[depth], value)
    for keys, value in changes:
        _table(values, keys[:-1])[keys[-1]] = value
    return Settings.parse(values)


def _read(file: str) -> dict[str, Any]:
    try:
        return parse_nested(_toml, read_bytes(file, _MAX_FILE_MB).decode("utf-8-sig"), file)
    except ValueError as error:
        raise SettingsError(
            f"{file} is not a TOML settings file: {error}. Settings are UTF-8, with text in quotes; "
            "a table goes after --input."
        ) from None


def _toml(text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):
        raise RecursionError
    return tomllib.loads(text)


def _parse(assignment: str) -> tuple[list[str], Any]:
    """The keys and value of `a.b=value`. A key with a dot in it goes in double quotes."""
    match = _ASSIGNMENT.fullmatch(assignment)
    if match is None:
        # Whatever follows the key may be a secret.
        start = re.split(r"[^\w.]", assignment)[0]
        raise SettingsError(f"--set {start} is malformed. Write --set section.key=value.")
    name, typed = match.groups()
    keys = [part.strip().strip('"') for part in re.findall(_KEY_PART, name)]
    try:
        return keys, _value(typed, declared_types(Settings, keys), f"--set {name}")
    except ValueError:
        return keys, typed


def _value(typed: str, types: list[Any], source: str) -> Any:
    """What was typed, as TOML. A setting that takes text keeps the spelling, so that 2025_01 is no number."""
    # The brackets keep a # from starting a comment that would swallow the rest of the text.
    document = f"value = [{typed}]"
    (value,) = parse_nested(_toml, document, source)["value"]
    if isinstance(value, str) or not holds_only_text(types):
        return value
    if types == [str] or not isinstance(value, list | dict):
        return typed
    quoted = _BARE_VALUE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], document)
    return tomllib.loads(quoted)["value"][0]


def _table(values: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """The table under these keys, which is made if it is absent."""
    for depth, key in enumerate(keys, 1):
        values = values.setdefault(key, {})
        if not isinstance(values, dict):
            raise SettingsError(f"{'.'.join(keys[:depth])} is one value and has no keys. Set it whole.")
    return values
