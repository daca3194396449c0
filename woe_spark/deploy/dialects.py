"""How the SQL dialects differ, and names, values and bins written to mean the same in each."""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from woe_spark.binning.bins import Binned, Bins, Rule
from woe_spark.errors import SettingsError, suggestion
from woe_spark.scans.feature_types import TIME_TYPES, int_if_whole, time_text
from woe_spark.values.reading import BLANKS
from woe_spark.values.spellings import UNITS

from . import inputs
from .rules import Value
from .rules_sql import bin_branches

# Editors and clients change line breaks and tabs, and the meaning of a backslash depends on settings.
_FRAGILE = re.compile(r"([\x00-\x1f\\])")
# Oracle takes no longer list, and SQL*Plus no line of over 2,499 bytes.
_MAX_LIST = 1000
_PIECE = re.compile(r"[\x00-\x1f\\]|[^\x00-\x1f\\]{1,250}")
# Stands for a line break in a name while the query is laid out. No name holds it.
NAME_BREAK = "\0"
_TRUTHS = (("0", "0.0", "f", "false"), ("1", "1.0", "t", "true"))


@dataclass(frozen=True, kw_only=True)
class SqlDialect:
    """What one dialect writes differently from the others. In each template, {0} is the value."""

    title: str
    tested: bool = False
    # How a query names working values without returning them: in tables joined to each row ("lateral", or
    # "json" where only a JSON function may see the row), or in nested queries whose star leaves them out.
    steps: Literal["lateral", "json", "nested"]
    lateral: str = "CROSS JOIN LATERAL (\n  SELECT\n{0}\n) AS {1}"
    star_except: str = "* EXCEPT ({0})"
    table_alias: str = "{0} AS {1}"
    quotes: tuple[str, str] = ('"', '"')
    # How a control character is written: as an escape within a text, or else by a function of its code.
    escape: str | None = None
    character: str = "CHR({0})"
    # The longest name, and whether that counts bytes rather than characters.
    name_limit: int | None = None
    limit_in_bytes: bool = False
    double: str = "CAST({0} AS DOUBLE)"
    double_literal: str = "{0}"
    is_nan: str | None = "{0} = CAST('NaN' AS DOUBLE)"
    # Whether a column is a 4-byte float, and its shortest decimal.
    float32: tuple[str, str] | None = None
    # {1} is the characters to remove, and {2} a pattern for them at either end.
    trim: str = "TRIM({0}, {1})"
    # Where a cast would make some number, or null, of any text: a test for text that is no number, in which
    # {1} is a pattern for one, and an expression that fails the query with the message {0} and the text {1}.
    strict: tuple[str, str] | None = None
    # Text that no collation makes equal to another.
    exact_text: str = "{0}"
    date: str = "CAST({0} AS DATE)"
    timestamp: str = "CAST({0} AS TIMESTAMP)"
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    greatest: str = "GREATEST({0})"
    notes: tuple[str, ...] = ()


