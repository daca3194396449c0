"""Reject inference, against worked values, statsmodels and DuckDB."""

import datetime as dt
import html

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from pytest import approx

import woe_spark as ws
from tests.api.loans import loans
from tests.report.reading import page_of
from woe_spark.api.job import Job
from woe_spark.api.run import run_job
from woe_spark.binning.target import RowCounts
from woe_spark.engines.local import FrameTable
from woe_spark.errors import WoeSparkError
from woe_spark.scans.batch import Batch
from woe_spark.scorecard.reject_filter import RejectFilter
from woe_spark.settings import Settings

CELLS = pd.DataFrame(
    {"x": [0, 1, 2] * 3, "y": [0] * 3 + [1] * 3 + [None] * 3, "n": [95, 51, 16, 5, 9, 4, 10, 40, 80]}
)
DECLINED = {"filter": "decision = 'declined'"}


def worked(**rejects):
    """The WOE is set to minus x, so that the regression is on x itself."""
    rows = CELLS.loc[CELLS.index.repeat(CELLS.n)].drop(columns="n")
    result = ws.run(
        pd.concat([rows.assign(year=1), rows.assign(year=2)]),
        "y",
        split={"date": "year", "holdout_from": 2},
        overrides={"x": {"groups": [[0], [1], [2]], "woe": {"0": 0, "1": -1, "2": -2}}},
        rejects={"filter": "y IS NULL", **rejects},
    )
    terms = result.card.coefficients()
    return (terms.coefficient * [1, -1]).tolist(), terms.standard_error.tolist(), result.metrics["rejects"]


@pytest.mark.parametrize(("factor", "expected"), [(1, [-2.78454, 0.818194]), (2, [-2.70693, 1.06223])])
def test_fuzzy_augmentation_moves_the_coefficients_but_not_their_errors(factor, expected):
    coefficients, errors, found = worked(odds_factor=factor)
    assert coefficients == approx(expected, rel=1e-5)
    assert errors == approx([0.389287, 0.334786], rel=1e-5)
    assert [row["accepts_only"] for row in found["coefficients"]] == approx([-2.78454, -0.818194], rel=1e-5)


@pytest.mark.parametrize(("factor", "events"), [(2, [32, 12, 1]), (6, [80, 36, 3])])
def test_parcelling_keeps_tied_bands_apart(factor, events):
    coefficients, _, found = worked(method="parcelling", odds_factor=factor)
    assert [band["rejects"] * band["inferred_event_rate"] for band in found["bands"]] == approx(events)
    assert found["rejects_event_rate"] == approx(sum(events) / 130)
    bad = np.add([4, 9, 5], events)
    truth = sm.GLM(
        np.c_[bad, [100, 100, 110] - bad], sm.add_constant([2, 1, 0]), sm.families.Binomial()
    ).fit()
    assert coefficients == approx(truth.params.tolist())


def test_reweighting_has_the_sandwich():
    coefficients, errors, found = worked(method="reweighting")
    assert [band["weight"] for band in found["bands"]] == approx([5, 1.66667, 1.1], rel=1e-5)
    assert (13 + 5 + 130 * found["rejects_event_rate"]) / 310 == approx(0.130645, rel=1e-5)
    assert [*coefficients, *errors] == approx([-2.68908, 0.696965, 0.379351, 0.350584], rel=1e-5)


@pytest.fixture(scope="module")
def applicants():
    """Rejects carry a label of 0, as in many tables."""
    rows = loans(4).drop(columns="on")
    declined = rows.x0 + rows.x3 > 1
    return rows.assign(
        decision=np.where(declined, "declined", "booked"), y=rows.y * ~declined, w=1 + rows.id % 3
    )


