"""The target of several classes."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.binning.woe import (
    ratio,
    weight_of_evidence,
)
from woe_spark.errors import DataError, listing
from woe_spark.scans.batch import Floats, Integers, levels
from woe_spark.scans.feature_types import int_if_whole, natural

from .binary import Binary
from .kind import (
    UNLABELLED,
    BinFigures,
    Kind,
    Measured,
    Outcomes,
    Read,
    Shares,
    Shown,
    Weights,
)

if TYPE_CHECKING:
    from woe_spark.binning.model import BinnedModel, Feature
    from woe_spark.binning.search import OrderedCells
    from woe_spark.binning.target import Target

MAX_CLASSES = 20
_TRAILING_ZEROS = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")


def class_name(label: str) -> str:
    """Names the class of a label. 1, 1.0 and "1" are one class, but true keeps its name."""
    whole = _TRAILING_ZEROS.fullmatch(label)
    return whole[1] if whole else label


@dataclass(frozen=True)
class Multiclass(Kind):
    """Several classes. The sums are their weights, and a bin has each one's WOE against the rest."""

    classes: tuple[str, ...] = field(default=(), kw_only=True)

    name = "multiclass"
    description = "in several classes"
    jobs = ("evaluate", "monitor")
    has_trend = False
    strength_title = "IV summed over the classes"
    refused_rules = ("min_bin_events", "woe", "points", "min_rate_gap")
    evaluate_keys = ("prediction", "by", "beta", "order", "confidence")
    stored_totals: ClassVar = {"classes": tuple[tuple[str, float], ...]}
    # Both are in the order of the classes.
    stored_bin: ClassVar = {"counts": tuple[float, ...], "woe": tuple[float, ...]}

    def __post_init__(self) -> None:
        if len(self.classes) > MAX_CLASSES:
            raise DataError(
                f"The target has more than {MAX_CLASSES} classes, the limit of a multiclass fit. Group the "
                'rare ones or, if it is a number, set target.kind = "continuous".'
            )

    @classmethod
    def with_classes(cls, names: Iterable[str]) -> "Multiclass":
        """Returns the layout that has each of these classes once, in natural order."""
        return cls(classes=tuple(sorted(set(names), key=lambda name: (natural(name), name))))

    @classmethod
    def read(cls, target: "Target", column: pa.Array, rows: Weights) -> Read:
        codes, labels = levels(column)
        is_null = labels.is_null().to_numpy(zero_copy_only=False)[codes]
        outcomes = Outcomes(is_null * UNLABELLED, *rows, layout=cls())
        occurring = np.flatnonzero(np.bincount(codes[outcomes.used]))
        names = [class_name(label) for label in labels.take(occurring).to_pylist()]
        layout = cls.with_classes(names)
        positions = np.zeros(len(labels), np.int64)
        positions[occurring] = [layout.classes.index(name) for name in names]
        return replace(outcomes, layout=layout, detail=positions[codes]), codes, labels

    def tally(self, outcomes: "Outcomes", codes: Integers, size: int) -> Floats:
        width = len(self.classes)
        slots = codes * width
        slots += outcomes.values
        sums = np.bincount(slots, outcomes.weights, width * size).reshape(size, width)
        rows = sums.sum(axis=1) if outcomes.weights is None else np.bincount(codes, outcomes.repeats, size)
        return np.column_stack([rows, sums]).astype(np.float64)

    @property
    def sum_names(self) -> tuple[str, ...]:
        return tuple(f"class_{name}" for name in self.classes)

    def joined(self, other: "Multiclass") -> "Multiclass":
        if other == self:
            return self
        return self.with_classes([*self.classes, *other.classes]).with_squares(self.sampled and other.sampled)

    def convert(self, tallies: Floats, into: "Multiclass") -> Floats:
        wider = np.zeros((*tallies.shape[:-1], into.width))
        kept = self.with_squares(into.sampled).names
        wider[..., [into.names.index(name) for name in kept]] = tallies[..., : len(kept)]
        return wider

    def convert_detail(self, detail: Any, into: "Multiclass") -> Any:
        if not self.classes:
            return detail
        return np.array([into.classes.index(name) for name in self.classes])[detail]

    def sameness(self) -> str | None:
        if len(self.classes) < 2:
            return f"has only the class {self.classes[0]!r}. Check the input."
        spellings = Counter(name.strip().casefold() for name in self.classes)
        twins = [name for name in self.classes if spellings[name.strip().casefold()] > 1]
        return f"has {listing(twins)}, which differ only in case or spaces. Unify them." if twins else None

    @property
    def labels(self) -> tuple[str, ...]:
        return self.classes

    def against_rest(self, position: int) -> Binary:
        """Returns the totals of two classes in which the class at this position is the event."""
        rest = math.fsum(weight for other, weight in enumerate(self.class_weights) if other != position)
        return Binary.of(rest, self.class_weights[position], self.rows)

    def summary(self) -> dict[str, float]:
        return self._by_class("share", [weight / self.weight for weight in self.sums])

    def profiles(self, tallies: Floats) -> Floats:
        return ratio(self.sums_of(tallies), self.weights(tallies)[:, None])

    def measure_bins(self, cells: "OrderedCells", guarded: bool) -> Measured:
        by_class = cells.class_spans
        rows = by_class.sum(axis=0)
        if guarded:
            gains = self.class_evidence(by_class)
        else:
            ivs = [
                self.against_rest(position).rescaled_information(rows - own, own)
                for position, own in enumerate(by_class)
            ]
            gains = np.sum(ivs, axis=0)
        return Measured(rows, gains, np.zeros(rows.shape), noise=cells.weight_noise)

    def figures(self, tallies: Floats, shrinkage: float, sign: int) -> BinFigures:
        by_class = self.sums_of(tallies).T
        woe = []
        for position, own in enumerate(by_class):
            rest = np.delete(by_class, position, 0).sum(axis=0)
            woe.append(weight_of_evidence(rest, own, self.against_rest(position), shrinkage))
        return BinFigures(by_class, sign * np.array(woe) + 0.0)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return tuple(f"woe_{name}" for name in self.classes)

    def _ivs(self, feature: "Feature", sign: int) -> list[Floats]:
        """Returns the parts of the IV against the rest, by class and then by bin."""
        positions = range(len(self.classes))
        return [self.against_rest(at).bin_strengths(feature.against_rest(at), sign) for at in positions]

    def bin_strengths(self, feature: "Feature", sign: int) -> Floats:
        return np.sum(self._ivs(feature, sign), axis=0)

    def strength(self, feature: "Feature", sign: int) -> float:
        return math.fsum(map(math.fsum, self._ivs(feature, sign)))

    def bin_columns(self, feature: "Feature", sign: int) -> dict[str, Sequence[float]]:
        return {
            **self._by_class("count", [list(map(int_if_whole, weights)) for weights in feature.weights]),
            **self._by_class("woe", feature.values),
            "iv": self.bin_strengths(feature, sign).tolist(),
        }

    def feature_columns(self, feature: "Feature", sign: int) -> dict[str, float | str]:
        ivs = list(map(math.fsum, self._ivs(feature, sign)))
        return {"iv": math.fsum(ivs), **self._by_class("iv", ivs)}

    def _by_class(self, prefix: str, figures: Sequence[Any]) -> dict[str, Any]:
        return {f"{prefix}_{name}": figure for name, figure in zip(self.classes, figures, strict=True)}

    def doubts(self, feature: "Feature", sign: int) -> Iterator[tuple[str, str]]:
        regular = np.array(feature.weights)[:, : feature.bins.regular]
        filled = regular[:, regular.any(axis=0)]
        absent = list(compress(self.classes, (filled == 0).any(axis=1)))
        if absent:
            text = f"Some bins have no row of {listing(absent, 5)}, so that WOE is adjusted."
            yield "class_absent_from_bin", text

    @staticmethod
    def flag(feature: "Feature", index: int) -> str:
        return "" if all(weights[index] for weights in feature.weights) else "lacks a class"

    @staticmethod
    def sampled_evidence(feature: "Feature") -> Floats:
        return feature.class_evidence.sum(axis=0)

    def written_totals(self, in_counts: bool) -> dict[str, Any]:
        weights = dict(zip(self.classes, self.sums, strict=True))
        return {"classes": weights if in_counts else tuple(weights.items())}

    @classmethod
    def read_totals(cls, fields: Mapping[str, Any]) -> "Multiclass":
        weights = dict(fields["classes"])
        return cls(tuple(weights.values()), classes=tuple(weights))

    @staticmethod
    def written_bins(feature: "Feature") -> list[Iterable[Any]]:
        return [zip(*feature.weights, strict=True), zip(*feature.values, strict=True)]

    def read_bins(self, columns: Floats) -> BinFigures:
        counts, woe = columns
        return BinFigures(counts.T, woe.T)

    def shown_features(self) -> list[Shown]:
        by_class = [Shown(f"IV {name}", f"iv_{name}", ".3f", in_terminal=False) for name in self.classes]
        return [Shown("IV", "iv", ".4f"), *by_class]

    def shown_bins(self, model: "BinnedModel") -> list[Shown]:
        by_class = [Shown(f"WOE {name}", f"woe_{name}", ".3f") for name in self.classes]
        return [*by_class, Shown("IV", "iv", ".4f")]

    def chart(self, feature: "Feature", sign: int) -> Shares:
        shares = ratio(np.array(feature.weights), feature.counts)
        return Shares("Share of each class", dict(zip(self.classes, shares, strict=True)))

    def definitions(self, model: "BinnedModel") -> dict[str, str]:
        if model.flip_sign:
            woe = "ln(the bin's share of the class / its share of the rest), so higher"
        else:
            woe = "ln(the bin's share of the rest / its share of the class), so lower"
        return {
            "WOE": f"Of each class against the rest: {woe} means more of the class. A bin that lacks either "
            "gets half a row more of each, or 0 if that would point the wrong way.",
            "IV": "Of each class against the rest, and summed over the classes. A rare class counts as much "
            "as a common one, so its IV is flattered by chance.",
        }
