"""Cut-offs, grades, challengers and groups of a scored table, against worked examples and brute force."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import woe_spark as ws
from woe_spark.errors import DataError, SettingsError
from woe_spark.scorecard import ranges

PD_OF_SCORE = {1: 0.4, 2: 0.15, 3: 0.05}
SAFER = {"score": "champion", "higher_is_safer": True}


def near(value):
    return pytest.approx(value, rel=1e-5)


def expand(names, *cells):
    """Each cell ends with its non-events and events."""
    return pd.DataFrame(
        [(*values, y) for *values, goods, bads in cells for y in [0] * goods + [1] * bads],
        columns=[*names, "y"],
    )


def evaluate(frame, **settings):
    metrics = ws.evaluate(frame, target="y", **settings).to_dict()
    return json.loads(json.dumps(metrics, allow_nan=False))


def column(part, key):
    return [row[key] for row in part["table"]]


@pytest.fixture
def two_cards():
    cells = (3, 3, 39, 1), (3, 2, 8, 2), (2, 3, 9, 1), (2, 2, 21, 4), (1, 1, 8, 7)
    return expand(["champion", "challenger"], *cells)


@pytest.fixture
def graded():
    return expand(["grade", "p"], ("A", 0.01, 394, 6), ("B", 0.03, 288, 12), ("C", 0.08, 87, 13))


def continuous_scores(rows=12_000):
    """Mostly distinct, with a heavy tie in each score."""
    rng = np.random.default_rng(7)
    signal = rng.normal(size=rows)
    first, second = (1 / (1 + np.exp(2 - signal - rng.normal(0, noise, rows))) for noise in (0.8, 0.6))
    first[::9], second[::13] = 0.1, 0.2
    events = (rng.random(rows) < 1 / (1 + np.exp(2 - signal))).astype(int)
    extras = {
        "w": rng.uniform(0.2, 3, rows),
        "amount": rng.integers(1, 50, rows),
        "sex": rng.choice(["F", "M"], rows),
    }
    return pd.DataFrame({"y": events, "p": first, "q": second, **extras})


@pytest.fixture
def in_many_ranges(monkeypatch):
    monkeypatch.setattr(ranges, "ROWS_PER_RANGE", 700)


class TestStrategy:
    def test_the_worked_table(self, two_cards):
        metrics = evaluate(two_cards, **SAFER, strategy={"gain": 1, "loss": 5})
        strategy = metrics["strategy"]
        assert column(strategy, "cutoff") == [3, 2, 1]
        assert column(strategy, "approved") == [50, 85, 100]
        assert column(strategy, "event_rate") == near([0.06, 0.0941176, 0.15])
        assert column(strategy, "marginal_event_rate") == near([0.06, 0.142857, 0.466667])
        assert column(strategy, "profit") == [32, 37, 10]
        assert strategy["chosen"] == strategy["best"] == strategy["table"][1]
        assert strategy["break_even_event_rate"] == near(0.166667)
        assert "The profit is 37, against 10" in metrics["verdict"]

    def test_expected_profit_has_the_probabilities_for_events(self, two_cards):
        two_cards["p"] = two_cards["champion"].map(PD_OF_SCORE)
        strategy = evaluate(two_cards, **SAFER, probability="p", strategy={"gain": 1, "loss": 5})["strategy"]
        assert column(strategy, "expected_profit") == near([35, 38.5, 17.5])

    @pytest.mark.parametrize(
        ("rule", "cutoff", "approved"),
        [
            ({"cutoff": 2.5}, 2.5, 50),
            ({"approval_rate": 0.5}, 3, 50),
            ({"approval_rate": 0.51}, 2, 85),
            ({"max_event_rate": 0.06}, 3, 50),
            ({"max_event_rate": 0.1}, 2, 85),
            ({"cutoff": 3, "gain": 1, "loss": 5}, 3, 50),
        ],
    )
    def test_each_rule_chooses(self, two_cards, rule, cutoff, approved):
        metrics = evaluate(two_cards, **SAFER, threshold=2, strategy=rule)
        chosen = metrics["strategy"]["chosen"]
        assert (chosen["cutoff"], chosen["approved"]) == (cutoff, approved)
        assert "accuracy" not in metrics["verdict"]

    @pytest.mark.parametrize(
        ("rule", "reason"), [({"max_event_rate": 0.01}, "within 1%"), ({"gain": 1, "loss": 99}, "a profit")]
    )
    def test_a_rule_that_nothing_meets_chooses_nothing(self, two_cards, rule, reason):
        metrics = evaluate(two_cards, **SAFER, strategy=rule)
        assert metrics["strategy"]["chosen"] is None
        assert reason in metrics["strategy"]["undefined"]["chosen"]
        assert reason in metrics["warnings"][0]

    def test_a_cutoff_on_another_scale_is_pointed_out(self, two_cards):
        metrics = evaluate(two_cards, **SAFER, strategy={"cutoff": 560})
        assert metrics["strategy"]["chosen"]["event_rate"] is None
        assert "run from 1 to 3" in metrics["warnings"][0]

    def test_costs_of_mistakes_take_over_the_verdict(self, two_cards):
        costs = {"false_positive_cost": 1, "false_negative_cost": 5}
        verdict = evaluate(two_cards, **SAFER, threshold="cost", **costs)["verdict"]
        assert "cost 48" in verdict and "75 for flagging none" in verdict and "accuracy" not in verdict

    @pytest.mark.parametrize("rule", [{}, {"approval_rate": 0.637}, {"max_event_rate": 0.08}])
    def test_continuous_scores_give_a_short_exact_table(self, in_many_ranges, rule):
        frame = continuous_scores()
        settings = {"gain": 1, "loss": 4, "amount": "amount", **rule}
        strategy = evaluate(frame, score="p", weight="w", strategy=settings)["strategy"]
        frame = frame.assign(events=frame.w * frame.y, profit=frame.w * frame.amount * (1 - 5 * frame.y))
        truth = frame.groupby("p")[["w", "events", "profit"]].sum().cumsum()
        listed = truth.loc[column(strategy, "cutoff")]
        assert 85 < len(listed) <= 102 and listed.index[-1] == truth.index[-1]
        assert column(strategy, "approved") == pytest.approx(listed.w.tolist())
        assert column(strategy, "profit") == pytest.approx(listed.profit.tolist())
        amounts = frame[["w", "events"]].mul(frame.amount, axis=0).groupby(frame.p).sum().cumsum()
        added = np.diff(amounts.loc[listed.index], axis=0, prepend=0)
        assert column(strategy, "marginal_event_rate_by_amount") == pytest.approx(added[:, 1] / added[:, 0])
        assert strategy["best"]["cutoff"] == truth.profit.idxmax()
        chosen = {
            "profit": truth.profit.idxmax(),
            "approval_rate": truth.index[truth.w >= 0.637 * frame.w.sum()][0],
            "max_event_rate": truth.index[truth.events <= 0.08 * truth.w][-1],
        }
        assert strategy["chosen"]["cutoff"] == chosen[strategy["rule"]]


class TestGrades:
    @pytest.mark.parametrize(
        "grades",
        [
            {"column": "grade"},
            {"cuts": [0.03, 0.08]},
            {"count": 3},
            {"pd": {"C": 0.08, "A": 0.01, "B": 0.03}},
        ],
    )
    def test_the_worked_backtests_however_the_grades_are_made(self, graded, grades):
        found = evaluate(graded, score="p", grades=grades)["grades"]
        assert column(found, "grade") == ["A", "B", "C"]
        assert (column(found, "rows"), column(found, "events")) == ([400, 300, 100], [6, 12, 13])
        assert column(found, "jeffreys_p") == near([0.155415, 0.154359, 0.0400786])
        assert column(found, "binomial_p") == near([0.214081, 0.194013, 0.0558805])
        assert column(found, "vasicek_p") == near([0.243441, 0.272294, 0.191500])
        assert found["portfolio"]["jeffreys_p"] == near(0.0178478)
        assert (found["hosmer_lemeshow"], found["hosmer_lemeshow_p"]) == near((5.43777, 0.142409))
        assert (found["spiegelhalter_z"], found["spiegelhalter_p"]) == near((2.19677, 0.0280367))
        assert found["verdict"] == "No grade's PD is clearly too low."

    def test_concentration_recalibration_and_the_auc_against_development(self, graded):
        grades = {
            "column": "grade",
            "central_rate": 0.05,
            "development_shares": {"A": 300, "B": 300, "C": 200},
        }
        metrics = evaluate(
            graded, score="p", grades=grades, development_auc=0.8, development_auc_se=0.0464431
        )
        found, test = metrics["grades"], metrics["auc_test"]
        assert list(found["concentration"].values()) == near([0.40625, 0.467707, 0.180069, 0.149722])
        assert found["log_odds_shift"] == near(0.687397)
        assert column(found, "recalibrated_pd") == near([0.0196907, 0.0579378, 0.147424])
        assert [test[key] for key in ("auc", "se", "z", "p_value")] == near(
            [0.716033, 0.0464431, 1.80796, 0.035306]
        )
        assert test["p_value_with_development_error"] == near(stats.norm.sf(1.80796 / 2**0.5))

    @pytest.mark.parametrize(
        ("events", "independent", "correlated"),
        [
            ((0, 0, 0), [0.287409, 0.328400, 0.764590], [0.864348, 0.961776, 1.89125]),
            ((0, 2, 1), [0.833178, 0.951891, 1.29034], [2.49096, 2.76169, 3.18133]),
            ((5, 0, 0), [1.15624, 0.328400, 0.764590], None),
        ],
    )
    def test_pluto_and_tasche(self, events, independent, correlated):
        cells = [
            (p, rows - bads, bads)
            for p, rows, bads in zip((0.1, 0.2, 0.3), (100, 400, 300), events, strict=True)
        ]
        found = evaluate(expand(["p"], *cells), score="p", grades={"cuts": [0.2, 0.3]})["grades"]
        assert [100 * bound for bound in column(found, "pd_bound")] == near(independent)
        assert not correlated or [100 * bound for bound in column(found, "correlated_pd_bound")] == near(
            correlated
        )

    def test_scaling_all_weights_changes_no_test(self, graded):
        plain, weighted = (
            evaluate(graded.assign(w=weight), score="p", weight="w", grades={"column": "grade"})["grades"]
            for weight in (1, 0.003)
        )
        for key in ("jeffreys_p", "vasicek_p", "pd_bound"):
            assert column(weighted, key) == pytest.approx(column(plain, key))
        assert weighted["spiegelhalter_z"] == pytest.approx(plain["spiegelhalter_z"])

    def test_points_are_tested_at_the_master_scale_and_otherwise_not(self, two_cards):
        grades = {"cuts": [2, 3, 9], "names": ["D", "C", "B", "A"], "pd": {"B": 0.05}}
        found = evaluate(two_cards, **SAFER, grades=grades)["grades"]
        assert (column(found, "grade"), column(found, "rows")) == (["A", "B", "C", "D"], [0, 50, 35, 15])
        assert column(found, "binomial_p") == [None, near(stats.binom.sf(2, 50, 0.05)), None, None]
        assert "no rows" in found["table"][0]["undefined"]["binomial_p"]
        assert "grades.pd" in found["undefined"]["hosmer_lemeshow_p"]

    def test_rows_without_a_grade_are_counted(self, graded):
        graded.loc[:9, "grade"] = None
        metrics = evaluate(graded, score="p", grades={"column": "grade"})
        assert (metrics["grades"]["rows_without_grade"], metrics["grades"]["portfolio"]["rows"]) == (10, 790)
        assert "10 rows have no grade" in metrics["warnings"][0]

    def test_found_grades_rise_in_risk_and_stop_where_neighbours_would_not_differ(self):
        frame = continuous_scores()
        metrics = evaluate(frame, score="p", grades={"count": 26})
        table = metrics["grades"]["table"]
        assert 7 <= len(table) < 26 and f"Only {len(table)} of the 26" in metrics["warnings"][0]
        truth = frame.groupby(np.searchsorted([row["lower"] for row in table[1:]], frame.p, "right")).y
        assert [[row["rows"], row["events"]] for row in table] == truth.agg(
            ["size", "sum"]
        ).to_numpy().tolist()
        for pair in pairwise(table):
            counts = [[row["events"], row["rows"] - row["events"]] for row in pair]
            assert pair[0]["event_rate"] < pair[1]["event_rate"] and min(row["share"] for row in pair) >= 0.02
            assert stats.chi2_contingency(counts, correction=False).pvalue < 0.1


def paired_delong(frame):
    """From every pair of an event and a non-event."""
    events, others = frame[frame.y == 1], frame[frame.y == 0]
    ranked = {name: np.sign(events[name].to_numpy()[:, None] - others[name].to_numpy()) / 2 for name in "pq"}
    gap, variance = ranked["q"] - ranked["p"], 0
    for values, own in (
        (gap @ others.w / others.w.sum(), events.w),
        (events.w @ gap / events.w.sum(), others.w),
    ):
        mean = np.average(values, weights=own)
        variance += np.var(own / own.mean() * (values - mean), ddof=1) / len(own)
    return mean, variance**0.5


class TestChallenger:
    def test_the_worked_test_and_swap_sets(self, two_cards):
        found = evaluate(two_cards, **SAFER, challenger="challenger", strategy={"cutoff": 3})["challenger"]
        figures = [found[key] for key in ("auc", "champion_auc", "se", "z", "p_value")]
        assert figures == near([0.776471, 0.743137, 0.0552149, 0.603702, 0.546042])
        (swaps,) = found["swaps"]
        assert [swaps[f"swapped_{key}"] for key in ("in", "in_events", "out", "out_events")] == [10, 1, 10, 2]
        assert swaps["approval_rate"] == swaps["challenger_approval_rate"] == 0.5

    def test_the_published_example(self):
        """Albumin/K-G score of the patients in DeLong, DeLong and Clarke-Pearson (1988), from SAS."""
        events = "3.0/10 2.8/6 0.9/5 2.5/8 3.6/4 4.2/4 4.0/6 3.0/8 3.3/6 1.7/7 2.9/9 2.8/8"
        others = (
            "3.2/5 3.9/3 3.2/3 1.6/5 3.8/5 3.7/6 3.2/4 3.8/6 4.1/5 3.6/5 4.3/4 2.3/6 3.5/6 3.8/7 4.5/5 3.7/5 "
            "3.1/6 4.1/6 4.3/5 4.3/4 3.2/5 2.6/6 3.7/5 3.3/7 4.2/6 3.5/5 2.1/7 4.0/7 3.3/6 3.7/5 3.6/5"
        )
        rows = [
            (*map(float, one.split("/")), y)
            for y, text in enumerate((others, events))
            for one in text.split()
        ]
        frame = pd.DataFrame(rows, columns=["albumin", "kg", "y"])
        found = evaluate(frame, score="kg", challenger="albumin", challenger_higher_is_safer=True)[
            "challenger"
        ]
        figures = [found[key] for key in ("auc", "champion_auc", "se", "z", "p_value")]
        assert figures == near([0.736559, 0.725806, 0.0953436, 0.112778, 0.910206])

    def test_the_long_table_has_the_test(self, two_cards):
        table = ws.evaluate(two_cards, "y", **SAFER, challenger="challenger").table().set_index("metric")
        difference = table.loc["challenger_auc_difference"]
        assert (difference.value, difference.upper - difference.value) == near((1 / 30, 1.959964 * 0.0552149))

    def test_continuous_weighted_scores_are_exact(self, in_many_ranges):
        frame = continuous_scores(6_000)
        frame.loc[::50, "q"] = np.nan
        found = evaluate(frame, score="p", challenger="q", weight="w")["challenger"]
        both = frame.dropna()
        assert (found["rows"], found["rows_without_challenger"]) == (5_880, 120)
        assert found["auc"] == pytest.approx(roc_auc_score(both.y, both.q, sample_weight=both.w), rel=1e-12)
        assert (found["auc_difference"], found["se"]) == pytest.approx(paired_delong(both), rel=1e-10)
        rates = both.groupby("q").w.sum().cumsum() / both.w.sum()
        assert len(found["swaps"]) >= 4
        for swaps in found["swaps"]:
            old, new = both.p <= swaps["cutoff"], both.q <= swaps["challenger_cutoff"]
            assert swaps["challenger_cutoff"] == (rates - both.w[old].sum() / both.w.sum()).abs().idxmin()
            assert swaps["swapped_in_events"] == pytest.approx((both.w * both.y)[new & ~old].sum())
            assert swaps["swapped_out"] == pytest.approx(both.w[old & ~new].sum())

    def test_identical_rankings_leave_the_test_undefined(self, in_many_ranges):
        frame = continuous_scores(6_000).assign(points=lambda rows: -rows.p * 4)
        settings = {"challenger": "points", "challenger_higher_is_safer": True}
        found = evaluate(frame, score="p", weight="w", **settings)["challenger"]
        assert found["p_value"] is None and "alike" in found["undefined"]["p_value"]
        assert {swaps["swapped_in"] for swaps in found["swaps"]} == {0}

    def test_a_challenger_that_runs_the_other_way_is_pointed_out(self, two_cards):
        metrics = evaluate(two_cards.assign(p=-two_cards.challenger), **SAFER, challenger="p")
        assert "challenger_higher_is_safer" in metrics["findings"][0]["action"]

    @pytest.mark.parametrize("change", [{"y": 0}, {"challenger": np.nan}])
    def test_without_rows_of_both_classes_there_is_no_test(self, two_cards, change):
        found = evaluate(two_cards.assign(**change), **SAFER, challenger="challenger")["challenger"]
        assert found["auc"] is None and found["verdict"].startswith("There is no test")


class TestGroups:
    @pytest.fixture
    def two_groups(self, two_cards):
        other = expand(["champion"], (1, 10, 5), (2, 16, 3), (3, 14, 2))
        frame = pd.concat([two_cards.assign(sex="M"), other.assign(sex="F")], ignore_index=True)
        return frame.assign(p=frame.champion.map(PD_OF_SCORE))

    def test_the_worked_groups(self, two_groups):
        settings = {"by": "sex", "reference": {"sex": "M"}, "probability": "p", "strategy": {"cutoff": 3}}
        other, reference = evaluate(two_groups, **SAFER, **settings)["groups"]["table"]
        assert (other["group"], reference["is_reference"]) == ({"sex": "F"}, True)
        assert (other["approval_ratio"], other["standardised_difference"]) == near((0.64, -0.438737))
        assert (reference["auc"], other["auc"]) == near((0.743137, 0.6375))
        assert (reference["observed_over_expected"], other["observed_over_expected"]) == near(
            (1.09091, 1.03627)
        )
        katz = stats.contingency.relative_risk(16, 50, 50, 100).confidence_interval()
        assert other["intervals"]["approval_ratio"] == pytest.approx(list(katz))
        wilson = stats.binomtest(10, 50).proportion_ci(method="wilson")
        assert other["intervals"]["observed_over_expected"] == pytest.approx(
            [end * 50 / 9.65 for end in wilson]
        )

    def test_columns_of_points_explain_the_gap(self, two_groups):
        is_other = two_groups.sex == "F"
        frame = two_groups.assign(age_points=0.1 * is_other, debt_points=two_groups.champion - 0.1 * is_other)
        other, _ = evaluate(frame, **SAFER, by="sex", reference={"sex": "M"})["groups"]["table"]
        assert other["features"] == [
            {"feature": "debt", "points": near(-0.43)},
            {"feature": "age", "points": near(0.1)},
        ]
        assert other["approval_ratio"] is None and "cut-off" in other["undefined"]["approval_ratio"]

    def test_other_columns_of_by_compare_like_with_like(self, two_groups):
        north = two_groups.assign(region="north")
        south = north[north.sex == "F"].assign(region="south")
        found = evaluate(pd.concat([north, south]), **SAFER, by=["region", "sex"], reference={"sex": "M"})[
            "groups"
        ]
        assert column(found, "score_difference") == [near(-0.33), 0, None]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"strategy": {"gain": 1}}, SettingsError, "gain and loss"),
        ({"strategy": {"cutoff": 1, "approval_rate": 0.5}}, SettingsError, "Keep one"),
        ({"strategy": {"amount": "exposure"}}, DataError, "strategy.amount names 'exposure'"),
        ({"strategy": {"amount": "debt"}}, DataError, "'debt' holds -1"),
        ({"grades": {}}, SettingsError, "column, cuts or count"),
        ({"grades": {"cuts": [2, 1]}}, SettingsError, "must rise"),
        ({"grades": {"cuts": [1], "names": ["A"]}}, SettingsError, "2 grades and 1 names"),
        ({"grades": {"count": 3, "pd": {"AA": 0.1}}}, SettingsError, "not a grade"),
        ({"grades": {"pd": {"A": 0.1, "B": 0.2}}}, SettingsError, "evaluate.probability"),
        ({"grades": {"column": "sex", "names": ["F"]}}, DataError, "holds 'M'"),
        ({"grades": {"column": "id"}}, DataError, "more than 100 distinct"),
        ({"probability": "challenger", "strategy": {}}, DataError, "from 0 to 1"),
        ({"challenger": "sex"}, DataError, "Cast it to a number"),
        ({"challenger": "champion"}, SettingsError, "the score itself"),
        ({"reference": {"sex": "M"}}, SettingsError, "evaluate.by"),
        ({"by": "sex", "reference": {"sex": "m"}}, DataError, "Did you mean 'M'"),
        ({"score": None, "prediction": "y", "strategy": {}}, SettingsError, "needs a score"),
    ],
)
def test_mistakes_name_their_cause(two_cards, settings, error, message):
    frame = pd.concat([two_cards, two_cards]).assign(sex="M", debt=-1, id=range(200))
    with pytest.raises(error, match=message):
        evaluate(frame, **SAFER | settings)


def assert_alike(found, expected):
    if isinstance(expected, dict | list):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_alike(found[key], expected[key])
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-12)
    else:
        assert found == expected


@pytest.mark.portable
def test_spark_gives_the_same_figures(spark, in_many_ranges):
    frame = continuous_scores(6_000)
    settings = {"score": "p", "challenger": "q", "weight": "w", "by": "sex", "reference": {"sex": "M"}}
    settings |= {"strategy": {"gain": 1, "loss": 4, "amount": "amount"}, "grades": {"count": 5}}
    found, expected = (
        evaluate(spark.createDataFrame(frame).repartition(3), **settings),
        evaluate(frame, **settings),
    )
    for key in ("strategy", "grades", "challenger", "groups"):
        assert_alike(found[key], expected[key])


@pytest.mark.parametrize("grouped", [{"trials": "n"}, {"weight": "n", "weight_kind": "frequency"}])
def test_grouped_rows_give_the_figures_of_the_rows_they_stand_for(two_cards, grouped):
    frame = two_cards.assign(p=two_cards.champion.map(PD_OF_SCORE), sex=["F", "M"] * 50)
    keys = [name for name in frame if name != "y"]
    counted = frame.groupby(keys, as_index=False).agg(n=("y", "size"), y=("y", "sum"))
    if "weight" in grouped:
        counted = frame.value_counts().rename("n").reset_index()
    settings = {"challenger": "challenger", "by": "sex", "reference": {"sex": "M"}, "probability": "p"}
    settings |= {"strategy": {"gain": 1, "loss": 5}, "grades": {"cuts": [2, 3]}, **SAFER}
    found, expected = evaluate(counted, **grouped, **settings), evaluate(frame, **settings)
    for key in ("strategy", "grades", "challenger", "groups"):
        assert_alike(found[key], expected[key])


@pytest.mark.portable
def test_a_float32_score_is_cut_as_the_number_that_it_shows(engine):
    rows = expand(["p"], (0.1, 9, 1), (0.7, 3, 7))
    settings = {"score": "p", "strategy": {"cutoff": 0.1}, "grades": {"cuts": [0.7]}}
    found = evaluate(engine(rows.astype({"p": np.float32})), **settings)
    assert column(found["strategy"], "cutoff") == [0.1, 0.7]
    assert (found["strategy"]["chosen"]["approved"], column(found["grades"], "events")) == (10, [1, 7])


def test_a_very_small_p_value_is_not_zero(two_cards):
    rows = pd.concat([two_cards] * 400)
    found = evaluate(rows, **SAFER, challenger="challenger")["challenger"]
    assert found["p_value"] == pytest.approx(2 * stats.norm.sf(found["z"]), rel=1e-9, abs=0)


@pytest.mark.parametrize("decimals", [2, 9])
def test_indeterminates_count_in_every_approval_rate_and_in_no_event_rate(decimals):
    rng = np.random.default_rng(0)
    risk, other, doubt, luck = rng.random((4, 6_000))
    rows = pd.DataFrame({"risk": risk.round(decimals), "new": ((risk + other) / 2).round(decimals)})
    rows["y"] = np.select([doubt < risk / 2, luck < risk], ["indeterminate", "event"], "non_event")
    rows = rows.assign(amount=rng.integers(1, 9, 6_000), group=np.where(other < risk, "a", "b"))
    asked = {"challenger": "new", "by": "group", "reference": {"group": "a"}, "grades": {"cuts": [0.5]}}
    asked |= {"event": "event", "non_event": "non_event", "strategy": {"cutoff": 0.6, "amount": "amount"}}
    found = ws.evaluate(rows, "y", score="risk", **asked).to_dict()

    approved = rows.risk <= 0.6
    known = rows.y != "indeterminate"
    bad = rows.y == "event"
    chosen = found["strategy"]["chosen"]
    assert chosen["approval_rate_by_amount"] == pytest.approx(np.average(approved, weights=rows.amount))
    by_amount = np.average(bad, weights=rows.amount * approved * known)
    assert chosen["event_rate_by_amount"] == pytest.approx(by_amount)
    groups = found["groups"]
    assert column(groups, "approval_rate") == pytest.approx(approved.groupby(rows.group).mean().tolist())
    ratios = bad.groupby(rows.group).sum() / rows.risk[known].groupby(rows.group).sum()
    assert column(groups, "observed_over_expected") == pytest.approx(ratios.tolist())
    [swaps] = found["challenger"]["swaps"]
    swapped_in = (rows.new <= swaps["challenger_cutoff"]) & ~approved
    assert (swaps["approval_rate"], swaps["swapped_in"]) == pytest.approx((approved.mean(), swapped_in.sum()))
    assert swaps["swapped_in_event_rate"] == pytest.approx(bad[swapped_in & known].mean())
    assert found["challenger"]["auc"] == pytest.approx(roc_auc_score(bad[known], rows.new[known]))
    assert found["challenger"]["rows"] == found["grades"]["portfolio"]["rows"] == known.sum()
