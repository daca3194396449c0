"""Gives columns of text their types: for good in a file's rows, and for scans only in a typed table.

Either way the columns are surveyed in one scan, and `TextTypes` chooses. So the text in a DataFrame or in
Parquet gets the types that its CSV file would get.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from woe_spark.errors import DataError, SettingsError
from woe_spark.scans.batch import arrow_feature_type, numbers
from woe_spark.values.columns import Parse, Parser
from woe_spark.values.inference import Profile, is_mostly
from woe_spark.values.reading import BLANKS, NULL_WORDS, Reading
from woe_spark.values.spellings import DATES, MISSING, NUMBERS
from woe_spark.values.text_types import ColumnUses, TextTypes, check_types

from .rows import Rows
from .spark_types import as_text

if TYPE_CHECKING:
    from woe_spark.engines.table import Source
    from woe_spark.settings import InputSettings

AnyTable = TypeVar("AnyTable", bound="Source")
# Makes a table of some rows, on the engine that is to survey them.
Scanner = Callable[[Rows], "Source"]

# The settings of `[input]` that apply to a DataFrame.
TEXT_SETTINGS = ("types", "null_values", "decimal", "thousands", "date_order")
_FIRST_ROWS = 1_000
_AS_TEXT = Parser("text", Reading())


def typed_rows(rows: Rows, types: TextTypes, scanner: Scanner) -> Rows:
    """The rows with the columns of `types` parsed. Those that are not text are first written as text."""
    check_types(rows.schema.names, types.settings, types.uses)
    if not types.names:
        return rows
    stored = [name for name in types.names if rows.schema.field(name).type != pa.string()]
    rows = rows.converted(dict.fromkeys(stored, (pa.string(), as_text)))
    profiles = scanner(rows).aggregate(list(types.surveys.values()))
    parsers = types.parsers(profiles)
    rows = rows.converted({name: (parser.arrow_type, parser.converted) for name, parser in parsers.items()})
    empty = {name for name, profile in zip(types.names, profiles, strict=True) if profile.kinds <= {"empty"}}
    dropped = (empty & types.unnamed) - set(parsers)
    kept = pa.schema([field for field in rows.schema if field.name not in dropped])
    return replace(rows, schema=kept, parsers=parsers)


def with_declared_types(rows: Rows, settings: "InputSettings", uses: ColumnUses, scanner: Scanner) -> Rows:
    """Applies `input.types` to rows that have types of their own. Without that setting it reads nothing."""
    declared = [field for field in rows.schema if field.name in settings.types]
    printed = frozenset(field.name for field in declared if arrow_feature_type(field.type) == "number")
    types = TextTypes([field.name for field in declared], settings, uses, printed=printed)
    return typed_rows(rows, types, scanner)


def with_text_typed(table: AnyTable, settings: "InputSettings", uses: ColumnUses) -> AnyTable:
    """The same rows, in which scans find numbers and dates where the job's text columns spell them."""
    uses = uses.among(table.names)
    check_types(table.names, settings, uses)
    used = [name for name in table.unparsed if _is_read(name, settings, uses)]
    parsers = dict.fromkeys(_decodable(table, used, uses), _AS_TEXT)
    decoded = table.with_parsers(parsers) if parsers else table
    texts = [name for name in used if decoded.type_of(name) == "text"]
    _refuse_casts(table, (name for name in used if name not in texts), settings, uses)
    if settings.null_values:
        reading = Reading(missing=tuple(sorted({*NULL_WORDS, *settings.null_values})))
        kinds = {name: decoded.feature_type(name) for name in used}
        parsers |= {name: Parser(kind, reading) for name, kind in kinds.items() if kind}
    # An ordered categorical is a list of levels, whatever they look like.
    unsettled = [name for name in texts if _is_open(name, settings, uses) and not decoded.reading(name).order]
    parsers |= _inferred(decoded, unsettled, settings, uses)
    return table.with_parsers(parsers) if parsers else table


def _is_read(name: str, settings: "InputSettings", uses: ColumnUses) -> bool:
    return name in uses.typed or name in settings.types or name in uses.labels or uses.learns_from(name)


def _is_open(name: str, settings: "InputSettings", uses: ColumnUses) -> bool:
    """Whether a survey has anything to settle. A model parses its own features, unless told otherwise."""
    if name not in uses.typed:
        return name in settings.types or not (name in uses.labels or uses.by_level(name))
    is_feature = not uses.converts and (name in uses.readings or bool(uses.special_words(name)))
    is_overruled = bool(settings.decimal_mark or settings.date_order)
    return uses.typed[name] != "text" and (is_overruled or not is_feature)


def _decodable(table: "Source", names: Iterable[str], uses: ColumnUses) -> list[str]:
    """The columns of bytes that hold text, rather than pictures or the like."""
    found = []
    for name in (name for name in names if table.type_of(name) == "binary"):
        try:
            if name not in uses.typed:
                _AS_TEXT.parsed(table.head([name], _FIRST_ROWS)[name], name)
        except DataError:
            continue
        found.append(name)
    return found


def _refuse_casts(table: "Source", names: Iterable[str], settings: "InputSettings", uses: ColumnUses) -> None:
    for name in (name for name in names if name in settings.types and name not in uses.typed):
        wanted = settings.types[name]
        found = table.type_of(name)
        if found != ("number" if wanted in ("integer", "double") else wanted):
            raise SettingsError(
                f"input.types makes {name!r} {wanted}, but it is {found}, and in a DataFrame only text is "
                "converted. Cast it."
            )


def _inferred(
    table: "Source", names: Sequence[str], settings: "InputSettings", uses: ColumnUses
) -> dict[str, Parser]:
    """Only the columns whose first rows are not clearly words cost a scan."""
    if not names:
        return {}
    first = Parse(dict.fromkeys(names, _AS_TEXT))(table.head(names, _FIRST_ROWS))
    if not first.size:
        return {}
    surveys = TextTypes(names, settings, uses).surveys
    surveys = {name: replace(survey, blanks=BLANKS) for name, survey in surveys.items()}
    profiles = {name: surveys[name].summarise(first) for name in names}
    names = [name for name in names if name in settings.types or not _is_words(profiles[name])]
    found = [profiles[name] for name in names]
    if names and first.size == _FIRST_ROWS:
        found = table.aggregate([surveys[name] for name in names])
    needs_mark = any("comma_or_thousands" in profile.kinds for profile in found)
    marks = frozenset({"."} if needs_mark and _has_fractions(table) else ())
    parsers = TextTypes(names, settings, uses, trusts_codes=True).parsers(found, marks)
    return {name: _noting_gaps(parser) for name, parser in parsers.items() if parser.type != "text"}


def _is_words(profile: Profile) -> bool:
    values = profile.kinds - MISSING - {"special", "boolean"}
    return bool(values) and not is_mostly(profile, NUMBERS) and not is_mostly(profile, DATES)


def _has_fractions(table: "Source") -> bool:
    """Whether the table's CSV file would show a decimal point, which makes 1,234 a thousand and more."""
    numeric = [name for name, kind in table.types.items() if kind == "number"]
    names = [name for name in numeric if name not in table.numbers_with_words]
    first = table.head(names, _FIRST_ROWS)
    return any((np.modf(np.nan_to_num(numbers(first[name])))[0] != 0).any() for name in names)


def _noting_gaps(parser: Parser) -> Parser:
    """An export will meet this very text, whose blanks a mere cast would not read."""
    if parser.type == "boolean" or MISSING.isdisjoint(parser.kinds or ()):
        return parser
    return replace(parser, reading=replace(parser.reading, from_text=True))
