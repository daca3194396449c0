"""Undrifted rows seldom warn or trip, and real faults still do. The truth is that of the simulation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

import woe_spark as ws

LIMITS = {"max_psi": 0.1, "max_missing_share": 0.1}


def book(seed, rows=4000, shift=0.0, slope=1.0, level=-1.8):
    """Three features that tell, and three that are noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 6))
    x[:, 0] += shift
    risk = slope * x[:, :3] @ [0.9, 0.6, 0.4]
    table = pd.DataFrame(x, columns=list("abcdef"))
    table["b"] = table.b.mask(rng.random(rows) < 0.08)
    table["y"] = (rng.random(rows) < 1 / (1 + np.exp(-level - risk))) * 1
    table["amount"] = np.exp(0.4 * risk + rng.normal(0, 0.6, rows))
    table["kind"] = pd.cut(risk + rng.logistic(size=rows), [-99, -1, 1, 99], labels=False)
    return table


def by_month(rows, last=8):
    return rows.assign(month=np.where(rows.index < last, 7, rows.index % 6))


def run(rows, target="y", **settings):
    return ws.run(rows, target, include=list("abcdef"), **settings)


def alarms(found):
    return [*found["tripped"], *found["warnings"]]


def credit_sample(rows):
    """450 events of weight 1, and 450 non-events of weight 30."""
    both = pd.concat([rows[rows.y == 1].head(450), rows[rows.y == 0].head(450)], ignore_index=True)
    return both.assign(w=np.where(both.y, 1.0, 30.0))


@pytest.fixture(scope="module")
def runs():
    return [run(book(seed), grades={"count": 3}) for seed in range(10)]


@pytest.fixture(scope="module")
def card(runs):
    return runs[0].card


@pytest.mark.parametrize("rows", [60, 30_000])
def test_undrifted_rows_seldom_raise_an_alarm(runs, rows):
    new = [by_month(book(100 + seed, rows)) for seed in range(10)]
    found = [ws.monitor(own, one.card, period="month", **LIMITS) for own, one in zip(new, runs, strict=True)]
    assert sum(bool(alarms(one)) for one in found) <= 1


def test_a_run_on_clean_rows_seldom_warns(runs):
    assert sum(bool(one.metrics["warnings"]) for one in runs) <= 1


def test_the_gini_is_held_to_the_holdouts(runs, tmp_path):
    runs[0].card.save(tmp_path / "card.json")
    found = ws.monitor(book(100), ws.load(tmp_path / "card.json"))
    holdout = runs[0].metrics["holdout"]
    assert found["development"]["source"] == "holdout"
    assert found["development"]["gini_se"] == approx(2 * holdout["auc_se"])
    assert found["auc_test"]["development_auc"] == approx(holdout["auc"])


def test_a_card_without_a_holdout_allows_for_its_optimism():
    def with_noise(rows):
        noise = np.random.default_rng(len(rows)).normal(size=(len(rows), 20))
        return rows.drop(columns=["amount", "kind"]).join(pd.DataFrame(noise).add_prefix("n"))

    train = with_noise(book(1, 2000))
    card = ws.fit_scorecard(train, ws.fit(train, "y", binning={"method": "quantile", "max_bins": 5}))
    found = ws.monitor(with_noise(book(2, 20_000)), card)
    assert found["development"]["source"] == "training"
    assert found["auc_test"]["p_value"] < 1e-6
    assert not [text for text in found["warnings"] if "Gini" in text]
    broken = ws.monitor(with_noise(book(2, 20_000, slope=-0.3)), card)
    assert broken.findings[0].code == "gini_fell"


def test_a_card_of_the_first_format_is_held_to_its_training_deciles():
    path = Path(__file__).parents[1] / "storage/format_1/scorecard.json"
    card = ws.load(path)
    bands = card._card.score_bands
    places = np.tile(np.arange(len(bands.rows)), 2)
    is_event = np.repeat([0, 1], len(bands.rows))
    auc = roc_auc_score(is_event, -places, sample_weight=np.ravel(bands.classes))
    blank = {name: [None] * 100 for name in card.model.features().feature}
    model = card._card.model
    labels = [model.target.non_event[0], model.target.event[0]] * 50
    found = ws.monitor(pd.DataFrame(blank | {model.target.column: labels}), card)
    assert found["development"]["gini"] == approx(2 * auc - 1)
    assert found["development"]["optimism"] > 0


def test_a_last_period_of_eight_rows_trips_only_when_it_is_broken(card):
    rows = by_month(book(101))
    found = ws.monitor(rows, card, period="month", min_gini=0.4, **LIMITS)
    assert found["periods"]["7"]["score"]["psi"] > 0.1
    assert alarms(found) == []
    assert "'7' have too few labelled rows" in found["notes"][0]
    dead = ws.monitor(rows.assign(a=rows.a.mask(rows.month == 7)), card, period="month", **LIMITS)
    assert "Missing share of 'a' breaks max_missing_share = 0.1: 1.000 in 7." in dead["tripped"]
    assert any(text.startswith("a: It is missing in every row in 7,") for text in dead["warnings"])


@pytest.mark.parametrize(
    ("fault", "alarm"),
    [
        ({"shift": 0.6}, "PSI of 'a' breaks max_psi"),
        ({"shift": 0.6}, "a: Shifted overall"),
        ({"slope": 0.4}, "Gini falls from"),
        ({"slope": 0.4}, "Gini of the score breaks min_gini"),
        ({"slope": -1}, "a: Its risk runs against training"),
        ({"level": -1.3}, "The card is miscalibrated"),
        ({"level": -1.3}, "There are clearly more events than"),
    ],
)
def test_a_real_fault_is_caught(runs, fault, alarm):
    new = book(100, 2000, **fault)
    found = [alarms(ws.monitor(new, one.card, min_gini=0.4, **LIMITS)) for one in runs]
    assert sum(any(text.startswith(alarm) for text in one) for one in found) >= 9


