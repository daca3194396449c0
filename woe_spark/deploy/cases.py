"""Rows that put an implementation of the rules to the test: on and beside every cut, and in every bin."""

import datetime as dt
import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import Binned, Bins
from woe_spark.scans.arrays import Flags, Integers
from woe_spark.scans.feature_types import MICROS_PER_DAY, number_text

from . import inputs
from .apply import outputs_of_bins
from .columns import require_free
from .rules import Banding, Rules

NUMBER = "case_number"
PURPOSE = "case_purpose"
EXPECTED = "expected_"
MODEL_HASH = "model_hash"
_MIXED_ROWS = 200
_SEARCHED_ROWS = 50_000
_EPOCH = dt.datetime(1970, 1, 1)
_ARROW_TYPES = {"boolean": pa.bool_(), "date": pa.date32(), "timestamp": pa.timestamp("us")}


class Probes(NamedTuple):
    """The values that one feature is tried with, what each tests, and its bin."""

    values: pa.Array
    purposes: list[str]
    bins: Integers


def cases_table(rules: Rules, model_hash: str) -> pa.Table:
    """Each row's number and purpose, its features, and the expected answers."""
    inputs.require_listed_levels(rules, "a table of cases")
    probes = [_probes(feature, rules.failing_bins(i)) for i, feature in enumerate(rules.features)]

    def answers(picks: Integers) -> dict[str, pa.Array]:
        return outputs_of_bins(rules, [one.bins[own] for one, own in zip(probes, picks.T, strict=True)])

    purposes, rows = zip(*_single_and_paired(rules, probes), *_mixed(rules, probes, answers), strict=True)
    picks = np.array(rows)
    described = {NUMBER: pa.array(range(1, len(rows) + 1)), PURPOSE: pa.array(purposes)}
    values = {
        f.name: one.values.take(own) for f, one, own in zip(rules.features, probes, picks.T, strict=True)
    }
    expected = {EXPECTED + name: column for name, column in answers(picks).items()}
    require_free([*described, *expected, MODEL_HASH], values, "Rename the feature.")
    return pa.table(described | values | expected | {MODEL_HASH: pa.repeat(model_hash, len(rows))})


def _single_and_paired(rules: Rules, probes: Sequence[Probes]) -> Iterator[tuple[str, Integers]]:
    """One feature at a time, or a pair, while the others stay at their first probe."""

    def row(chosen: dict[int, int]) -> Integers:
        return np.array([chosen.get(position, 0) for position in range(len(probes))])

    for position, (feature, own) in enumerate(zip(rules.features, probes, strict=True)):
        for pick, purpose in enumerate(own.purposes):
            yield f"Feature {feature.name}: {purpose}", row({position: pick})
    for term in dict.fromkeys(lookup.term for lookup in rules.lookups if len(lookup.term.axes) > 1):
        positions = [axis.feature for axis in term.axes]
        firsts = (np.unique(probes[position].bins, return_index=True)[1] for position in positions)
        for picks in product(*firsts):
            yield f"Pair {term.name}", row(dict(zip(positions, picks, strict=True)))


def _mixed(
    rules: Rules, probes: Sequence[Probes], answers: Callable[[Integers], dict[str, pa.Array]]
) -> Iterator[tuple[str, Integers]]:
    """Rows in any bins, which try the order of reasons, and those found nearest to each cut of a total."""
    bandings = {name: one for name, one in rules.outputs.items() if isinstance(one, Banding)}
    rng = np.random.default_rng(0)
    count = _SEARCHED_ROWS if bandings else _MIXED_ROWS
    firsts = [np.unique(one.bins, return_index=True)[1] for one in probes]
    picks = np.column_stack([rng.choice(first, count) for first in firsts])
    yield from (("Mixed bins", row) for row in picks[:_MIXED_ROWS])
    found = answers(picks) if bandings else {}
    for name, banding in bandings.items():
        totals = found[banding.total].to_numpy()
        order = np.argsort(totals, kind="stable")
        for cut in banding.cuts:
            above = int(np.searchsorted(totals[order], cut))
            yield from (
                (f"Near the cut {cut:g} of {name}", picks[i]) for i in order[max(above - 1, 0) : above + 1]
            )


