"""The part of an exported Python file that is the same for every model. All below this line is copied."""

import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime, timedelta, timezone
from math import exp
from numbers import Integral, Number
from typing import Any, NoReturn

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_AMOUNT = re.compile(r"(-?)(?:[$€£¥] ?)?(.*?)(?: ?[%$€£¥])?$")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:([ T]\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:\d\d)?)?")


def _bins(
    name: str,
    kind: str,
    *,
    missing: int,
    between: Sequence[int],
    cuts: Sequence[float] = (),
    closed: str = "left",
    listed: Mapping[Any, int] = {},
    blanks: str = " \t\r\n",
    gaps: Collection[str] = (),
    decimal: str = "",
    zoned: "bool | None" = None,
    widen: bool = False,
) -> Callable[[Mapping[str, Any]], int]:
    """A function that finds a row's bin: `missing`, that of a `listed` value, or one `between` the cuts."""
    place = bisect_right if closed == "left" else bisect_left
    # Most values are of these types, which need no converting.
    plain = (float, int) if kind == "number" else ()

    def find(row: Mapping[str, Any]) -> int:
        if name not in row:
            raise ValueError(f"The row has no {name!r}. Give None for a missing value.")
        value = row[name]
        if type(value) not in plain:
            if isinstance(value, bytes):
                value = value.decode()
            if isinstance(value, str):
                value = value.strip(blanks)
                if kind == "text" or value in listed:
                    return listed.get(value, between[0])
                if value in gaps:
                    return missing
                value = _parsed(value, kind, decimal, name)
            elif value is None or value != value:
                return missing
            if zoned is not None and isinstance(value, datetime):
                _check_zone(value, zoned, name)
            is_widened = widen and type(value).__name__ == "float32"
            value = float(value) if is_widened else _converted(value, kind, name)
        if listed and value in listed:
            return listed[value]
        return between[place(cuts, value + 0.0)] if value == value else missing

    return find


def _parsed(text: str, kind: str, decimal: str, name: str) -> Any:
    if kind == "number" and _NUMBER.fullmatch(digits := _digits(text, decimal)):
        return int(digits) if digits.lstrip("-").isdecimal() else float(digits)
    if kind == "boolean" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind in ("date", "timestamp") and (moment := _MOMENT.fullmatch(text)):
        day, clock, fraction, zone = moment.groups("")
        if kind == "date":
            return date.fromisoformat(day)
        # Before 3.11, Python reads neither Z nor every length of fraction.
        return datetime.fromisoformat(
            f"{day}{clock or 'T00:00:00'}.{fraction:0<6.6}{zone.replace('Z', '+00:00')}"
        )
    return _refuse(name, text, kind)


def _digits(text: str, decimal: str) -> str:
    """An amount without its unit. Marks between thousands go too, if training settled the decimal mark."""
    digits = _AMOUNT.sub(r"\1\2", text, 1)
    if decimal == ",":
        digits = digits.translate(str.maketrans(",.", ".,"))
    return digits.replace(",", "") if decimal and _GROUPED.fullmatch(digits) else digits


def _converted(value: Any, kind: str, name: str) -> Any:
    """A number as it is printed, which for a 4-byte float is as it was meant; a date as days since 1970."""
    if kind == "number" and isinstance(value, Number) and not isinstance(value, bool):
        return int(value) if isinstance(value, Integral) else float(str(value))
    if kind == "boolean" and type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    if kind not in ("date", "timestamp") or not isinstance(value, date):
        _refuse(name, value, kind)
    if kind == "date" or not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day)
    epoch = datetime(1970, 1, 1, tzinfo=value.tzinfo and timezone.utc)
    return float((value - epoch) // timedelta(microseconds=1)) / 86_400_000_000


def _check_zone(value: datetime, zoned: bool, name: str) -> None:
    """A time with a zone is binned in UTC, and one without as written. Only in UTC are those the same."""
    if zoned and value.tzinfo is None and (time.timezone or time.daylight):
        _refuse(name, value, "time with a zone, as in training")
    if not zoned and value.utcoffset():
        _refuse(name, value, "time without a zone, as in training")


def _refuse(name: str, value: Any, kind: str) -> NoReturn:
    raise ValueError(f"{name!r} holds {value!r}, but must be a {kind}. Convert it first.")


def _filled(value: Any, name: str) -> Any:
    if value is None:
        raise ValueError(f"A value of {name!r} falls in a bin that had no rows in training.")
    return value


def _logistic(log_odds: float) -> float:
    return 1 / (1 + exp(-log_odds)) if log_odds > -709 else 0.0
