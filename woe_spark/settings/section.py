"""What all sections share: their value types, messages for mistakes, and laying one over another."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from woe_spark.errors import SettingsError, suggestion
from woe_spark.redaction import Redaction


def _scalar(value: Any) -> Any:
    value = value.item() if type(value).__module__ == "numpy" else value
    value = float(value) if isinstance(value, Decimal) else value
    if value is None or (isinstance(value, float) and value != value):
        raise ValueError(f"{value!r} is a missing value, and those are always kept apart. Remove it.")
    if not isinstance(value, bool | int | float | str | dt.date) or value != value:
        raise ValueError(f"{value!r} is not a number, text, date or boolean.")
    return value


def several(value: Any) -> Any:
    """Lets one value stand for a list of one."""
    return (value,) if isinstance(value, str) or not hasattr(value, "__iter__") else value


def _as_text(value: Any) -> Any:
    """TOML reads 2024 as a number, but it may be the name of a column or a folder."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | dt.date) or hasattr(value, "__fspath__") else value


Scalar = Annotated[Any, BeforeValidator(_scalar)]
Scalars = Annotated[tuple[Scalar, ...], BeforeValidator(several)]
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(several)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
_Section = TypeVar("_Section", bound="Section")


def setting(default: Any, description: str) -> Any:
    """A field, with its line in docs/settings.md."""
    return Field(default, description=description)


class Section(BaseModel):
    # Older pydantic would warn of `model_hash`, as its own names begin with `model_`.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, protected_namespaces=()
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key in values:
            if key not in cls.model_fields:
                known = f" Known settings: {', '.join(cls.model_fields)}."
                hint = cls._place_of(key) or suggestion(str(key), cls.model_fields) or known
                raise ValueError(f"unknown setting {key!r}.{hint}")
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def _place_of(cls, key: object) -> str:
        """A sentence naming the sections within this one that have the key, if any has."""
        places = [
            name
            for name, field in cls.model_fields.items()
            for kind in (field.annotation, *get_args(field.annotation))
            if key in getattr(kind, "model_fields", ())
        ]
        return f" It goes under {' or '.join(places)}." if places else ""

    @classmethod
    def parse(cls: type[_Section], values: Any, where: str = "") -> _Section:
        """Validates `values`, where None means the default. `where` names the section in messages."""
        try:
            return cls.model_validate({} if values is None else values)
        except ValidationError as error:
            problems = dict.fromkeys(_describe(problem, values, where) for problem in error.errors())
            raise SettingsError(Redaction(values).text("\n".join(problems))) from None


def _describe(problem: Any, values: Any, where: str) -> str:
    # Validators reshape some values, so the rest of the location may be nothing that the user wrote.
    keys = [where] if where else []
    for key in problem["loc"]:
        if isinstance(values, Mapping) and (key in values or problem["type"] == "missing"):
            keys.append(str(key))
            values = values.get(key)
    place = ".".join(keys) or "settings"
    if problem["type"] == "value_error":
        return f"{place}: {problem['ctx']['error']}"
    shown = "" if "options" in keys else f" = {_shown(problem['input'])}"
    if problem["type"] == "model_type":
        return f"{place}{shown}: this takes a section of settings, which in Python is a dict."
    return f"{place}{shown}: {problem['msg']}."


def _shown(value: Any) -> str:
    """A table or a column that was passed by mistake keeps its rows out of the message."""
    return f"<{type(value).__name__}>" if getattr(value, "shape", ()) else repr(value)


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
