"""Reads the SQL of derived columns, history features, segments and `rejects.filter`.

Every number is a double, so nothing overflows or is rounded by its stored type, and Spark's ANSI mode has no
say. What has no value, such as a division by zero, is null. Each function is written in terms of the few
that `expressions.FUNCTIONS` has, which keeps the engines and the exports short and alike.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol

import pyarrow as pa
from sqlglot import exp

from woe_spark.errors import SettingsError, listing, suggestion
from woe_spark.scans.batch import MAX_CELL_LENGTH
from woe_spark.scans.feature_types import (
    EXACT_INTEGERS,
    ORDERED_TYPES,
    TIME_TYPES,
    FeatureType,
    level_text,
    parse_number,
    time_text,
)

from .expressions import VALUE_TYPES, Call, Constant, Derivation, Expression, Input, IsIn
from .reading import BLANKS, NULL_WORDS, Reading
from .sql import ConditionParser, joined, names_in, negated, parse_tree, text_as

_NUMBER = VALUE_TYPES["number"]
_TEXT = VALUE_TYPES["text"]
_DATE = VALUE_TYPES["date"]
_TIME = VALUE_TYPES["timestamp"]
_NULL = Constant(None, pa.null())

_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.SafeDivide: "/"}
_OF_A_NUMBER = {exp.Neg: "negative", exp.Abs: "abs", exp.Floor: "floor", exp.Ln: "ln", exp.Sqrt: "sqrt"}
_OF_A_TEXT = {exp.Lower: "lower", exp.Upper: "upper", exp.Trim: "trim", exp.Length: "length"}
_OF_A_DATE = {exp.Year: "year", exp.Month: "month", exp.Day: "day", exp.DayOfMonth: "day"}
_OF_SEVERAL = {exp.Coalesce: "coalesce", exp.Least: "least", exp.Greatest: "greatest"}
_TESTS = (
    *(exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Like, exp.StartsWith, exp.EndsWith),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ),
)
# Further arguments that would change what a function means, such as the 2 of floor(x, 2).
_OPTIONS = ("decimals", "unit", "format", "position", "roundoff", "binary")
_MAX_POWER = 8


class Columns(Protocol):
    """What a table says of its columns. An engine's `Source` is one."""

    numbers_with_words: frozenset[str]

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def unparsed(self) -> Sequence[str]: ...

    def type_of(self, column: str) -> str: ...

    def reading(self, column: str) -> Reading: ...


def typed_expression(sql: Any, setting: str, source: Columns | Mapping[str, str]) -> Expression:
    """Reads a text or a tree as an expression on a table, or on columns of these feature types."""
    if isinstance(source, Mapping):
        as_stored = Reading(blanks="", missing=())
        return _read(sql, setting, source, lambda name: _input(name, source[name], as_stored, setting))
    return _read(sql, setting, source.names, partial(_input_of, source, lambda _: (), setting))


def derivation(
    sql: str, setting: str, table: Columns, special_words: Callable[[str], Collection[str]] = lambda _: ()
) -> Derivation:
    """Defines a column on a table. It reads the table's columns as they are read now, wherever it is used."""
    return _defined(sql, _read(sql, setting, table.names, partial(_input_of, table, special_words, setting)))


def stored_derivation(sql: str, inputs: Sequence[Input]) -> Derivation:
    """Reads a definition again, on the inputs that it had in training."""
    by_name = {one.name: one for one in inputs}
    return _defined(sql, _read(sql, "A derived feature", by_name, by_name.__getitem__))


def feature_condition(text: str, setting: str, type_of: Callable[[str], FeatureType | None]) -> Expression:
    """Reads a condition on columns as bins read them, so text is trimmed and NaN is null."""
    trimmed = Reading(missing=())
    inputs = {
        name: _input(name, type_of(name) or "text", trimmed, setting) for name in names_in(text, setting)
    }
    return _LenientParser(setting, inputs, inputs.__getitem__).condition(parse_tree(text, setting))


def _defined(sql: str, expression: Expression) -> Derivation:
    inputs = dict.fromkeys(part for part in expression.walk() if isinstance(part, Input))
    return Derivation(sql, tuple(inputs), expression)


