"""Turns SQL text into expressions, with sqlglot. Whatever is not understood is refused by name.

`ConditionParser` reads the logic of every condition, and its subclasses settle the types. The one here
follows Spark's, for `input.filter`, and accepts only what means the same on every version of Spark, with
ANSI on or off, in UTC. The one in `derive` serves every other setting.
"""

import datetime as dt
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.dialects import Spark

from woe_spark.errors import NeedsSpark, SettingsError, listing, suggestion

from .expressions import Call, Column, Constant, Expression, IsIn, Widened

_RESERVED = {*Spark.tokenizer_class.KEYWORDS, *Spark.parser_class.NO_PAREN_FUNCTION_PARSERS}
_COMPARISONS = {exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}
_DATE_PARTS = {exp.Year: "year", exp.Month: "month", exp.Day: "day"}
_TEXT_FUNCTIONS = {exp.Lower: "lower", exp.Upper: "upper", exp.Trim: "trim", exp.Length: "length"}

_TEXT = pa.large_string()
_TIME = pa.timestamp("us")
# With the digits that Spark gives each as a decimal.
_INTEGERS = {pa.int8(): 3, pa.int16(): 5, pa.int32(): 10, pa.int64(): 20}
_MAX_DIGITS = 38
# A float32 holds every whole number up to this.
_EXACT_IN_FLOAT32 = 2**24
_DATE_TEXT = r"\d{4}-\d\d-\d\d"
_TIME_TEXT = _DATE_TEXT + r"([ T]\d\d:\d\d(:\d\d(\.\d{3}|\.\d{6})?)?)?"


def _tree_of(text: str) -> Any:
    """Returns the one expression in the text, or None."""
    try:
        trees = sqlglot.parse(text, read="spark")
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return trees[0] if len(trees) == 1 else None


def parse_tree(text: str, setting: str) -> Any:
    """Returns sqlglot's tree of the one expression in the text."""
    tree = _tree_of(text)
    if tree is None:
        raise SettingsError(
            f"{setting} = {text!r} is not an SQL expression. Put a name that has spaces in `backticks`."
        )
    return tree


def names_in(text: str, setting: str = "derive") -> list[str]:
    """Returns the columns that an expression names, as it spells them."""
    columns = parse_tree(text, setting).find_all(exp.Column, bfs=False)
    return list(dict.fromkeys(column.name for column in columns))


def sql_name(column: str) -> str:
    """Returns a column's name as an expression spells it: in backticks, unless it reads rightly without."""
    is_bare = column.isidentifier() and column.upper() not in _RESERVED
    return column if is_bare else "`" + column.replace("`", "``") + "`"


def spark_condition(text: str, setting: str, schema: pa.Schema) -> Expression:
    """Parses a condition on columns of these types. Raises NeedsSpark unless it has Spark's meaning."""
    parser = _SparkParser(text, setting, schema)
    tree = _tree_of(text)
    if tree is None:
        raise NeedsSpark(f"{setting} = {text!r} cannot be read without Spark.")
    if "\\" in text or "${" in text:
        raise parser.refusal("a backslash or ${")
    return parser.condition(tree)


@dataclass(frozen=True)
class ValueList:
    """The values that a filter lists for a column, as it spells them."""

    values: frozenset[str]
    # Whether it asks for those values, rather than for all others.
    is_wanted: bool


def filtered_columns(text: str) -> dict[str, ValueList | None]:
    """Returns each column of any filter of Spark's, in lower case, with the first list of values for it.

    IN, NOT IN, <> and IS NOT NULL make a list. Nothing is known of a filter that cannot be parsed.
    """
    tree = _tree_of(text)
    found: dict[str, ValueList | None] = {}
    for column in tree.find_all(exp.Column, bfs=False) if tree else ():
        name = column.name.lower()
        found[name] = found.get(name) or _value_list(column)
    return found


def _value_list(column: exp.Column) -> ValueList | None:
    test = column.parent
    if test is None or test.this is not column:
        return None
    outer = test.parent
    while isinstance(outer, exp.Paren):
        outer = outer.parent
    is_negated = isinstance(outer, exp.Not) or bool(test.args.get("negate"))
    if isinstance(test, exp.In):
        return ValueList(frozenset(map(_spelling, test.expressions)), not is_negated)
    if isinstance(test, exp.NEQ):
        return ValueList(frozenset([_spelling(test.expression)]), is_negated)
    return ValueList(frozenset(), False) if isinstance(test, exp.Is) and is_negated else None


