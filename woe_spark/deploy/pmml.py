"""The rules as PMML 4.4: a Scorecard for a card, and only transformations for a model."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from woe_spark.binning.bins import Binned, Bins
from woe_spark.binning.derived import derivations, raw_inputs
from woe_spark.scorecard.terms import Term
from woe_spark.values.expressions import Input

from . import inputs
from .conditions import arithmetic_rules
from .rules import Banding, Lookup, Ranking, Rules, Total, Value, ValueType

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
DATA_TYPES: dict[ValueType, dict[str, Any]] = {
    int: {"dataType": "integer", "optype": "continuous"},
    float: {"dataType": "double", "optype": "continuous"},
    str: {"dataType": "string", "optype": "categorical"},
}
# PyPMML loses part of a constant that has a square bracket, and skips a replacement by empty text.
_BETWEEN_BLANKS = r"(?s)^(?: |\t|\r|\n)*(.*?)(?: |\t|\r|\n)*\z"
_LABEL_LENGTH = 60
# The functions of a derived column. Some have a value only if their last argument passes a test against 0.
_FUNCTIONS = ("+", "-", "*", "abs", "negative")
_GUARDED = {
    "/": ("/", "notEqual"),
    "ln": ("ln", "greaterThan"),
    "log10": ("log10", "greaterThan"),
    "sqrt": ("sqrt", "greaterOrEqual"),
}
_CHOICES = {"coalesce": "", "least": "min", "greatest": "max"}


def to_pmml(rules: Rules, model_hash: str) -> str:
    """The PMML document."""
    rules = arithmetic_rules(rules, (*_FUNCTIONS, *_GUARDED, *_CHOICES, "nullif", "nan as null"), "PMML")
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
        tag("DataDictionary", *map(data_field, raw_inputs(rules.features))),
        _Model(rules).element(),
        xmlns="http://www.dmg.org/PMML-4_4",
        version="4.4",
    )
    ElementTree.indent(document)
    # A parser would turn a bare carriage return into a line feed.
    text = ElementTree.tostring(document, "unicode").replace("\r", "&#13;")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


class _Model:
    """Builds the model element, and gathers the derived fields that its outputs need."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._derived: list[Element] = []
        for name, derivation in derivations(rules.features).items():
            self._derive(name, float, derivation.expression.written(_leaf, self._call))
        self._titles = _titles(rules.features)
        for feature, title in zip(rules.features, self._titles, strict=True):
            self._derived += bin_fields(feature, title)
        self._entry_fields: dict[Term, tuple[str, list[str]]] = {}
        sums = (one for one in rules.outputs.values() if isinstance(one, Total) and one.link == "identity")
        self._score = next(sums, None)
        self._reasons = _native_reasons(rules, self._score) if self._score and rules.ranks else None

    def element(self) -> Element:
        rules = self._rules
        score = self._score
        numbers = self._wording_numbers() if rules.ranks else []
        output = tag("Output", *(self._output_field(name, numbers) for name in rules.outputs))
        characteristics = [
            self._characteristic(*numbered) for numbered in enumerate(score.parts if score else ())
        ]
        columns = raw_inputs(rules.features)
        schema = tag("MiningSchema", *(tag("MiningField", name=column.name) for column in columns))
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

    def _entries(self, term: Term) -> tuple[str, list[str]]:
        """The field that holds a row's entry, and its value for each entry."""
        positions = [axis.feature for axis in term.axes]
        names = [bin_names(self._rules.features[at], self._titles[at]) for at in positions]
        if term.is_single:
            return names[0]
        if term not in self._entry_fields:
            name = f"cell({term.name})"
            offsets = [mapped(*bins, own, int) for bins, own in zip(names, term.offsets, strict=True)]
            self._derived.append(derived(name, int, self._sum(name, offsets, int)))
            self._entry_fields[term] = name, [str(entry) for entry in range(term.size)]
        return self._entry_fields[term]

    def _look_up(self, lookup: Lookup) -> Element:
        return mapped(*self._entries(lookup.term), lookup.values, lookup.type)

    def _characteristic(self, position: int, points: Lookup) -> Element:
        name, entries = self._entries(points.term)
        codes: Sequence[Any] = self._reasons.codes[position] if self._reasons else [None] * len(entries)
        attributes = (
            tag(
                "Attribute",
                tag("SimplePredicate", field=name, operator="equal", value=entry),
                partialScore=value,
                reasonCode=code,
            )
            for entry, value, code in zip(entries, points.values, codes, strict=True)
        )
        baseline = self._reasons.baselines[position] if self._reasons else None
        return tag("Characteristic", *attributes, name=points.term.name, baselineScore=baseline)

    def _derive(self, name: str, kind: ValueType, expression: Element) -> Element:
        self._derived.append(derived(name, kind, expression))
        return field(name)

    def _call(self, function: str, *arguments: Element) -> Element:
        """One function of a derived column, as a field of its own. Functions refuse a missing value."""
        first, *others = arguments
        if function == "nan as null":
            return first
        if function == "nullif":
            kept = apply(
                "if", apply("isNotMissing", first), apply("if", apply("notEqual", *arguments), first)
            )
            return self._step(apply("if", apply("isMissing", *others), first, kept))
        if function in _CHOICES:
            for other in others:
                both = apply("if", apply("isMissing", other), first, apply(_CHOICES[function], first, other))
                kept = first if function == "coalesce" else both
                first = self._step(apply("if", apply("isMissing", first), other, kept))
            return first
        if function in _GUARDED:
            name, test = _GUARDED[function]
            value = apply("if", apply(test, arguments[-1], constant(0.0)), apply(name, *arguments))
        elif function == "negative":
            value = apply("*", constant(-1.0), first)
        else:
            value = apply(function, *arguments)
        for argument in arguments:
            value = apply("if", apply("isNotMissing", argument), value)
        return self._step(value)

    def _step(self, value: Element) -> Element:
        return self._derive(f"step({len(self._derived) + 1})", float, value)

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
        output = self._rules.outputs[name]
        kind = DATA_TYPES[self._rules.type_of(name)]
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