def _read(sql: Any, setting: str, names: Collection[str], input_of: Callable[[str], Input]) -> Expression:
    tree = parse_tree(sql, setting) if isinstance(sql, str) else sql
    try:
        found = _ValueParser(setting, names, input_of).operand(tree)
    except RecursionError:
        raise SettingsError(f"{setting} is nested too deeply. Divide it into several columns.") from None
    return _as_type(found, VALUE_TYPES[found.feature_type])


def _input_of(
    table: Columns, special_words: Callable[[str], Collection[str]], setting: str, name: str
) -> Input:
    """Text is taken as it is stored, unless a text file's reader has trimmed it and found its gaps."""
    kind = table.type_of(name)
    reading = replace(table.reading(name), float32=False, order=())
    if kind == "text" and name in table.unparsed:
        own_words = tuple(word for word in reading.missing if word not in NULL_WORDS)
        reading = replace(reading, blanks="", missing=own_words)
    words = special_words(name) if name in table.numbers_with_words else ()
    # A column that holds only nulls has no type of its own.
    found = _input(name, "number" if kind == "void" else kind, reading, setting)
    return replace(found, words=tuple(words))


def _input(name: str, kind: Any, reading: Reading, setting: str) -> Input:
    if kind not in VALUE_TYPES:
        raise SettingsError(f"{setting} uses {name!r}, which is {kind}. Cast it to a number or to text.")
    return Input(name, VALUE_TYPES[kind], reading)


def _number(function: str, *arguments: Expression | float) -> Expression:
    """Calls a function that gives a number."""
    return Call(function, tuple(map(_as_expression, arguments)), _NUMBER)


def _as_expression(value: Expression | float) -> Expression:
    return value if isinstance(value, Expression) else Constant(float(value), _NUMBER)


def _calculated(operator: str, left: Expression | float, right: Expression | float) -> Expression:
    """Arithmetic in which infinity less infinity is null. NaN spreads, so only the last step looks for it."""
    operands = [
        one.arguments[0] if isinstance(one, Call) and one.function == "nan as null" else one
        for one in (left, right)
    ]
    return _number("nan as null", _number(operator, *operands))


def _ceiling(value: Expression) -> Expression:
    return _number("-", 0, _number("floor", _number("negative", value)))


def _truncated(value: Expression) -> Expression:
    is_negative = Call("<", (value, _as_expression(0)))
    return _number("case", is_negative, _ceiling(value), _number("floor", value))


def _months_between(end: Expression, start: Expression) -> Expression:
    """As Spark's: whole months between two ends of months, and else days as 31sts, to eight decimals."""

    def difference(part: str) -> Expression:
        return _number("-", _number(part, end), _number(part, start))

    months = _number("+", _number("*", difference("year"), 12), difference("month"))
    are_ends = [Call("=", (date, Call("last_day", (date,), _DATE))) for date in (end, start)]
    exact = _number("+", months, _number("/", difference("day"), 31))
    rounded = _number("/", _number("floor", _number("+", _number("*", exact, 1e8), 0.5)), 1e8)
    return _number("case", joined("and", are_ends), months, rounded)


def _as_type(value: Expression, kind: pa.DataType) -> Expression:
    """Types a NULL, and reads a text such as '2025-03-01' or a date as a time. All else stays as it is."""
    if value.type == pa.null():
        return Constant(None, kind)
    if isinstance(value, Constant) and value.type == _TEXT and kind in (_DATE, _TIME) and value.value:
        return text_as(value.value, kind) or value
    return Call("timestamp", (value,), _TIME) if (value.type, kind) == (_DATE, _TIME) else value