def _spelling(node: Any) -> str:
    value = node.this if isinstance(node, exp.Cast) else node
    return value.this if value.is_string else value.sql().lower()


def negated(condition: Expression) -> Expression:
    return Call("not", (condition,))


def joined(operator: str, conditions: Sequence[Expression]) -> Expression:
    """Joins conditions in a balanced tree, so that a thousand of them do not nest a thousand deep."""
    if len(conditions) == 1:
        return conditions[0]
    middle = len(conditions) // 2
    return Call(operator, (joined(operator, conditions[:middle]), joined(operator, conditions[middle:])))


class ConditionParser(ABC):
    """Reads the logic of a condition. What a comparison means is left to the subclasses."""

    def condition(self, node: Any) -> Expression:
        if isinstance(node, exp.Paren):
            return self.condition(node.this)
        if isinstance(node, exp.Not):
            return negated(self.condition(node.this))
        if isinstance(node, exp.And | exp.Or):
            return joined(node.key, [self.condition(part) for part in node.flatten()])
        test = self._test(node)
        return negated(test) if node.args.get("negate") else test

    def _test(self, node: Any) -> Expression:
        if type(node) in _COMPARISONS:
            return self.comparison(_COMPARISONS[type(node)], node.this, node.expression)
        if isinstance(node, exp.NEQ):
            return negated(self.comparison("=", node.this, node.expression))
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            above = self.comparison(">=", node.this, node.args["low"])
            below = self.comparison("<=", node.this, node.args["high"])
            return Call("and", (above, below))
        if isinstance(node, exp.In) and node.expressions:
            return self.membership(node.this, node.expressions)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return Call("is null", (self.operand(node.this),))
        is_truth_test = isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean)
        if is_truth_test or isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ):
            equal = self.comparison("=", node.this, node.expression)
            are_null = joined("and", [Call("is null", (side,)) for side in equal.parts])
            same = Call("coalesce", (equal, are_null))
            return negated(same) if isinstance(node, exp.NullSafeNEQ) else same
        return self.other_test(node)

    @abstractmethod
    def operand(self, node: Any) -> Expression:
        """Reads one side of a comparison."""

    @abstractmethod
    def comparison(self, operator: str, left: Any, right: Any) -> Expression: ...

    @abstractmethod
    def membership(self, node: Any, among: Sequence[Any]) -> Expression: ...

    @abstractmethod
    def other_test(self, node: Any) -> Expression:
        """Reads a condition of any other form, or refuses it."""


