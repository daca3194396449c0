"""The rules as PMML 4.4: a Scorecard for a card, and only transformations for a model."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from . import inputs
from .pmml_bins import (
    DATA_TYPES,
    apply,
    bin_fields,
    bin_names,
    constant,
    data_field,
    derived,
    field,
    interval,
    mapped,
    tag,
)
from .pmml_reasons import PmmlReasons
from .rules import Banding, Lookup, Rules, Term, Total, ValueType

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# From version 24, Java refuses XML that is nested more than 100 deep.
_TERMS_PER_FIELD = 40
_TYPES = {
    "number": "double",
    "date": "date",
    "timestamp": "double, days since 1970-01-01 00:00 UTC",
    "boolean": "boolean",
    "text": "string",
}


def to_pmml(rules: Rules, model_hash: str) -> str:
    inputs.require_listed_levels(rules, "PMML")
    inputs.require_no_failing_bin(rules, "PMML")
    inputs.require_doubles(rules.features, "PMML")
    inputs.refuse(filter(_NOT_IN_XML.search, inputs.texts_in(rules)), "holds a character that XML cannot.")
    heading = inputs.heading(rules, model_hash, lambda bins: inputs.input_type(bins, _TYPES), ())
    document = tag(
        "PMML",
        tag(
            "Header",
            tag("Extension", name="model_hash", value=model_hash),
            tag("Application", name="woe_spark"),
            *(tag("Annotation", text=line) for line in heading),
        ),
        tag("DataDictionary", *map(data_field, rules.features)),
        _Model(rules).element(),
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    ElementTree.indent(document)
    # A parser would turn a bare carriage return into a line feed.
    text = ElementTree.tostring(document, "unicode").replace("\r", "&#13;")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


class _Model:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._derived = [one for feature in rules.features for one in bin_fields(feature)]
        self._cell_fields: dict[Term, tuple[str, list[str]]] = {}
        sums = (one for one in rules.outputs.values() if isinstance(one, Total) and one.link == "identity")
        self._score = next(sums, None)
        self._reasons = PmmlReasons.of(rules, self._score) if self._score and rules.ranks else None

    def element(self) -> Element:
        rules, score = self._rules, self._score
        numbers = self._wording_numbers() if rules.ranks else []
        output = tag("Output", *(self._output_field(name, numbers) for name in rules.outputs))
        characteristics = [
            self._characteristic(*numbered) for numbered in enumerate(score.parts if score else ())
        ]
        schema = tag("MiningSchema", *(tag("MiningField", name=feature.name) for feature in rules.features))
        common = (schema, output, tag("LocalTransformations", *self._derived))
        if score is None:
            # Few engines run a file that has no model, so the transformations get one that predicts nothing.
            return tag(
                "RegressionModel", *common, tag("RegressionTable", intercept=0), functionName="regression"
            )
        return tag(
            "Scorecard",
            *common,
            tag("Characteristics", *characteristics),
            functionName="regression",
            initialScore=score.start,
            useReasonCodes=str(bool(self._reasons)).lower(),
            reasonCodeAlgorithm="pointsBelow",
        )

    def _cells(self, term: Term) -> tuple[str, list[str]]:
        """The field that holds a row's cell, and its value for each cell."""
        features = [self._rules.features[axis.feature] for axis in term.axes]
        names = [bin_names(feature) for feature in features]
        if term.is_single:
            return names[0]
        if term not in self._cell_fields:
            name, groups = f"cell({term.name})", [range(max(axis.groups) + 1) for axis in term.axes]
            offsets = [mapped(*bins, own, int) for bins, own in zip(names, term.offsets, strict=True)]
            self._derived.append(derived(name, int, self._sum(name, offsets, int)))
            self._cell_fields[term] = name, [str(cell) for cell in range(math.prod(map(len, groups)))]
        return self._cell_fields[term]

    def _look_up(self, lookup: Lookup) -> Element:
        return mapped(*self._cells(lookup.term), lookup.values, lookup.type)

    def _characteristic(self, position: int, points: Lookup) -> Element:
        name, cells = self._cells(points.term)
        codes: Sequence[Any] = self._reasons.codes[position] if self._reasons else [None] * len(cells)
        attributes = (
            tag(
                "Attribute",
                tag("SimplePredicate", field=name, operator="equal", value=cell),
                partialScore=value,
                reasonCode=code,
            )
            for cell, value, code in zip(cells, points.values, codes, strict=True)
        )
        baseline = self._reasons.baselines[position] if self._reasons else None
        return tag("Characteristic", *attributes, name=points.term.name, baselineScore=baseline)

    def _derive(self, name: str, kind: ValueType, expression: Element) -> Element:
        self._derived.append(derived(name, kind, expression))
        return field(name)

    def _sum(self, name: str, parts: Sequence[Element], kind: ValueType) -> Element:
        """Two at a time, since `sum` need not add from left to right."""
        total = parts[0]
        for count, part in enumerate(parts[1:], 1):
            if count % _TERMS_PER_FIELD == 0:
                total = self._derive(f"first_{count}({name})", kind, total)
            total = apply("+", total, part)
        return total

    def _wording_numbers(self) -> list[str]:
        """The field for each rank."""
        ranking = self._rules.ranking
        zero = constant(ranking.type(0))
        keys = {f"key({one.term.name})": self._look_up(one) for one in ranking.keys}
        for number, reason in enumerate(ranking.shared, 1):
            name = f"shared_key({number})"
            lead = apply("max", *map(self._look_up, reason.leads))
            keys[name] = self._sum(name, [*map(self._look_up, reason.sizes), lead], float)
        left = [self._derive(name, ranking.type, key) for name, key in keys.items()]
        names = [f"wording({rank + 1})" for rank in range(self._rules.ranks)]
        for rank, name in enumerate(names, 1):
            largest = self._derive(f"largest_key({rank})", ranking.type, apply("max", *left, zero))
            self._derive(name, int, apply("modulo", largest, constant(ranking.type(ranking.modulus))))
            left = [apply("if", apply("lessThan", field(key), largest), field(key), zero) for key in keys]
        return names

    def _output_field(self, name: str, numbers: Sequence[str]) -> Element:
        output, kind = self._rules.outputs[name], DATA_TYPES[self._rules.type_of(name)]
        if output is self._score:
            return tag("OutputField", name=name, feature="predictedValue", **kind)
        if isinstance(output, Lookup):
            value = self._look_up(output)
        elif isinstance(output, Total):
            value = self._sum(name, [constant(float(output.start)), *map(self._look_up, output.parts)], float)
            if output.link == "logistic":
                odds = apply("exp", apply("*", constant(-1.0), value))
                value = apply("/", constant(1.0), apply("+", constant(1.0), odds))
        elif isinstance(output, Banding):
            value = _band(output)
        else:
            # Not by the Scorecard's own ranking, to which PyPMML adds the terms that lose nothing.
            value = mapped(
                numbers[output.rank], list(map(str, range(len(output.values)))), output.values, str
            )
        # PyPMML cannot load an output whose own expression maps a derived field.
        if not isinstance(output, Banding):
            value = self._derive(f"value({name})", self._rules.type_of(name), value)
        return tag("OutputField", value, name=name, feature="transformedValue", **kind)


def _band(banding: Banding) -> Element:
    edges = pairwise([-math.inf, *banding.cuts, math.inf])
    bands = (
        tag("DiscretizeBin", interval(lower, upper, True, False), binValue=label)
        for (lower, upper), label in zip(edges, banding.values, strict=True)
        if lower < upper
    )
    return tag("Discretize", *bands, field=banding.total, dataType="string")