DIALECTS = {
    "spark": SqlDialect(
        title="Spark SQL",
        tested=True,
        steps="lateral",
        lateral="JOIN LATERAL (\n  SELECT\n{0}\n) AS {1}",
        float32=("TYPEOF({0}) = 'float'", "CAST({0} AS STRING)"),
        quotes=("`", "`"),
        escape=r"\u{0:04x}",
        trim="BTRIM({0}, {1})",
        strict=("TRY_CAST({0} AS DOUBLE) IS NULL", "RAISE_ERROR({0} || {1})"),
    ),
    "duckdb": SqlDialect(
        title="DuckDB",
        tested=True,
        steps="nested",
        star_except="* EXCLUDE ({0})",
        float32=("TYPEOF({0}) = 'FLOAT'", "CAST({0} AS TEXT)"),
        trim="TRIM(CAST({0} AS TEXT), {1})",
        exact_text='CAST({0} AS TEXT) COLLATE "C"',
    ),
    "postgres": SqlDialect(
        title="PostgreSQL",
        tested=True,
        steps="lateral",
        # OFFSET keeps the planner from copying the expressions into each of their uses.
        lateral="CROSS JOIN LATERAL (\n  SELECT\n{0}\n  OFFSET 0\n) AS {1}",
        name_limit=63,
        limit_in_bytes=True,
        double="CAST({0} AS DOUBLE PRECISION)",
        double_literal="{0}::FLOAT8",
        is_nan="{0} = 'NaN'",
        float32=("PG_TYPEOF({0}) = 'real'::REGTYPE", "CAST({0} AS TEXT)"),
        trim="BTRIM(CAST({0} AS TEXT), {1})",
        exact_text='CAST({0} AS TEXT) COLLATE "C"',
    ),
    "sqlite": SqlDialect(
        title="SQLite",
        tested=True,
        steps="json",
        double="CAST({0} AS REAL)",
        is_nan=None,
        character="CHAR({0})",
        # It has no function to fail with, but it quotes a bad JSON path in its error.
        strict=(
            "TYPEOF({0}) = 'text' AND CAST({0} AS NUMERIC) <> TRIM({0})",
            "JSON_EXTRACT('{{}}', {0} || {1})",
        ),
        exact_text="{0} COLLATE BINARY",
        date="JULIANDAY({0})",
        timestamp="JULIANDAY({0})",
        greatest="MAX({0})",
    ),
    "mysql": SqlDialect(
        title="MySQL and MariaDB",
        tested=True,
        steps="json",
        quotes=("`", "`"),
        name_limit=64,
        is_nan=None,
        trim="REGEXP_REPLACE(CONVERT({0} USING utf8mb4), {2}, '')",
        # It has no function to fail with, but it quotes an expression that overflows in its error.
        strict=("{0} NOT REGEXP {1}", "EXP(710 + LENGTH(CONCAT({0}, {1})))"),
        exact_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
        timestamp="CAST({0} AS DATETIME(6))",
        notes=("Connect with the character set utf8mb4.",),
    ),
    "clickhouse": SqlDialect(
        title="ClickHouse",
        tested=True,
        steps="nested",
        escape=r"\x{0:02x}",
        # Adding 0 turns -0 into 0, which IN would tell apart.
        double="(toFloat64({0}) + 0)",
        is_nan="isNaN({0})",
        float32=("toTypeName({0}) LIKE '%Float32%'", "toString({0})"),
        trim="replaceRegexpAll(toString({0}), {2}, '')",
        # The cast of a nullable text gives null where that of any other would fail.
        strict=("toFloat64OrNull({0}) IS NULL", "throwIf({1} IS NOT NULL, {0})"),
        date="toDate32({0})",
        timestamp="toDateTime64({0}, 6, 'UTC')",
    ),
    "snowflake": SqlDialect(
        title="Snowflake",
        steps="nested",
        star_except="* EXCLUDE ({0})",
        escape=r"\x{0:02x}",
        exact_text="COLLATE({0}, '')",
        name_limit=255,
        double_literal="{0}::DOUBLE",
        timestamp="CAST({0} AS TIMESTAMP_NTZ)",
    ),
    "bigquery": SqlDialect(
        title="BigQuery",
        steps="nested",
        quotes=("`", "`"),
        escape=r"\x{0:02x}",
        exact_text="COLLATE({0}, '')",
        name_limit=300,
        double="CAST({0} AS FLOAT64)",
        is_nan="IS_NAN({0})",
        # A text literal takes the type of the column, be that TIMESTAMP or DATETIME.
        timestamp="{0}",
    ),
    "oracle": SqlDialect(
        title="Oracle",
        steps="lateral",
        lateral="CROSS APPLY (\n  SELECT /*+ NO_MERGE */\n{0}\n  FROM dual\n) {1}",
        table_alias="{0} {1}",
        name_limit=128,
        limit_in_bytes=True,
        double="CAST({0} AS BINARY_DOUBLE)",
        double_literal="{0}d",
        is_nan="{0} IS NAN",
        trim="LTRIM(RTRIM({0}, {1}), {1})",
        date="DATE {0}",
        timestamp="TIMESTAMP {0}",
        booleans=("0", "1"),
        notes=("In SQL*Plus, SET DEFINE OFF first.",),
    ),
    "tsql": SqlDialect(
        title="SQL Server",
        steps="lateral",
        lateral="CROSS APPLY (\n  SELECT\n{0}\n) AS {1}",
        name_limit=128,
        double="CAST({0} AS FLOAT)",
        is_nan=None,
        trim="TRIM({1} FROM {0})",
        quotes=("[", "]"),
        character="NCHAR({0})",
        # COLLATE alone would convert a VARCHAR to code page 1252.
        exact_text="CAST({0} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2",
        timestamp="CAST({0} AS DATETIME2)",
        booleans=("0", "1"),
        notes=("Needs SQL Server 2022 or later.",),
    ),
    "trino": SqlDialect(
        title="Trino", steps="lateral", is_nan="IS_NAN({0})", timestamp="CAST({0} AS TIMESTAMP(6))"
    ),
    "redshift": SqlDialect(
        title="Redshift",
        steps="nested",
        star_except="* EXCLUDE ({0})",
        name_limit=127,
        limit_in_bytes=True,
        double="CAST({0} AS DOUBLE PRECISION)",
        double_literal="{0}::FLOAT8",
        is_nan="{0} = 'NaN'::FLOAT8",
        trim="BTRIM({0}, {1})",
        exact_text="COLLATE({0}, 'case_sensitive')",
    ),
}
_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "sqlserver": "tsql", "mssql": "tsql"}


