"""The columns behind some features, for whatever has to read, check or describe them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from woe_spark.scans.batch import Batch
from woe_spark.scans.feature_types import ORDERED_TYPES
from woe_spark.values.expressions import Derivation, Input

from .bins import Binned, Bins


class InputBins(NamedTuple):
    """A column that only an expression uses. Its bins do no more than tell values from gaps."""

    name: str
    bins: Bins

    @classmethod
    def of(cls, column: Input) -> "InputBins":
        kind = column.feature_type
        bins = Bins(
            kind,
            cuts=() if kind in ORDERED_TYPES else None,
            groups=(("false",), ("true",)) if kind == "boolean" else (),
            special=((None, column.words),) if column.words else (),
            reading=column.reading,
        )
        return cls(column.name, bins)

    def results(self, value: str, null: str) -> list[str]:
        """Returns for each bin of a text, a number or a time what a row in it holds."""
        held = self.bins.other if self.bins.type == "text" else 0
        return [value if index == held else null for index in range(len(self.bins))]


def raw_inputs(features: Iterable[Binned]) -> list[Binned]:
    """Returns the columns that a table must have: each feature or, for a derived one, those behind it."""
    found: dict[str, Binned] = {}
    for feature in features:
        derivation = feature.bins.reading.derivation
        if derivation is None:
            found[feature.name] = feature
            continue
        for column in derivation.raw_inputs:
            found.setdefault(column.name, InputBins.of(column))
    return list(found.values())


def derivations(features: Iterable[Binned]) -> dict[str, Derivation]:
    """Returns the derived columns that the features need, each after those that it uses."""
    found: dict[str, Derivation] = {}
    for feature in features:
        if own := feature.bins.reading.derivation:
            found |= own.needed_for(feature.name)
    return found


def with_derived_values(features: Iterable[Binned], raw: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """Returns the values of `raw_inputs`, with those of the derived features added."""
    rows = Batch(max(map(len, raw.values()), default=0), raw.__getitem__)
    return {**raw, **{name: one.values(rows) for name, one in derivations(features).items()}}


def expression_inputs(derived: Iterable[Derivation]) -> list[Input]:
    """Returns the table's own columns that these definitions read."""
    return list(dict.fromkeys(column for one in derived for column in one.raw_inputs))