@pytest.mark.portable
def test_only_the_coefficients_see_the_rejects(engine, applicants):
    common = {"weight": "w", "split": {"keys": "id"}, "strategy": {"approval_rate": 0.8}}
    result = ws.run(engine(applicants), "y", rejects=DECLINED, **common)
    plain = ws.run(applicants[applicants.decision == "booked"], "y", **common)
    assert result.model.bins().equals(plain.model.bins()) and result.card.dropped == plain.card.dropped
    errors = result.card.coefficients().standard_error
    assert errors.tolist() == approx(plain.card.coefficients().standard_error.tolist())
    left_out = {"rejected applicant": (applicants.decision == "declined").sum()}
    assert result.metrics["rows"] == plain.metrics["rows"] | {"read": 3000, "left_out": left_out}

    train = ws.split(applicants, keys="id")[0]
    declined = train.decision == "declined"
    train = train.drop(columns="decision")
    chance = plain.card.score(train).probability
    y = train.y.where(~declined, 2 * chance / (1 + chance))
    woe = sm.add_constant(plain.card.model.transform(train).filter(like="_woe"))
    truth = sm.GLM(y, woe, sm.families.Binomial(), var_weights=train.w).fit()
    assert result.card.coefficients().coefficient.tolist() == approx(truth.params.tolist())
    approved = result.card.score(train[declined]).decision == "approve"
    assert result.metrics["rejects"]["rejects_approved"] == approx(
        np.average(approved, weights=train.w[declined])
    )


@pytest.mark.parametrize("method", ["joint", "woe"])
def test_free_points_are_stretched_for_the_rejects(engine, applicants, method):
    scorecard = {"method": method, "pairs": [["x0", "x1"]], "whole_points": False}
    exact = {"split": {"keys": "id"}, "exclude": "w", "scorecard": scorecard}
    accepts = ws.run(applicants[applicants.decision == "booked"], "y", **exact).card
    train = ws.split(applicants, keys="id")[0]
    declined = train.decision == "declined"
    before = accepts.score(train, points=True, prefix="_")

    unchanged = ws.run(applicants, "y", rejects=DECLINED | {"odds_factor": 1}, **exact).card
    assert unchanged.score(train, prefix="_")._probability.tolist() == approx(before._probability.tolist())

    # The penalty keeps the accepts where the card has them, so their fitted values stand for their outcomes.
    result = ws.run(engine(applicants), "y", rejects=DECLINED, **exact)
    chance = before._probability
    y = chance.where(~declined, 2 * chance / (1 + chance))
    truth = sm.GLM(y, sm.add_constant(before.filter(like="_points")), sm.families.Binomial()).fit()
    assert result.card.score(train, prefix="_")._probability.tolist() == approx(truth.mu.tolist(), abs=1e-6)
    assert "x0 x x1" in {row["feature"] for row in result.metrics["rejects"]["points"]}
    assert "Reject inference" in page_of(result).text


@pytest.mark.parametrize("method", ["parcelling", "reweighting"])
def test_a_joint_card_takes_every_method_and_is_stored(applicants, method, tmp_path):
    joint = {"method": "joint", "pairs": [["x0", "x1"]]}
    card = ws.run(
        applicants, "y", split={"keys": "id"}, scorecard=joint, rejects=DECLINED | {"method": method}
    ).card
    card.save(tmp_path / "card.json")
    assert ws.load(tmp_path / "card.json").points().equals(card.points())
    assert card.coefficients().p_value.isna().all()


def test_rejects_below_every_accept_are_warned_of():
    rows = loans().drop(columns="on")
    rows = rows.assign(low=rows[["x0", "x1", "x2"]].min(axis=1) > 0)
    cuts = {name: {"cuts": [0]} for name in ("x0", "x1", "x2")}
    found = ws.run(rows, "y", split={"keys": "id"}, overrides=cuts, rejects={"filter": "low"}).metrics
    assert any("100% of the rejects score below every accept" in text for text in found["warnings"])
    assert any("labelled as events" in text for text in found["warnings"])


def test_rejects_in_a_bin_without_accepts_are_warned_of(applicants):
    def warnings(rows):
        found = ws.run(rows, "y", split={"keys": "id"}, rejects=DECLINED).metrics["warnings"]
        return [text.split(", which")[0] for text in found if "few or no accepts" in text]

    no_file = applicants.assign(x1=applicants.x1.where(applicants.decision == "booked"))
    assert warnings(no_file) == ["100% of the rejects are in 'missing' of 'x1'"]
    assert warnings(applicants) == []