def dialect_key(name: str) -> str:
    """The key in DIALECTS of a dialect's name or alias."""
    key = _ALIASES.get(name.lower(), name.lower())
    if key not in DIALECTS:
        hint = suggestion(name, [*DIALECTS, *_ALIASES])
        raise SettingsError(f"The dialect {name!r} is not one of {', '.join(DIALECTS)}.{hint}")
    return key


@dataclass(frozen=True)
class SqlSyntax:
    """Writes names, literals and a feature's bins in the dialect that `key` names."""

    key: str

    @property
    def dialect(self) -> SqlDialect:
        return DIALECTS[self.key]

    def name(self, name: str) -> str:
        opening, closing = self.dialect.quotes
        # These two read escapes in names as well.
        if self.key in ("bigquery", "clickhouse"):
            return self._escaped(name, closing)
        return opening + name.replace(closing, closing * 2).replace("\n", NAME_BREAK) + closing

    def text(self, text: str) -> str:
        if self.dialect.escape:
            return self._escaped(text, "'")
        if self.key == "mysql":
            return f"_utf8mb4 X'{text.encode().hex()}'" if _FRAGILE.search(text) else self._quoted(text)
        parts = [
            self.dialect.character.format(ord(piece)) if _FRAGILE.match(piece) else self._quoted(piece)
            for piece in _PIECE.findall(text) or [""]
        ]
        return inputs.wrapped(parts, " + " if self.key == "tsql" else " || ")

    def literal(self, value: Value) -> str:
        """With an exponent a number is a double; without one it would be a decimal."""
        if value is None:
            return "NULL"
        if isinstance(value, str):
            return self.text(value)
        text = repr(value)
        if isinstance(value, int):
            return text
        return self.dialect.double_literal.format(text if "e" in text else f"{text}e0")

    def reading(self, column: str, bins: Bins) -> str:
        """The value that a feature's rules are tested on."""
        dialect = self.dialect
        if self.takes_amounts(bins):
            return self._digits(column, bins)
        if inputs.is_trimmed(bins):
            column = self._trimmed(column)
        # A cast to a double would confuse long whole numbers.
        if bins.type != "number" or bins.words or self.key == "sqlite" or inputs.is_long(bins):
            return column
        if dialect.float32 is None or bins.reading.float32 is not False:
            return dialect.double.format(column)
        is_float32, shortest = (template.format(column) for template in dialect.float32)
        as_seen = dialect.double.format(shortest)
        return f"CASE WHEN {is_float32} THEN {as_seen} ELSE {dialect.double.format(column)} END"

    def takes_amounts(self, bins: Bins) -> bool:
        """Whether the column may hold numbers, or text such as 83.7% as it did in training.

        It is read as text, which not every engine makes of a number without rounding. Under a decimal comma,
        the text of 2.5 could be taken for 2,500.
        """
        reading = bins.reading
        is_amount = bins.type == "number" and reading.from_text and reading.decimal != ","
        return is_amount and self.dialect.tested and not bins.words and not inputs.is_long(bins)

    def case(self, value: str, feature: Binned, results: Sequence[str]) -> str:
        """The expression that gives `results[i]` where the `reading` is in bin i."""
        bins = feature.bins
        tests, last = bin_branches(bins, lambda rule: self._test(rule, bins, value))
        branches = [(test, results[index]) for test, index in tests]
        if self.dialect.strict and (unreadable := self._unreadable(self.dialect.strict[0], value, bins)):
            message = self.text(
                f"Column {inputs.quote(feature.name)} must be a {bins.type}, but holds other text. "
            )
            branches.insert(1 + len(bins.words), (unreadable, self.dialect.strict[1].format(message, value)))
        whens = "".join(f"\n  WHEN {test} THEN {result}" for test, result in branches)
        return f"CASE{whens}\n  ELSE {results[last]}\nEND"

    def _trimmed(self, column: str) -> str:
        return self.dialect.trim.format(column, self.text(BLANKS), self.text(f"^[{BLANKS}]+|[{BLANKS}]+$"))

    def _digits(self, column: str, bins: Bins) -> str:
        """An amount's text without its unit and the commas between its thousands; null for a gap."""
        text = self._trimmed(column)
        digits = text
        for unit in UNITS:
            digits = f"REPLACE({digits}, {self.text(unit)}, '')"
        gaps = map(self.text, dict.fromkeys(("", "nan", "NaN", *bins.reading.missing)))
        whens = [f"{one_of(self.dialect.exact_text.format(text), list(gaps))} THEN NULL"]
        if self.key == "sqlite":
            whens.insert(0, f"TYPEOF({column}) <> 'text' THEN {column}")
        if bins.reading.decimal:
            # Such a comma is a decimal one. It stays, so that the query fails.
            whens += (f"{digits} LIKE '{shape}' THEN {text}" for shape in ("%,_", "%,__", "%.%,%"))
            digits = f"REPLACE({digits}, ',', '')"
        return "CASE" + "".join(f"\n  WHEN {when}" for when in whens) + f"\n  ELSE {digits}\nEND"

    def _is_number_as_text(self, bins: Bins) -> bool:
        """Whether the `reading` may be text that has still to be cast."""
        is_untyped = self.key == "sqlite" and bins.type == "number"
        return bool(bins.words) or is_untyped or self.takes_amounts(bins)

    def _unreadable(self, no_number: str, value: str, bins: Bins) -> str | None:
        """Text that the engine would otherwise take for some number, or for null."""
        if self._is_number_as_text(bins):
            return no_number.format(value, self.text(f"^{inputs.PLAIN_NUMBER}$"))
        if self.key != "sqlite" or bins.type == "text":
            return None
        if bins.type == "boolean":
            return f"NOT ({self._among(value, (0, 1), bins)})"
        return f"TYPEOF({value}) <> 'text' OR JULIANDAY({value}) IS NULL"

    def _quoted(self, text: str) -> str:
        prefix = "N" if self.key == "tsql" else ""
        return prefix + "'" + text.replace("'", "''") + "'"

    def _escaped(self, text: str, mark: str) -> str:
        text = text.replace("\\", "\\\\").replace(mark, f"\\{mark}")
        escape = str(self.dialect.escape)
        return mark + re.sub(r"[\x00-\x1f]", lambda found: escape.format(ord(found[0])), text) + mark

    def _test(self, rule: Rule, bins: Bins, value: str) -> str | None:
        if rule.test == "missing":
            # SQLite imports a CSV file's gaps as texts, which would cast to 0.
            if bins.words or (self.key == "sqlite" and bins.type != "text"):
                gaps = ", ".join(map(self.text, dict.fromkeys(("", *bins.reading.missing))))
                text = self.dialect.exact_text.format(value) if bins.words else f"TRIM({value})"
                return f"{value} IS NULL OR {text} IN ({gaps})"
            if bins.type != "number" or self.dialect.is_nan is None or self.takes_amounts(bins):
                return f"{value} IS NULL"
            number = self.dialect.double.format(value) if inputs.is_long(bins) else value
            return f"{value} IS NULL OR {self.dialect.is_nan.format(number)}"
        if rule.test == "word" or bins.type == "text":
            return one_of(self.dialect.exact_text.format(value), list(map(self.text, rule.values)))
        if rule.test == "in":
            return self._among(value, inputs.rule_numbers(rule, bins), bins)
        if math.isfinite(rule.cut):
            return f"{self.comparable(value, bins)} {rule.test} {self._point(rule.cut, bins)}"
        infinite = self._among(value, [rule.cut], bins) or "1 = 0"
        if rule.cut > 0:
            return f"NOT ({infinite})" if rule.test == "<" else "1 = 1"
        return None if rule.test == "<" else infinite

    def _among(self, value: str, numbers: Sequence[float], bins: Bins) -> str | None:
        if bins.type == "boolean" and self.key == "sqlite":
            # It has no booleans, so they arrive as numbers or as words.
            value = f"LOWER(TRIM({value}))"
            points = [self.text(word) for truth in numbers for word in _TRUTHS[int(truth)]]
        elif bins.type == "boolean":
            points = [self.dialect.booleans[int(truth)] for truth in numbers]
        else:
            value = self.comparable(value, bins)
            points = [self._point(number, bins) for number in numbers if math.isfinite(number)]
        tests = [one_of(value, points)] if points else []
        # Not every dialect can write infinity.
        for number in filter(math.isinf, numbers if bins.type == "number" else ()):
            largest = self.literal(math.copysign(sys.float_info.max, number))
            tests.append(f"{value} {'>' if number > 0 else '<'} {largest}")
        return " OR ".join(tests) or None

    def comparable(self, value: str, bins: Bins) -> str:
        """The `reading` of a number or a time, as what is compared with cuts."""
        if bins.type in TIME_TYPES:
            return f"JULIANDAY({value})" if self.key == "sqlite" else value
        if self.key == "sqlite" and inputs.is_long(bins):
            return f"CAST({value} AS NUMERIC)"
        return self.dialect.double.format(value) if self._is_number_as_text(bins) else value

    def _point(self, number: float, bins: Bins) -> str:
        if bins.type in TIME_TYPES:
            text = time_text(number)
            midnight = float(number).is_integer()
            if bins.type == "date" and midnight:
                return self.dialect.date.format(f"'{text}'")
            if midnight:
                text += " 00:00:00"
            return self.dialect.timestamp.format(f"'{text}'")
        # Up to 15 digits, every engine turns a decimal literal into the nearest double.
        short = number if isinstance(number, int) else int_if_whole(number)
        return repr(short) if isinstance(short, int) or len(repr(short)) <= 15 else self.literal(number)


def one_of(value: str, items: Sequence[str]) -> str:
    """The test that a value is among the items, in lists that are short enough for every dialect."""
    lists = (
        inputs.wrapped(items[start : start + _MAX_LIST], ", ") for start in range(0, len(items), _MAX_LIST)
    )
    return "\n    OR ".join(f"{value} IN ({listed})" for listed in lists)
