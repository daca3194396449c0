"""The ways a cell can be spelled. Every cell is of exactly one kind: the first whose pattern it matches.

The patterns mean the same to Java and to RE2, because either Spark or Arrow may apply them.
"""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

CURRENCIES = "$€£¥"
SPACES = " \u00a0\u202f"
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

_LEAD = r"[1-9]\d{0,2}"
_SPACED = rf"{_LEAD}(?:[{SPACES}']\d{{3}}){{1,5}}"
_COMMA_GROUPED = rf"{_LEAD}(?:,\d{{2,3}}){{0,5}},\d{{3}}"
_EXPONENT = r"(?:e[-+]?\d{1,3})?"
_UNITS = r"-?(?:0|[1-9]\d*)"
_OVER_15_DIGITS = "|".join(rf"\d{{{whole},}}\.\d{{{16 - whole},}}" for whole in range(1, 16))


def _amount(digits: str) -> str:
    """`digits` with any sign, currency or percent sign that people put around them."""
    amount = rf"(?:[{CURRENCIES}][{SPACES}]?)?(?:{digits})(?:[{SPACES}]?[%{CURRENCIES}])?"
    return rf"[{SPACES}]*(?:[-+−]?{amount}|{amount}-|\({amount}\)|[{CURRENCIES}]-(?:{digits}))[{SPACES}]*"


_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(0?[1-9]|1[0-2])"
_MONTH_NAME = rf"({'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_YEAR = r"(\d{4}|\d\d)"
_ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_CLOCK = rf"((?:[ T][0-2]?\d:[0-5]\d(?:(?::[0-5]\d)? ?[AP]M|:[0-5]\d(?:\.\d{{1,9}})?(?:{_ZONE})?)?)?)"
# Only days that exist, and from 1600 on: Spark refuses to write earlier ones to Parquet.
_REAL_DATE = (
    r"(?:1[6-9]|[2-9]\d)(?:\d\d-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)"
    r"|(?:0[13578]|1[02])-31)|(?:0[48]|[2468][048]|[13579][26])-02-29)|2000-02-29"
)

# A date's groups are its three parts and its time of day.
_DATE_PATTERNS = {
    "year_first": rf"(\d{{4}})[-/.年]{_MONTH}[-/.月]{_DAY}日?{_CLOCK}",
    "dotted_either_first": rf"{_MONTH}\.{_MONTH}\.(\d{{4}}){_CLOCK}",
    "either_first": rf"{_MONTH}[-/.]{_MONTH}[-/.]{_YEAR}{_CLOCK}",
    "day_first": rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}{_CLOCK}",
    "dotted_month_first": rf"{_MONTH}\.{_DAY}\.{_YEAR}{_CLOCK}",
    "month_first": rf"{_MONTH}[-/.]{_DAY}[-/.]{_YEAR}{_CLOCK}",
    "day_and_name": rf"{_DAY}[- ]?{_MONTH_NAME}[- ]?{_YEAR}{_CLOCK}",
    "name_and_day": rf"{_MONTH_NAME} {_DAY},? (\d{{4}}){_CLOCK}",
    "name_and_year": rf"{_MONTH_NAME}[- ](\d{{4}})",
}
# The commonest come first. A double holds any 15 digits, and a bigint any 18.
PATTERNS = {
    "integer": r"0|-?[1-9]\d{0,14}",
    "point_or_thousands": rf"-?{_LEAD}\.\d{{3}}",
    "long_decimal": rf"-?(?:{_OVER_15_DIGITS})",
    "decimal": rf"{_UNITS}\.\d+[1-9]",
    "tenths": rf"{_UNITS}\.\d",
    "padded": rf"{_UNITS}\.\d+0",
    "other_decimal": rf"-?\d+\.\d+{_EXPONENT}",
    "boolean": r"true|false",
    "infinity": r"[-+]?inf(?:inity)?",
    "word": r"\D*",
    "iso_date": _REAL_DATE,
    "long": r"-?[1-9]\d{15,17}",
    "code": r"0\d+|\d{19,}",
    "whole": _amount(rf"0|[1-9]\d{{0,17}}|{_SPACED}"),
    "scientific": _amount(rf"\d+{_EXPONENT}"),
    "amount_point_or_thousands": _amount(rf"{_LEAD}\.\d{{3}}"),
    "comma_or_thousands": _amount(rf"{_LEAD},\d{{3}}"),
    "point": _amount(rf"(?:\d*|{_SPACED}|{_COMMA_GROUPED})\.\d+{_EXPONENT}|\d+\.|{_COMMA_GROUPED}"),
    "comma": _amount(rf"(?:\d*|{_SPACED}),\d+{_EXPONENT}"),
    "thousands_points": _amount(rf"{_LEAD}(?:\.\d{{3}})+(?:,\d+)?"),
    **_DATE_PATTERNS,
    "measure": rf"-?[\d.,]+[{SPACES}]\D+",
}

