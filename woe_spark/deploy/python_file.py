"""The rules as one Python file that needs only the standard library, and a scorer that runs it."""

import inspect
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from woe_spark.binning.bins import Binned, Bins
from woe_spark.binning.derived import derivations, expression_inputs, raw_inputs
from woe_spark.errors import DataError
from woe_spark.scans.feature_types import TIME_TYPES
from woe_spark.scorecard.card import Card
from woe_spark.settings import ScoreSettings
from woe_spark.values.columns import missing_numbers
from woe_spark.values.expressions import Input
from woe_spark.values.reading import NULL_WORDS

from . import inputs, python_derived, python_runtime
from .apply import outputs_of_values, readable_columns
from .columns import card_rules
from .rules import Banding, Lookup, Rules, Total, Value, ValueType
from .rules_sql import RulesSql, working_names

_TYPES = {
    "number": "int, float or Decimal, or text like 83.7%",
    "date": "date",
    "timestamp": "datetime without a zone",
    "boolean": "bool",
    "text": "str",
}
_NOTES = ("score(row) takes a dict with every input, None where it is missing. Needs Python 3.9 or later.",)


def to_python(rules: Rules, model_hash: str) -> str:
    """The source of a module whose `score(row)` gives the added columns of one row."""
    inputs.require_listed_levels(rules, "a Python file")
    body = _FunctionBody(rules)
    finders = working_names("find_bin", rules.features)
    added = body.outputs(rules, [f"{finder}(row)" for finder in finders])
    results = "".join(f"\n    {name!r}: {_enclosed(value, 1)}," for name, value in added.items())
    deriving = _deriving(rules)
    if deriving:
        body.statements.insert(0, "row = {**row, **derive(row)}")
    statements = "\n".join([*body.statements, f"return {{{results}\n}}"]).replace("\n", "\n    ")
    heading = inputs.heading(rules, model_hash, _input_type, _NOTES)
    runtime = inspect.getsource(python_runtime).split("\n", 1)[1]
    definitions = [
        f"MODEL_HASH = {model_hash!r}",
        f"GAPS = {NULL_WORDS!r}\n",
        *(f"{name} = {_finder(one)}" for name, one in zip(finders, rules.features, strict=True)),
        "\n# A value for each bin. The more points a bin loses, the larger its reason key; 0 is no reason.",
        *(f"{name} = {values}" for (_, values), name in body.tables.items()),
    ]
    return "\n".join(
        [
            *(f"# {line}" for line in heading),
            f"{runtime[1:]}\n",
            *definitions,
            *deriving,
            f"\n\ndef score(row: Mapping[str, Any]) -> dict[str, Any]:\n    {statements}\n",
        ]
    )


def _deriving(rules: Rules) -> list[str]:
    """The source of `derive(row)` and of all that it calls, or nothing if no feature is derived."""
    derived = derivations(rules.features)
    if not derived:
        return []
    raw = {one: f"input_{number}" for number, one in enumerate(expression_inputs(derived.values()), 1)}

    def leaf(part: Any) -> str:
        if isinstance(part, Input):
            return raw.get(part) or f"derived[{part.name!r}]"
        return repr(part.value).removeprefix("datetime.")

    def call(function: str, *arguments: str) -> str:
        return f"_sql({function!r}, {', '.join(arguments)})"

    statements = [
        *(f"{variable} = {_input_reader(one)}" for one, variable in raw.items()),
        "derived = {}",
        *(f"derived[{name!r}] = {one.expression.written(leaf, call)}" for name, one in derived.items()),
        "return derived",
    ]
    body = "\n".join(statements).replace("\n", "\n    ")
    runtime = re.sub(r"\A.*\n|from \.python_runtime .*\n", "", inspect.getsource(python_derived))
    return [runtime, f"\ndef derive(row: Mapping[str, Any]) -> dict[str, Any]:\n    {body}"]


def _input_reader(column: Input) -> str:
    kind = column.feature_type
    reading = column.reading
    options = {
        "blanks": reading.blanks,
        "gaps": (*reading.missing, *column.words, *missing_numbers(kind, reading)),
        "decimal": reading.decimal or "",
        "zoned": reading.zoned if kind in TIME_TYPES else None,
    }
    named = [f"{key}={_literal(value)}" for key, value in options.items()]
    return "_input" + _collection("()", ["row", repr(column.name), repr(kind), *named])


def _input_type(bins: Bins) -> str:
    zoned = {"timestamp": "datetime with a zone"} if bins.reading.zoned else {}
    return inputs.input_type(bins, _TYPES | zoned)