@dataclass(frozen=True)
class _ValueParser(ConditionParser):
    setting: str
    names: Collection[str]
    input_of: Callable[[str], Input]

    def operand(self, node: Any) -> Expression:
        if isinstance(node, exp.Paren):
            return self.operand(node.this)
        if isinstance(node, exp.Column):
            return self._column(node)
        if isinstance(node, _TESTS):
            return self.condition(node)
        if any(node.args.get(option) for option in _OPTIONS):
            raise self._refusal(node)
        for read in (self._constant, self._arithmetic, self._choice, self._time, self._text, self._cast):
            if found := read(node):
                return found
        raise self._refusal(node)

    def comparison(self, operator: str, left: Any, right: Any) -> Expression:
        sides = self._alike([left, right])
        if operator != "=" and sides[0].feature_type == "boolean":
            raise self._refusal(left.parent, "Join conditions by AND, as in a < b AND b < c.")
        return Call(operator, sides)

    def membership(self, node: Any, among: Sequence[Any]) -> Expression:
        operand, *others = self._alike([node, *among])
        values = [one.value for one in others if isinstance(one, Constant) and one.value is not None]
        if len(values) == len(others):
            return IsIn(operand, tuple(values))
        return joined("or", [Call("=", (operand, one)) for one in others])

    def other_test(self, node: Any) -> Expression:
        if isinstance(node, exp.Like) and "\\" not in node.expression.name:
            return Call("like", (self._of_type(node.this, "text"), self._written_text(node.expression)))
        if isinstance(node, exp.StartsWith | exp.EndsWith):
            part = self._written_text(node.expression)
            start = [1] if isinstance(node, exp.StartsWith) else []
            return Call("=", (self._part(node.this, *start, len(part.value)), part))
        if isinstance(node, _TESTS):
            raise self._refusal(node)
        return self._of_type(node, "boolean")

    def _column(self, node: exp.Column) -> Input:
        """A name may be in another case, as in SQL."""
        if node.table:
            raise self._refusal(node, "Put a name that has a dot in `backticks`.")
        alike = [name for name in self.names if name.lower() == node.name.lower()]
        if node.name in alike:
            return self.input_of(node.name)
        if len(alike) == 1:
            return self.input_of(alike[0])
        hint = suggestion(node.name, self.names) or f" The columns are {listing(self.names, 20)}."
        raise SettingsError(f"{self.setting} names {node.name!r}, which the table lacks.{hint}")

    def _constant(self, node: Any) -> Expression | None:
        if isinstance(node, exp.Null):
            return _NULL
        if isinstance(node, exp.Boolean):
            return Constant(node.this, pa.bool_())
        if node.is_string:
            return Constant(node.this, _TEXT)
        if not node.is_number:
            return None
        written = node.to_py()
        if not math.isfinite(written) or (isinstance(written, int) and abs(written) > EXACT_INTEGERS):
            raise self._refusal(node, "Numbers are doubles, which hold about 15 digits.")
        return _as_expression(written)

    def _arithmetic(self, node: Any) -> Expression | None:
        if type(node) in _OF_A_NUMBER:
            return _number(_OF_A_NUMBER[type(node)], self._of_type(node.this, "number"))
        if isinstance(node, exp.Ceil):
            return _ceiling(self._of_type(node.this, "number"))
        if isinstance(node, exp.Anonymous) and node.name.lower() == "log1p" and len(node.expressions) == 1:
            return _number("ln", _number("+", 1, self._of_type(node.expressions[0], "number")))
        if type(node) not in (*_ARITHMETIC, exp.Mod, exp.Log, exp.Pow):
            return None
        left, right = self._alike([node.this, node.expression], "number", "date")
        if left.type == _DATE:
            if not isinstance(node, exp.Sub):
                raise self._refusal(node, "Two dates can only be subtracted.")
            return _number("datediff", left, right)
        if isinstance(node, exp.Mod):
            return _calculated("-", left, _calculated("*", right, _truncated(_calculated("/", left, right))))
        if isinstance(node, exp.Pow):
            factors = [left] * self._whole(node.expression, 1, _MAX_POWER)
            return reduce(partial(_calculated, "*"), factors)
        if isinstance(node, exp.Log) and left == _as_expression(10):
            return _number("log10", right)
        if isinstance(node, exp.Log):
            return _calculated("/", _number("ln", right), _number("ln", left))
        return _calculated(_ARITHMETIC[type(node)], left, right)

    def _choice(self, node: Any) -> Expression | None:
        """Reads what picks one of several values."""
        if type(node) in _OF_SEVERAL:
            kinds = () if isinstance(node, exp.Coalesce) else ORDERED_TYPES
            values = self._alike([node.this, *node.expressions], *kinds)
            return Call(_OF_SEVERAL[type(node)], values, values[0].type) if values[1:] else values[0]
        if isinstance(node, exp.Nullif):
            value, gap = self._alike([node.this, node.expression])
            if value.type == _NUMBER:
                return _number("nullif", value, gap)
            return Call("case", (Call("=", (value, gap)), Constant(None, value.type), value), value.type)
        if isinstance(node, exp.If):
            branches = [node]
            default = node.args.get("false")
        elif isinstance(node, exp.Case):
            branches = node.args["ifs"]
            default = node.args.get("default")
        else:
            return None
        *results, last = self._alike([*(one.args["true"] for one in branches), default or exp.Null()])
        arguments: list[Expression] = []
        for branch, value in zip(branches, results, strict=True):
            if isinstance(node, exp.Case) and node.this:
                arguments += [self.comparison("=", node.this, branch.this), value]
            else:
                arguments += [self.condition(branch.this), value]
        return Call("case", (*arguments, last), last.type)

    def _time(self, node: Any) -> Expression | None:
        if type(node) in _OF_A_DATE:
            return _number(_OF_A_DATE[type(node)], self._date(node.this))
        if isinstance(node, exp.DateDiff):
            return _number("datediff", self._date(node.this), self._date(node.expression))
        if isinstance(node, exp.MonthsBetween):
            return _months_between(self._date(node.this), self._date(node.expression))
        if isinstance(node, exp.TsOrDsToDate) or (isinstance(node, exp.Cast) and node.to.is_type("date")):
            return self._date(node.this)
        return None

    def _date(self, node: Any) -> Expression:
        """Reads a date, or the date of a timestamp."""
        found = self._checked(node, _as_type(self.operand(node), _DATE), TIME_TYPES)
        return found if found.type == _DATE else Call("date", (found,), _DATE)

    def _text(self, node: Any) -> Expression | None:
        if type(node) in _OF_A_TEXT and not node.expression:
            kind = _NUMBER if isinstance(node, exp.Length) else _TEXT
            return Call(_OF_A_TEXT[type(node)], (self._of_type(node.this, "text"),), kind)
        if isinstance(node, exp.Concat | exp.DPipe):
            parts = node.expressions or [node.this, node.expression]
            # Spark 3.5 reads 'O''Brien' as two texts, and so as OBrien.
            if all(part.is_string for part in parts):
                raise self._refusal(node, "Write a text that has a quote in double quotes.")
            return Call("concat", self._alike(parts, "text"), _TEXT)
        if isinstance(node, exp.Substring):
            length = node.args.get("length")
            start = self._whole(node.args.get("start") or node, 1)
            return self._part(node.this, start, self._whole(length, 0) if length else MAX_CELL_LENGTH)
        if isinstance(node, exp.Left | exp.Right):
            from_start = [1] if isinstance(node, exp.Left) else []
            return self._part(node.this, *from_start, self._whole(node.expression, 0))
        if isinstance(node, exp.Replace):
            old = self._written_text(node.expression)
            new = self._written_text(node.args.get("replacement") or exp.Literal.string(""))
            text = self._of_type(node.this, "text")
            return Call("replace", (text, old, new), _TEXT) if old.value else text
        return None

    def _part(self, node: Any, *bounds: int) -> Expression:
        """Reads the part of a text that has a start and a length or, given only a length, its end."""
        constants = [Constant(bound, pa.int32()) for bound in bounds]
        return Call("substring" if bounds[1:] else "right", (self._of_type(node, "text"), *constants), _TEXT)

    def _cast(self, node: Any) -> Expression | None:
        if not isinstance(node, exp.Cast):
            return None
        if node.to.is_type("timestamp", "timestamptz", "timestampntz", "timestampltz"):
            return self._of_type(node.this, "timestamp")
        if not node.to.is_type("double", "int", "bigint"):
            return None
        value = self._of_type(node.this, "number", "boolean")
        if value.type != _NUMBER:
            return _number("case", value, 1, negated(value), 0, Constant(None, _NUMBER))
        return value if node.to.is_type("double") else _truncated(value)

    def _whole(self, node: Any, lowest: int, highest: int = MAX_CELL_LENGTH) -> int:
        if not node.is_int or not lowest <= node.to_py() <= highest:
            raise self._refusal(node.parent or node, f"Give a whole number from {lowest} to {highest:,}.")
        return int(node.to_py())

    def _written_text(self, node: Any) -> Constant:
        if not node.is_string:
            raise self._refusal(node.parent, f"Give a text in quotes in place of {node.sql('spark')}.")
        return Constant(node.this, _TEXT)

    def _of_type(self, node: Any, *kinds: FeatureType) -> Expression:
        return self._checked(node, _as_type(self.operand(node), VALUE_TYPES[kinds[0]]), kinds)

    def _alike(self, nodes: Sequence[Any], *kinds: str) -> tuple[Expression, ...]:
        """Brings values to one type, which must be among `kinds` if any are given."""
        values = [self.operand(node) for node in nodes]
        found = [one.feature_type for one in values if one.type != pa.null()]
        times = [kind for kind in ("timestamp", "date") if kind in found]
        kind: Any = next(iter([*times, *found]), "number")
        if kinds and kind not in kinds:
            kind = kinds[0]
        pairs = zip(nodes, values, strict=True)
        return tuple(self._checked(node, _as_type(one, VALUE_TYPES[kind]), [kind]) for node, one in pairs)

    def _checked(self, node: Any, value: Expression, kinds: Sequence[str]) -> Expression:
        if value.feature_type in kinds:
            return value
        remedies = {
            "text": "Put a name in `backticks`, not in quotes. To convert a column, set input.types.",
            "number": "To read a column as text, set input.types.",
            "boolean": "Use CASE or CAST(... AS INT).",
            "timestamp": "Use datediff or months_between.",
        }
        where = (node.parent or node).sql("spark")
        raise SettingsError(
            f"In {self.setting}, {where} needs a {kinds[0]}, but {node.sql('spark')} is a "
            f"{value.feature_type}. {remedies.get(value.feature_type, 'Correct the expression.')}"
        )

    def _refusal(self, node: Any, remedy: str = "docs/derived.md lists what it can use.") -> SettingsError:
        return SettingsError(f"{self.setting} cannot use {node.sql('spark')}. {remedy}")


