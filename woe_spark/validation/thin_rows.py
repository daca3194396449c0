"""Counts the rows that fall in bins which training never or barely filled, while a model is applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from woe_spark.binning.model import BinnedFeature
from woe_spark.binning.models import AnyModel
from woe_spark.deploy.rules import Lookup, Rules, Term
from woe_spark.scans.arrays import Flags

from .drift.sampling import SIGNIFICANCE, shift_p

# Far above training's share is beyond this multiple of it plus this margin, and in this many rows.
_MULTIPLE = 2
_MARGIN = 0.01
_MIN_ROWS = 10


def _thin_or_empty(feature: BinnedFeature) -> Flags:
    return feature.thin | (np.array(feature.rows) == 0)


def _training_share(feature: BinnedFeature) -> float:
    """New rows may be sampled as the training rows were, or be the population that the weights stand for."""
    thin = _thin_or_empty(feature)
    return max(float(np.dot(sizes, thin) / np.sum(sizes)) for sizes in (feature.rows, feature.counts))


@dataclass(frozen=True)
class ThinRows:
    """An engine adds the `columns` with the other outputs, sums them and drops them."""

    model: AnyModel

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each column's feature, by position. With stored levels, unseen ones are to be expected."""
        return {
            f"_woe_spark_thin_{position}": position
            for position, feature in enumerate(self.model.features)
            if not feature.stored and _thin_or_empty(feature).any()
        }

    def added_to(self, rules: Rules) -> Rules:
        features = self.model.features
        flags = {
            name: Lookup(Term.single(i, features[i]), tuple(map(int, _thin_or_empty(features[i]))))
            for name, i in self.columns.items()
        }
        return replace(rules, outputs=rules.outputs | flags)

    def by_feature(self, sums: Mapping[str, int]) -> dict[str, int]:
        return {self.model.features[i].name: sums[name] for name, i in self.columns.items() if sums[name]}

    def warnings(self, by_feature: Mapping[str, int], rows: int) -> list[str]:
        found = []
        for name, count in by_feature.items():
            feature = self.model.feature(name)
            before = _training_share(feature)
            if count < _MIN_ROWS or count / rows <= _MULTIPLE * before + _MARGIN:
                continue
            trained = np.array([before, 1 - before]) * sum(feature.rows)
            if shift_p(trained, np.array([count, rows - count])) < SIGNIFICANCE / len(self.columns):
                found.append(
                    f"{count:,} rows ({count / rows:.1%}) fall in bins of {name!r} that training never or "
                    f"barely filled, against {before:.1%} in training. Check how it is coded, or fit again."
                )
        return found
