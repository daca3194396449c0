"""What a model or a card does to a row: find each bin, look up its numbers, add up, rank the shortfalls.

Every scorer and every export renders these rules, and knows nothing else of models or cards.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from woe_spark.binning.bins import Binned
from woe_spark.scans.batch import Flags
from woe_spark.scorecard.terms import Shortfalls, Term, Wording

Value = int | float | str | None
ValueType = type[int] | type[float] | type[str]
# Every engine reads and adds whole numbers of 14 digits exactly.
_LARGEST_KEY = 1e14


@dataclass(frozen=True)
class Lookup:
    """A value for each entry of a term. A row in an entry that has None fails the job."""

    term: Term
    values: tuple[Value, ...]
    # The column of the feature's table of stored levels that a row takes instead, if its level is there.
    stored: Literal["woe", "level"] | None = None

    @cached_property
    def type(self) -> ValueType:
        kinds = {type(value) for value in self.values if value is not None}
        return str if str in kinds else int if kinds == {int} else float


@dataclass(frozen=True)
class Total:
    """`start` plus the parts, added from left to right, and put through the link."""

    parts: tuple[Lookup, ...]
    start: float = 0
    link: Literal["identity", "logistic"] = "identity"
    # The lowest and the highest sum. Only a fold's card needs them, so exports do not write them.
    bounds: tuple[float, float] | None = None

    @cached_property
    def type(self) -> ValueType:
        whole = isinstance(self.start, int) and all(part.type is int for part in self.parts)
        return int if whole and self.link == "identity" else float


@dataclass(frozen=True)
class Banding:
    """A label by the range that a total is in: a decision or a grade. A total on a cut is above it."""

    # The name of an earlier output, which is a Total.
    total: str
    cuts: tuple[float, ...]
    values: tuple[str, ...]


@dataclass(frozen=True)
class SharedReason:
    """A reason that several terms give. A row's key for it is the sum of `sizes` plus the largest `lead`."""

    sizes: tuple[Lookup, ...]
    leads: tuple[Lookup, ...]


class _Short(NamedTuple):
    """An entry that falls short."""

    points: float
    position: int
    entry: int
    reason: Wording
    segment: str | None


@dataclass(frozen=True)
class Ranking:
    """The one order of reasons: the largest shortfall first, and in a tie the earlier term.

    The order is settled here, so a scorer only has to find the largest of a row's keys: one from each of
    `keys` and of `shared`. Key 0 is no reason, and a row has no other key twice.

    Without `shared`, a key is the number of a wording. With it, a key is a float that holds a whole number
    exactly: the size of the shortfall as a multiple of `modulus`, plus the number of the wording.
    """

    keys: tuple[Lookup, ...]
    # By number, from 1.
    wordings: tuple[Wording, ...]
    shortfalls: tuple[float, ...]
    shared: tuple[SharedReason, ...] = ()
    # How many of the first wordings are given only as a row's first reason, where it has no other.
    fallbacks: int = 0

    @property
    def type(self) -> ValueType:
        return float if self.shared else int

    @property
    def modulus(self) -> int:
        """A power of two, so that dividing by it is exact."""
        return 1 << len(self.wordings).bit_length()

    @classmethod
    def of(cls, terms: Sequence[Shortfalls], summed: bool, fallbacks: Sequence[Shortfalls]) -> "Ranking":
        """With `summed`, entries that share a text or a code give one reason, worded as the costliest.

        The entries of `fallbacks` rank below all that fall short.
        """
        short = [one for one in _worded(terms) if one.points > 0]
        spare = sorted(_worded(fallbacks), key=_order)
        by_segment = (list(own) for _, own in groupby(short, lambda one: one.segment))
        groups = [group for own in by_segment for group in _alike(own)] if summed else []
        shared = list(filter(_spans_terms, groups))
        # Among sums the numbers break ties, so the group that starts earliest on the card gets the highest.
        runs = groups[::-1] if shared else [short]
        entries = spare + [one for run in runs for one in sorted(run, key=_order)]
        wordings = tuple(one.reason for one in entries)
        ranking = cls((), wordings, tuple(one.points for one in entries), fallbacks=len(spare))
        numbers = {one: number for number, one in enumerate(entries, 1)}
        if not shared:
            return replace(ranking, keys=tuple(_lookup(terms, at, numbers, 0) for at in range(len(terms))))

        def lookups(values: Mapping[_Short, int], among: Sequence[_Short]) -> tuple[Lookup, ...]:
            own = {one: float(values[one]) for one in among}
            return tuple(_lookup(terms, at, own, 0.0) for at in sorted({one.position for one in among}))

        most = sum(max(0, *(points or 0 for points in term.points)) for term in terms)
        per_point = 10.0 ** math.floor(math.log10(_LARGEST_KEY / ranking.modulus / most))
        sizes = {one: max(round(one.points * per_point), 1) * ranking.modulus for one in short}
        alone = spare + [one for group in groups if not _spans_terms(group) for one in group]
        return replace(
            ranking,
            keys=lookups({one: sizes.get(one, 0) + numbers[one] for one in alone}, alone),
            shared=tuple(SharedReason(lookups(sizes, group), lookups(numbers, group)) for group in shared),
        )


