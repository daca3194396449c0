"""Folders named key=value: finds one partition among them, and tells codes from numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from posixpath import basename
from typing import NamedTuple
from urllib.parse import quote, unquote

from woe_spark.errors import DataError
from woe_spark.io.partitions import NULL_FOLDER, label, partition_of
from woe_spark.locations import filesystem, for_people, is_hidden

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(E-?\d+)?")


class Narrowed(NamedTuple):
    folders: list[str]
    # The columns whose values those folders settle.
    keys: frozenset[str]


def narrowed(path: str, partition: Mapping[str, str]) -> Narrowed:
    """Walks down one level at a time, and lists only the levels at which it cannot go straight on."""
    found = Narrowed([filesystem(path)[1]], frozenset())
    level = found.folders
    while wanted := {key: value for key, value in partition.items() if key not in found.keys}:
        below = [child for folder in level for child in _children(path, folder, wanted)]
        if not below:
            break
        key = _pair(below[0])[0]
        level = [child for child in below if key not in wanted or _pair(child) == (key, wanted[key])]
        if not level:
            last = max(map(basename, below), key=_natural_order)
            raise DataError(
                f"The input {for_people(path)} has no partition {label(partition.items())}; its last is "
                f"{last}. If the data is late, run again once it is there. Otherwise check --partition."
            )
        if key in wanted:
            found = Narrowed(level, found.keys | {key})
    return found


def _natural_order(folder: str) -> tuple[bool, str]:
    """Puts day=9 before day=31, and the folder of nulls before both."""
    return not folder.endswith(NULL_FOLDER), re.sub(r"\d+", lambda digits: digits[0].zfill(20), folder)


def _children(path: str, folder: str, wanted: Mapping[str, str]) -> list[str]:
    fs = filesystem(path)[0]
    for key, value in wanted.items():
        # Writers agree on the folder's name only where nothing in it needs escaping.
        if quote(key + value, safe="") == key + value and fs.isdir(f"{folder}/{key}={value}"):
            return [f"{folder}/{key}={value}"]
    names = (entry["name"].rstrip("/") for entry in fs.ls(folder, detail=True) if entry["type"] != "file")
    return sorted(n for n in names if n != folder and "=" in basename(n) and not is_hidden(basename(n)))


def _pair(folder: str) -> tuple[str, str]:
    key, _, value = basename(folder).partition("=")
    return unquote(key), unquote(value)


def code_columns(folders: Iterable[str], types: Mapping[str, str]) -> set[str]:
    """The partition columns that must not become numbers: those typed as text, and codes such as 007."""
    values: dict[str, set[str]] = defaultdict(set)
    for folder in folders:
        for key, value in partition_of(folder):
            values[key] |= set() if value is None else {value}
    return {key for key in values if (types[key] == "text" if key in types else _are_codes(values[key]))}


def _are_codes(values: set[str]) -> bool:
    if not all(map(_PLAIN_NUMBER.fullmatch, values)):
        return True
    # As numbers, 1.1 and 1.10 would be one.
    return any("." in value for value in values) and len(set(map(float, values))) < len(values)