class _LenientParser(_ValueParser):
    """Reads a constant as the type of the column that it is compared with, so `code = 1` finds '1'."""

    def comparison(self, operator: str, left: Any, right: Any) -> Expression:
        found = super().comparison(operator, left, _respelled(right, self.operand(left).feature_type))
        # As text, 60 would lie above 500.
        if operator != "=" and found.parts[0].feature_type == "text":
            raise SettingsError(f"{self.setting} orders {left.sql('spark')}, which is text. Use = or IN.")
        return found

    def membership(self, node: Any, among: Sequence[Any]) -> Expression:
        kind = self.operand(node).feature_type
        return super().membership(node, [_respelled(one, kind) for one in among])

    def other_test(self, node: Any) -> Expression:
        if isinstance(node, exp.Column):
            return self.comparison("=", node, exp.true())
        return super().other_test(node)


def _respelled(node: Any, kind: FeatureType) -> Any:
    """Returns a constant as one of this type. Anything else stays as it is, to be checked as usual."""
    is_time = isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    constant = node.this if is_time else node
    if not (constant.is_string or constant.is_number or isinstance(constant, exp.Boolean)):
        return node
    text = level_text(constant.to_py(), kind).strip(BLANKS)
    if kind == "text":
        return exp.Literal.string(text)
    if kind == "boolean":
        return exp.Boolean(this=text == "true") if text in ("true", "false") else node
    number = parse_number(constant.to_py(), kind)
    if number is None or abs(number) >= EXACT_INTEGERS:
        return node
    if kind == "number":
        return exp.Literal.number(number)
    return exp.cast(exp.Literal.string(time_text(number)), "timestamp")
