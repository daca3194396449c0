"""Rewrites any spelling of a number or a date into the standard one, which every engine can cast.

The rewrites are data. Arrow applies them here, and Spark in `engines.spark.expressions`.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.errors import DataError
from woe_spark.scans.feature_types import TIME_TYPES, FeatureType

from . import spellings
from .reading import Reading
from .spellings import COMMA, EITHER_MARK, MONTHS, PATTERNS, PLAIN_NUMBERS, POINT, by_kind, whole_cell

# A pattern, of any case, and what replaces every match.
Rewrite = tuple[str, str]

KINDS_OF_TYPE = {
    "number": spellings.NUMBERS,
    "date": spellings.DATES,
    "timestamp": spellings.DATES,
    "boolean": frozenset({"boolean"}),
}
_SIGNS = (
    (rf"[+%'){spellings.CURRENCIES}{spellings.SPACES}]", ""),
    ("[−(]", "-"),
    ("^(.+)-$", r"-\1"),
)
_DAY_FIRST = r"\3-\2-\1\4"
_MONTH_FIRST = r"\3-\1-\2\4"
_CENTURIES = ((r"^((?:69|[7-9]\d)-)", r"19\1"), (r"^(\d\d-)", r"20\1"))
_TWELVE_HOURS = (
    *((rf" 0?{hour}:(.*?) ?PM$", rf" {hour + 12}:\1") for hour in range(1, 12)),
    (" 12:(.*?) ?AM$", r" 00:\1"),
    (" ?[AP]M$", ""),
)
# Unlike Spark, Arrow takes only two digits for each part of a time, and six for a fraction.
_PADDING = ((r"-(\d)\b", r"-0\1"), (r" (\d):", r" 0\1:"), (r"(\.\d{6})\d+", r"\1"))


def rewrites(kind: str, reading: Reading) -> Sequence[Rewrite] | None:
    """The first rewrites for a cell of this kind, or None when the reading has to refuse it."""
    if kind in spellings.NUMBERS:
        mark: str | None = "," if kind in COMMA else "."
        if kind in EITHER_MARK:
            mark = reading.decimal
        if (mark is None and kind == "comma_or_thousands") or (mark, reading.decimal) == (",", "."):
            return None
        if mark == ",":
            return ((r"\.", ""), (",", "."))
        return ((",", ""),) if kind in ("point", "comma_or_thousands") else ()
    if kind in ("iso_date", "boolean"):
        return ()
    # Dots come from the countries where the day is first.
    order = reading.date_order or ("dmy" if kind.startswith("dotted") else None)
    ordered = {
        "year_first": r"\1-\2-\3\4",
        "day_and_name": _DAY_FIRST,
        "name_and_day": _MONTH_FIRST,
        "name_and_year": r"\2-\1-1",
        "day_first": None if order == "mdy" else _DAY_FIRST,
        **dict.fromkeys(spellings.MONTH_FIRST, None if order == "dmy" else _MONTH_FIRST),
    }.get(kind, {"dmy": _DAY_FIRST, "mdy": _MONTH_FIRST, None: None}[order])
    return None if ordered is None else ((whole_cell(PATTERNS[kind]), ordered),)


def last_rewrites(
    feature_type: FeatureType, kinds: Collection[str], traits: Collection[str], reading: Reading
) -> Sequence[Rewrite]:
    """What follows `rewrites` for all cells. Only the kinds and traits that occur cost any work."""
    if feature_type not in TIME_TYPES:
        return _SIGNS if any(kind in spellings.NUMBERS - PLAIN_NUMBERS for kind in kinds) else ()
    steps: list[Rewrite] = []
    if any("name" in kind for kind in kinds):
        steps += [(month, str(number)) for number, month in enumerate(MONTHS, 1)]
    if "short_year" in traits and reading.date_order:
        steps += _CENTURIES
    if "clock" in traits:
        steps.append((r"[ T](\d.*)", "" if feature_type == "date" else r" \1"))
    if "twelve_hours" in traits and feature_type == "timestamp":
        steps += _TWELVE_HOURS
    if "zone" in traits and feature_type == "timestamp":
        steps += [(" ?(?:Z|UTC)$", "+00"), (" ([-+])", r"\1")]
    return steps


def refusal(name: str, feature_type: FeatureType) -> tuple[str, str]:
    """The message for a cell that cannot be parsed, as the parts before and after the cell."""
    setting = {"number": "input.decimal or ", "boolean": ""}.get(feature_type, "input.date_order or ")
    return (
        f"Column {name!r} holds '",
        f"', which is not a {feature_type}, or could be more than one. Correct it, or give the column that "
        f"type; for a text file, set {setting}input.null_values.",
    )


def contradicts(kinds: Collection[str], reading: Reading) -> bool:
    """Whether 1.234 would be read as 1234 in a column that also holds 1.5."""
    return reading.decimal == "," and not POINT.isdisjoint(kinds) and not EITHER_MARK.isdisjoint(kinds)


def parse(cells: pa.Array, feature_type: FeatureType, reading: Reading, name: str) -> pa.Array:
    """Trimmed text as values of the type. The words for missing give null, and any other word an error."""
    standard = respelled(cells, feature_type, reading, name)
    try:
        return _cast(standard, feature_type)
    except pa.ArrowInvalid as error:
        named = (at for at, text in enumerate(standard.to_pylist()) if f"'{text}'" in str(error))
        raise _refused(cells[next(named, 0)], feature_type, name) from None


def respelled(cells: pa.Array, feature_type: FeatureType, reading: Reading, name: str) -> pa.Array:
    """Trimmed text in the standard spelling, which a cast reads."""
    cells = cells.cast(pa.string()).fill_null("")
    places = list(by_kind(cells, reading.missing))
    kinds = [kind for kind, _ in places]
    parts = []
    for kind, positions in places:
        alike = cells.take(positions)
        if kind in spellings.MISSING:
            parts.append(pa.nulls(len(alike), pa.string()))
            continue
        first = rewrites(kind, reading) if kind in KINDS_OF_TYPE[feature_type] else None
        if first is None or (kind in EITHER_MARK and contradicts(kinds, reading)):
            raise _refused(alike[0], feature_type, name)
        last = last_rewrites(feature_type, [kind], spellings.traits_of(alike, kind), reading)
        padding = _PADDING if feature_type in TIME_TYPES else ()
        parts.append(_rewritten(alike, [*first, *last, *padding]))
    if not parts:
        return cells
    order = np.argsort(np.concatenate([positions for _, positions in places]))
    return pa.concat_arrays(parts).take(order)


def _refused(cell: pa.Scalar, feature_type: FeatureType, name: str) -> DataError:
    before, after = refusal(name, feature_type)
    return DataError(f"{before}{(cell.as_py() or '')[:60]}{after}")


def _rewritten(cells: pa.Array, steps: Sequence[Rewrite]) -> pa.Array:
    for pattern, replacement in steps:
        cells = pc.replace_substring_regex(cells, f"(?i){pattern}", replacement)
    return cells


def _cast(standard: pa.Array, feature_type: FeatureType) -> pa.Array:
    if feature_type not in TIME_TYPES:
        return standard.cast(pa.bool_() if feature_type == "boolean" else pa.float64())
    has_zone = spellings.matches(standard, spellings.DATE_TRAITS["zone"])
    in_utc = pc.if_else(has_zone, standard, None).cast(pa.timestamp("us", "UTC")).cast(pa.timestamp("us"))
    return pc.coalesce(in_utc, pc.if_else(has_zone, None, standard).cast(pa.timestamp("us")))
