"""What a bin holds beyond what its label shows, without which a card could not be applied by hand."""

import math
from dataclasses import replace

from woe_spark.binning.bins import UNLIMITED, Bins
from woe_spark.values.description import NULL_WORDS


def held_values(bins: Bins) -> list[str]:
    """For each bin: the values of a named special group, and those that the settings count as missing."""
    held: list[list[str]] = [[] for _ in bins.bins]
    for part, (name, values) in enumerate(bins.special, bins.regular):
        if name and name != _as_label(values):
            held[bins.bin_of_part[part]].append(_as_label(values))
    if words := tuple(one for one in bins.reading.missing if one and one not in NULL_WORDS):
        held[bins.missing].append(_as_label(words))
    if ends := tuple(filter(math.isfinite, bins.limits)):
        ranges = replace(bins, cuts=ends, limits=UNLIMITED).parts
        beyond = zip(bins.limits, (ranges[0], ranges[len(ends)]), strict=True)
        held[bins.missing] += [one.label for end, one in beyond if math.isfinite(end)]
    return [" | ".join(own) for own in held]


def _as_label(values: tuple[str, ...]) -> str:
    return Bins("text", groups=(values,)).parts[0].label
