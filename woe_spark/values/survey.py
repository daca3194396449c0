"""Counts the kinds of cell in a text column, over every row."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.batch import Batch

from .spellings import by_kind, traits_of

_KEPT_VALUES, _KEPT_LENGTH = 32, 300


@dataclass(frozen=True)
class Profile:
    """What one column holds."""

    rows: Counter[str] = field(default_factory=Counter)
    traits: frozenset[str] = frozenset()
    # The rows of each kind's first values in the alphabet, which are the same on any partitioning.
    values: dict[str, Counter[str]] = field(default_factory=dict)

    @property
    def kinds(self) -> frozenset[str]:
        return frozenset(self.rows)

    def count(self, kinds: Iterable[str]) -> int:
        return sum(self.rows[kind] for kind in kinds)

    def examples(self, kinds: Iterable[str]) -> list[str]:
        """Values of these kinds, commonest first."""
        found = sorted((-rows, value) for kind in kinds for value, rows in self.values.get(kind, {}).items())
        return [value for _, value in found]


@dataclass(frozen=True)
class Survey(Aggregation[Profile, Profile]):
    column: str
    null_words: Collection[str] = ()
    special: Collection[str] = ()
    # What is trimmed from each cell.
    blanks: str = " "

    @property
    def columns(self) -> list[str]:
        return [self.column]

    def empty(self) -> Profile:
        return Profile()

    def summarise(self, batch: Batch) -> Profile:
        return self.of(batch[self.column].cast(pa.string()))

    def of(self, cells: pa.Array) -> Profile:
        distinct, rows = pc.value_counts(pc.ascii_trim(cells.fill_null(""), self.blanks)).flatten()
        profile = Profile()
        for kind, positions in by_kind(distinct, self.null_words, self.special):
            values, counts = distinct.take(positions), rows.take(positions)
            first = pc.bottom_k_unstable(values, _KEPT_VALUES)
            texts = pc.utf8_slice_codeunits(values.take(first), 0, _KEPT_LENGTH).to_pylist()
            kept = Counter(dict(zip(texts, counts.take(first).to_pylist(), strict=True)))
            total = Counter({kind: pc.sum(counts).as_py()})
            profile = self.add(profile, Profile(total, frozenset(traits_of(values, kind)), {kind: kept}))
        return profile

    def add(self, first: Profile, second: Profile) -> Profile:
        values = dict(first.values)
        for kind, more in second.values.items():
            values[kind] = Counter(dict(sorted((more + values.get(kind, Counter())).items())[:_KEPT_VALUES]))
        return Profile(first.rows + second.rows, first.traits | second.traits, values)

    def finish(self, state: Profile) -> Profile:
        return state