@dataclass(frozen=True)
class _SparkParser(ConditionParser):
    text: str
    setting: str
    schema: pa.Schema

    def refusal(self, what: Any) -> NeedsSpark:
        named = what if isinstance(what, str) else what.sql("spark")
        return NeedsSpark(f"{self.setting} uses {named}, which only Spark can evaluate.")

    def comparison(self, operator: str, left: Any, right: Any) -> Expression:
        return Call(operator, self._alike([left, right], reads_text=True))

    def membership(self, node: Any, among: Sequence[Any]) -> Expression:
        operand, *others = self._alike([node, *among], reads_text=True)
        constants = [one.value for one in others if isinstance(one, Constant)]
        # With ANSI off, Spark compares a time with a list of texts as text.
        has_texts = any(one.is_string for one in among)
        if len(constants) < len(others) or (operand.type == _TIME and has_texts):
            raise self.refusal(node.parent)
        found = IsIn(operand, tuple(value for value in constants if value is not None))
        return Call("or", (found, Constant(None, pa.bool_()))) if None in constants else found

    def other_test(self, node: Any) -> Expression:
        if isinstance(node, exp.Like) and node.expression.is_string:
            return Call("like", (self._of_type(node.this, _TEXT), self.operand(node.expression)))
        return self._of_type(node, pa.bool_())

    def operand(self, node: Any) -> Expression:
        """Refuses a condition without brackets, as sqlglot may not group `a = b IS NULL` as Spark does."""
        if isinstance(node, exp.Paren):
            is_condition = isinstance(node.unnest(), exp.Predicate | exp.Connector | exp.Not)
            return self.condition(node.this) if is_condition else self.operand(node.this)
        if isinstance(node, exp.Column):
            return self._column(node)
        return self._constant(node) or self._arithmetic(node) or self._function(node)

    def _of_type(self, node: Any, *types: pa.DataType) -> Expression:
        found = self.operand(node)
        if found.type not in types:
            raise self.refusal(node.parent or node)
        return found

    def _column(self, node: exp.Column) -> Column:
        """Spark ignores the case of names."""
        if node.table:
            raise self.refusal(node)
        fields = [field for field in self.schema if field.name.lower() == node.name.lower()]
        if len(fields) != 1:
            hint = suggestion(node.name, self.schema.names) or f" It has {listing(self.schema.names, 20)}."
            problem = (
                "which fits several columns. Rename them." if fields else f"which the table lacks.{hint}"
            )
            raise SettingsError(f"{self.setting} names {node.name!r}, {problem}")
        kind = _evaluated_type(fields[0].type)
        if kind is None:
            raise self.refusal(f"{node.name!r}, a column of {fields[0].type}")
        return Column(fields[0].name, kind)

    def _constant(self, node: Any) -> Constant | None:
        if isinstance(node, exp.Null):
            return Constant(None, pa.null())
        if isinstance(node, exp.Boolean):
            return Constant(node.this, pa.bool_())
        if node.is_string:
            # Spark 3.5 reads 'O''Brien' as OBrien.
            if any(quote in node.this and 2 * quote in self.text for quote in "'\""):
                raise self.refusal("a doubled quote")
            return Constant(node.this, _TEXT)
        if node.is_number:
            return self._number(node)
        if isinstance(node, exp.Cast) and node.this.is_string:
            return self._time(node)
        return None

    def _number(self, node: Any) -> Constant:
        """In Spark 1 is an integer, 0.1 is an exact decimal, and only 1e-1 is a double."""
        written = node.sql("spark")
        if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", written):
            raise self.refusal(node)
        if "e" in written.lower():
            return Constant(float(written), pa.float64())
        for kind in (pa.int32(), pa.int64()):
            if "." not in written and _fits(int(written), kind):
                return Constant(int(written), kind)
        if len(written) > _MAX_DIGITS:
            raise self.refusal(node)
        return Constant(Decimal(written), pa.scalar(Decimal(written)).type)

    def _time(self, node: Any) -> Constant:
        found = None
        if node.to.is_type("date"):
            found = text_as(node.this.this, pa.date32())
        elif node.to.is_type("timestamp", "timestamptz", "timestampntz", "timestampltz"):
            found = text_as(node.this.this, _TIME)
        if found is None:
            raise self.refusal(node)
        return found

    def _arithmetic(self, node: Any) -> Expression | None:
        """Leaves out decimals, which Spark rounds, and a divisor that may be 0, which ANSI mode refuses."""
        if isinstance(node, exp.Neg | exp.Abs):
            operand = self._of_type(node.this, pa.float32(), pa.float64(), *_INTEGERS)
            return Call("abs" if isinstance(node, exp.Abs) else "negative", (operand,), operand.type)
        if type(node) not in (*_ARITHMETIC, exp.Div, exp.Mod, exp.SafeDivide):
            return None
        left, right = self._alike([node.this, node.expression])
        if left.type not in (pa.float64(), *_INTEGERS):
            raise self.refusal(node)
        if type(node) in _ARITHMETIC:
            return Call(_ARITHMETIC[type(node)], (left, right), left.type)
        is_positive = isinstance(right, Constant) and (right.value or 0) > 0
        if isinstance(node, exp.Mod) and is_positive and left.type in _INTEGERS:
            return Call("%", (left, right), left.type)
        if isinstance(node, exp.SafeDivide) or (isinstance(node, exp.Div) and is_positive):
            return Call("/", (_widened(left, pa.float64()), _widened(right, pa.float64())), pa.float64())
        raise self.refusal(node)

    def _function(self, node: Any) -> Expression:
        if isinstance(node, exp.Coalesce):
            arguments = self._alike([node.this, *node.expressions])
            return Call("coalesce", arguments, arguments[0].type)
        if isinstance(node, exp.IsNan):
            return Call("isnan", (self._of_type(node.this, pa.float32(), pa.float64()),))
        if type(node) in _DATE_PARTS:
            # sqlglot puts a conversion of its own around the argument.
            is_wrapped = isinstance(node.this, exp.TsOrDsToDate) and not node.this.args.get("format")
            time = self._of_type(node.this.this if is_wrapped else node.this, pa.date32(), _TIME)
            return Call(_DATE_PARTS[type(node)], (time,), pa.int32())
        has_one_argument = not any(value for key, value in node.args.items() if key != "this")
        if type(node) in _TEXT_FUNCTIONS and has_one_argument:
            kind = pa.int32() if isinstance(node, exp.Length) else _TEXT
            return Call(_TEXT_FUNCTIONS[type(node)], (self._of_type(node.this, _TEXT),), kind)
        raise self.refusal(node)

    def _alike(self, nodes: Sequence[Any], reads_text: bool = False) -> tuple[Expression, ...]:
        """Brings values to the type in which they meet. With `reads_text`, '2025-03-01' may be a date."""
        operands = [self.operand(node) for node in nodes]
        other = next((one.type for one in operands if one.type not in (_TEXT, pa.null())), None)
        if reads_text and other is not None:
            for position, one in enumerate(operands):
                if isinstance(one, Constant) and one.type == _TEXT:
                    operands[position] = text_as(one.value, other) or one
        kind = _common_type([one for one in operands if one.type != pa.null()])
        if kind is None:
            raise self.refusal(nodes[0].parent)
        return tuple(_widened(one, kind) for one in operands)