def _leaf(part: Any) -> Element:
    if isinstance(part, Input):
        return field(part.name)
    return tag("Constant", dataType="double", missing="true") if part.value is None else constant(part.value)


def _band(banding: Banding) -> Element:
    if not banding.cuts:
        return constant(banding.values[0])
    edges = pairwise([-math.inf, *banding.cuts, math.inf])
    bands = (
        tag("DiscretizeBin", interval(lower, upper, True, False), binValue=label)
        for (lower, upper), label in zip(edges, banding.values, strict=True)
        if lower < upper
    )
    return tag("Discretize", *bands, field=banding.total, dataType="string")


class _NativeReasons(NamedTuple):
    """A card's reasons in a Scorecard's own terms.

    An engine ranks each term's baseline less its points, summed by code, and keeps ties in file order.
    """

    baselines: list[float]
    # For each term, the code of each entry.
    codes: list[list[str]]


def _native_reasons(rules: Rules, score: Total) -> _NativeReasons | None:
    """None where an engine would rank otherwise, as when terms share a code or a costly bin has no reason."""
    ranking = rules.ranking
    if ranking.shared or ranking.fallbacks:
        return None
    if [keys.term for keys in ranking.keys] != [points.term for points in score.parts]:
        return None
    code_of_key = {key: one.code or one.text for key, one in enumerate(ranking.wordings, 1)}
    baselines = []
    codes = []
    ranked = []
    owners = set()
    for position, (part, keys) in enumerate(zip(score.parts, ranking.keys, strict=True)):
        pairs = zip(keys.values, part.values, strict=True)
        entries = [(int(key or 0), float(points or 0)) for key, points in pairs]
        baseline = _baseline(entries, ranking)
        if any((baseline >= points) != bool(key) for key, points in entries):
            return None
        worst, _ = max(entries)
        baselines.append(baseline)
        codes.append([code_of_key.get(key or worst, part.term.name) for key, _ in entries])
        ranked += [(key, baseline - points, -position) for key, points in entries if key]
        owners |= {(code_of_key[key], position, ranking.wordings[key - 1]) for key, _ in entries if key}
    same_order = all(lower[1:] <= higher[1:] for lower, higher in pairwise(sorted(ranked)))
    terms_of_codes = {(code, position) for position, own in enumerate(codes) for code in own}
    one_term_a_code = len(terms_of_codes) == len(dict(terms_of_codes))
    one_wording_a_code = len(owners) == len(set(code_of_key.values()))
    if same_order and one_term_a_code and one_wording_a_code:
        return _NativeReasons(baselines, codes)
    return None


