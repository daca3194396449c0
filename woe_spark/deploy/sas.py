"""The rules as a SAS DATA step."""

import math
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from woe_spark.binning.bins import Binned, Bins, Rule
from woe_spark.binning.derived import derivations, raw_inputs
from woe_spark.errors import SettingsError
from woe_spark.scans.feature_types import MICROS_PER_DAY, int_if_whole
from woe_spark.values.expressions import Derivation, Input

from . import inputs
from .conditions import arithmetic_rules
from .rules import Banding, Lookup, NthReason, Rules, Value, ValueType
from .rules_sql import RulesSql, bin_branches, working_names

_MAX_NAME_BYTES = 32
_DAYS_FROM_1960_TO_1970 = 3653
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TYPES = {
    "number": "numeric, of length 8",
    "date": "a SAS date",
    "timestamp": "a SAS datetime, in UTC if it had a zone",
    "boolean": "numeric, 1 or 0",
    "text": "character",
}
# Those of a derived column. A missing value sorts below every number, so it fails each test here.
_FUNCTIONS = {
    **{operator: f"({{0}} {operator} {{1}})" for operator in "+-*"},
    "/": "({0} / ifn({1} = 0, ., {1}))",
    "negative": "(-{0})",
    "nan as null": "{0}",
    "abs": "abs({0})",
    # FLOOR would take a number that is nearly whole for a whole one.
    "floor": "floorz({0})",
    "ln": "log(ifn({0} > 0, {0}, .))",
    "log10": "log10(ifn({0} > 0, {0}, .))",
    "sqrt": "sqrt(ifn({0} >= 0, {0}, .))",
    "coalesce": "coalesce({all})",
    "nullif": "ifn({0} = {1}, ., {0})",
    "least": "min({all})",
    "greatest": "max({all})",
}
_NOTES = (
    "Untested on SAS: run it on the exported cases, and verify the result.",
    "Needs a UTF-8 session and, for names in quotes, OPTIONS VALIDVARNAME=ANY.",
)


def to_sas(rules: Rules, model_hash: str, table: str = "applicants") -> str:
    """Reads `table` and writes `scored`."""
    rules = arithmetic_rules(rules, _FUNCTIONS, "the SAS export")
    _require_expressible(rules, table)
    step = _DataStep()
    for name, derivation in derivations(rules.features).items():
        step.derive(name, derivation)
    added = step.outputs(rules, list(map(step.bin, working_names("_ws_bin", rules.features), rules.features)))
    heading = inputs.heading(rules, model_hash, lambda bins: inputs.input_type(bins, _TYPES), _NOTES)
    lengths = [
        f"length {_name(name)} {f'$ {_width(rules, name)}' if rules.type_of(name) is str else 8};"
        for name in rules.outputs
    ]
    statements = [
        *_column_checks(rules, table),
        f"set {table};",
        *lengths,
        "length _ws_text $ 32767;",
        *step.statements,
        *(f"{_name(name)} = {expression};" for name, expression in added.items()),
        "drop _ws_:;",
    ]
    comment = "\n   ".join(heading).replace("*/", "*\\/")
    body = "\n".join(statements).replace("\n", "\n  ")
    return f"/* {comment} */\ndata scored;\n  {body}\nrun;\n"


def _column_checks(rules: Rules, table: str) -> Iterator[str]:
    """SAS would score an absent column as missing, convert one of the other type, and overwrite an output."""

    def position(name: str) -> str:
        return f"varnum(_ws_table, {_quoted(name)})"

    def stop(condition: str, problem: str) -> str:
        message = _quoted(f"ERROR: {problem}")
        return f"  if {condition} then do;\n    putlog {message};\n    abort cancel;\n  end;"

    yield "if _n_ = 1 then do;"
    yield f"  _ws_table = open('{table}');"
    for feature in raw_inputs(rules.features):
        name = feature.name
        letter, kind = ("C", "character") if inputs.is_text(feature.bins) else ("N", "numeric")
        yield stop(f"not {position(name)}", f"{table} lacks {name}. Add it.")
        yield stop(
            f"vartype(_ws_table, {position(name)}) ne '{letter}'", f"{name} must be {kind}. Convert it."
        )
    for name in rules.outputs:
        yield stop(position(name), f"{table} already has {name}. Rename it, or set score.prefix.")
    yield "  _ws_table = close(_ws_table);"
    yield "end;"


