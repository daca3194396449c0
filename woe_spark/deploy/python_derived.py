"""The part of an exported Python file that computes derived columns. All below its imports is copied."""

import math
import operator
import re
from calendar import monthrange
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime, timezone
from typing import Any

from .python_runtime import _check_zone, _converted, _parsed, _refuse


def _input(
    row: Mapping[str, Any],
    name: str,
    kind: str,
    *,
    blanks: str,
    gaps: Collection[Any],
    decimal: str,
    zoned: "bool | None",
) -> Any:
    """A column's value as expressions take it: a float, a text, a bool, a date, a time in UTC or None."""
    if name not in row:
        raise ValueError(f"The row has no {name!r}. Give None for a missing value.")
    value = row[name].decode() if isinstance(row[name], bytes) else row[name]
    if isinstance(value, str):
        value = value.strip(blanks)
        if value in gaps:
            return None
        if kind == "text":
            return value
        value = _parsed(value, kind, decimal, name)
    elif value is None or value != value:
        return None
    elif kind == "text":
        _refuse(name, value, kind)
    if zoned is not None and isinstance(value, datetime):
        _check_zone(value, zoned, name)
    converted = _converted(value, kind, name)
    if kind == "boolean":
        return converted
    if converted in gaps:
        return None
    if kind == "number":
        return float(converted)
    if kind == "date":
        return date(value.year, value.month, value.day)
    if not isinstance(value, datetime):
        return _FUNCTIONS["timestamp"](value)
    return value.astimezone(timezone.utc).replace(tzinfo=None) if value.tzinfo else value


def _like(text: str, pattern: str) -> bool:
    parts = ({"%": ".*", "_": "."}.get(sign) or re.escape(sign) for sign in pattern)
    return re.fullmatch("".join(parts), text, re.DOTALL) is not None


def _case(*arguments: Any) -> Any:
    branches = range(0, len(arguments) - 1, 2)
    return next((arguments[i + 1] for i in branches if arguments[i]), arguments[-1])


def _known(values: Collection[Any]) -> list[Any]:
    return [value for value in values if value is not None]


# These give None if any of their arguments is None.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda above, below: above / below if below else None,
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda value, *among: value in among,
    "not": operator.not_,
    "like": _like,
    "negative": operator.neg,
    "abs": abs,
    "nan as null": lambda number: number if number == number else None,
    "floor": lambda number: float(math.floor(number)) if math.isfinite(number) else number,
    "ln": lambda number: math.log(number) if number > 0 else None,
    "log10": lambda number: math.log10(number) if number > 0 else None,
    "sqrt": lambda number: math.sqrt(number) if number >= 0 else None,
    "year": lambda day: float(day.year),
    "month": lambda day: float(day.month),
    "day": lambda day: float(day.day),
    "date": datetime.date,
    "timestamp": lambda day: datetime(day.year, day.month, day.day),
    "datediff": lambda end, start: float((end - start).days),
    "last_day": lambda day: day.replace(day=monthrange(day.year, day.month)[1]),
    "lower": str.lower,
    "upper": str.upper,
    "trim": lambda text: text.strip(" "),
    "length": lambda text: float(len(text)),
    "concat": lambda *texts: "".join(texts),
    "substring": lambda text, start, length: text[start - 1 : start - 1 + length],
    "right": lambda text, length: text[max(len(text) - length, 0) :],
    "replace": str.replace,
}
_OF_ANY_VALUES: dict[str, Callable[..., Any]] = {
    "and": lambda left, right: False if False in (left, right) else left and right,
    "or": lambda left, right: left or right or (None if None in (left, right) else False),
    "is null": lambda value: value is None,
    "case": _case,
    "nullif": lambda value, gap: None if value == gap else value,
    "coalesce": lambda *values: next(iter(_known(values)), None),
    "least": lambda *values: min(_known(values), default=None),
    "greatest": lambda *values: max(_known(values), default=None),
}


def _sql(function: str, *arguments: Any) -> Any:
    """Calls a function as SQL would, where None is a value that is not known."""
    if function in _OF_ANY_VALUES:
        return _OF_ANY_VALUES[function](*arguments)
    return None if None in arguments else _FUNCTIONS[function](*arguments)
