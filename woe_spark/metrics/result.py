"""The typed result of an evaluation, which `plain_data` turns into metrics.json and `tidy` into a table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from woe_spark.binning.target import RowCounts, Target
from woe_spark.findings import Finding, findings_json
from woe_spark.results import OPTIONAL, Document, Figure, Interval, known, plain_data
from woe_spark.settings import EvaluateSettings

from .confusion import Confusion
from .counting import Segment
from .decisions import Decisions
from .numeric import ErrorMetrics
from .scores import ScoreMetrics
from .wording import segment_name

FORMAT_VERSION = 1

_FIGURE_COLUMNS = ("metric", "class", "value", "lower", "upper")
_NOT_FIGURES = {"format_version", "higher_is_safer", "beta", "confidence", "best_thresholds", "curves"}


@dataclass(frozen=True, kw_only=True)
class Heading:
    """What was evaluated, and how. The columns are None for a matrix that was typed."""

    format_version: int = FORMAT_VERSION
    # The kind of target, which is written only for a numeric prediction.
    kind: str | None = field(default=None, metadata=OPTIONAL)
    target: str | None = None
    prediction: str | None = None
    score: str | None = None
    weight: str | None = None
    by: tuple[str, ...] = ()
    event: str | None
    higher_is_safer: bool
    beta: float
    confidence: float
    threshold_criterion: str | None
    # This is "points" where the threshold is on a card's score and not on its probability.
    threshold_unit: str | None = field(default=None, metadata=OPTIONAL)

    @classmethod
    def of(cls, settings: EvaluateSettings, event: str | None, target: Target | None = None) -> "Heading":
        heading = cls(
            event=event,
            higher_is_safer=settings.higher_is_safer,
            beta=settings.beta,
            confidence=settings.confidence,
            threshold_criterion=settings.threshold if isinstance(settings.threshold, str) else None,
        )
        if target is None:
            return heading
        return replace(
            heading,
            target=target.column,
            prediction=settings.prediction,
            score=settings.score,
            weight=target.weight,
            by=tuple(dict.fromkeys(settings.by)),
        )


@dataclass(frozen=True, eq=False)
class Performance:
    """The figures of some rows. A part is None where nothing that it measures was evaluated."""

    rows: RowCounts
    # Of a column of predicted classes.
    predictions: Confusion | None = None
    scores: ScoreMetrics | None = None
    threshold: float | None = None
    at_threshold: Confusion | None = None
    # Of a numeric prediction.
    errors: ErrorMetrics | None = None

    @property
    def confusion(self) -> Confusion | None:
        """The matrix of the predictions or, without any, the one at the threshold."""
        return self.predictions or self.at_threshold

    @property
    def gini(self) -> Figure | None:
        """The Gini of the score or of the numeric prediction."""
        ranked = self.scores or self.errors
        return ranked.gini if ranked else None

    @property
    def gini_se(self) -> float | None:
        """The standard error of the Gini, if it has one."""
        if self.errors:
            return known(self.errors.gini_se)
        auc_error = known(self.scores.auc_se) if self.scores else None
        return None if auc_error is None else 2 * auc_error

    @property
    def gini_interval(self) -> Interval:
        return self.scores.gini_interval if self.scores else None

    def json_parts(self) -> Iterator[object]:
        yield from ({"rows": self.rows}, self.predictions, self.scores, self.errors)
        if self.threshold is not None:
            yield {"threshold": self.threshold}
        if self.at_threshold:
            yield {"at_threshold": self.at_threshold} if self.predictions else self.at_threshold


@dataclass(frozen=True, eq=False, kw_only=True)
class SegmentMetrics(Performance):
    """The figures of the rows that have these values in the columns of `evaluate.by`."""

    segment: dict[str, str | None]

    @property
    def name(self) -> str:
        return segment_name(self.segment)

    def json_parts(self) -> Iterator[object]:
        yield {"segment": self.segment}
        yield from super().json_parts()


@dataclass(frozen=True, eq=False, kw_only=True)
class Metrics(Performance):
    """The figures of a whole table, and of each segment that has a usable row."""

    heading: Heading
    segments: tuple[SegmentMetrics, ...] = ()
    decisions: Decisions | None = None
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(
        cls,
        heading: Heading,
        overall: Performance,
        segments: Mapping[Segment, Performance],
        findings: Iterable[Finding] = (),
    ) -> "Metrics":
        named = tuple(
            SegmentMetrics(**vars(one), segment=dict(zip(heading.by, values, strict=True)))
            for values, one in segments.items()
        )
        return cls(**vars(overall), heading=heading, segments=named, findings=tuple(findings))

    @property
    def segment_scores(self) -> dict[Segment, ScoreMetrics]:
        return {tuple(one.segment.values()): one.scores for one in self.segments if one.scores}

    @property
    def decision_verdict(self) -> str | None:
        """What the chosen cut-off approves and earns, where the settings ask for one."""
        return self.decisions.strategy.verdict if self.decisions and self.decisions.strategy else None

    @property
    def verdict(self) -> str | None:
        """The conclusion on the cut-off or, without one, on the confusion matrix."""
        return self.decision_verdict or (self.confusion.verdict if self.confusion else None)

    def with_decisions(self, decisions: Decisions) -> "Metrics":
        return replace(self.with_findings(decisions.findings), decisions=decisions)

    def with_findings(self, findings: Iterable[Finding]) -> "Metrics":
        return replace(self, findings=(*self.findings, *findings))

    def json_parts(self) -> Iterator[object]:
        yield self.heading
        yield from super().json_parts()
        if self.verdict:
            yield {"verdict": self.verdict}
        yield from ({"segments": self.segments}, self.decisions, findings_json(self.findings))


def tidy(metrics: Metrics) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Returns the column names and the rows of a table with a row for each figure, class and segment.

    The overall figures come first, with no value in the `by` columns. The rows are read off the JSON, so
    that the two hold the same figures under the same names.
    """
    document = plain_data(metrics)
    by = document["by"]
    rows = [("overall", *(None for _ in by), *row) for row in _figure_rows(document)]
    for one in document["segments"]:
        place = (segment_name(one["segment"]), *one["segment"].values())
        rows += [(*place, *row) for row in _figure_rows(one)]
    taken = ("segment", *_FIGURE_COLUMNS)
    return ["segment", *(f"by_{name}" if name in taken else name for name in by), *_FIGURE_COLUMNS], rows


