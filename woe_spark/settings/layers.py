"""Lays later settings over earlier ones, and says what type a setting takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

_ONE_SOURCE = {"path": "table query", "table": "path query", "query": "path table"}
# Keys that cannot stand together: setting the first removes the others from the earlier settings.
_DISPLACES = {
    "*input": _ONE_SOURCE,
    "history.*": _ONE_SOURCE,
    "output": {"path": "table"},
    "split": {"input": "keys date holdout_from", "keys": "input", "date": "input"},
    "evaluate": {"matrix": "prediction score", "prediction": "matrix", "score": "matrix"},
    "scorecard": {"range": "base_score points_to_double", "base_score": "range", "points_to_double": "range"},
    "overrides.*": {
        "cuts": "groups order keep_cuts",
        "groups": "cuts outside order keep_cuts",
        "order": "cuts outside groups keep_cuts",
        "keep_cuts": "cuts outside groups order",
    },
}


def laid_over(
    earlier: Mapping[str, Any], later: Mapping[str, Any], place: Sequence[str] = ()
) -> dict[str, Any]:
    """Both are plain data, as in a TOML file, and neither is changed. `place` is the keys above them."""
    merged = dict(earlier)
    for key, value in later.items():
        displace(merged, place, key, value)
    for key, value in later.items():
        # Special values are one setting, whether written as a list or as a table of groups.
        is_table = isinstance(value, dict) and (key != "special" or list(place) == ["overrides"])
        if is_table and isinstance(merged.get(key), dict):
            value = laid_over(merged[key], value, [*place, key])
        merged[key] = value
    return merged


def displace(table: dict[str, Any], place: Sequence[str], key: str, value: Any) -> None:
    """Removes from `table` the keys that cannot stand beside this one."""
    # An empty list unsets a key, except that no cuts or groups are hand-set bins too.
    if value != [] or key in ("cuts", "groups"):
        for pattern, displaced in _DISPLACES.items():
            for other in displaced.get(key, "").split() if fnmatchcase(".".join(place), pattern) else ():
                table.pop(other, None)


def declared_types(section: type, keys: Iterable[str]) -> list[Any]:
    """Empty for a setting that does not exist."""
    types: list[Any] = [section]
    for key in keys:
        inner = [get_args(one)[1] for one in types if get_origin(one) is dict]
        inner += [
            one.model_fields[key].annotation for one in types if key in getattr(one, "model_fields", ())
        ]
        types = [*_unwrapped(inner)]
    return types


def holds_only_text(types: list[Any]) -> bool:
    """Whether a value of these types is text, or a list or table of text, and never a number."""
    contents = [*_unwrapped(types, tuple, dict)]
    return str in contents and not any(one in contents for one in (int, float, bool, Any))


def _unwrapped(annotations: Iterable[Any], *containers: type) -> Iterator[Any]:
    for one in annotations:
        origin = get_origin(one)
        parts = get_args(one)
        if origin in (Annotated, Union, UnionType, *containers):
            yield from _unwrapped({Annotated: parts[:1], dict: parts[1:]}.get(origin, parts), *containers)
        elif one is not NoneType:
            yield one