def _worded(terms: Sequence[Shortfalls]) -> Iterator[_Short]:
    for position, term in enumerate(terms):
        for entry, (points, reason) in enumerate(zip(term.points, term.reasons, strict=True)):
            if reason is not None and points is not None:
                yield _Short(points, position, entry, reason, term.term.segment)


def _order(one: _Short) -> tuple[float, int, int]:
    return one.points, -one.position, one.entry


def _spans_terms(group: Sequence[_Short]) -> bool:
    return len({one.position for one in group}) > 1


def _lookup(
    terms: Sequence[Shortfalls], position: int, values: Mapping[_Short, float], zero: float
) -> Lookup:
    own = {one.entry: value for one, value in values.items() if one.position == position}
    term = terms[position].term
    return Lookup(term, tuple(own.get(entry, zero) for entry in range(term.size)))


def _alike(entries: Sequence[_Short]) -> list[list[_Short]]:
    """The entries in groups that are linked by a text or a code, in the order of the card."""
    linked: list[set[Wording]] = []
    for reason in dict.fromkeys(one.reason for one in entries):
        met = [group for group in linked if any(map(reason.repeats, group))]
        linked = [group for group in linked if group not in met]
        linked.append({reason}.union(*met))
    groups = ([one for one in entries if one.reason in group] for group in linked)
    return sorted(groups, key=lambda group: group[0].position)


@dataclass(frozen=True)
class NthReason:
    """The reason with the row's largest key, at rank 0, or a later one; null where the row has too few."""

    rank: int
    # By the number of the wording, which is the key's remainder by `Ranking.modulus`.
    values: tuple[str | None, ...]


Output = Lookup | Total | Banding | NthReason


@dataclass(frozen=True)
class Rules:
    features: tuple[Binned, ...]
    # The added columns, in order.
    outputs: dict[str, Output]
    ranking: Ranking = Ranking((), (), ())

    @property
    def ranks(self) -> int:
        """How many of a row's largest keys are needed."""
        return max((one.rank + 1 for one in self.outputs.values() if isinstance(one, NthReason)), default=0)

    @property
    def lookups(self) -> Iterator[Lookup]:
        """Those that give a number or a text to an output."""
        for output in self.outputs.values():
            if isinstance(output, Lookup | Total):
                yield from output.parts if isinstance(output, Total) else (output,)

    @property
    def only_lookups(self) -> bool:
        """Whether each output follows from one feature's bin, as with a model's WOE."""
        return all(isinstance(one, Lookup) and one.term.is_single for one in self.outputs.values())

    def with_lookups(self, change: Callable[[Lookup], Lookup]) -> "Rules":
        """Returns the rules with every lookup changed, those of the ranking included."""

        def changed(lookups: Sequence[Lookup]) -> tuple[Lookup, ...]:
            return tuple(map(change, lookups))

        outputs = dict(self.outputs)
        for name, output in self.outputs.items():
            if isinstance(output, Lookup):
                outputs[name] = change(output)
            elif isinstance(output, Total):
                outputs[name] = replace(output, parts=changed(output.parts))
        shared = tuple(SharedReason(changed(one.sizes), changed(one.leads)) for one in self.ranking.shared)
        ranking = replace(self.ranking, keys=changed(self.ranking.keys), shared=shared)
        return replace(self, outputs=outputs, ranking=ranking)

    def failing_bins(self, position: int) -> Flags:
        """For each bin of a feature, whether a row in it fails the job, in any segment."""
        failing = np.zeros(len(self.features[position].bins), bool)
        for lookup in self.lookups:
            axis = lookup.term.axes[-1]
            if axis.feature == position and None in lookup.values:
                failing |= [lookup.values[group] is None for group in axis.groups]
        return failing

    def type_of(self, name: str) -> ValueType:
        output = self.outputs[name]
        return output.type if isinstance(output, Lookup | Total) else str
