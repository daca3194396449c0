"""The target of two classes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from woe_spark.binning.woe import (
    gini_and_ks,
    information,
    ratio,
    strength,
    thin_among,
    trend_of,
    weight_of_evidence,
)
from woe_spark.errors import listing
from woe_spark.scans.batch import Flags, Floats, Integers, levels
from woe_spark.scans.feature_types import int_if_whole

from .kind import (
    EVENT,
    NON_EVENT,
    BinFigures,
    Estimates,
    Kind,
    Measured,
    Outcomes,
    Read,
    Shown,
    Weights,
    suspected_leak,
)

if TYPE_CHECKING:
    from woe_spark.binning.model import BinnedModel, Feature
    from woe_spark.binning.search import OrderedCells
    from woe_spark.binning.target import Target

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Binary(Kind):
    """Two classes. The sums are the weights of the non-events and of the events; a bin's value is its WOE."""

    name = "binary"
    description = "in two classes"
    jobs = ("scorecard", "evaluate", "monitor")
    has_events = True
    has_fixed_layout = True
    leak_strength = 1.5
    stored_totals: ClassVar = {"non_events": int | float, "events": int | float}
    stored_bin: ClassVar = {**stored_totals, "woe": float}
    shown_summary = (Shown("Event rate", "event_rate"),)

    @classmethod
    def of(
        cls, non_events: float, events: float, rows: int, squares: tuple[float, ...] | None = None
    ) -> "Binary":
        return cls((non_events, events), rows, squares)

    @classmethod
    def read(cls, target: "Target", column: pa.Array, rows: Weights) -> Read:
        codes, labels = levels(column)
        classes = np.array([target.classify(label) for label in labels.to_pylist()])[codes]
        return Outcomes(classes, *rows, layout=cls()), codes, labels

    def tally(self, outcomes: "Outcomes", codes: Integers, size: int) -> Floats:
        slots = codes * 3
        slots += outcomes.classes
        rows = sums = np.bincount(slots, outcomes.repeats, 3 * size).reshape(size, 3)
        if outcomes.weights is not None:
            sums = np.bincount(slots, outcomes.weights, 3 * size).reshape(size, 3)
        return np.column_stack([rows.sum(axis=1), sums[:, NON_EVENT], sums[:, EVENT]]).astype(np.float64)

    @property
    def sum_names(self) -> tuple[str, ...]:
        return ("non_events", "events")

    @property
    def non_events(self) -> float:
        return self.sums[NON_EVENT]

    @property
    def events(self) -> float:
        return self.sums[EVENT]

    @property
    def mean(self) -> float:
        return self.events / self.weight

    @property
    def variance(self) -> float:
        return self.mean * (1 - self.mean)

    @property
    def link(self) -> Literal["logistic"]:
        return "logistic"

    def summary(self) -> dict[str, float]:
        return {"event_rate": self.mean}

    def spreads(self, tallies: Floats) -> Floats:
        mean = self.outcome_sums(tallies).sum() / self.weights(tallies).sum()
        return self.squares_of(tallies) @ [mean**2, (1 - mean) ** 2]

    def profiles(self, tallies: Floats) -> Floats:
        return ratio(self.outcome_sums(tallies), self.weights(tallies))[:, None]

    def sorting_profiles(self, tallies: Floats) -> Floats:
        by_class = self.rescaled(self.sums_of(tallies))
        return ratio(by_class[:, EVENT], by_class.sum(axis=1))[:, None]

    def measure_bins(self, cells: "OrderedCells", guarded: bool) -> Measured:
        non_events, events = by_class = cells.class_spans
        gains = self.class_evidence(by_class) if guarded else self.rescaled_information(non_events, events)
        rows = non_events + events
        return Measured(rows, gains, ratio(events, rows), cells.event_rows, cells.weight_noise)

    def rescaled_information(self, non_events: Floats, events: Floats) -> Floats:
        """Returns each bin's part of the IV, from counts that are rescaled to a mean weight of 1."""
        totals = Binary(tuple(self.rescaled(np.array(self.sums)).tolist()), self.rows)
        return information(non_events, events, weight_of_evidence(non_events, events, totals), totals)

    def figures(self, tallies: Floats, shrinkage: float, sign: int) -> BinFigures:
        non_events, events = by_class = self.sums_of(tallies).T
        woe = weight_of_evidence(non_events, events, self, shrinkage)
        return BinFigures(by_class, sign * woe[None] + 0.0)

    @property
    def suffixes(self) -> tuple[str, ...]:
        return ("woe",)

    def bin_strengths(self, feature: "Feature", sign: int) -> Floats:
        parts = information(*feature.classes, sign * np.array(feature.woe), self)
        if feature.stored:
            parts[0] = feature.stored.iv
        return parts

    def bin_columns(self, feature: "Feature", sign: int) -> dict[str, Sequence[float]]:
        non_events, events = feature.classes
        return {
            "non_events": list(map(int_if_whole, feature.non_events)),
            "events": list(map(int_if_whole, feature.events)),
            "event_rate": feature.event_rates.tolist(),
            "odds": ratio(non_events, events).tolist(),
            "non_event_share": (non_events / self.non_events).tolist(),
            "event_share": (events / self.events).tolist(),
            "woe": feature.woe,
            "iv": self.bin_strengths(feature, sign).tolist(),
            "woe_se": feature.woe_errors.tolist(),
        }

    def feature_columns(self, feature: "Feature", sign: int) -> dict[str, float | str]:
        iv = self.strength(feature, sign)
        gini = ks = math.nan
        if not feature.stored:
            riskiest_first = np.argsort(-np.nan_to_num(feature.event_rates))
            gini, ks = gini_and_ks(*(counts[riskiest_first] for counts in feature.classes))
            gini = max(gini, 0.0)
        return {"iv": iv, "strength": strength(iv), "gini": gini, "ks": ks}

    def doubts(self, feature: "Feature", sign: int) -> Iterator[tuple[str, str]]:
        # In a thin bin, chance explains a missing class.
        filled = np.flatnonzero(~feature.thin & (feature.counts > 0)).tolist()
        one_class = [feature.bins.bins[index].label[:40] for index in filled if self.flag(feature, index)]
        if one_class:
            yield "one_class_bin", f"Only one class in {listing(one_class, 3)}, so its WOE is adjusted."
        iv = self.strength(feature, sign)
        if iv > self.leak_strength:
            yield suspected_leak(f"IV {iv:.2f} is unusually high")

    @staticmethod
    def flag(feature: "Feature", index: int) -> str:
        return "" if feature.non_events[index] and feature.events[index] else "one class"

    @staticmethod
    def observed_means(feature: "Feature") -> Floats:
        return feature.event_rates

    @staticmethod
    def trend(feature: "Feature") -> str | None:
        return trend_of(feature.event_rates[: feature.bins.regular])

    @staticmethod
    def thin(feature: "Feature") -> Flags:
        return thin_among(np.array(feature.rows), *feature.classes, feature.squares)

    def written_totals(self, in_counts: bool) -> dict[str, Any]:
        totals = super().written_totals(in_counts)
        return totals if in_counts else {name: int_if_whole(weight) for name, weight in totals.items()}

    @staticmethod
    def written_bins(feature: "Feature") -> list[Iterable[Any]]:
        return [map(int_if_whole, feature.non_events), map(int_if_whole, feature.events), feature.woe]

    def shown_features(self) -> list[Shown]:
        return [
            Shown("IV", "iv", ".4f"),
            Shown("Strength", "strength", "word"),
            Shown("Gini", "gini", ".3f"),
            Shown("KS", "ks", ".3f", in_terminal=False),
        ]

    def shown_bins(self, model: "BinnedModel") -> list[Shown]:
        return [
            Shown("Non-events", "non_events", "count"),
            Shown("Events", "events", "count"),
            Shown("Event rate", "event_rate"),
            Shown("WOE", "woe", ".3f"),
            Shown("Std. error", "woe_se", ".3f"),
            Shown("IV", "iv", ".4f"),
            Shown("Holdout event rate", "holdout_event_rate"),
            Shown("Holdout WOE", "holdout_woe", ".3f"),
        ]

    def chart(self, feature: "Feature", sign: int) -> Estimates:
        woe = np.array(feature.woe)
        margins = _Z * feature.woe_errors
        title = f"WOE (higher is {'safer' if sign > 0 else 'riskier'})"
        return Estimates(title, "woe", woe - margins, woe + margins, reference=0)

    def definitions(self, model: "BinnedModel") -> dict[str, str]:
        if model.flip_sign:
            woe = "ln(the bin's share of events / its share of non-events), so higher is riskier."
        else:
            woe = "ln(the bin's share of non-events / its share of events), so higher is safer."
        if model.is_shrunk:
            woe += " With shrinkage k, the WOE of a bin of n rows is multiplied by n / (n + k)."
        return {
            "WOE": f"{woe} A bin with one class gets half a row more of each, or 0 if that would point "
            "against its class. An empty bin has 0.",
            "Its interval": "WOE ± 1.96 √(1/n − 1/N + 1/e − 1/E), for n of N non-events and e of E events. "
            "It takes the bins as given, though they may have been chosen on the same rows.",
            "IV": f"Σ (share of non-events − share of events) × {'−WOE' if model.flip_sign else 'WOE'}. "
            "Useless below 0.02, weak below 0.1, medium below 0.3, strong below 0.5, then very strong.",
        }


TWO_CLASSES = Binary()