def test_a_target_that_lost_its_events_is_no_mere_note(card):
    rows = book(100).assign(y=0)
    assert ws.monitor(rows, card.model).findings[0].code == "class_too_rare"
    assert ws.monitor(rows.head(5), card.model)["warnings"] == []


def test_the_verdict_on_grades_agrees_with_the_warnings(runs):
    for one in runs:
        for level in (-1.8, -1.65, -1.3):
            found = ws.monitor(book(100, level=level), one.card)
            is_warned = any("more events than" in text for text in found["warnings"])
            assert ("The PD is too low" in found["grades"]["verdict"]) == is_warned


@pytest.mark.parametrize(
    ("target", "kind"), [("y", "binary"), ("amount", "continuous"), ("kind", "multiclass")]
)
def test_models_of_every_kind_tell_drift_from_chance(target, kind):
    model = ws.fit(book(0), target, kind=kind, include=list("abcdef"), binning={"method": "quantile"})
    found = [ws.monitor(by_month(book(seed, 1200)), model, period="month", **LIMITS) for seed in range(1, 11)]
    assert sum(bool(alarms(one)) for one in found) <= 1
    assert ws.monitor(book(1, 1200, shift=0.6), model, **LIMITS)["tripped"]
    assert ws.monitor(book(1, 1200, slope=-1), model)["features"]["a"]["reversed"]


def test_an_additive_table_is_held_to_its_holdout():
    done = run(book(0), "amount", kind="continuous")
    assert done.metrics["warnings"] == []
    limits = LIMITS | {"min_gini": done.metrics["holdout"]["gini"] - 0.05}
    found = [
        ws.monitor(by_month(book(seed, 600)), done.card, period="month", **limits) for seed in range(1, 11)
    ]
    assert sum(bool(alarms(one)) for one in found) <= 1
    weaker = ws.monitor(book(1, slope=0.3), done.card, **limits)
    assert weaker["tripped"] and weaker.findings[0].code == "gini_fell"
    rows = book(1)
    [gap] = ws.monitor(rows.assign(amount=rows.amount * 1.3), done.card)["warnings"]
    assert gap.startswith("The card is miscalibrated overall: its mean error is -")


class TestSamplingWeights:
    @pytest.fixture(scope="class")
    @classmethod
    def card(cls):
        rows = credit_sample(book(0, 16_000, level=-4))
        return ws.fit_scorecard(rows, ws.fit(rows, "y", weight="w", include=list("abc")))

    def test_a_fall_in_gini_is_seen(self, card):
        rows = credit_sample(book(1, 20_000, slope=0.55, level=-3.6))
        found = ws.monitor(rows, card)
        assert found["training_gini"] > 0.52
        assert found["score"]["gini"] == approx(2 * roc_auc_score(rows.y, -card.score(rows).score) - 1)
        assert 0.25 < found["score"]["gini"] < 0.38
        assert found.findings[0].code == "gini_fell"

    def test_a_file_without_squared_weights_is_judged_alike(self, card, tmp_path):
        def without_squares(entry):
            return {key: value for key, value in entry.items() if key != "squared_weights"}

        card.save(tmp_path / "card.json")
        text = (tmp_path / "card.json").read_text()
        assert "squared_weights" in text
        (tmp_path / "card.json").write_text(json.dumps(json.loads(text, object_hook=without_squares)))
        rows = credit_sample(book(1, 16_000, level=-4))
        found, expected = (ws.monitor(rows, one) for one in (ws.load(tmp_path / "card.json"), card))
        assert found["development"] == approx(expected["development"])
        assert found["features"]["a"]["p_value"] == approx(expected["features"]["a"]["p_value"])

    def test_undrifted_samples_seldom_raise_an_alarm(self, card):
        found = [
            ws.monitor(credit_sample(book(seed, 16_000, level=-4)), card, **LIMITS) for seed in range(1, 21)
        ]
        assert sum(bool(alarms(one)) for one in found) <= 2

    def test_the_test_of_a_shift_holds_where_weights_follow_the_feature(self):
        def sample(seed):
            rows = book(seed, 3000)
            weights = np.where(rows.a > 0, 1.0, 20.0)
            return rows.assign(w=weights)[np.random.default_rng(seed + 500).random(3000) < 1 / weights]

        p_values = []
        for seed in range(40):
            model = ws.fit(
                sample(seed), "y", weight="w", include="a", overrides={"a": {"cuts": [-0.5, 0, 0.5]}}
            )
            p_values.append(ws.monitor(sample(100 + seed), model)["features"]["a"]["p_value"])
        assert np.mean(np.array(p_values) < 0.05) <= 0.15
        assert np.mean(p_values) == approx(0.5, abs=0.15)


@pytest.mark.parametrize("blank", [np.nan, None])
@pytest.mark.parametrize("column", ["a", "region"])
def test_a_dead_feed_is_reported(column, blank):
    def with_region(rows):
        return rows.assign(region=np.where(rows.c > 0, "north", "south"))

    model = ws.fit(with_region(book(0)), "y", include=["a", "region"])
    found = ws.monitor(with_region(book(1, 500)).assign(**{column: blank}), model, **LIMITS)
    text = "It is missing in every row, against 0.0% in training."
    assert found["warnings"] == [f"{column}: {text}"]
    assert found["findings"] == [
        {
            "code": "all_missing",
            "severity": "critical",
            "text": text,
            "feature": column,
            "action": "Check its feed.",
        }
    ]
    assert len(found["tripped"]) == 2
