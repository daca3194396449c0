"""Every figure that follows from the order and size of scores."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from woe_spark.results import Figure, Undefined
from woe_spark.scans.arrays import Floats
from woe_spark.scans.evidence import effective_rows
from woe_spark.scans.feature_types import int_if_whole

from .confusion import Classes, Confusion
from .figures import Figures, ratio, settled
from .placements import ONE_CLASS, placement_error
from .ranking import ROUNDING, Criteria, RankSums, best
from .significance import wald


@dataclass(frozen=True)
class Scores:
    ranking: RankSums
    rules: Criteria
    rows: tuple[int, int]  # how many are non-events, and how many events

    def figures(self, confidence: float) -> Figures:
        events, non_events = self.ranking.totals
        auc, auc_se = self._auc(), self._auc_se()
        interval = wald(auc, auc_se, confidence, lowest=0.0)
        ks = best(self._merits["ks"]) if self._merits else None
        figures = {
            "events": int_if_whole(events),
            "non_events": int_if_whole(non_events),
            "event_rate": events / (events + non_events),
            "auc": auc,
            "auc_se": auc_se,
            "gini": auc if isinstance(auc, Undefined) else 2 * auc - 1,
            "ks": ONE_CLASS if ks is None else float(self._merits["ks"][ks]),
            "ks_score": ONE_CLASS if ks is None else self._score(ks),
            "average_precision": ratio(self.ranking.precision_sum, events, "the event never occurs"),
            **(self._of_probabilities() if self.rules.probabilities else {}),
            "best_thresholds": self.best_thresholds() or ONE_CLASS,
            "gains": self._gains(),
            "curves": ONE_CLASS if ks is None else self._curves(ks),
        }
        return settled(figures, {"auc": interval, "gini": interval and [2 * end - 1 for end in interval]})

    def confusion(self, threshold: float, classes: Classes) -> Confusion:
        """The matrix at `threshold`, which must be the one in the rules or one of the best."""
        tp, fp = self._flagged(threshold)
        events, non_events = self.ranking.totals
        matrix = np.array([[non_events - fp, fp], [events - tp, tp]])
        squares = self._squares_at(threshold)
        if classes.labels[0] == classes.event:
            return Confusion(classes, np.flip(matrix), np.flip(squares))
        return Confusion(classes, matrix, squares)

    def best_thresholds(self) -> dict[str, Figures]:
        """By criterion: the best threshold, the criterion's value there, and what it flags."""
        found = {}
        for criterion in [name for name in self._merits if name != "ks"]:
            point = best(self._merits[criterion])
            threshold, value = self._score(point), float(self._merits[criterion][point])
            if criterion == "cost":
                if round(value, 12) <= 0:
                    # No threshold saves anything over flagging nobody.
                    threshold = math.nextafter(self._score(0), self.rules.sign * math.inf)
                value = self.cost(threshold)
            tp, fp = self._flagged(threshold)
            found[criterion] = {
                "threshold": threshold,
                "value": value,
                "recall": tp / self.ranking.totals.events,
                "precision": tp / (tp + fp) if tp + fp else None,
                "flagged_share": (tp + fp) / sum(self.ranking.totals),
            }
        return found

    def cost(self, threshold: float) -> float:
        """The total cost of the mistakes made at `threshold`."""
        (per_fp, per_fn), (tp, fp) = self.rules.costs or (0, 0), self._flagged(threshold)
        return per_fp * fp + per_fn * (self.ranking.totals.events - tp)

    @cached_property
    def _merits(self) -> Figures:
        return self.ranking.curve.merits(self.ranking.totals, self.rules)

    def _score(self, point: int) -> float:
        return self.rules.sign * float(self.ranking.curve.risk[point]) + 0.0

    def _flagged(self, threshold: float) -> tuple[float, float]:
        """The events and the non-events that `threshold` flags."""
        curve = self.ranking.curve
        point = curve.reaching(self.rules.sign * threshold) - 1
        return (float(curve.events[point]), float(curve.non_events[point])) if point >= 0 else (0.0, 0.0)

    def _squares_at(self, threshold: float) -> Floats:
        """By class, the squared weights of the rows that `threshold` passes, and of those that it flags."""
        curve = self.ranking.curve
        running = np.pad([curve.non_event_squares, curve.event_squares], ((0, 0), (1, 0)))
        flagged = running[:, curve.reaching(self.rules.sign * threshold)]
        return np.column_stack([(running[:, -1] - flagged).clip(min=0), flagged])

    def _auc(self) -> Figure:
        events, non_events = self.ranking.totals
        if not (events and non_events):
            return ONE_CLASS
        return min(self.ranking.event_placements.by_weight.total / (events * non_events), 1.0)

    def _auc_se(self) -> Figure:
        events, non_events = self.ranking.totals
        of_non_events = self.ranking.non_event_placements.times(1 / (events or 1))
        of_events = self.ranking.event_placements.times(1 / (non_events or 1))
        return placement_error((of_non_events, of_events), self.rows)

    def _of_probabilities(self) -> Figures:
        total = sum(self.ranking.totals)
        curve = self.ranking.curve
        weights = np.array([self._by_band(curve.non_events), self._by_band(curve.events)])
        # Where two ranges meet, rounding can leave a trace of a class that the band lacks.
        weights[weights < ROUNDING * weights.sum(axis=1, keepdims=True)] = 0
        squares = [self._by_band(curve.non_event_squares), self._by_band(curve.event_squares)]
        expectations = self._by_band(curve.expected_events)
        evidence = effective_rows(
            weights, squares, expectations / np.array(self._by_band(curve.events + curve.non_events))
        ).tolist()
        calibration = [
            {
                "band": band["band"],
                "count": band["count"],
                "events": band["events"],
                "expected_events": expected,
                "mean_probability": expected / band["count"],
                "event_rate": band["event_rate"],
                "effective_rows": int_if_whole(rows),
            }
            for band, expected, rows in zip(self._gains(), expectations, evidence, strict=True)
        ]
        return {
            "log_loss": self.ranking.log_loss_sum / total,
            "brier": self.ranking.brier_sum / total,
            "calibration": calibration,
        }

    @cached_property
    def _band_ends(self) -> list[int]:
        return self.ranking.curve.band_ends(self.ranking.totals, self.rules.bands).tolist()

    def _by_band(self, cumulative: Floats) -> list[float]:
        return np.diff(cumulative[self._band_ends], prepend=0).clip(min=0).tolist()

    def _gains(self) -> list[Figures]:
        """Bands of about equal weight, the riskiest first."""
        curve, (all_events, all_non_events) = self.ranking.curve, self.ranking.totals
        total, start, bands = all_events + all_non_events, 0, []
        counts = zip(
            self._band_ends, self._by_band(curve.events), self._by_band(curve.non_events), strict=True
        )
        for number, (end, events, non_events) in enumerate(counts, 1):
            lower, upper = sorted((self._score(start), self._score(end)))
            rate, share = (
                events / (events + non_events),
                float(curve.events[end] + curve.non_events[end]) / total,
            )
            gain = float(curve.events[end]) / all_events if all_events else None
            bands.append(
                {
                    "band": number,
                    "lower": lower,
                    "upper": upper,
                    "count": int_if_whole(events + non_events),
                    "non_events": int_if_whole(non_events),
                    "events": int_if_whole(events),
                    "event_rate": rate,
                    "lift": rate * total / all_events if all_events else None,
                    "cumulative_share": share,
                    "gain": gain,
                    "cumulative_lift": None if gain is None else gain / share,
                }
            )
            start = end + 1
        return bands

    def _curves(self, ks: int) -> Figures:
        """Parallel lists, from the riskiest score down, that draw the ROC, precision-recall and KS curves."""
        totals = self.ranking.totals
        curve = self.ranking.curve.take(np.union1d(self.ranking.curve.outline(totals), [ks]))
        flagged = curve.events + curve.non_events
        return {
            "threshold": (self.rules.sign * curve.risk + 0.0).tolist(),
            "true_positive_rate": (curve.events / totals.events).tolist(),
            "false_positive_rate": (curve.non_events / totals.non_events).tolist(),
            "precision": (curve.events / flagged).tolist(),
            "flagged_share": (flagged / sum(totals)).tolist(),
        }
