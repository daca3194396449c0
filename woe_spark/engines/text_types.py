"""Gives the text in a typed table, such as a DataFrame or Parquet, the types that its CSV file would get."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from woe_spark.errors import DataError, SettingsError
from woe_spark.scans.batch import numbers
from woe_spark.settings import InputSettings
from woe_spark.values.description import BLANKS, NULL_WORDS, Reading
from woe_spark.values.inference import Inference, is_mostly
from woe_spark.values.needs import Needs
from woe_spark.values.parser import Parse, Parser
from woe_spark.values.spellings import DATES, MISSING, NUMBERS
from woe_spark.values.survey import Profile
from woe_spark.values.text_types import TextTypes, check_types

from .table import Source

AnyTable = TypeVar("AnyTable", bound=Source)

# The settings of `[input]` that apply to a DataFrame.
TEXT_SETTINGS = ("types", "null_values", "decimal", "thousands", "date_order")
_FIRST_ROWS = 1_000
_AS_TEXT = Parser("text", Reading())


def with_text_typed(table: AnyTable, settings: InputSettings, needs: Needs) -> AnyTable:
    """The same rows, in which scans find numbers and dates where the job's text columns spell them."""
    needs = needs.among(table.names)
    check_types(table.names, settings, needs)
    used = [name for name in table.unparsed if _is_read(name, settings, needs)]
    parsers = dict.fromkeys(_decodable(table, used, needs), _AS_TEXT)
    decoded = table.with_parsers(parsers) if parsers else table
    texts = [name for name in used if decoded.type_of(name) == "text"]
    _refuse_casts(table, (name for name in used if name not in texts), settings, needs)
    if settings.null_values:
        reading = Reading(missing=tuple(sorted({*NULL_WORDS, *settings.null_values})))
        kinds = {name: decoded.feature_type(name) for name in used}
        parsers |= {name: Parser(kind, reading) for name, kind in kinds.items() if kind}
    # An ordered categorical is a list of levels, whatever they look like.
    unsettled = [
        name for name in texts if _is_open(name, settings, needs) and not decoded.reading(name).order
    ]
    parsers |= _inferred(decoded, unsettled, settings, needs)
    return table.with_parsers(parsers) if parsers else table


def _is_read(name: str, settings: InputSettings, needs: Needs) -> bool:
    return name in needs.typed or name in settings.types or name in needs.labels or needs.learns_from(name)


def _is_open(name: str, settings: InputSettings, needs: Needs) -> bool:
    """Whether a survey has anything to settle. A model parses its own features, unless told otherwise."""
    if name not in needs.typed:
        return name in settings.types or not (name in needs.labels or needs.by_level(name))
    is_feature = name in needs.readings or bool(needs.special_words(name))
    return needs.typed[name] != "text" and (
        not is_feature or bool(settings.decimal_mark or settings.date_order)
    )


def _decodable(table: Source, names: Iterable[str], needs: Needs) -> list[str]:
    """The columns of bytes that hold text, rather than pictures or the like."""
    found = []
    for name in (name for name in names if table.type_of(name) == "binary"):
        try:
            if name not in needs.typed:
                _AS_TEXT.parsed(table.head([name], _FIRST_ROWS)[name], name)
        except DataError:
            continue
        found.append(name)
    return found


def _refuse_casts(table: Source, names: Iterable[str], settings: InputSettings, needs: Needs) -> None:
    for name in (name for name in names if name in settings.types and name not in needs.typed):
        wanted = settings.types[name]
        found = table.type_of(name)
        if found != ("number" if wanted in ("integer", "double") else wanted):
            raise SettingsError(
                f"input.types makes {name!r} {wanted}, but it is {found}, and in a DataFrame only text is "
                "converted. Cast it."
            )


class _Types(TextTypes):
    def _learned(self, name: str, inference: Inference) -> Parser:
        return inference.learned_unless_codes()


def _inferred(table: Source, names: list[str], settings: InputSettings, needs: Needs) -> dict[str, Parser]:
    """Only the columns whose first rows are not plainly words cost a scan."""
    if not names:
        return {}
    surveys = {
        name: replace(one, blanks=BLANKS) for name, one in _Types(names, settings, needs).surveys.items()
    }
    first = Parse(dict.fromkeys(names, _AS_TEXT))(table.head(names, _FIRST_ROWS))
    if not first.size:
        return {}
    profiles = {name: surveys[name].summarise(first) for name in names}
    names = [name for name in names if name in settings.types or not _is_words(profiles[name])]
    found = [profiles[name] for name in names]
    if names and first.size == _FIRST_ROWS:
        found = table.aggregate([surveys[name] for name in names])
    needs_mark = any("comma_or_thousands" in profile.kinds for profile in found)
    marks = frozenset({"."} if needs_mark and _has_fractions(table) else ())
    parsers = _Types(names, settings, needs).parsers(found, marks)
    return {name: _noting_gaps(parser) for name, parser in parsers.items() if parser.type != "text"}


def _is_words(profile: Profile) -> bool:
    values = profile.kinds - MISSING - {"special", "boolean"}
    return bool(values) and not is_mostly(profile, NUMBERS) and not is_mostly(profile, DATES)


def _has_fractions(table: Source) -> bool:
    """Whether the table's CSV file would show a decimal point, which makes 1,234 a thousand and more."""
    names = [
        name
        for name, kind in table.types.items()
        if kind == "number" and name not in table.numbers_with_words
    ]
    first = table.head(names, _FIRST_ROWS)
    return any((np.modf(np.nan_to_num(numbers(first[name])))[0] != 0).any() for name in names)


def _noting_gaps(parser: Parser) -> Parser:
    """An export will meet this very text, whose blanks a plain cast would not read."""
    if parser.type == "boolean" or MISSING.isdisjoint(parser.kinds or ()):
        return parser
    return replace(parser, reading=replace(parser.reading, from_text=True))