class _DataStep(RulesSql):
    """Gathers the statements that come before the outputs."""

    maximum = "max({0})"

    def __init__(self) -> None:
        self.statements: list[str] = []
        # The working variable of each derived column.
        self._derived: dict[str, str] = {}

    def derive(self, name: str, derivation: Derivation) -> None:
        def leaf(part: Any) -> str:
            if isinstance(part, Input):
                return self._variable(part.name)
            return "." if part.value is None else f"({_literal(part.value)})"

        def call(function: str, *arguments: str) -> str:
            return _FUNCTIONS[function].format(*arguments, all=", ".join(arguments))

        self._derived[name] = f"_ws_derived_{len(self._derived) + 1}"
        self.statements.append(f"{self._derived[name]} = {derivation.expression.written(leaf, call)};")

    def _variable(self, name: str) -> str:
        return self._derived.get(name) or _name(name)

    def literal(self, value: Value) -> str:
        return _literal(value)

    def step(self, name: str, columns: Mapping[str, tuple[str, ValueType]]) -> list[str]:
        named = {f"_ws_{column}": expression for column, (expression, _) in columns.items()}
        self.statements += (f"{column} = {value};" for column, value in named.items() if column != value)
        return list(named)

    def pick(self, index: str, values: Sequence[Value], kind: ValueType) -> str:
        listed = (",\n    " if kind is not int else ", ").join(map(_literal, values))
        return f"{'choosec' if kind is str else 'choosen'}(1 + {index}, {listed})"

    def largest(self, keys: Sequence[str], count: int) -> list[str]:
        self.step("keys", {f"key_{i + 1}": (key, int) for i, key in enumerate([*keys, *["0"] * count])})
        return [f"largest({rank + 1}, of _ws_key_:)" for rank in range(count)]

    def band(self, total: str, banding: Banding) -> str:
        passed = " + ".join(f"({total} >= {_literal(cut)})" for cut in banding.cuts)
        return self.pick(passed or "0", banding.values, str)

    def bin(self, result: str, feature: Binned) -> str:
        bins = feature.bins
        text = value = self._variable(feature.name)
        if inputs.is_trimmed(bins):
            self.statements.append(rf"_ws_text = prxchange('s/^[ \t\r\n]+|[ \t\r\n]+$//', -1, {text});")
            text = value = "_ws_text"
        if bins.words:
            self.statements.append(f"_ws_number = input({text}, ?? best32.);")
            value = "_ws_number"
        # Missing is tested before any cut, as it sorts below every number.
        branches, last = bin_branches(bins, lambda rule: _test(rule, bins, text, value))
        whens = [f"when ({test}) {result} = {index};" for test, index in branches]
        if bins.words:
            known = ", ".join(map(_literal, dict.fromkeys(("", *inputs.levels_of(bins).texts))))
            whens.insert(0, f"when (missing({value}) and {text} not in ({known})) abort cancel;")
        self.statements += [
            "select;",
            *(f"  {when}" for when in whens),
            f"  otherwise {result} = {last};",
            "end;",
        ]
        return result


def _test(rule: Rule, bins: Bins, text: str, value: str) -> str | None:
    """A SAS number is never infinite."""
    if rule.test == "missing":
        return f"missing({value})"
    if rule.test == "word" or bins.type == "text":
        return f"{text} in ({inputs.wrapped(list(map(_literal, rule.values)), ', ')})"
    if rule.test == "in":
        numbers = filter(math.isfinite, inputs.rule_numbers(rule, bins))
        return inputs.wrapped([f"{value} = {_point(number, bins)}" for number in numbers], " or ") or None
    if math.isinf(rule.cut):
        return "1" if rule.cut > 0 else None
    return f"{value} {rule.test} {_point(rule.cut, bins)}"


def _point(number: float, bins: Bins) -> str:
    if bins.type == "timestamp":
        return _literal((round(number * MICROS_PER_DAY) + _DAYS_FROM_1960_TO_1970 * MICROS_PER_DAY) / 10**6)
    return _literal(number + _DAYS_FROM_1960_TO_1970 if bins.type == "date" else number)


def _literal(value: Value) -> str:
    if value is None or isinstance(value, str):
        text = value or " "
        # Single quotes keep the macro processor out.
        return f"'{text.encode().hex()}'x" if re.search(r"[\x00-\x1f]", text) else _quoted(text)
    if len(digits := repr(int_if_whole(value))) <= 15:
        return digits
    # SAS may not read a longer number as the nearest double, so it is given the bits.
    return f"input('{struct.pack('>d', value).hex()}', hex16.) /* {digits} */"


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _name(name: str) -> str:
    return name if _NAME.fullmatch(name) else f"{_quoted(name)}n"


def _width(rules: Rules, name: str) -> int:
    output = rules.outputs[name]
    assert isinstance(output, Lookup | NthReason | Banding)
    return max(len(str(text or " ").encode()) for text in output.values)


def _require_expressible(rules: Rules, table: str) -> None:
    if table.count(".") > 1 or not all(map(_NAME.fullmatch, table.split("."))):
        raise SettingsError(f"The table {table!r} is not a SAS name of the form name or library.name.")
    inputs.require_empty_is_missing(rules.features, "SAS")
    padded = (f.name for f in rules.features if any(t.endswith(" ") for t in inputs.levels_of(f.bins).texts))
    inputs.refuse(padded, "has a level that ends in a space, which SAS ignores. Fit it again, trimmed.")
    inputs.refuse(
        (
            name
            for name in (*(column.name for column in raw_inputs(rules.features)), *rules.outputs)
            if len(name.encode()) > _MAX_NAME_BYTES
            or not name.isprintable()
            or name.lower().startswith("_ws_")
        ),
        f"cannot name a SAS variable, which has at most {_MAX_NAME_BYTES} bytes, all printable, and here "
        "does not begin with _ws_. Rename the feature.",
    )