class _FunctionBody(RulesSql):
    """Gathers the statements of `score`, and the tables that they look up."""

    maximum = "max({0})"

    def __init__(self, rules: Rules) -> None:
        self.statements: list[str] = []
        # The name of each table, by its lookup, if it has one, and its values.
        self.tables: dict[tuple[Lookup | None, str], str] = {}
        roles = {"REASON_KEYS": rules.ranking.keys}
        for total in (one for one in rules.outputs.values() if isinstance(one, Total)):
            roles.setdefault("POINTS" if total.link == "identity" else "LOG_ODDS", total.parts)
        self._names = {
            lookup: name
            for role, lookups in roles.items()
            for lookup, name in zip(lookups, working_names(role, (one.term for one in lookups)), strict=True)
        }

    def literal(self, value: Value) -> str:
        return _literal(value)

    def logistic(self, log_odds: str) -> str:
        return "_logistic" + _enclosed(f"{log_odds}\n")

    def step(self, name: str, columns: Mapping[str, tuple[str, ValueType]]) -> list[str]:
        self.statements += (f"{column} = {_enclosed(value)}" for column, (value, _) in columns.items())
        return list(columns)

    def pick(self, index: str, values: Sequence[Value], kind: ValueType, of: Lookup | None = None) -> str:
        table = _literal(tuple(value if value is None else kind(value) for value in values))
        prefix = "TEXTS" if kind is str else "NUMBERS"
        name = self._names[of] if of in self._names else f"{prefix}_{len(self.tables) + 1}"
        return f"{self.tables.setdefault((of, table), name)}[{index}]"

    def look_up(self, lookup: Lookup, entry: str) -> str:
        found = self.pick(entry, lookup.values, lookup.type, lookup)
        return f"_filled({found}, {lookup.term.name!r})" if None in lookup.values else found

    def largest(self, keys: Sequence[str], count: int) -> list[str]:
        padded = _collection("[]", [*map(_enclosed, keys), *["0"] * count])
        self.step("keys", {"keys": (f"sorted({padded})", int)})
        return [f"keys[{-1 - rank}]" for rank in range(count)]

    def remainder(self, key: str, modulus: int) -> str:
        return f"int({key} % {modulus})"

    def band(self, total: str, banding: Banding) -> str:
        return self.pick(f"bisect_right({_literal(banding.cuts)}, {total})", banding.values, str)


def _finder(feature: Binned) -> str:
    bins = feature.bins
    reading = bins.reading
    cuts, between = inputs.ranges_of(bins)
    levels = inputs.levels_of(bins)
    options: dict[str, Any] = {"missing": bins.missing, "between": tuple(between)}
    if cuts:
        options |= {"cuts": tuple(cuts), "closed": bins.closed}
    if levels.texts or levels.numbers:
        options["listed"] = {**levels.texts, **levels.numbers}
    if not reading.blanks:
        options["blanks"] = ""
    if reading.float32 is None:
        options["widen"] = True
    if bins.type in TIME_TYPES:
        options["zoned"] = reading.zoned
    if reading.decimal:
        options["decimal"] = reading.decimal
    arguments = [repr(feature.name), repr(bins.type), *(f"{key}={_literal(v)}" for key, v in options.items())]
    if bins.type != "text":
        arguments.append(f"gaps={'GAPS' if reading.missing == NULL_WORDS else _literal(reading.missing)}")
    return f"_bins{_collection('()', arguments)}"


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return _collection("{}", [f"{_literal(key)}: {index}" for key, index in value.items()])
    if isinstance(value, tuple):
        return _collection("()", list(map(_literal, value)))
    return f"float('{value}')" if isinstance(value, float) and math.isinf(value) else repr(value)


def _collection(brackets: str, items: Sequence[str]) -> str:
    """On one line if that is short, and otherwise with as many items to a line as fit."""
    opening = brackets[0]
    closing = brackets[1]
    listed = inputs.wrapped(items, ", ", "")
    if "\n" in listed:
        return opening + f"\n{listed},".replace("\n", "\n    ") + f"\n{closing}"
    return f"{opening}{listed}{',' if len(items) == 1 else ''}{closing}"


def _enclosed(expression: str, depth: int = 0) -> str:
    """In brackets if it is a sum over several lines, and indented."""
    if "\n+ " in expression or expression.endswith("\n"):
        expression = f"(\n{expression.rstrip()}".replace("\n", "\n    ") + "\n)"
    return expression.replace("\n", "\n" + "    " * depth)


class RowScorer:
    """Scores one row in microseconds, by the exported Python file, which reads the commonest spellings."""

    def __init__(self, card: Card, settings: ScoreSettings, model_hash: str) -> None:
        self._given = card, settings, model_hash
        self._rules = card_rules(card, settings, model_hash)
        exported: dict[str, Any] = {}
        exec(to_python(self._rules, model_hash=""), exported)
        self._score = exported["score"]

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return self._score(row)
        except (ValueError, TypeError, OverflowError):
            pass
        # As a table of one row, which reads spellings such as Aug-1998, and words the errors.
        wanted = {column.name for column in raw_inputs(self._rules.features)}
        columns = {str(name): _column(name, row[name] if name in wanted else None) for name in row}
        added = outputs_of_values(self._rules, readable_columns(self._rules.features, columns), {})
        return {name: column[0].as_py() for name, column in added.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return RowScorer, self._given


def _column(name: str, value: Any) -> pa.Array:
    try:
        return pa.array([value], from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise DataError(f"{name!r} holds a {type(value).__name__} that cannot be read. Convert it.") from None
