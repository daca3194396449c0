"""Names, values and a feature's bins, written so that they mean the same in each SQL dialect."""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from woe_spark.binning.bins import Bins, Rule
from woe_spark.values.description import BLANKS
from woe_spark.values.feature_types import EXACT_INTEGERS, TIME_TYPES
from woe_spark.values.spellings import UNITS
from woe_spark.values.value_text import plain, time_text

from . import inputs
from .dialects import DIALECTS, SqlDialect
from .rules import Binned, Value
from .rules_sql import bin_branches

# Editors and clients change line breaks and tabs, and the meaning of a backslash depends on settings.
_FRAGILE = re.compile(r"([\x00-\x1f\\])")
# Oracle takes no longer list, and SQL*Plus no line of over 2,499 bytes.
_MAX_LIST = 1000
_PIECE = re.compile(r"[\x00-\x1f\\]|[^\x00-\x1f\\]{1,250}")
# Stands for a line break in a name while the query is laid out. No name holds it.
NAME_BREAK = "\0"
_TRUTHS = (("0", "0.0", "f", "false"), ("1", "1.0", "t", "true"))


@dataclass(frozen=True)
class SqlSyntax:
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
        if bins.type != "number" or bins.words or self.key == "sqlite" or _is_long(bins):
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
        return is_amount and self.dialect.tested and not bins.words and not _is_long(bins)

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
        return ("N" if self.key == "tsql" else "") + "'" + text.replace("'", "''") + "'"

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
            number = self.dialect.double.format(value) if _is_long(bins) else value
            return f"{value} IS NULL OR {self.dialect.is_nan.format(number)}"
        if rule.test == "word" or bins.type == "text":
            return one_of(self.dialect.exact_text.format(value), list(map(self.text, rule.values)))
        if rule.test == "in":
            return self._among(value, inputs.rule_numbers(rule, bins), bins)
        if math.isfinite(rule.cut):
            return f"{self._comparable(value, bins)} {rule.test} {self._point(rule.cut, bins)}"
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
            value = self._comparable(value, bins)
            points = [self._point(number, bins) for number in numbers if math.isfinite(number)]
        tests = [one_of(value, points)] if points else []
        # Not every dialect can write infinity.
        for number in filter(math.isinf, numbers if bins.type == "number" else ()):
            largest = self.literal(math.copysign(sys.float_info.max, number))
            tests.append(f"{value} {'>' if number > 0 else '<'} {largest}")
        return " OR ".join(tests) or None

    def _comparable(self, value: str, bins: Bins) -> str:
        if bins.type in TIME_TYPES:
            return f"JULIANDAY({value})" if self.key == "sqlite" else value
        if self.key == "sqlite" and _is_long(bins):
            return f"CAST({value} AS NUMERIC)"
        return self.dialect.double.format(value) if self._is_number_as_text(bins) else value

    def _point(self, number: float, bins: Bins) -> str:
        if bins.type in TIME_TYPES:
            text, midnight = time_text(number), float(number).is_integer()
            if bins.type == "date" and midnight:
                return self.dialect.date.format(f"'{text}'")
            return self.dialect.timestamp.format(f"'{text} 00:00:00'" if midnight else f"'{text}'")
        # Up to 15 digits, every engine turns a decimal literal into the nearest double.
        short = number if isinstance(number, int) else plain(number)
        return repr(short) if isinstance(short, int) or len(repr(short)) <= 15 else self.literal(number)


def one_of(value: str, items: Sequence[str]) -> str:
    lists = (
        inputs.wrapped(items[start : start + _MAX_LIST], ", ") for start in range(0, len(items), _MAX_LIST)
    )
    return "\n    OR ".join(f"{value} IN ({listed})" for listed in lists)


def _is_long(bins: Bins) -> bool:
    """Long whole numbers are left as they are, since they differ by less than a double can tell."""
    return any(isinstance(n, int) and abs(n) >= EXACT_INTEGERS for n in inputs.levels_of(bins).numbers)
