"""The rules as an ONNX graph in double precision, with one input per column that they read."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from woe_spark.binning.bins import Bins
from woe_spark.binning.derived import derivations, raw_inputs
from woe_spark.scorecard.terms import Term
from woe_spark.values.expressions import Input
from woe_spark.values.reading import BLANKS

from . import inputs
from .conditions import arithmetic_rules
from .rules import Banding, Lookup, NthReason, Rules, Total

# The first set of operators that has patterns.
_OPERATOR_SET = 20
_FILE_VERSION = 9
# RE2 bounds the memory of one pattern.
_LEVELS_PER_PATTERN = 200
_TYPES = {
    "number": "double",
    "date": "double, days since 1970-01-01",
    "timestamp": "double, days since 1970-01-01 00:00 UTC",
    "boolean": "double, 1 or 0",
    "text": "string",
}
# Of a derived column's functions. They take NaN for missing by themselves.
_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "negative": "Neg",
    "abs": "Abs",
    "floor": "Floor",
    "sqrt": "Sqrt",
    "nan as null": "Identity",
}
_COMPOSED = ("/", "ln", "nullif", "coalesce", "least", "greatest")
_NOTES = ("Missing is NaN in a double and empty text in a string; so is a reason that a row lacks.",)


def to_onnx(rules: Rules, model_hash: str) -> bytes:
    rules = arithmetic_rules(rules, (*_OPERATORS, *_COMPOSED), "ONNX")
    inputs.require_empty_is_missing(rules.features, "ONNX")
    graph = _Graph()
    for name, derivation in derivations(rules.features).items():
        value = derivation.expression.written(graph.leaf, graph.call)
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
    graph.add_outputs(rules, [graph.bin(feature.name, feature.bins) for feature in rules.features])

    def column(name: str, is_text: bool) -> Any:
        return helper.make_tensor_value_info(
            name, TensorProto.STRING if is_text else TensorProto.DOUBLE, ["N"]
        )

    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "woe_spark",
            [column(one.name, inputs.is_text(one.bins)) for one in raw_inputs(rules.features)],
            [column(name, rules.type_of(name) is str) for name in rules.outputs],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", _OPERATOR_SET)],
        ir_version=_FILE_VERSION,
        producer_name="woe_spark",
        doc_string="\n".join(
            inputs.heading(rules, model_hash, lambda b: inputs.input_type(b, _TYPES), _NOTES)
        ),
    )
    helper.set_model_props(model, {"model_hash": model_hash})
    return model.SerializeToString()


class _Graph:
    """Each method adds nodes and returns the name of their result."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, operator: str, *arguments: str, results: int = 1, **attributes: Any) -> str:
        names = [f"woe_spark_{operator}_{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(operator, arguments, names, **attributes))
        return names[0]

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        name = f"woe_spark_constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def pick(self, values: Sequence[Any], index: str, dtype: Any = np.int64) -> str:
        return self.node("Gather", self.constant(values, dtype), index)

    def leaf(self, part: Any) -> str:
        if isinstance(part, Input):
            return part.name
        return self.constant(math.nan if part.value is None else part.value, np.float64)

    def call(self, function: str, *arguments: str) -> str:
        """One function of a derived column."""
        if function in _OPERATORS:
            return self.node(_OPERATORS[function], *arguments)
        if function in ("/", "ln"):
            is_zero = self.node("Equal", arguments[-1], self.constant(0, np.float64))
            found = self.node("Div" if function == "/" else "Log", *arguments)
            return self.node("Where", is_zero, self.constant(math.nan, np.float64), found)
        found, *others = arguments
        if function == "nullif":
            return self.node(
                "Where", self.node("Equal", *arguments), self.constant(math.nan, np.float64), found
            )
        for other in others:
            gives_way = self.node("IsNaN", found)
            if function != "coalesce":
                is_beaten = self.node("Less" if function == "least" else "Greater", other, found)
                gives_way = self.node("Or", gives_way, is_beaten)
            found = self.node("Where", gives_way, other, found)
        return found

    def bin(self, value: str, bins: Bins) -> str:
        if not inputs.is_text(bins):
            return self._bin_of_number(value, bins)
        # ONNX has no operator that trims a text alike in every runtime, so the patterns allow for blanks.
        blanks = f"[{_literally(BLANKS)}]*" if inputs.is_trimmed(bins) else ""

        def matches(pattern: str) -> str:
            return self.node("RegexFullMatch", value, pattern=f"{blanks}(?:{pattern}){blanks}")

        by_bin = defaultdict(list)
        for text, index in (inputs.levels_of(bins).texts | {"": bins.missing}).items():
            if text == bins.reading.trim(text):
                by_bin[index].append(_literally(text))
        if bins.type == "text":
            found = self.constant(bins.other)
        else:
            is_number = matches(inputs.PLAIN_NUMBER)
            digits = self.node("Where", is_number, value, self.constant("0", object))
            number = self.node("Cast", digits, to=TensorProto.DOUBLE)
            found = self.node("Where", is_number, self._bin_of_number(number, bins), self.constant(len(bins)))
        for index, texts in by_bin.items():
            for start in range(0, len(texts), _LEVELS_PER_PATTERN):
                is_listed = matches("|".join(texts[start : start + _LEVELS_PER_PATTERN]))
                found = self.node("Where", is_listed, self.constant(index), found)
        if bins.type == "text":
            return found
        # Any other text is beyond the last bin, which fails the run with this node's name.
        problem = f"Column {inputs.quote(value)} must be {inputs.input_type(bins, _TYPES)}"
        return self.node("Gather", self.constant(range(len(bins))), found, name=problem)

    def add_outputs(self, rules: Rules, bins: Sequence[str]) -> None:
        @cache
        def entry(term: Term) -> str:
            if term.is_single:
                return bins[term.axes[0].feature]
            axes = zip(term.axes, term.offsets, strict=True)
            return self._sum([self.pick(offsets, bins[axis.feature]) for axis, offsets in axes])

        def look_up(lookup: Lookup) -> str:
            return self.pick(lookup.values, entry(lookup.term), object if lookup.type is str else np.float64)

        numbers = self._wording_numbers(rules, look_up) if rules.ranks else ""
        for name, output in rules.outputs.items():
            if isinstance(output, Lookup):
                result = look_up(output)
            elif isinstance(output, Total):
                result = self._total(output, list(map(look_up, output.parts)))
            elif isinstance(output, Banding):
                result = self.pick(
                    output.values, self._passed(output.total, output.cuts, "GreaterOrEqual"), object
                )
            else:
                assert isinstance(output, NthReason)
                key = self.node("Gather", numbers, self.constant(output.rank), axis=1)
                result = self.pick([text or "" for text in output.values], key, object)
            self.nodes.append(helper.make_node("Identity", [result], [name]))

    def _wording_numbers(self, rules: Rules, look_up: Callable[[Lookup], str]) -> str:
        """A column for each rank."""
        ranking = rules.ranking
        keys = list(map(look_up, ranking.keys))
        for reason in ranking.shared:
            lead = self.node("Max", *map(look_up, reason.leads))
            keys.append(self._sum([*map(look_up, reason.sizes), lead]))
        table = self.node("Cast", self.node("Concat", *map(self._column, keys), axis=1), to=TensorProto.INT64)
        # Zeros are added, as there may be fewer terms than ranks.
        table = self.node("Pad", table, self.constant([0, 0, 0, rules.ranks]))
        largest = self.node("TopK", table, self.constant([rules.ranks]), results=2, axis=1)
        return self.node("Mod", largest, self.constant(ranking.modulus))

    def _bin_of_number(self, value: str, bins: Bins) -> str:
        cuts, between = inputs.ranges_of(bins)
        found = self.pick(
            between, self._passed(value, cuts, "GreaterOrEqual" if bins.closed == "left" else "Greater")
        )
        if listed := inputs.levels_of(bins).numbers:
            ordered = sorted(listed)
            # The last listed number that the value has reached is the only one that it can equal.
            nearest = self._passed(value, ordered, "GreaterOrEqual")
            is_listed = self.node("Equal", value, self.pick([math.nan, *ordered], nearest, np.float64))
            found = self.node("Where", is_listed, self.pick([0, *map(listed.get, ordered)], nearest), found)
        return self.node("Where", self.node("IsNaN", value), self.constant(bins.missing), found)

    def _passed(self, value: str, cuts: Sequence[float], comparison: str) -> str:
        """How many cuts each value has passed. No value passes NaN, which stands in where there are none."""
        passed = self.node(comparison, self._column(value), self.constant(cuts or [math.nan], np.float64))
        counts = self.node("Cast", passed, to=TensorProto.INT64)
        return self.node("ReduceSum", counts, self.constant([1]), keepdims=0)

    def _total(self, total: Total, parts: list[str]) -> str:
        summed = self._sum([self.constant(total.start, np.float64), *parts])
        if total.link == "identity":
            return summed
        # Sigmoid is only as precise as a 4-byte float.
        one = self.constant(1, np.float64)
        return self.node("Div", one, self.node("Add", one, self.node("Exp", self.node("Neg", summed))))

    def _sum(self, parts: Sequence[str]) -> str:
        return reduce(lambda left, right: self.node("Add", left, right), parts)

    def _column(self, value: str) -> str:
        return self.node("Unsqueeze", value, self.constant([1]))


def _literally(text: str) -> str:
    """The pattern for just this text, in a form that RE2 and Python read alike."""
    return re.sub(r"(?![A-Za-z0-9])[\x00-\x7f]", lambda found: f"\\x{ord(found[0]):02x}", text)
