"""Counts the rows with a value that is missing or that training never saw, while a model is applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from woe_spark.binning.bins import Bins
from woe_spark.binning.model import BinnedFeature
from woe_spark.binning.models import AnyModel
from woe_spark.deploy.rules import Lookup, Rules, Term


@dataclass(frozen=True)
class UnknownValues:
    """Which of a feature's values are unknown, as bins in which those stand alone."""

    name: str
    bins: Bins
    flags: tuple[int, ...]
    training_share: float
    training_rows: int

    @classmethod
    def of(cls, feature: BinnedFeature) -> "UnknownValues":
        bins = feature.bins
        rows = np.array(feature.rows)
        if feature.stored:
            # Among so many levels, unseen ones are to be expected.
            bins = replace(bins.unmerged, stored_levels=0)
            flags = tuple(int(one.kind == "missing") for one in bins.bins)
            return cls(feature.name, bins, flags, feature.missing_share, int(rows.sum()))
        unknown = (rows == 0) | [one.kind in ("missing", "other") for one in bins.bins]
        # New rows may be sampled as the training rows were, or be the population that the weights stand for.
        share = max(float(counts[unknown].sum() / counts.sum()) for counts in (rows, feature.counts))
        if not unknown[bins.missing]:
            # Missing values share a bin with others.
            unknown = unknown[bins.bin_of_part] | [one.kind == "missing" for one in bins.parts]
            share += feature.missing_share
            bins = bins.unmerged
        return cls(feature.name, bins, tuple(map(int, unknown)), min(share, 1), int(rows.sum()))


class Period(NamedTuple):
    """A partition such as day=2025-03-01, with its number of rows in which each feature is unknown."""

    name: str
    rows: int
    counts: Mapping[UnknownValues, int]


@dataclass(frozen=True)
class UnknownRows:
    """An engine adds the `columns` with the other outputs, sums them and drops them."""

    model: AnyModel

    @cached_property
    def columns(self) -> dict[str, UnknownValues]:
        features = enumerate(self.model.features)
        return {f"_woe_spark_unknown_{i}": UnknownValues.of(feature) for i, feature in features}

    def added_to(self, rules: Rules) -> Rules:
        features = list(rules.features)
        outputs = dict(rules.outputs)
        for position, (column, unknown) in enumerate(self.columns.items()):
            if unknown.bins != features[position].bins:
                position = len(features)
                features.append(unknown)
            outputs[column] = Lookup(Term.single(position, unknown), unknown.flags)
        return replace(rules, features=tuple(features), outputs=outputs)

    def by_feature(self, sums: Mapping[str, int]) -> dict[UnknownValues, int]:
        return {unknown: sums[column] for column, unknown in self.columns.items()}