def _baseline(entries: Sequence[tuple[int, float]], ranking: Ranking) -> float:
    """The points that a term's shortfalls are measured from, given each entry's reason key and points."""
    worst, points = max(entries)
    if not worst:
        return min(points for _, points in entries) - 1
    # Engines give a shortfall of 0 as a reason, so every baseline is a little lower than the card's.
    margin = min([1, *ranking.shortfalls]) / 2
    return points + ranking.shortfalls[worst - 1] - margin


def tag(tag_name: str, /, *children: Element, text: str | None = None, **attributes: Any) -> Element:
    element = Element(tag_name, {key: str(value) for key, value in attributes.items() if value is not None})
    element.extend(children)
    element.text = text
    return element


def apply(function: str, *arguments: Element) -> Element:
    return tag("Apply", *arguments, function=function)


def field(name: str) -> Element:
    return tag("FieldRef", field=name)


def constant(value: int | float | str) -> Element:
    return tag("Constant", text=str(value), dataType=DATA_TYPES[type(value)]["dataType"])


def derived(name: str, kind: ValueType, expression: Element) -> Element:
    return tag("DerivedField", expression, name=name, **DATA_TYPES[kind])


def mapped(
    name: str, keys: Sequence[str], values: Sequence[Value], kind: ValueType, **otherwise: str
) -> Element:
    """The value listed for a field's value. One listed as None is missing."""
    rows = (
        tag("row", tag("input", text=key), tag("output", text=str(value)))
        for key, value in zip(keys, values, strict=True)
        if value is not None
    )
    pair = tag("FieldColumnPair", field=name, column="input")
    table = tag("InlineTable", *rows)
    return tag(
        "MapValues", pair, table, outputColumn="output", dataType=DATA_TYPES[kind]["dataType"], **otherwise
    )


def interval(lower: float, upper: float, with_lower: bool, with_upper: bool) -> Element:
    closure = ("closed" if with_lower else "open") + ("Closed" if with_upper else "Open")
    left, right = (None if math.isinf(end) else end for end in (lower, upper))
    return tag("Interval", closure=closure, leftMargin=left, rightMargin=right)


def data_field(feature: Binned) -> Element:
    bins = feature.bins
    if bins.type in ("boolean", "date"):
        optype = "ordinal" if bins.type == "date" else "categorical"
        return tag("DataField", name=feature.name, dataType=bins.type, optype=optype)
    if inputs.is_text(bins):
        return tag("DataField", name=feature.name, **DATA_TYPES[str])
    return tag(
        "DataField", tag("Value", value="NaN", property="missing"), name=feature.name, **DATA_TYPES[float]
    )


def _titles(features: Sequence[Binned]) -> list[str]:
    """What each feature's fields are named after. A column that a condition tests may be binned twice."""
    names = [feature.name for feature in features]
    return [name if names.index(name) == at else f"{name}, {at + 1}" for at, name in enumerate(names)]