def _figure_rows(figures: Document, prefix: str = "") -> Iterator[tuple[Any, ...]]:
    yield from _numbers(figures.get("rows", {}), "rows_")
    yield from _numbers(figures, prefix)
    yield from _numbers(figures.get("baselines", {}), prefix)
    for criterion, best in (figures.get("best_thresholds") or {}).items():
        yield from _numbers({"": best["value"], "_threshold": best["threshold"]}, f"best_{criterion}")
    for one in figures.get("per_class", ()):
        yield from _numbers(one, prefix, one["label"])
    if "at_threshold" in figures:
        yield from _figure_rows(figures["at_threshold"], "at_threshold_")
    yield from _numbers(figures.get("strategy", {}).get("chosen") or {}, "chosen_")
    for part in ("grades", "challenger", "auc_test"):
        yield from _numbers(figures.get(part, {}), f"{part}_")
    for one in figures.get("grades", {}).get("table", ()):
        yield from _numbers(one, "grade_", one["grade"])


def _numbers(figures: Document, prefix: str, label: str | None = None) -> Iterator[tuple[Any, ...]]:
    for name, value in figures.items():
        is_figure = isinstance(value, int | float) or name in figures.get("undefined", ())
        if is_figure and name not in _NOT_FIGURES:
            lower, upper = figures.get("intervals", {}).get(name) or (None, None)
            yield prefix + name, label, value, lower, upper
