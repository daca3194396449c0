"""Proposes history features from the types of a source's columns. Selection keeps the few that matter."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.batch import Batch, numbers
from woe_spark.values.columns import trimmed_levels
from woe_spark.values.reading import NULL_WORDS, Reading
from woe_spark.values.text_types import names_an_id, words_of

from .definitions import History, HistoryFeature
from .times import Span

if TYPE_CHECKING:
    from woe_spark.engines.table import Table

# Text with more levels is only counted. Of fewer, the commonest get features of their own.
_MAX_LEVELS = 50
_COUNTED_LEVELS = 8
# A number that is zero this often also tells whether something happened, as days past due do.
_MIN_ZEROS = 0.2


@dataclass(frozen=True)
class _Proposal:
    name: str
    expression: str
    # Whether a shorter window would only repeat the value or lose it.
    is_once: bool = False


def proposed(history: History, windows: Sequence[str], source: "Table") -> History:
    """Returns the history with features for each of the source's other columns, from at most one scan."""
    source.require([*history.source_keys, history.time], history.setting)
    types = {
        name: kind for name, kind in source.types.items() if name not in (*history.source_keys, history.time)
    }
    surveys = {
        name: _Levels(name) if kind == "text" else _Zeros(name)
        for name, kind in types.items()
        if kind in ("text", "number") and not names_an_id(name) and name not in source.numbers_with_words
    }
    found = dict(zip(surveys, source.aggregate(list(surveys.values())), strict=True)) if surveys else {}

    since = "time_since" if source.type_of(history.time) == "number" else "days_since"
    proposals = [
        _Proposal("count", "count(*)"),
        _Proposal(f"{since}_last", "time_since()", is_once=True),
        _Proposal(f"{since}_first", "time_since_first()", is_once=True),
    ]
    for name, kind in types.items():
        proposals += _of_column(name, kind, found.get(name), since)

    longest = max(windows, key=lambda window: Span.parse(window).size)
    taken = {name.lower() for name in history.names}
    features = []
    for proposal in proposals:
        for window in [longest] if proposal.is_once else dict.fromkeys(windows):
            name = _unused(f"{history.name}_{proposal.name}", window, taken)
            taken.add(name.lower())
            features.append(HistoryFeature(name, proposal.expression, window))
    return history.with_features(features)


def _of_column(name: str, kind: str, counts: Counter[str] | None, since: str) -> Iterator[_Proposal]:
    from sqlglot import exp

    from woe_spark.values.sql import sql_name

    column = sql_name(name)
    label = _label(name)
    if kind == "boolean":
        yield from _of_condition(label, column, since)
    elif kind == "number" and not names_an_id(name):
        for function in ("sum", "mean", "min", "max", "stddev", "slope"):
            yield _Proposal(f"{function}_{label}", f"{function}({column})")
        yield _Proposal(f"last_{label}", f"last({column})", is_once=True)
        if counts and counts["positive"] and counts["zero"] >= _MIN_ZEROS * counts["all"]:
            yield from _of_condition(f"{label}_above_0", f"{column} > 0", since)
    elif kind in ("text", "number"):
        yield _Proposal(f"distinct_{label}", f"count(DISTINCT {column})")
        if counts and len(counts) > 1:
            yield _Proposal(f"last_{label}", f"last({column})", is_once=True)
            for level in sorted(counts, key=lambda level: (-counts[level], level))[:_COUNTED_LEVELS]:
                condition = f"{column} = {exp.Literal.string(level).sql('spark')}"
                yield from _of_condition(f"{label}_{_label(level)}", condition, since)


def _of_condition(label: str, condition: str, since: str) -> Iterator[_Proposal]:
    count = f"count(*) FILTER (WHERE {condition})"
    yield _Proposal(f"count_{label}", count)
    yield _Proposal(f"share_{label}", f"{count} / count(*)")
    yield _Proposal(f"{since}_{label}", f"time_since({condition})", is_once=True)
    yield _Proposal(f"longest_run_{label}", f"longest_run({condition})", is_once=True)


def _label(text: str) -> str:
    return words_of(text).replace(" ", "_") or "other"


def _unused(stem: str, window: str, taken: set[str]) -> str:
    """Two columns or levels may have one label, as "A+" and "A-" do."""
    name = f"{stem}_{window}"
    number = 1
    while name.lower() in taken:
        number += 1
        name = f"{stem}_{number}_{window}"
    return name


@dataclass(frozen=True)
class _Zeros(Aggregation[Counter[str], Counter[str]]):
    """Counts a column's numbers, and those of them that are zero and positive."""

    column: str

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def empty(self) -> Counter[str]:
        return Counter()

    def summarise(self, batch: Batch) -> Counter[str]:
        values = numbers(batch[self.column])
        kinds = {"all": ~np.isnan(values), "zero": values == 0, "positive": values > 0}
        return Counter({kind: int(rows.sum()) for kind, rows in kinds.items()})


@dataclass(frozen=True)
class _Levels(Aggregation[Counter[str] | None, Counter[str] | None]):
    """Counts the rows of each level, or gives None if there are too many levels."""

    column: str

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def empty(self) -> Counter[str]:
        return Counter()

    def summarise(self, batch: Batch) -> Counter[str] | None:
        codes, texts = trimmed_levels(batch[self.column], Reading(), self.column)
        used, sizes = np.unique(codes, return_counts=True)
        counts: Counter[str] = Counter()
        for level, size in zip(texts.take(used).to_pylist(), sizes.tolist(), strict=True):
            if level is not None and level not in NULL_WORDS:
                counts[level] += size
            if len(counts) > _MAX_LEVELS:
                return None
        return counts

    def add(self, first: Counter[str] | None, second: Counter[str] | None) -> Counter[str] | None:
        if first is None or second is None or len(first + second) > _MAX_LEVELS:
            return None
        return first + second
