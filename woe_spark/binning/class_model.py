"""A model of a multiclass target: one set of bins for each feature, and each class's WOE against the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import class_rows
from woe_spark.values.value_text import plain

from .model import BinnedFeature, BinnedModel, Feature, PlacedRow, WoeModel
from .totals import ClassTotals

_ByClass = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class ClassFeature(BinnedFeature):
    # Both are by class, and then by bin.
    by_class: _ByClass
    woe: _ByClass

    @property
    def counts(self) -> Floats:
        return np.sum(self.by_class, axis=0)

    @property
    def evidence(self) -> Floats:
        return (
            super().evidence if self.squares is None else class_rows(self.by_class, self.squares).sum(axis=0)
        )

    def against_rest(self, position: int) -> Feature:
        rest, own = _against_rest(self.by_class, position)
        squares = self.squares and _against_rest(self.squares, position)
        feature = Feature(**self.shared_fields, non_events=rest, events=own, woe=self.woe[position])
        return replace(feature, squares=squares)


def _against_rest(by_class: _ByClass, position: int) -> _ByClass:
    return tuple(np.delete(by_class, position, 0).sum(axis=0).tolist()), by_class[position]


@dataclass(frozen=True)
class ClassBinRow(PlacedRow):
    """A row of the bin table. Each mapping is by class, and is written as a column for each."""

    counts: Mapping[str, float]
    woes: Mapping[str, float]
    iv: float
    flag: str


@dataclass(frozen=True)
class ClassFeatureRow:
    feature: str
    # The sum of `ivs`.
    iv: float
    ivs: Mapping[str, float]
    type: str
    method: str
    bins: int
    missing_share: float
    warnings: str


@dataclass(frozen=True)
class ClassModel(BinnedModel[ClassTotals, ClassFeature]):
    @property
    def labels(self) -> tuple[str, ...]:
        return self.totals.layout.labels

    @cached_property
    def against_rest(self) -> dict[str, WoeModel]:
        """For each class, the model of two classes in which it is the event."""
        return {
            label: WoeModel(
                replace(
                    self.target,
                    kind="binary",
                    event=(label,),
                    non_event=self.labels[:k] + self.labels[k + 1 :],
                ),
                self.rows,
                self.totals.against_rest(k),
                tuple(feature.against_rest(k) for feature in self.features),
                self.skipped,
                self.flip_sign,
            )
            for k, label in enumerate(self.labels)
        }

    def encodings(self, position: int) -> dict[str, list[float | None]]:
        models = self.against_rest.items()
        return {f"woe_{label}": model.applied_woe(model.features[position]) for label, model in models}

    def bin_ivs(self, feature: ClassFeature) -> Floats:
        """By class, and then by bin."""
        models = enumerate(self.against_rest.values())
        return np.array([model.bin_ivs(feature.against_rest(k)) for k, model in models])

    def bin_rows(self, feature: ClassFeature) -> list[ClassBinRow]:
        counts, woe = (zip(*by_class, strict=True) for by_class in (feature.by_class, feature.woe))
        table = zip(feature.places(), counts, woe, self.bin_ivs(feature).sum(axis=0).tolist(), strict=True)
        return [
            ClassBinRow(
                *place,
                dict(zip(self.labels, map(plain, weights), strict=True)),
                dict(zip(self.labels, values, strict=True)),
                iv,
                "" if all(weights) else "lacks a class" if any(weights) else "empty",
            )
            for place, weights, values, iv in table
        ]

    def feature_rows(self) -> list[ClassFeatureRow]:
        """Strongest first."""
        rows = []
        for one in self.features:
            ivs = dict(zip(self.labels, map(math.fsum, self.bin_ivs(one)), strict=True))
            described = one.bins.type, one.method, one.bins.regular, one.missing_share, " ".join(one.warnings)
            rows.append(ClassFeatureRow(one.name, math.fsum(ivs.values()), ivs, *described))
        return sorted(rows, key=lambda row: (-row.iv, row.feature))