# Beside the patterns' kinds a cell may be "empty", a "gap" (a null word) or a "special" word.
MISSING = frozenset({"empty", "gap"})
WHOLE = frozenset({"integer", "long", "whole"})
SHORT_DECIMALS = frozenset({"decimal", "tenths", "padded"})
POINT = SHORT_DECIMALS | {"long_decimal", "other_decimal", "point"}
COMMA = frozenset({"comma", "thousands_points"})
POINT_OR_THOUSANDS = frozenset({"point_or_thousands", "amount_point_or_thousands"})
EITHER_MARK = POINT_OR_THOUSANDS | {"comma_or_thousands"}
NUMBERS = WHOLE | POINT | COMMA | EITHER_MARK | {"scientific", "code", "infinity"}
# Numbers that a cast reads as they stand.
PLAIN_NUMBERS = (POINT - {"point"}) | {"integer", "long", "code", "point_or_thousands", "infinity"}
MONTH_FIRST = frozenset({"month_first", "dotted_month_first"})
DATES = frozenset({"iso_date", *_DATE_PATTERNS})

# What else a number or a date may hold, as patterns to search for.
UNITS = {sign: f"[{sign}]" for sign in f"%{CURRENCIES}"}
DATE_TRAITS = {
    "clock": ":",
    "twelve_hours": "[AP]M$",
    "zone": rf":\d\d(?:\.\d+)?{_ZONE}$",
    "offset": r":\d\d(?:\.\d+)? ?[-+][0:]*[1-9][\d:]*\s*$",
    "no_zone": r"^[^:]*(?::\d\d){0,2}(?:\.\d+)?(?: ?[AP]M)?$",
    "short_year": r"^\d\d?(?:[-/.]\d\d?[-/.]|[- ]?[A-Z]+\.?[- ]?)\d\d(?:\D|$)",
}


def whole_cell(pattern: str) -> str:
    return rf"\A(?:{pattern})\z"


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"(?i){pattern}")


def by_kind(
    cells: pa.Array, null_words: Collection[str], special: Collection[str] = ()
) -> Iterator[tuple[str, pa.Array]]:
    """Each kind that occurs among trimmed cells without nulls, with their positions. "word" may recur."""
    words = {"special": special, "empty": [""], "gap": null_words}
    positions = pc.indices_nonzero(cells.is_valid())
    for kind in (*words, *PATTERNS):
        if not len(cells):
            return
        if kind in words:
            found = pc.is_in(cells, pa.array(words[kind], cells.type))
        else:
            found = matches(cells, whole_cell(PATTERNS[kind]))
        # Not true_count, which crashes pyarrow 15.
        if pc.any(found).as_py():
            yield kind, positions.filter(found)
            others = pc.invert(found)
            cells = cells.filter(others)
            positions = positions.filter(others)
    if len(cells):
        yield "word", positions


def kinds_of(cells: Sequence[str], null_words: Collection[str] = ()) -> list[str]:
    found = by_kind(pa.array(cells, pa.string()), null_words)
    kinds = {position: kind for kind, positions in found for position in positions.to_pylist()}
    return [kinds[position] for position in range(len(cells))]


def traits_of(cells: pa.Array, kind: str) -> set[str]:
    """The units, or the traits of dates, that some of these cells of one kind have."""
    if kind not in DATES | (NUMBERS - PLAIN_NUMBERS):
        return set()
    wanted = DATE_TRAITS if kind in DATES else UNITS
    return {trait for trait, pattern in wanted.items() if pc.any(matches(cells, pattern)).as_py()}
