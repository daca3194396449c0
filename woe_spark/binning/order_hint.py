"""Finds the order of text levels that are amounts, such as "< 1 year", "2 years" and "10+ years"."""

import json
import re
from collections.abc import Collection

from woe_spark.errors import listing

_FEWEST, _MOST, _NUMBERED_SHARE = 3, 30, 0.75
_NUMBER = re.compile(r"\d{1,3}(,\d{3})+|\d+(\.\d+)?")
_BELOW = re.compile(r"[<≤]|\b(less|under|below|up to)\b", re.IGNORECASE)
_ABOVE = re.compile(r"[>≥]|\b(more|over|above)\b", re.IGNORECASE)
# What tells an amount from a code such as A11.
_AMOUNT = re.compile(
    r"[<>≤≥]|\d\+|^\W?\d[\d,.]*k?\s*(-|–|to)\s*\W?\d|\d\s*(year|yr|month|week|day)", re.IGNORECASE
)
_UNIT = re.compile(r"(?<=\d)\+?\s*(?!to\b|or\b|and\b)([a-z])", re.IGNORECASE)
# The first number then need not be the amount, as in "-5 to 0", "0,5 years" or "1 000+".
_UNCLEAR = re.compile(r"^\D*[-−.]\W?\d|\d,\d\d?\b|\d[ .']\d{3}\b|\d[km]\b", re.IGNORECASE)


def clear_order(levels: Collection[str]) -> list[str]:
    """The levels in order if they are all plain amounts of one unit, and otherwise none."""
    order = _amounts_in_order(levels)
    units = {unit.lower() for level in order for unit in _UNIT.findall(level)}
    if len(order) < len(levels) or len(units) > 1 or any(map(_UNCLEAR.search, order)):
        return []
    # Ranges follow one another, whereas codes such as 12-345 and 14-020 do not.
    numbers = [float(found[0].replace(",", "")) for level in order for found in _NUMBER.finditer(level)]
    return order if numbers == sorted(numbers) else []


def order_hint(levels: Collection[str]) -> list[str]:
    """For levels whose order only the user can complete."""
    order = _amounts_in_order(levels)
    if not order or clear_order(levels):
        return []
    rest = sorted(set(levels) - set(order))
    remedy = f"order = {json.dumps(order, ensure_ascii=False)} in its overrides"
    if rest:
        remedy += f", and place {listing(rest)} or declare it special"
    return [f"Its levels look ordered, but are binned as if they were not. Check and set {remedy}."]


def _amounts_in_order(levels: Collection[str]) -> list[str]:
    if len(levels) > _MOST:
        return []
    places = {level: place for level in levels if (place := _place(level))}
    if (
        len(places) < max(_FEWEST, _NUMBERED_SHARE * len(levels))
        or len(set(places.values())) < len(places)
        or not any(map(_AMOUNT.search, places))
    ):
        return []
    return sorted(places, key=places.__getitem__)


def _place(level: str) -> tuple[float, int] | None:
    """The first number, and whether the level lies below, at or above it."""
    if not (number := _NUMBER.search(level)):
        return None
    before = level[: number.start()]
    return float(number[0].replace(",", "")), bool(_ABOVE.search(before)) - bool(_BELOW.search(before))
