"""From rows that are packed as cells to rows packed as bins."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import Bins, bin_column
from woe_spark.binning.model import Feature
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.arrays import Integers
from woe_spark.scans.batch import Batch

if TYPE_CHECKING:
    from .cells import FeatureCells


class PackedFeature(NamedTuple):
    """All that a pass needs of a feature's cells."""

    name: str
    bins: Bins


def containing_bins(cells: Bins, bins: Bins) -> Integers:
    """For each cell, the bin that holds it."""
    if cells == bins:
        return np.arange(len(cells))
    if cells.cuts is None:
        part_of = {level: part for part, group in enumerate(bins.groups) for level in group}
        regular = [part_of[group[0]] for group in cells.groups]
    else:
        regular = np.searchsorted(bins.cuts or (), [-np.inf, *cells.cuts], "right").tolist()
    # Both have the same special, missing and other bins, unless `bins` merges them.
    return np.array([*(bins.bin_of_part[part] for part in regular), *bins.bin_of_part[bins.regular :]])


@dataclass(frozen=True, eq=False)
class CellsToBins:
    """The step that turns packed cell numbers into the bin numbers that `BinNumbers` would have given."""

    # By packed column, the bin of each cell.
    bins: Mapping[str, Integers]

    @classmethod
    def of(cls, cells: Sequence["FeatureCells"], features: Iterable[Feature]) -> "CellsToBins":
        finer = {one.name: one.bins for one in cells if one.recipe or one.drawn}
        wanted = ((one.name, one.bins.unmerged) for one in features if one.name in finer)
        return cls({bin_column(name): containing_bins(finer[name], bins) for name, bins in wanted})

    @property
    def columns(self) -> list[str]:
        return list(self.bins)

    @property
    def adds(self) -> dict[str, str]:
        return dict.fromkeys(self.bins, "number")

    def __call__(self, batch: Batch) -> Batch:
        def column(name: str) -> pa.Array:
            if name not in self.bins:
                return batch[name]
            cells = batch[name].to_numpy()
            return pa.array(self.bins[name].astype(cells.dtype).take(cells))

        return Batch(batch.size, column)


def as_bins(rows: Scannable, cells: Sequence["FeatureCells"], features: Iterable[Feature]) -> Scannable:
    step = CellsToBins.of(cells, features)
    return rows.derive(step) if step.bins else rows
