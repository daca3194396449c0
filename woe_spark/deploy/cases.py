"""Rows that put an implementation of the rules to the test: on and beside every cut, and in every bin."""

import datetime as dt
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.bins import Binned, Bins
from woe_spark.binning.derived import InputBins, derivations, raw_inputs, with_derived_values
from woe_spark.scans.batch import Flags, Integers
from woe_spark.scans.feature_types import MICROS_PER_DAY, days, number_text
from woe_spark.scorecard.terms import Term

from . import inputs
from .apply import find_bins, outputs_of_bins
from .columns import require_free
from .rules import Banding, Rules

NUMBER = "case_number"
PURPOSE = "case_purpose"
EXPECTED = "expected_"
MODEL_HASH = "model_hash"
_MIXED_ROWS = 200
_SEARCHED_ROWS = 50_000
_EPOCH = dt.datetime(1970, 1, 1)
_ENDS_OF_MONTHS = ("2024-03-31", "2024-02-29", "2023-02-28", "2023-11-30")
# A day, a month and a year.
_DAYS_IN = (1, 30.44, 365.25)
_ARROW_TYPES = {"boolean": pa.bool_(), "date": pa.date32(), "timestamp": pa.timestamp("us")}


class Probes(NamedTuple):
    """The values that one feature is tried with, what each tests, and its bin."""

    values: pa.Array
    purposes: list[str]
    bins: Integers

    @property
    def firsts(self) -> Integers:
        """The position of the first value in each bin."""
        return np.unique(self.bins, return_index=True)[1]


@dataclass(frozen=True)
class _Trials:
    """Makes rows out of probes. A row is the position of one probe for each of the table's columns."""

    rules: Rules
    probes: dict[str, Probes]

    def values(self, picks: Integers) -> dict[str, pa.Array]:
        return {
            name: one.values.take(own) for (name, one), own in zip(self.probes.items(), picks.T, strict=True)
        }

    def features(self, picks: Integers) -> dict[str, pa.Array]:
        return with_derived_values(self.rules.features, self.values(picks))

    def bins(self, picks: Integers) -> list[Integers]:
        return find_bins(self.rules.features, self.features(picks))

    def answers(self, picks: Integers) -> dict[str, pa.Array]:
        return outputs_of_bins(self.rules, self.bins(picks))

    def are_scored(self, picks: Integers) -> Flags:
        """Whether each row has an answer. A derived value may fall in a bin that fails the job."""
        failing = [self.rules.failing_bins(position)[bins] for position, bins in enumerate(self.bins(picks))]
        return ~np.logical_or.reduce(failing)

    def drawn(self, choices: Sequence[Integers], count: int) -> Integers:
        """Returns rows that have, in each column, any of its choices."""
        rng = np.random.default_rng(0)
        picks = np.column_stack([rng.choice(own, count) for own in choices])
        return picks[self.are_scored(picks)]

    def row(self, chosen: Mapping[str, int]) -> Integers:
        return np.array([chosen.get(name, 0) for name in self.probes])


def cases_table(rules: Rules, model_hash: str) -> pa.Table:
    """Each row's number and purpose, its inputs, and the expected answers."""
    inputs.require_listed_levels(rules, "a table of cases")
    trials = _Trials(
        rules, {column.name: _column_probes(column, rules) for column in raw_inputs(rules.features)}
    )
    purposes, rows = zip(*_single_and_paired(trials), *_derived(trials), *_mixed(trials), strict=True)
    is_scored = trials.are_scored(np.array(rows))
    picks = np.array(rows)[is_scored]
    purposes_kept = pa.array(purposes).filter(pa.array(is_scored))
    described = {NUMBER: pa.array(range(1, len(picks) + 1)), PURPOSE: purposes_kept}
    values = trials.values(picks)
    expected = {EXPECTED + name: column for name, column in trials.answers(picks).items()}
    require_free([*described, *expected, MODEL_HASH], values, "Rename the feature.")
    return pa.table(described | values | expected | {MODEL_HASH: pa.repeat(model_hash, len(picks))})


def _pairs(rules: Rules) -> dict[Term, list[str]]:
    """The terms over several features, with the names of those."""
    terms = (lookup.term for lookup in rules.lookups if len(lookup.term.axes) > 1)
    return {term: [rules.features[axis.feature].name for axis in term.axes] for term in terms}


def _single_and_paired(trials: _Trials) -> Iterator[tuple[str, Integers]]:
    """One column at a time, or a pair, while the others stay at their first probe."""
    for name, own in trials.probes.items():
        for pick, purpose in enumerate(own.purposes):
            if purpose:
                yield f"Feature {name}: {purpose}", trials.row({name: pick})
    for term, names in _pairs(trials.rules).items():
        if trials.probes.keys() >= set(names):
            for picks in product(*(trials.probes[name].firsts for name in names)):
                yield f"Pair {term.name}", trials.row(dict(zip(names, picks, strict=True)))


