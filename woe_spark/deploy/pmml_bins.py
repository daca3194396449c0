"""A feature's bins as PMML fields, and the small elements that the document is made of."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from woe_spark.binning.bins import Bins

from . import inputs
from .rules import Binned, Value, ValueType

DATA_TYPES: dict[ValueType, dict[str, Any]] = {
    int: {"dataType": "integer", "optype": "continuous"},
    float: {"dataType": "double", "optype": "continuous"},
    str: {"dataType": "string", "optype": "categorical"},
}
# PyPMML loses part of a constant that has a square bracket, and skips a replacement by empty text.
_BETWEEN_BLANKS = r"(?s)^(?: |\t|\r|\n)*(.*?)(?: |\t|\r|\n)*\z"
_LABEL_LENGTH = 60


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
    pair, table = tag("FieldColumnPair", field=name, column="input"), tag("InlineTable", *rows)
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


def bin_names(feature: Binned) -> tuple[str, list[str]]:
    """The field that holds a row's bin, and its value for each bin."""
    labels = (" ".join(one.label.split())[:_LABEL_LENGTH].rstrip() for one in feature.bins.bins)
    return f"bin({feature.name})", [f"{index + 1}: {label}" for index, label in enumerate(labels)]


def bin_fields(feature: Binned) -> Iterator[Element]:
    bins, source, (name, labels) = feature.bins, feature.name, bin_names(feature)
    levels, missing = inputs.levels_of(bins), labels[bins.missing]
    if inputs.is_trimmed(bins):
        trimmed = _unless_missing("replace", source, constant(_BETWEEN_BLANKS), constant("$1"))
        yield derived(source := f"trimmed({feature.name})", str, trimmed)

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
        yield derived(number := f"number({feature.name})", float, field(source) if bins.words else days)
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


def _intervals(bins: Bins) -> Iterator[tuple[Element, int]]:
    """The whole number line in pieces that do not overlap, as PMML asks, each with its bin."""
    (cuts, between), listed = inputs.ranges_of(bins), inputs.levels_of(bins).numbers

    def bin_of(number: float) -> int:
        passed = np.searchsorted(cuts, number, "right" if bins.closed == "left" else "left")
        return listed.get(number, between[passed])

    # PMML has no way to write infinity, but beyond the largest double there is nothing else.
    largest = float(np.finfo(np.float64).max)
    points = sorted({min(max(float(point), -largest), largest) for point in (*cuts, *listed)} or {0.0})
    # Each piece is (lower, upper, whether it holds the lower, whether the upper, bin).
    pieces: list[tuple[float, float, bool, bool, int]] = []
    for lower, upper in pairwise([-math.inf, *points, math.inf]):
        inside = math.nextafter(upper, -math.inf) if lower == -math.inf else math.nextafter(lower, math.inf)
        for piece in (
            (lower, upper, False, False, bin_of(inside)),
            (upper, upper, True, True, bin_of(upper)),
        ):
            if pieces and pieces[-1][4] == piece[4]:
                pieces[-1] = (pieces[-1][0], piece[1], pieces[-1][2], piece[3], piece[4])
            else:
                pieces.append(piece)
    return ((interval(*piece[:4]), piece[4]) for piece in pieces)