def bin_names(feature: Binned, title: str) -> tuple[str, list[str]]:
    """The field that holds a row's bin, and its value for each bin."""
    labels = (" ".join(one.label.split())[:_LABEL_LENGTH].rstrip() for one in feature.bins.bins)
    return f"bin({title})", [f"{index + 1}: {label}" for index, label in enumerate(labels)]


def bin_fields(feature: Binned, title: str) -> Iterator[Element]:
    bins = feature.bins
    source = feature.name
    name, labels = bin_names(feature, title)
    levels = inputs.levels_of(bins)
    missing = labels[bins.missing]
    if inputs.is_trimmed(bins):
        trimmed = _unless_missing("replace", source, constant(_BETWEEN_BLANKS), constant("$1"))
        source = f"trimmed({title})"
        yield derived(source, str, trimmed)

    def by_level(listed: dict[str, int], **otherwise: str) -> Element:
        return mapped(
            source, list(listed), [labels[i] for i in listed.values()], str, mapMissingTo=missing, **otherwise
        )

    if bins.type in ("text", "boolean"):
        truths = {"true" if truth else "false": index for truth, index in levels.numbers.items()}
        yield derived(name, str, by_level(levels.texts | truths, defaultValue=labels[bins.other]))
        return
    number = source
    if bins.words or bins.type == "date":
        days = _unless_missing("dateDaysSinceYear", source, constant(1970))
        number = f"number({title})"
        yield derived(number, float, field(source) if bins.words else days)
    ranges = (tag("DiscretizeBin", one, binValue=labels[index]) for one, index in _intervals(bins))
    # Among words, a number is missing only where an engine could not read the text. That gets no bin.
    gap = None if bins.words else missing
    found = tag("Discretize", *ranges, field=number, mapMissingTo=gap, dataType="string")
    if bins.words:
        found = apply("if", apply("isMissing", by_level(levels.texts)), found, by_level(levels.texts))
    if bins.type == "date":
        # PyPMML takes every date for missing. An engine that does so to a known date gives no bin.
        found = apply("if", apply("isNotMissing", tag("Constant", text="1970-01-01", dataType="date")), found)
    yield derived(name, str, found)


def _unless_missing(function: str, source: str, *arguments: Element) -> Element:
    """Functions refuse a missing value, which an `if` with no other branch passes on."""
    return apply("if", apply("isNotMissing", field(source)), apply(function, field(source), *arguments))


class _Piece(NamedTuple):
    lower: float
    upper: float
    with_lower: bool
    with_upper: bool
    bin: int


def _intervals(bins: Bins) -> Iterator[tuple[Element, int]]:
    """The whole number line in pieces that do not overlap, as PMML asks, each with its bin."""
    cuts, between = inputs.ranges_of(bins)
    listed = inputs.levels_of(bins).numbers

    def bin_of(number: float) -> int:
        passed = np.searchsorted(cuts, number, "right" if bins.closed == "left" else "left")
        return listed.get(number, between[passed])

    # PMML has no way to write infinity, but beyond the largest double there is nothing else.
    largest = float(np.finfo(np.float64).max)
    points = sorted({min(max(float(point), -largest), largest) for point in (*cuts, *listed)} or {0.0})
    pieces: list[_Piece] = []
    for lower, upper in pairwise([-math.inf, *points, math.inf]):
        inside = math.nextafter(upper, -math.inf) if lower == -math.inf else math.nextafter(lower, math.inf)
        between_points = _Piece(lower, upper, False, False, bin_of(inside))
        on_point = _Piece(upper, upper, True, True, bin_of(upper))
        for piece in (between_points, on_point):
            # JPMML refuses an interval without an end, so the whole line stays in two pieces.
            is_whole_line = len(pieces) == 1 and piece.upper == math.inf
            if pieces and pieces[-1].bin == piece.bin and not is_whole_line:
                pieces[-1] = pieces[-1]._replace(upper=piece.upper, with_upper=piece.with_upper)
            else:
                pieces.append(piece)
    return ((interval(one.lower, one.upper, one.with_lower, one.with_upper), one.bin) for one in pieces)
