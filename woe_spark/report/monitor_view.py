"""What a report says about drift: which features moved, when, and in which bins."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from woe_spark.core.drift.findings import slices, subjects
from woe_spark.core.model import Record

from .formats import counted, shortened
from .model_view import Budget
from .rendering import Anchors

_MOST_NAMED = 3


@dataclass(frozen=True)
class Subject:
    """A feature, or the score when it has no name."""

    name: str | None
    # The figures of all rows under None, then those of each period.
    figures: dict[str | None, Record]

    @property
    def title(self) -> str:
        return "(score)" if self.name is None else self.name

    @cached_property
    def worst_period(self) -> str | None:
        """Where it moved most. A small period has a large PSI by chance, so such a one does not count."""
        real = [period for period, found in self.figures.items() if found["beyond_sampling"]]
        return max(real, key=lambda period: self.figures[period]["psi"], default=None)

    @property
    def worst(self) -> Record:
        return self.figures[self.worst_period]

    @property
    def moved(self) -> bool:
        return bool(self.worst["band"] != "stable" and self.worst["beyond_sampling"])


def ranked_subjects(found: Record) -> list[Subject]:
    """The score, then the features that moved, then the rest, each by PSI."""
    figures: dict[str | None, dict[str | None, Record]] = {}
    for period, in_period in slices(found):
        for name, one in subjects(in_period):
            figures.setdefault(name, {})[period] = one
    everything = [Subject(name, by_period) for name, by_period in figures.items()]
    return sorted(everything, key=lambda one: (one.name is not None, not one.moved, -one.worst["psi"]))


def subject_rows(ranked: list[Subject], anchors: Anchors) -> list[Record]:
    rows = []
    for one in ranked:
        overall = one.figures[None]
        row = overall | {
            "link": anchors.link(one.name),
            "real": "yes" if overall["beyond_sampling"] else "no",
        }
        if periods := [period for period in one.figures if period is not None]:
            peak = max(periods, key=lambda period: one.figures[period]["psi"])
            row |= {"peak_period": peak, "peak_psi": one.figures[peak]["psi"]}
        rows.append(row)
    return rows


def bin_tables(ranked: list[Subject]) -> list[list[Record]]:
    budget = Budget.of([len(one.worst["bins"]) for one in ranked])
    return [budget.trimmed(one.worst["bins"], by="psi") for one in ranked]


def period_rows(found: Record, anchors: Anchors) -> list[Record]:
    rows = []
    for period, figures in slices(found):
        name, most_moved = max(figures["features"].items(), key=lambda pair: pair[1]["psi"])
        score = {f"score_{key}": value for key, value in figures.get("score", {}).items()}
        row = {"period": "All rows" if period is None else period, "used": figures["rows"]["used"]}
        row |= {key: figures[key] for key in ("labelled_rows", "event_rate") if figures["labelled_rows"]}
        rows.append(row | score | {"top_psi": most_moved["psi"], "link": anchors.link(name)})
    return rows


def warnings(found: Record, ranked: list[Subject], anchors: Anchors) -> Iterator[Record]:
    yield from ({"text": text} for text in found["tripped"])
    for one in ranked:
        if text := " ".join(_doubts(one)):
            yield {"about": anchors.link(one.name), "text": text}
    for name, why in found["not_monitored"].items():
        yield {"about": name, "text": f"Not monitored, as {why}."}


def _doubts(one: Subject) -> Iterator[str]:
    if one.moved:
        yield f"A {one.worst['band']} shift {_places([one.worst_period])}: PSI {one.worst['psi']:.3f}."
    if reversals := [period for period, found in one.figures.items() if found.get("reversed")]:
        yield f"Its risk runs against training {_places(reversals)}."
    for flag, meaning in (
        ("emptied", "Empty now, but not in training"),
        ("new", "Empty in training, but not now"),
    ):
        if labels := [shortened(row["bin"], 40) for row in one.figures[None]["bins"] if row["flag"] == flag]:
            more = f" and {counted(len(labels) - _MOST_NAMED, 'more bin')}" * (len(labels) > _MOST_NAMED)
            yield f"{meaning}: {'; '.join(labels[:_MOST_NAMED])}{more}."


def _places(periods: list[str | None]) -> str:
    named = ["overall" if period is None else f"in {period}" for period in periods[:_MOST_NAMED]]
    rest = len(periods) - len(named)
    return ", ".join(named) + (f" and in {counted(rest, 'more period')}" if rest else "")