def _evaluated_type(stored: pa.DataType) -> pa.DataType | None:
    """Returns the type in which a column is evaluated, or None if it cannot be."""
    if pa.types.is_dictionary(stored):
        return _evaluated_type(stored.value_type)
    if stored in (pa.string(), _TEXT):
        return _TEXT
    if pa.types.is_timestamp(stored):
        return _TIME
    same = (*_INTEGERS, pa.float32(), pa.float64(), pa.bool_(), pa.date32(), pa.null())
    return stored if stored in same or pa.types.is_decimal128(stored) else None


def text_as(text: str, kind: pa.DataType) -> Constant | None:
    """Reads a text as a value of a type, if it is spelled in the one way that leaves no doubt."""
    try:
        if kind == pa.date32() and re.fullmatch(_DATE_TEXT, text):
            return Constant(dt.date.fromisoformat(text), kind)
        if kind == _TIME and re.fullmatch(_TIME_TEXT, text):
            return Constant(dt.datetime.fromisoformat(text), kind)
        if kind in _INTEGERS and str(int(text)) == text and _fits(int(text), kind):
            return Constant(int(text), kind)
    except ValueError:
        return None
    return None


def _fits(number: int, kind: pa.DataType) -> bool:
    limit = 2 ** (kind.bit_width - 1)
    return -limit <= number < limit


def _common_type(operands: Sequence[Expression]) -> pa.DataType | None:
    """Returns the type in which Spark brings values together, or None if that depends on its settings."""
    types = {one.type for one in operands}
    if len(types) <= 1:
        return next(iter(types), None)
    if types == {pa.date32(), _TIME}:
        return _TIME
    decimals = {kind for kind in types if pa.types.is_decimal(kind)}
    if not types <= {*_INTEGERS, pa.float32(), pa.float64(), *decimals}:
        return None
    if pa.float64() in types or (pa.float32() in types and decimals):
        return pa.float64()
    if pa.float32() in types:
        # They meet as doubles with ANSI on and as floats with it off, which is the same for small numbers.
        others = [one for one in operands if one.type != pa.float32()]
        are_small = all(isinstance(one, Constant) and abs(one.value) <= _EXACT_IN_FLOAT32 for one in others)
        return pa.float32() if are_small else None
    if not decimals:
        return max(types, key=lambda kind: kind.bit_width)
    scale = max(kind.scale for kind in decimals)
    whole_digits = max(kind.precision - kind.scale if kind in decimals else _INTEGERS[kind] for kind in types)
    return pa.decimal128(_MAX_DIGITS, scale) if whole_digits + scale <= _MAX_DIGITS else None


def _widened(operand: Expression, kind: pa.DataType) -> Expression:
    if operand.type == kind:
        return operand
    if not isinstance(operand, Constant):
        return Widened(operand, kind)
    if operand.value is not None and pa.types.is_floating(kind):
        return Constant(float(operand.value), kind)
    return Constant(pa.scalar(operand.value, operand.type).cast(kind).as_py(), kind)
