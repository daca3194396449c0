"""`model.json` for a continuous or a multiclass target, which `target.kind` tells apart."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from woe_spark.binning.class_model import ClassFeature, ClassModel
from woe_spark.binning.counting.layouts import AmountLayout, ClassLayout
from woe_spark.binning.mean_model import MeanFeature, MeanModel
from woe_spark.binning.target import RowCounts, Target
from woe_spark.binning.totals import AmountTotals, ClassTotals

from .model_file import BinnedEntry, CountedBin, Entry, WoeFormula, require_rows_add_up, woe_formula


class _MeanBin(CountedBin):
    weight: NonNegativeFloat
    mean: float
    variance: NonNegativeFloat


class MeanFeatureEntry(BinnedEntry):
    bins: tuple[_MeanBin, ...]

    @classmethod
    def of(cls, feature: MeanFeature) -> "MeanFeatureEntry":
        by_bin = {"weight": feature.weights, "mean": feature.means, "variance": feature.variances}
        return cls(**cls.fields_of(feature, **by_bin))

    def feature(self) -> MeanFeature:
        return MeanFeature(
            **self.binned(self.bins).shared_fields,
            weights=tuple(one.weight for one in self.bins),
            means=tuple(one.mean for one in self.bins),
            variances=tuple(one.variance for one in self.bins),
        )


class MeanModelEntry(Entry):
    target: Target
    rows: RowCounts
    range: tuple[float, float]
    # The weight, and the sums of the target's distance from the point of `range` nearest 0, and its square.
    sums: tuple[PositiveFloat, float, PositiveFloat]
    skipped: dict[str, str]
    features: Annotated[tuple[MeanFeatureEntry, ...], Field(min_length=1)]

    @classmethod
    def of(cls, model: MeanModel) -> "MeanModelEntry":
        weight, total, squares = model.totals.sums
        return cls(
            target=model.target,
            rows=model.rows,
            range=(model.totals.layout.lowest, model.totals.layout.highest),
            sums=(weight, total, squares),
            skipped=model.skipped,
            features=tuple(map(MeanFeatureEntry.of, model.features)),
        )

    def model(self) -> MeanModel:
        features = tuple(entry.feature() for entry in self.features)
        require_rows_add_up(features, self.rows)
        totals = AmountTotals(AmountLayout(*self.range), self.sums, self.rows.used)
        return MeanModel(self.target, self.rows, totals, features, self.skipped)


class _ClassBin(CountedBin):
    # Both are in the order of the model's classes.
    counts: tuple[NonNegativeFloat, ...]
    woe: tuple[float, ...]


class _ClassFeatureEntry(BinnedEntry):
    bins: tuple[_ClassBin, ...]

    @classmethod
    def of(cls, feature: ClassFeature) -> "_ClassFeatureEntry":
        counts, woe = zip(*feature.by_class, strict=True), zip(*feature.woe, strict=True)
        return cls(**cls.fields_of(feature, counts=counts, woe=woe))

    def feature(self, classes: int) -> ClassFeature:
        if any(not len(one.counts) == len(one.woe) == classes for one in self.bins):
            raise ValueError(f"the bins of {self.name!r} do not match the classes")
        return ClassFeature(
            **self.binned(self.bins).shared_fields,
            by_class=tuple(zip(*(one.counts for one in self.bins), strict=True)),
            woe=tuple(zip(*(one.woe for one in self.bins), strict=True)),
        )


class ClassModelEntry(Entry):
    # Each class in turn is the event.
    woe: WoeFormula
    target: Target
    rows: RowCounts
    classes: tuple[tuple[str, PositiveFloat], ...]
    skipped: dict[str, str]
    features: Annotated[tuple[_ClassFeatureEntry, ...], Field(min_length=1)]

    @classmethod
    def of(cls, model: ClassModel) -> "ClassModelEntry":
        return cls(
            woe=woe_formula(model.flip_sign),
            target=model.target,
            rows=model.rows,
            classes=tuple(zip(model.labels, model.totals.by_class, strict=True)),
            skipped=model.skipped,
            features=tuple(map(_ClassFeatureEntry.of, model.features)),
        )

    def model(self) -> ClassModel:
        labels, weights = zip(*self.classes, strict=True)
        features = tuple(entry.feature(len(labels)) for entry in self.features)
        require_rows_add_up(features, self.rows)
        totals = ClassTotals(ClassLayout(labels), weights, self.rows.used)
        return ClassModel(
            self.target, self.rows, totals, features, self.skipped, self.woe == woe_formula(True)
        )
