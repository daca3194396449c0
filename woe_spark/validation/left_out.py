"""The rows that were left out, by reason and by their label."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from woe_spark.binning.kinds import UNLABELLED
from woe_spark.binning.target import NULL_TARGET, OTHER_LABEL, ZERO_WEIGHT, Labelled, RowCounts, Target
from woe_spark.scans.aggregation import Aggregation
from woe_spark.scans.batch import Batch

MAX_LABELS = 50
REJECTED = "rejected applicant"
# By reason and label.
LabelRows = Counter[tuple[str, str]]


@dataclass(frozen=True)
class LeftOut:
    reason: str
    # None for a null target, for rejects, and for the labels beyond the first MAX_LABELS.
    label: str | None
    # By sample.
    rows: dict[str, int]


@dataclass(frozen=True)
class LeftOutLabels(Aggregation[LabelRows, LabelRows]):
    """Keeps the labels that sort first, whose counts are then exact however the rows are divided."""

    target: Target

    @property
    def columns(self) -> list[str]:
        return self.target.columns

    def empty(self) -> LabelRows:
        return Counter()

    def summarise(self, batch: Batch) -> LabelRows:
        labelled = Labelled.read(batch, self.target)
        outcomes, found = labelled.outcomes, self.empty()
        if outcomes.all_used:
            return found
        rows = ~outcomes.used * (1 if outcomes.repeats is None else np.maximum(outcomes.repeats, 1))
        counts = np.bincount(labelled.codes, rows, len(labelled.labels))
        for label, count in zip(labelled.labels.to_pylist(), counts.tolist(), strict=True):
            if count and label is not None:
                found[OTHER_LABEL if self.target.classify(label) == UNLABELLED else ZERO_WEIGHT, label] += (
                    int(count)
                )
        return self.add(found, self.empty())

    def add(self, first: LabelRows, second: LabelRows) -> LabelRows:
        return Counter(dict(sorted((first + second).items())[:MAX_LABELS]))

    def finish(self, state: LabelRows) -> LabelRows:
        return state


def left_out_rows(rows: Mapping[str, RowCounts], labels: Mapping[str, LabelRows]) -> list[LeftOut]:
    """Both are by sample."""
    listed = sorted({key for counts in labels.values() for key in counts})[:MAX_LABELS]
    found = []
    for reason in (NULL_TARGET, OTHER_LABEL, ZERO_WEIGHT, REJECTED):
        own = [
            LeftOut(reason, label, {name: labels[name][reason, label] for name in rows})
            for why, label in listed
            if why == reason
        ]
        rest = {
            name: counts.left_out.get(reason, 0) - sum(one.rows[name] for one in own)
            for name, counts in rows.items()
        }
        found += own + [LeftOut(reason, None, rest)] * any(rest.values())
    return found
