"""Bins that are fine enough to stand for several sets of bins of one column.

Each segment, and each fold, bins a column in its own way. The column is still binned only once, by their
common bins, and each one's own bin is then looked up.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from woe_spark.scans.batch import Integers
from woe_spark.scans.feature_types import parse_number

from .bins import BinNumbers, Bins


def common_bins(several: Iterable[Bins]) -> Bins:
    """Returns the widest bins that part any two values which one of these parts. None of them is merged."""
    distinct = list(dict.fromkeys(bins.unmerged for bins in several))
    if len(distinct) == 1:
        return distinct[0]
    ranged = [bins for bins in distinct if bins.cuts is not None]
    first = (ranged or distinct)[0]
    values = {value for bins in distinct for value in bins.listed}
    if first.type == "text":
        # A word that means missing to only some of them has to be told from the other missing values.
        gaps = [set(bins.reading.missing) for bins in distinct]
        values |= set.union(*gaps) - set.intersection(*gaps)
    ordered = sorted(values)
    alike = defaultdict(list)
    for value, *parts in zip(ordered, *(_parts_of(ordered, bins) for bins in distinct), strict=True):
        alike[tuple(parts)].append(value)

    declared = {value for bins in distinct for _, group in bins.special for value in group}
    special = [tuple(group) for group in alike.values() if ranged or group[0] in declared]
    groups = tuple(tuple(group) for group in alike.values() if tuple(group) not in special)
    cuts = tuple(sorted({cut for bins in ranged for cut in bins.cuts or ()})) if ranged else None
    return replace(first, cuts=cuts, groups=groups, special=tuple((None, group) for group in special))


def holding_parts(common: Bins, bins: Bins) -> Integers:
    """Returns for each of the `common_bins` the position in `bins.parts` of the part that holds it."""
    bins = bins.unmerged
    if common == bins:
        return np.arange(len(bins))
    found: list[int] = []
    if common.cuts is not None and bins.cuts is not None:
        found += np.searchsorted(bins.cuts, [-np.inf, *common.cuts], "right").tolist()
    elif common.cuts is not None:
        found += [bins.other] * common.regular
    found += _parts_of([part.values[0] for part in common.parts if part.values], bins)
    found.append(bins.missing)
    if common.cuts is None:
        found.append(bins.other)
    return np.array(found)


def holding_bins(common: Bins, bins: Bins) -> Integers:
    """Returns for each of the `common_bins` the one of `bins` that holds it."""
    return np.take(bins.bin_of_part, holding_parts(common, bins))


def _parts_of(values: Sequence[str], bins: Bins) -> list[int]:
    """Returns the bin of each value, which is given as its canonical text."""
    if bins.cuts is None:
        return bins.assign_levels(pa.array(values, pa.string())).tolist()
    numbers = np.array([parse_number(value, bins.type) for value in values], float)
    by_number = bins.assign_numbers(numbers).tolist()
    return [bins.listed.get(value, part) for value, part in zip(values, by_number, strict=True)]


def common_step(steps: Iterable[BinNumbers]) -> BinNumbers:
    """Returns the step that packs each column once, in bins that stand for those of all these steps."""
    by_column = defaultdict(list)
    for step in steps:
        for name, bins in step.bins.items():
            by_column[name].append(bins)
    return BinNumbers({name: common_bins(several) for name, several in by_column.items()})
