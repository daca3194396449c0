"""What all sections of the settings share: their value types, and messages for mistakes."""

import datetime as dt
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, TypeVar, get_args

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
