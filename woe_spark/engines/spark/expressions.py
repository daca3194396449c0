"""One column as Spark SQL: how its text is parsed, and the bin that each value falls in."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

from pyspark.sql import types as T

from woe_spark.binning.bins import Bins, Rule
from woe_spark.deploy.rules_sql import bin_branches
from woe_spark.scans.feature_types import (
    EXACT_INTEGERS,
    MICROS_PER_DAY,
    TIME_TYPES,
    number_text,
    parse_number,
)
from woe_spark.values.columns import DASH_DATE, MARK_POINT, Parser
from woe_spark.values.parsing import KINDS_OF_TYPE, Rewrite, last_rewrites, refusal, rewrites
from woe_spark.values.reading import BLANKS
from woe_spark.values.spellings import MISSING, PATTERNS, PLAIN_NUMBERS, whole_cell

from .failures import failure
from .sql_text import double_literal, quoted, text_literal

# A condition and its result, in SQL.
_Branch = tuple[str, str]

# Spark splits a long CASE into several methods, but never an IF.
_MAX_SEARCHED_CUTS = 24
# The twins of `VALUE_TYPES`. Times are held without a zone, so that the session's has no say.
SPARK_VALUE_TYPES = {
    "number": T.DoubleType(),
    "text": T.StringType(),
    "boolean": T.BooleanType(),
    "date": T.DateType(),
    "timestamp": T.TimestampNTZType(),
}
# A cast would take a time without a zone in the session's.
_IN_UTC = (("^([^ ]+)$", r"\1 00:00"), (r"( \d+:\d+)$", r"\1:00"), (r"( [\d:.]+)$", r"\1+00"))


def literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return text_literal(value)
    return double_literal(value) if isinstance(value, float) else str(value)


class TextParser(Parser):
    """Parses one column by the rewrites of `values.parsing`, for text that stays in the JVM."""

    @property
    def data_type(self) -> T.DataType:
        if self.type == "timestamp" and "zone" in self.traits:
            return T.TimestampType()
        return T.LongType() if self.whole_numbers else SPARK_VALUE_TYPES[self.type]

    @property
    def spark_type(self) -> str:
        return self.data_type.simpleString()

    def respelled(self, text: str) -> str:
        """SQL for the trimmed `text` as a cast reads it. It is null where the reading refuses it."""
        if self.dashes_dates:
            pattern, _ = DASH_DATE
            return f"IF({text} RLIKE {text_literal(pattern)}, {_rewritten(text, [DASH_DATE])}, NULL)"
        wanted = KINDS_OF_TYPE.get(self.type, frozenset())
        kinds = [kind for kind in PATTERNS if kind in wanted and (self.kinds is None or kind in self.kinds)]
        branches = {
            "|".join(PATTERNS[kind] for kind in alike): "NULL" if steps is None else _rewritten(text, steps)
            for steps, alike in groupby(kinds, lambda kind: rewrites(kind, self.reading))
        }
        if self.kinds is not None and len(branches) < 2:
            first = next(iter(branches.values()), text)
        else:
            whens = (
                f"WHEN {text} RLIKE {_any_case(whole_cell(p))} THEN {sql}" for p, sql in branches.items()
            )
            first = f"CASE {' '.join(whens)} END"
        in_utc = _IN_UTC if self.spark_type == "timestamp" and "no_zone" in self.traits else ()
        return _rewritten(first, [*last_rewrites(self.type, kinds, self.traits, self.reading), *in_utc])

    def value(self, text: str, name: str, missing: Collection[str]) -> str:
        """SQL for the value of the trimmed `text`, which is null for the words in `missing`."""
        value = text if self.type == "text" else f"try_cast({self.respelled(text)} AS {self.spark_type})"
        # A survey does not know the length of each month, so 31 February is caught only here.
        if self.kinds is None or (self.type in TIME_TYPES and self.kinds - {"empty", "gap", "iso_date"}):
            before, after = map(text_literal, refusal(name, self.type))
            value = (
                f"IF({text} IS NULL, NULL, coalesce({value}, {failure(before, f'left({text}, 60)', after)}))"
            )
        return f"IF({_is_among(text, missing)}, NULL, {value})" if missing else value

    def converted_sql(self, cell: str, name: str) -> str:
        """SQL for a surveyed column. It is the twin of `converted`."""
        assert self.kinds is not None
        if self.type == "number" and self.kinds - {"empty"} <= PLAIN_NUMBERS and not self.reading.from_text:
            # The cast itself deals with spaces and empty text.
            return f"try_cast({cell} AS {self.spark_type})"
        text = f"trim({cell})"
        missing = self.null_words if "gap" in self.kinds else {""}
        if not self.has_special_words:
            return self.value(text, name, missing if self.kinds & MISSING else ())
        standard = _rewritten(self.respelled(text), [MARK_POINT] if self.marks_points else [])
        number = f"IF({_is_among(text, missing)}, NULL, {standard})"
        return f"IF({_is_among(text, self.special)}, {text}, {number})"


def _is_among(text: str, words: Collection[str]) -> str:
    return f"{text} IN ({', '.join(map(text_literal, sorted(words)))})"


def _any_case(pattern: str) -> str:
    return text_literal(f"(?i){pattern}")


def _rewritten(text: str, steps: Sequence[Rewrite]) -> str:
    for pattern, replacement in steps:
        for_java = re.sub(r"\\(?=\d)", "$", replacement)
        text = f"regexp_replace({text}, {_any_case(pattern)}, {text_literal(for_java)})"
    return text


@dataclass(frozen=True)
class SparkColumn:
    """SQL for a column's values, to compare with a feature's cuts and levels."""

    field: T.StructField
    # SQL for the text that `field` was parsed from, where special words may stand.
    words: str | None = None
    # SQL for the values, where they are not simply those of the field.
    sql: str | None = None

    @cached_property
    def column(self) -> str:
        return self.sql or quoted(self.field.name)

    @property
    def is_text(self) -> bool:
        return isinstance(self.field.dataType, T.StringType | T.CharType | T.VarcharType | T.BinaryType)

    @property
    def is_whole(self) -> bool:
        kind = self.field.dataType
        return isinstance(kind, T.IntegralType) or (isinstance(kind, T.DecimalType) and not kind.scale)

    @cached_property
    def number(self) -> str:
        kind = self.field.dataType
        column = self.column
        if isinstance(kind, T.DateType):
            return f"CAST(unix_date({column}) AS DOUBLE)"
        if isinstance(kind, T.TimestampType):
            return f"(CAST(unix_micros({column}) AS DOUBLE) / {MICROS_PER_DAY}D)"
        if isinstance(kind, T.TimestampNTZType):
            # A cast, and `timestampdiff` too, would go through the session's zone, which has gaps.
            seconds = f"CAST({column} - TIMESTAMP_NTZ'1970-01-01 00:00:00' AS DECIMAL(18, 6))"
            return f"(CAST(CAST({seconds} * 1000000 AS BIGINT) AS DOUBLE) / {MICROS_PER_DAY}D)"
        if isinstance(kind, T.DoubleType):
            return column
        return f"{'try_cast' if self.is_text else 'CAST'}({column} AS DOUBLE)"

    @property
    def text(self) -> str:
        if self.field.dataType == T.StringType() and not self.field.metadata:
            return self.column
        # Through binary, so that no collation or CHAR padding makes different texts equal.
        return f"CAST(CAST(CAST({self.column} AS STRING) AS BINARY) AS STRING)"

    @property
    def stored_level(self) -> str:
        """The canonical text of a text or a whole number, which are the kinds that can be stored."""
        if self.is_text or self.is_whole:
            return self.text
        whole = f"{self.number} % 1 = 0 AND abs({self.number}) < {EXACT_INTEGERS}D"
        return f"CASE WHEN {whole} THEN CAST(CAST({self.number} AS BIGINT) AS STRING) END"

    def level(self, bins: Bins) -> str:
        """A text column as it is compared with levels."""
        return f"IF({self._may_be_padded}, {self.trimmed(bins.reading.blanks)}, {self.text})"

    def trimmed(self, blanks: str = BLANKS) -> str:
        return f"btrim({self.text}, {text_literal(blanks)})"

    @property
    def _may_be_padded(self) -> str:
        """Trimming with given characters is slow, and few values need it."""
        ends = " OR ".join(f"endswith({self.text}, {text_literal(blank)})" for blank in BLANKS)
        return f"{self.text} < '!' OR {ends}"

    def converted(self, bins: Bins) -> tuple[str, T.DataType] | None:
        """The column as the type of `bins`, with null for special words. None where it serves as it is."""
        if bins.type == "date" and isinstance(self.field.dataType, T.TimestampType | T.TimestampNTZType):
            return f"CAST({self.column} AS DATE)", T.DateType()
        if not self.is_text:
            return None
        if bins.type == "text":
            return self.level(bins), T.StringType()
        parser = TextParser(bins.type, bins.reading)
        no_value = {*bins.reading.missing, *bins.words}
        return parser.value(self.trimmed(), self.field.name, no_value), parser.data_type

    @property
    def is_missing(self) -> str:
        if isinstance(self.field.dataType, T.FloatType | T.DoubleType):
            return f"({self.column} IS NULL OR isnan({self.number}))"
        return f"{self.column} IS NULL"

    def key(self, bins: Bins) -> tuple[str, str]:
        """The expression to compare with listed values, and its type."""
        if bins.type in ("text", "boolean"):
            return self.text, "string"
        if bins.cuts is None and self.is_whole:
            key_type = "bigint" if isinstance(self.field.dataType, T.IntegralType) else "decimal(38,0)"
            return f"CAST({self.column} AS {key_type})", key_type
        return f"({self.number} + 0.0D)", "double"  # -0.0 becomes 0.0

    def keys(self, bins: Bins, texts: Iterable[str]) -> dict[str, Any]:
        """The listed values that this column could hold, as values of `key`."""
        key_type = self.key(bins)[1]
        if key_type == "string":
            return {text: text for text in texts}
        if key_type != "double":
            limit = 2**63 if key_type == "bigint" else 10**38 - 1
            whole = {text: int(text) for text in texts if text.lstrip("-").isdecimal()}
            return {text: number for text, number in whole.items() if -limit <= number < limit}
        numbers = {text: parse_number(text, bins.type) for text in texts}
        return {
            text: number
            for text, number in numbers.items()
            if number is not None and (bins.cuts is not None or number_text(number, bins.type) == text)
        }

    def case(self, bins: Bins, results: Sequence[str]) -> str:
        """The expression that gives `results[i]` for a value in bin i."""
        if isinstance(self.field.dataType, T.NullType):
            return results[bins.missing]
        tests, last = bin_branches(bins, lambda rule: self._test(rule, bins))
        branches = [(test, results[index]) for test, index in tests]
        cuts = sum(rule.test in ("<", "<=") for rule in bins.rules())
        if 0 < cuts <= _MAX_SEARCHED_CUTS:
            return _case(branches[:-cuts], _binary_search(branches[-cuts:], results[last]))
        return _case(branches, results[last])

    def untrimmed_case(self, bins: Bins, results: Sequence[str]) -> str:
        """The same for text that has not been trimmed. Only a value that is no level as it stands is."""
        tests, last = bin_branches(bins, lambda rule: self._test(rule, bins))
        trimmed = replace(self, sql=self.trimmed(bins.reading.blanks)).case(bins, results)
        unlisted = f"IF({self._may_be_padded}, {trimmed}, {results[last]})"
        return _case([(test, results[index]) for test, index in tests], unlisted)

    def _test(self, rule: Rule, bins: Bins) -> str | None:
        """SQL for one rule of the bins, or None when no value of this column can pass it."""
        if rule.test == "missing":
            return self.is_missing
        if rule.test == "word":
            return self.words and f"{self.words} = {text_literal(rule.values[0])}"
        if rule.test == "in":
            keys = self.keys(bins, rule.values).values()
            return f"{self.key(bins)[0]} IN ({', '.join(map(literal, keys))})" if keys else None
        return f"{self.number} {rule.test} {double_literal(rule.cut)}"


def _case(branches: Sequence[_Branch], otherwise: str) -> str:
    while len(branches) > 1 and branches[-1][1] == otherwise:
        branches = branches[:-1]
    whens = " ".join(f"WHEN {test} THEN {result}" for test, result in branches)
    return f"CASE {whens} ELSE {otherwise} END"


def _binary_search(branches: Sequence[_Branch], otherwise: str) -> str:
    """Gives what `_case` does for tests against rising cuts, with fewer comparisons."""
    if not branches:
        return otherwise
    middle = len(branches) // 2
    test, result = branches[middle]
    below = _binary_search(branches[:middle], result)
    return f"IF({test}, {below}, {_binary_search(branches[middle + 1 :], otherwise)})"


def parsed_column(stored: SparkColumn, parser: Parser) -> SparkColumn:
    """Returns SQL for the values that a parser gives a column of text. It is the twin of `Parser.parsed`."""
    if not stored.is_text:
        return stored
    name = stored.field.name
    trimmed = stored.trimmed()
    if parser.gives_text:
        words = parser.own_null_words
        text = f"IF({_is_among(trimmed, words)}, NULL, {stored.text})" if words else stored.text
        return SparkColumn(T.StructField(name, T.StringType()), sql=text)
    in_spark = TextParser(**vars(parser))
    value = in_spark.value(trimmed, name, {"", *parser.reading.missing})
    return SparkColumn(T.StructField(name, in_spark.data_type), sql=value)
