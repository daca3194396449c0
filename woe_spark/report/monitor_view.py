"""What a report says about drift: which features moved, when, and in which bins."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from woe_spark.results import Document

from .formats import amount_spec, shortened
from .parts import Budget
from .rendering import Anchors


@dataclass(frozen=True)
class Subject:
    """A feature, or the score when it has no name."""

    name: str | None
    # The figures of all rows under None, then those of each period.
    figures: dict[str | None, Document]

    @property
    def title(self) -> str:
        return "(score)" if self.name is None else self.name

    @cached_property
    def shifts(self) -> list[str | None]:
        """Where its PSI is high, and more than sampling explains."""
        return [
            period
            for period, found in self.figures.items()
            if found["band"] != "stable" and found["beyond_sampling"]
        ]

    @cached_property
    def worst_period(self) -> str | None:
        return max(self.shifts, key=lambda period: self.figures[period]["psi"], default=None)

    @property
    def worst(self) -> Document:
        return self.figures[self.worst_period]

    @property
    def reversals(self) -> list[str | None]:
        return [period for period, found in self.figures.items() if found.get("reversed")]


def slices(found: Document) -> Iterator[tuple[str | None, Document]]:
    """The overall figures of monitor.json, then each period's."""
    yield None, found
    yield from found.get("periods", {}).items()


def other_kind(found: Document) -> Document:
    """The columns that a continuous or multiclass target adds to the tables of periods and of bins."""
    units = amount_spec(found["baseline_std"]) if "baseline_std" in found else ".1f"
    labels = {
        prefix: [key[len(prefix) :] for key in found if key.startswith(prefix)]
        for prefix in ("share_", "baseline_share_")
    }
    periods = [
        ("Mean", "mean", units),
        ("Predicted", "score_mean_prediction", units),
        ("RMSE", "score_rmse", units),
        ("R²", "score_r2", ".3f"),
    ]
    periods += [(f"Share of {shortened(label, 16)}", f"share_{label}", ".1%") for label in labels["share_"]]
    bins = [("Mean", "mean", units), ("was", "baseline_mean", units)]
    for label in labels["baseline_share_"]:
        bins += [
            (f"WOE {shortened(label, 16)}", f"woe_{label}", ".3f"),
            ("was", f"baseline_woe_{label}", ".3f"),
        ]
    return {"kind": found.get("kind"), "units": units, "periods": periods, "bins": bins}


def ranked_subjects(found: Document) -> list[Subject]:
    """The score, then the features that moved, then the rest, each by PSI."""
    figures: dict[str | None, dict[str | None, Document]] = {}
    for period, in_period in slices(found):
        score = [(None, in_period["score"])] if "score" in in_period else []
        for name, one in (*score, *in_period["features"].items()):
            figures.setdefault(name, {})[period] = _judged(one, in_period["subject_significance"])
    everything = [Subject(name, by_period) for name, by_period in figures.items()]
    return sorted(everything, key=lambda one: (one.name is not None, not one.shifts, -one.worst["psi"]))


def _judged(figures: Document, level: float) -> Document:
    """As the findings have it. A period's own flags take no account of the other periods."""
    is_reversed = figures.get("reversed") and figures["reversed_p"] < level
    return figures | {"beyond_sampling": figures["p_value"] < level, "reversed": is_reversed}


def subject_rows(ranked: list[Subject], anchors: Anchors) -> list[Document]:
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
    # The table is wide, so shares that are 0 throughout are left out.
    pairs = ((f"{kind}_share", f"baseline_{kind}_share") for kind in ("special", "unseen"))
    idle = {key for pair in pairs if not any(row[key] for row in rows for key in pair) for key in pair}
    return [{key: value for key, value in row.items() if key not in idle} for row in rows]


def bin_tables(ranked: list[Subject]) -> list[list[Document]]:
    budget = Budget.of([len(one.worst["bins"]) for one in ranked])
    return [budget.trimmed(one.worst["bins"], by="psi", rest="monitor.csv") for one in ranked]


def period_rows(found: Document, anchors: Anchors) -> list[Document]:
    rows = []
    for period, figures in slices(found):
        name, most_moved = max(figures["features"].items(), key=lambda pair: pair[1]["psi"])
        score = {f"score_{key}": value for key, value in figures.get("score", {}).items()}
        if figures["labelled_rows"] and score and not figures["enough_outcomes"]:
            score |= dict.fromkeys(score.keys() & {"score_gini", "score_ks", "score_r2"})
        row = {"period": "All rows" if period is None else period, "used": figures["rows"]["used"]}
        outcomes = (
            key
            for key in figures
            if key in ("labelled_rows", "event_rate", "mean") or key.startswith("share_")
        )
        row |= {key: figures[key] for key in outcomes if figures["labelled_rows"]}
        rows.append(row | score | {"top_psi": most_moved["psi"], "link": anchors.link(name)})
    return rows


def warnings(found: Document, anchors: Anchors) -> Iterator[Document]:
    yield from ({"text": text} for text in found["tripped"])
    for one in found["findings"]:
        yield one if one["feature"] is None else one | {"about": anchors.link(one["feature"])}