@pytest.mark.parametrize(
    "condition",
    [
        "t <> 'a'",
        "NOT (t IN ('a', 'c') OR n > 1)",
        "n BETWEEN -1 AND 1.5 AND t IS NOT NULL",
        "NOT b OR n IS NULL",
        "d >= DATE '2024-01-02' AND b = false OR n NOT IN (1, 2)",
        "n = '2' OR b = 'TRUE' OR d > '2024-01-01'",
        "upper(t) = 'A' AND n * 2 > 1 OR '2024-01-02' <= d",
    ],
)
def test_a_filter_means_what_it_does_in_sql(condition):
    days = [dt.date(2024, 1, 1), dt.date(2024, 1, 2), None]
    grid = pd.MultiIndex.from_product(
        [["a", "b", None], [-1, 1, 2, None], [True, False, None], days], names=list("tnbd")
    )
    table = pa.Table.from_pandas(grid.to_frame(index=False))
    step = RejectFilter(condition).step(FrameTable(table), "train")
    matched = step.condition.holds(Batch.of(table.to_batches()[0], "tnbd"))
    expected = duckdb.from_arrow(table).project(f"coalesce({condition}, false)").fetchall()
    assert matched.tolist() == [row[0] for row in expected]


@pytest.mark.parametrize("condition", ["code = 1", "code IN (1.0)", "flag", "at > '2024-01-01T08:00+09:00'"])
def test_a_filter_reads_a_constant_as_its_column_does(condition):
    times = [dt.datetime(2024, 1, 1), dt.datetime(2023, 12, 31, 23)]
    table = pa.table({"code": [" 1 ", "A"], "flag": [1, 0], "at": times})
    step = RejectFilter(condition).step(FrameTable(table), "train")
    batch = Batch.of(table.to_batches()[0], table.column_names)
    assert step.condition.holds(batch).tolist() == [True, False]
    assert not step.condition.unmatched(batch)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"rejects": {"filter": "decision = 'no'"}}, "matches no training row"),
        ({"rejects": {"filter": "y = 1"}}, "rejects.filter = 'y = 1' matches every training event"),
        ({"rejects": {"filter": "y = 0"}}, "matches every training non-event"),
        ({"rejects": DECLINED, "event": 2}, "Correct target.event"),
        ({"rejects": {"filter": "decison = 'declined'"}}, "Did you mean 'decision'"),
        ({"rejects": {"filter": "md5(decision) = 'declined'"}}, "cannot use MD5"),
        ({"rejects": {"filter": "decision < 5"}}, "orders decision, which is text"),
        ({"rejects": {"filter": "lower(decision) IN ('declined', 'reffered')"}}, "names 'reffered'"),
        ({"rejects": {"filter": "x0 = 'high'"}}, "needs a number, but 'high' is a text"),
        ({"rejects": {"filter": "x0 = ("}}, "is not an SQL expression"),
        ({"rejects": DECLINED | {"method": "reweighting", "odds_factor": 2}}, "does not apply"),
        ({"rejects": DECLINED, "scorecard": {"population_event_rate": 0.1}}, "both set"),
        ({"rejects": DECLINED, "overrides": {"x0": {"points": {"missing": 90}}}}, "cannot keep"),
    ],
)
def test_mistakes_are_named(applicants, sections, message):
    with pytest.raises(WoeSparkError, match=message):
        ws.run(applicants, "y", split={"keys": "id"}, **sections)


def test_a_separate_holdout_has_its_rejects_set_apart(applicants):
    train, holdout = (
        FrameTable(rows.drop(columns=["id", "w"])) for rows in (applicants[:2000], applicants[2000:])
    )
    settings = Settings.parse(
        {"target": {"column": "y"}, "split": {"input": {"path": "h"}}, "rejects": DECLINED}
    )
    rows = run_job(Job(settings, lambda input, _: holdout if input.path else train))._validation.data.rows
    declined = (applicants.decision[2000:] == "declined").sum()
    assert rows["holdout"] == RowCounts(1000, 1000 - declined, {"rejected applicant": declined})


def test_the_report_says_which_rows_its_baselines_and_costs_rest_on(tmp_path):
    rows = loans()
    result = ws.run(
        rows.assign(y=rows.y.where(rows.id % 5 > 0)),
        "y",
        include=["x0", "x1"],
        overrides={"x0": {"cuts": [0], "woe": {"missing": 0.1}}},
        rejects={"filter": "y IS NULL"},
        strategy={"approval_rate": 0.5},
        scorecard={"reason_baseline": "cutoff"},
    )
    result.save_report(path := tmp_path / "report.html")
    text = html.unescape(path.read_text())
    cutoff = result.metrics["train"]["strategy"]["chosen"]["cutoff"]
    assert f"training rows that score from {cutoff} to {cutoff + 10}, rejects included." in text
    assert "less this card's. Both are fitted without the rejects." in text