def _probes(feature: Binned, failing: Flags) -> Probes:
    bins = feature.bins
    tried = dict(_text_probes(bins) if bins.type == "text" else _number_probes(bins))
    if bins.words:
        tried = {_as_text(number, bins): why for number, why in tried.items()}
        tried |= dict.fromkeys(bins.words, "a special word")
    tried[None] = "missing"
    whole = bins.cuts is None and all(isinstance(value, int | None) for value in tried)
    numbers = pa.int64() if whole and all(abs(value or 0) < 2**63 for value in tried) else pa.float64()
    kind = pa.string() if inputs.is_text(bins) else _ARROW_TYPES.get(bins.type, numbers)
    if bins.reading.zoned and pa.types.is_timestamp(kind):
        kind = pa.timestamp("us", "UTC")
    values = pa.array([float(v) if kind == pa.float64() and v is not None else v for v in tried], kind)
    found = bins.assign(values, feature.name)
    kept = np.flatnonzero(~failing[found])
    purposes = list(tried.values())
    return Probes(values.take(kept), [purposes[i] for i in kept], found[kept])


def _as_text(number: float, bins: Bins) -> str:
    """Under a decimal comma a point could mark thousands, and few engines read a comma, so 1.5 is 15e-1."""
    text = number_text(number, "number")
    if bins.reading.decimal != "," or "." not in text:
        return text
    sign, digits, exponent = Decimal(text).as_tuple()
    minus = "-" if sign else ""
    return f"{minus}{''.join(map(str, digits))}e{exponent}"


def _text_probes(bins: Bins) -> Iterator[tuple[Any, str]]:
    yield from ((level, "a level") for level in bins.listed)
    first = next((level for level in bins.listed if level.swapcase() != level), next(iter(bins.listed), "x"))
    unseen = {"not seen in training": "an unseen level", first.swapcase(): "a level in another case"}
    unseen |= {f"{first}x": "a level with more after it"}
    if inputs.is_trimmed(bins):
        unseen |= {f" {first} ": "a level with spaces around it"}
        unseen |= {word: "a word for missing" for word in bins.reading.missing if word == "NA"}
    yield from ((text, why) for text, why in unseen.items() if text not in bins.listed)


def _number_probes(bins: Bins) -> Iterator[tuple[Any, str]]:
    if bins.type == "boolean":
        yield from ((True, "true"), (False, "false"))
        return
    cuts = [cut for cut in inputs.ranges_of(bins)[0] if math.isfinite(cut)]
    listed = [number for number in inputs.levels_of(bins).numbers if math.isfinite(number)]
    if bins.cuts is None:
        yield from ((_typed(number, bins), "a level") for number in listed)
        yield _typed(min(listed, default=1) - 1, bins), "an unseen level"
        return
    # This comes first, and so is what the feature holds while the others are tried.
    yield _typed(math.floor(min(cuts, default=1)) - 1, bins), "below every cut"
    for what, points in (("the special value", listed), ("the cut", cuts)):
        for point in points:
            shown = f"{what} {number_text(point, bins.type)}"
            yield _typed(point, bins, -1), f"just below {shown}"
            yield _typed(point, bins, 1), f"just above {shown}"
            yield _typed(point, bins), f"on {shown}"


def _typed(number: float, bins: Bins, steps: int = 0) -> Any:
    """A point on the feature's scale, or its neighbour: the next double, day or second."""
    if bins.type == "number":
        if not steps:
            return number
        # Next to 0 are numbers so small that some engines refuse them.
        return math.nextafter(number, steps * math.inf) if number else steps * 1e-30
    if bins.type == "date":
        day = _EPOCH.toordinal() + math.floor(number) + steps
        return dt.date.fromordinal(min(max(day, 1), dt.date.max.toordinal()))
    since = dt.timedelta(seconds=steps, microseconds=round(number * MICROS_PER_DAY))
    return _EPOCH + min(max(since, dt.datetime.min - _EPOCH), dt.datetime.max.replace(microsecond=0) - _EPOCH)