def _derived(trials: _Trials) -> Iterator[tuple[str, Integers]]:
    """Searches many rows for those that give each derived feature its probes, and that fill its bins."""
    rules = trials.rules
    derived = derivations(rules.features)
    if not derived:
        return
    picks = trials.drawn([np.arange(len(one.values)) for one in trials.probes.values()], _SEARCHED_ROWS)
    values = trials.features(picks)
    bins = find_bins(rules.features, values)
    for position, feature in enumerate(rules.features):
        if feature.name in derived:
            wanted = _probes(feature.name, feature.bins, _tried(feature.bins), rules.failing_bins(position))
            found = values[feature.name]
            rows = pc.index_in(wanted.values.cast(found.type), found).to_pylist()
            for row, purpose in zip(rows, wanted.purposes, strict=True):
                if row is not None:
                    yield f"Feature {feature.name}: {purpose}", picks[row]
            for index, row in zip(*np.unique(bins[position], return_index=True), strict=True):
                yield f"Feature {feature.name}: in the bin {feature.bins.bins[index].label}", picks[row]
    for term, names in _pairs(rules).items():
        if derived.keys() & names:
            rows = np.unique(term.entries(bins), return_index=True)[1]
            yield from ((f"Pair {term.name}", picks[row]) for row in rows)


def _mixed(trials: _Trials) -> Iterator[tuple[str, Integers]]:
    """Rows in any bins, which try the order of reasons, and those found nearest to each cut of a total."""
    bandings = {name: one for name, one in trials.rules.outputs.items() if isinstance(one, Banding)}
    count = _SEARCHED_ROWS if bandings else _MIXED_ROWS
    picks = trials.drawn([one.firsts for one in trials.probes.values()], count)
    yield from (("Mixed bins", row) for row in picks[:_MIXED_ROWS])
    found = trials.answers(picks) if bandings else {}
    for name, banding in bandings.items():
        totals = found[banding.total].to_numpy()
        order = np.argsort(totals, kind="stable")
        for cut in banding.cuts:
            above = int(np.searchsorted(totals[order], cut))
            yield from (
                (f"Near the cut {cut:g} of {name}", picks[i]) for i in order[max(above - 1, 0) : above + 1]
            )


def _column_probes(column: Binned, rules: Rules) -> Probes:
    """A feature's own probes and, where an expression reads the column, values that may reach its bins."""
    bins = column.bins
    is_feature = not isinstance(column, InputBins)
    tried = _tried(bins) if is_feature else {}
    for feature in rules.features:
        derivation = feature.bins.reading.derivation
        if derivation and any(one.name == column.name for one in derivation.raw_inputs):
            hints = sorted({*derivation.constants, *_tried(feature.bins)}, key=repr)
            for value, purpose in _input_probes(bins, hints):
                tried.setdefault(value, purpose)
    tried[None] = "missing"
    if is_feature:
        return _probes(column.name, bins, tried, rules.failing_bins(rules.features.index(column)))
    probes = _probes(column.name, bins, tried, np.zeros(len(bins), bool))
    # Any of its values may matter to an expression, so each counts as a bin.
    return probes._replace(bins=np.arange(len(probes.values)))


def _input_probes(bins: Bins, hints: Sequence[Any]) -> Iterator[tuple[Any, str]]:
    """Yields values for an expression's input. Those without a purpose serve only the search.

    A hint is a constant of the expression or a probe of its result, which x / 1 and x - 0 pass on exactly.
    """
    numbers = [float(hint) for hint in hints if type(hint) in (int, float)]
    if bins.type == "boolean":
        yield from ((True, "true"), (False, "false"))
    elif bins.type == "text":
        texts = [hint.replace("%", "").replace("_", "x") for hint in hints if isinstance(hint, str)]
        yield "Any text", "any text"
        for text in filter(None, (*texts, *(hint for hint in hints if isinstance(hint, str)))):
            yield from ((form, "") for form in (text, text.swapcase(), f"{text}x"))
    elif bins.type == "number":
        yield from ((1, "one"), (0, "zero"), (-1, "a negative number"))
        sizes = [digit * 10.0**power for power in range(-2, 7) for digit in (1, 2, 5)]
        yield from ((number, "") for number in (*numbers, *sizes))
    else:
        yield from ((_typed(days(day), bins), "the end of a month") for day in _ENDS_OF_MONTHS)
        spans = [
            round(number * unit) for number in numbers for unit in _DAYS_IN if abs(number * unit) < 40_000
        ]
        points = [days(_ENDS_OF_MONTHS[0]) - span for span in spans]
        points += [days(hint) for hint in hints if isinstance(hint, dt.date)]
        yield from ((_typed(point, bins, step), "") for point in points for step in (-1, 0, 1))


def _tried(bins: Bins) -> dict[Any, str]:
    """Returns the values that a feature is tried with, and the purpose of each."""
    tried = dict(_text_probes(bins) if bins.type == "text" else _number_probes(bins))
    return tried | dict.fromkeys(bins.words, "a special word") | {None: "missing"}


def _probes(name: str, bins: Bins, tried: Mapping[Any, str], failing: Flags) -> Probes:
    if bins.words:
        tried = {_as_text(value, bins): why for value, why in tried.items()}
    whole = bins.cuts is None and all(isinstance(value, int | None) for value in tried)
    numbers = pa.int64() if whole and all(abs(value or 0) < 2**63 for value in tried) else pa.float64()
    kind = pa.string() if inputs.is_text(bins) else _ARROW_TYPES.get(bins.type, numbers)
    if bins.reading.zoned and pa.types.is_timestamp(kind):
        kind = pa.timestamp("us", "UTC")
    values = pa.array([float(v) if kind == pa.float64() and v is not None else v for v in tried], kind)
    found = bins.assign(values, name)
    kept = np.flatnonzero(~failing[found])
    purposes = list(tried.values())
    return Probes(values.take(kept), [purposes[i] for i in kept], found[kept])


def _as_text(number: float | str | None, bins: Bins) -> str | None:
    """Under a decimal comma a point could mark thousands, and few engines read a comma, so 1.5 is 15e-1."""
    if number is None or isinstance(number, str):
        return number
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
