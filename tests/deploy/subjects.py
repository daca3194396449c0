"""The models and cards that every target is held to, each with rows of its own beside its cases."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import woe_spark as ws
from tests.awkward import OVERRIDES, probe_rows, training_rows
from tests.tables import counted, fitted
from woe_spark.scorecard.card import GradeScale


@dataclass
class Subject:
    fitted: ws.Model | ws.Scorecard
    rows: pa.Table
    options: dict = field(default_factory=dict)

    def export(self, to, **where):
        return self.fitted.export(to, **where, **self.options)

    def apply(self, table):
        add = self.fitted.score if isinstance(self.fitted, ws.Scorecard) else self.fitted.transform
        return add(table, **self.options)

    def answers(self, table):
        return self.apply(table).drop_columns(table.column_names).to_pydict()


def narrowed(rows, only_doubles):
    """A format that has only doubles refuses long numbers, and in ONNX empty text is missing."""
    not_empty = pc.field("${y}").is_null() | (pc.field("${y}") != "")
    return rows.drop_columns('quo"te').filter(not_empty) if only_doubles else rows


@cache
def awkward(only_doubles):
    rows = narrowed(training_rows(), only_doubles)
    return rows, {name: rules for name, rules in OVERRIDES.items() if name in rows.column_names}


@cache
def model(only_doubles):
    rows, overrides = awkward(only_doubles)
    return Subject(fitted(rows, overrides=overrides), narrowed(probe_rows(), only_doubles))


def labels(only_doubles):
    return replace(model(only_doubles), options={"labels": True})


def special_words(only_doubles):
    cells = {1: (8, 2), 2: (2, 8), 7: (3, 1), None: (1, 3)}
    with_words = fitted(counted(cells), overrides={"x": {"cuts": [2], "special": ["不明", 7]}})
    return Subject(with_words, pa.table({"x": ["1.5", "2", "不明", "7.0", None]}))


@cache
def card(only_doubles, **scorecard):
    reasons = {"flag": "It's ${odd}; \\ 100%"}
    made = ws.fit_scorecard(
        awkward(only_doubles)[0], model(only_doubles).fitted, reasons=reasons, **scorecard
    )
    return Subject(made, model(only_doubles).rows, {"points": True})


@cache
def graded_card(only_doubles):
    """With fractional points. Each cut is some row's very score, and one grade is empty."""
    subject = card(only_doubles, whole_points=False)
    low, middle, high = sorted(subject.answers(subject.rows)["score"])[20::40]
    grades = GradeScale((low, middle, middle, high), ("a'", "b", "empty", "c", "d"))
    graded = ws.Scorecard(replace(subject.fitted._card, cutoff=middle, grades=grades))
    return Subject(graded, subject.rows, {"prefix": "new "})


@cache
def worded_card(only_doubles, shared=False):
    """Codes, wording by bin and a mean baseline. With `shared`, PMML's own ranking will not do."""
    rows, made = awkward(only_doubles)[0], model(only_doubles)
    bins = made.fitted.bins().groupby("feature", sort=False).bin.agg(list)
    reasons = {
        name: {"code": f"R'{i}", "text": f"Why {i}", "bins": {labels[0]: {"code": f"B{i}", "text": "<Low>"}}}
        for i, (name, labels) in enumerate(bins.items())
    }
    if shared:
        reasons = {name: {"code": "R", "bins": {labels[0]: "=Low"}} for name, labels in bins[1:].items()}
    fitted = ws.fit_scorecard(
        rows, made.fitted, reasons=reasons, reason_baseline="mean", no_reason=["flag"] * shared
    )
    return Subject(fitted, made.rows)


def shared_codes(only_doubles):
    return worded_card(only_doubles, shared=True)


@cache
def summed_reasons(only_doubles):
    """Two features have one text, and three one code."""
    reasons = dict.fromkeys(("credit.amount", "a b"), "Debt")
    reasons |= {name: {"code": "R1", "text": f"Why {name}"} for name in ("年齢", "ratio", "day")}
    made = ws.fit_scorecard(awkward(only_doubles)[0], model(only_doubles).fitted, reasons=reasons)
    return Subject(made, model(only_doubles).rows)


@cache
def undated_card(only_doubles):
    """PyPMML reads no dates."""
    rows, overrides = awkward(only_doubles)
    rows = rows.drop_columns("day")
    made = fitted(rows, overrides={name: rules for name, rules in overrides.items() if name != "day"})
    return Subject(ws.fit_scorecard(rows, made), model(only_doubles).rows, {"points": True})


@cache
def strict_card(only_doubles):
    """It declines all but the best rows, even those above the mean everywhere, and has one reason for all."""
    rows = awkward(only_doubles)[0].select(["ratio", "flag", "y"])
    reasons = {"ratio": "Debt", "flag": "Debt"}
    levels = fitted(rows, binning={"method": "levels"})
    made = ws.fit_scorecard(rows, levels, reasons=reasons, reason_baseline="mean")
    best = int(made.points().groupby("feature").points.max().sum())
    return Subject(ws.Scorecard(replace(made._card, cutoff=best)), model(only_doubles).rows)


@cache
def _of_kind(only_doubles, kind, scale=1):
    rows, overrides = awkward(only_doubles)
    y = (rows["y"].to_numpy() + np.arange(len(rows)) % 2) / 2
    y = np.take(["a b", "it's", "東京"], (2 * y).astype(int)) if kind == "multiclass" else scale * y
    rows = rows.drop_columns("y").append_column("y", pa.array(y))
    return rows, fitted(rows, overrides=overrides, kind=kind)


def means(only_doubles):
    return Subject(_of_kind(only_doubles, "continuous", 900)[1], model(only_doubles).rows)


def classes(only_doubles):
    return Subject(_of_kind(only_doubles, "multiclass")[1], model(only_doubles).rows)


def linear_table(only_doubles):
    made = ws.fit_scorecard(*_of_kind(only_doubles, "continuous", 900))
    return Subject(made, model(only_doubles).rows, {"points": True})


def fractional_table(only_doubles):
    """The prefix marks an output that goes through the exponential function."""
    made = ws.fit_scorecard(*_of_kind(only_doubles, "continuous"))
    return Subject(made, model(only_doubles).rows, {"prefix": "probability_"})


@cache
def segmented_card(only_doubles, **segments):
    """Each segment finds its own bins, and has a pair. Rows without a flag go to the single card."""
    rows = awkward(only_doubles)[0].select(["credit.amount", "年齢", "${y}", "ratio", "flag", "y"])
    card = ws.run(
        rows,
        "y",
        segments=segments or {"by": "flag"},
        binning={"max_bins": 3},
        selection={"keep": ["credit.amount", "${y}"]},
        scorecard={"pairs": [["年齢", "ratio"]]},
        strategy={"approval_rate": 0.5},
    ).card
    return Subject(card, model(only_doubles).rows, {"points": True})


@cache
def card_by_conditions(only_doubles):
    where = {
        "it's young": "`年齢` <= 10 AND NOT flag OR `credit.amount` = -9",
        "odd": "`${y}` IN ('<b>', 'O\\'Brien') OR 0.3 < `credit.amount` OR ratio IS NULL",
    }
    return segmented_card.__wrapped__(only_doubles, where=where)


SUBJECTS = {
    one.__name__: one for one in (model, labels, special_words, card, graded_card, worded_card, shared_codes)
} | {
    one.__name__: one
    for one in (means, classes, linear_table, fractional_table, summed_reasons, undated_card, strict_card)
}
SUBJECTS |= {one.__name__: one for one in (segmented_card, card_by_conditions)}
