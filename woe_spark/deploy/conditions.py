"""Restates rules for the formats that have only doubles and arithmetic: PMML, ONNX and SAS.

A feature such as `CASE WHEN accounts < 3 THEN 'thin' END` depends only on which side of some constants each
column is. So its columns are binned at those constants, and its terms become tables over those bins.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import Bins
from woe_spark.binning.derived import InputBins, derivations
from woe_spark.errors import SettingsError
from woe_spark.scans.batch import Batch
from woe_spark.scans.feature_types import TIME_TYPES, number_text
from woe_spark.scorecard.terms import Axis
from woe_spark.values.expressions import Call, Derivation, Expression, Input, IsIn

from . import inputs
from .rules import Lookup, Rules

_ORDERINGS = ("<", "<=", ">", ">=")
_MAX_COMBINATIONS = 100_000


def arithmetic_rules(rules: Rules, functions: Collection[str], target: str) -> Rules:
    """Returns rules with the same answers that derive only by these functions. Refuses all other rules."""
    inputs.require_listed_levels(rules, target)
    inputs.require_no_failing_bin(rules, target)
    for position, feature in enumerate(rules.features):
        derivation = feature.bins.reading.derivation
        if derivation and (tested := _tested_bins(derivation)):
            rules = _replaced(rules, position, derivation, tested)
    for name, derivation in derivations(rules.features).items():
        for part in derivation.expression.walk():
            is_coded = isinstance(part, Input) and bool(InputBins.of(part).bins.matched)
            is_unknown = isinstance(part, Call) and part.function not in functions
            if part.feature_type != "number" or is_unknown or is_coded:
                raise SettingsError(
                    f"{name!r} is derived as {derivation.sql}, which {target} cannot express. It takes only "
                    "arithmetic on numbers that have no codes for missing. Export to SQL or Python instead."
                )
    long = (feature.name for feature in rules.features if inputs.is_long(feature.bins))
    inputs.refuse(long, f"has whole numbers too long for {target} to tell apart. Fit it as text.")
    return rules


def _tested_bins(derivation: Derivation) -> dict[str, Bins]:
    """Returns for each input the bins within which the result cannot change, or nothing if there are none."""
    constants: dict[Input, set[Any]] = defaultdict(set)
    for part in derivation.expression.walk():
        for column in (one for one in part.parts if isinstance(one, Input)):
            found = _constants(part, column)
            if found is None or column.words or column.reading.derivation:
                return {}
            constants[column].update(value for value in found if value is not None)
    tested = {}
    for column, values in constants.items():
        bins = InputBins.of(column).bins
        if bins.type == "text":
            bins = replace(bins, groups=tuple((value,) for value in sorted(values)))
        elif bins.type == "number":
            special = tuple((None, (number_text(value, "number"),)) for value in sorted(values))
            bins = replace(bins, cuts=tuple(sorted(values)), special=special)
        tested[column.name] = bins
    return tested if math.prod(map(len, tested.values())) <= _MAX_COMBINATIONS else {}


def _constants(test: Expression, column: Input) -> list[Any] | None:
    """Returns what a column is compared with, or None if more is done with it than that."""
    kind = column.feature_type
    if kind in TIME_TYPES:
        return None
    if isinstance(test, IsIn):
        return list(test.among)
    function = test.function if isinstance(test, Call) else ""
    if kind == "boolean" or function == "is null":
        return []
    others = [one for one in test.parts if one != column]
    is_comparison = function == "=" or (function in _ORDERINGS and kind == "number")
    if not is_comparison or any(one.columns for one in others):
        return None
    return [one.values(Batch(1, lambda _: pa.nulls(1)))[0].as_py() for one in others]


def _one_of_each(bins: Bins) -> pa.Array:
    """Returns a value in each bin. It is null for a bin that no value reaches."""
    values: list[Any] = [True, False]
    if bins.type == "text":
        values = [*bins.listed, "".join(bins.listed) + " and more"]
    elif bins.type == "number":
        points = bins.cuts or (0.0,)
        values = [math.nextafter(point, way) for point in points for way in (-math.inf, point, math.inf)]
    by_bin = dict(zip(bins.assign(pa.array(values)).tolist(), values, strict=True))
    return pa.array(map(by_bin.get, range(len(bins))), pa.array(values).type)


def _replaced(rules: Rules, position: int, derivation: Derivation, tested: dict[str, Bins]) -> Rules:
    """Puts the first tested column in the place of the derived feature, and the others at the end."""
    shape = tuple(map(len, tested.values()))
    picks = np.indices(shape).reshape(len(shape), -1)
    rows = {name: _one_of_each(tested[name]).take(own) for name, own in zip(tested, picks, strict=True)}
    values = derivation.values(Batch(picks.shape[1], rows.__getitem__))
    results = rules.features[position].bins.assign(values).reshape(shape)

    features = list(rules.features)
    features[position], *others = (InputBins(name, bins) for name, bins in tested.items())
    by_inputs = []
    for side, place in enumerate([position, *range(len(features), len(features) + len(others))]):
        # Bins that give the same results share a row of the tables, which keeps those small.
        results, groups = np.unique(results, axis=side, return_inverse=True)
        by_inputs.append(Axis(place, tuple(groups.ravel().tolist())))

    def moved(lookup: Lookup) -> Lookup:
        table = np.array(lookup.values, object).reshape(lookup.term.shape)
        axes: list[Axis] = []
        for axis in lookup.term.axes:
            if axis.feature == position:
                table = table.take(np.take(axis.groups, results), axis=len(axes))
                axes += by_inputs
            else:
                axes.append(axis)
        return replace(lookup, term=replace(lookup.term, axes=tuple(axes)), values=tuple(table.ravel()))

    return replace(rules.with_lookups(moved), features=(*features, *others))
