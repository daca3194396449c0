"""Tables of points over two features."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import woe_spark as ws
from woe_spark.errors import SettingsError

from .loans import in_pandas
from .test_joint import book, run


def crossed(alone=1.0, rows=5000):
    """Income matters more to tenants. With `alone` at 0, neither says anything without the other."""
    rng = np.random.default_rng(0)
    income, other, noise = rng.normal(size=(3, rows)).round(2)
    home = rng.choice(["own", "<b>rent"], rows)
    rents = np.where(home == "own", -1, 1)
    y = rng.random(rows) < expit(other + alone * (0.6 * rents - income) - 0.8 * rents * np.sign(income) - 1)
    columns = {"income": income, "home": home, "other": other, "noise": noise}
    return pd.DataFrame(columns).assign(id=np.arange(rows), y=1 * y)


@pytest.fixture(scope="module", params=["woe", "joint"])
def result(request):
    return run(crossed(), {"method": request.param, "pairs": 3})


def cells(card):
    return card.points().query("kind == 'pair'")


def test_the_true_pair_is_found_with_its_counts(result):
    found = cells(result.card)
    assert set(found.feature) == {"income x home"} and len(found) <= 8
    train = result.card.score(ws.split(crossed(), keys=["id"])[0], points=True)
    by_points = train.groupby("income x home_points").size()
    assert by_points.to_dict() == found.groupby("points")["count"].sum().loc[lambda n: n > 0].to_dict()
    assert (train.filter(like="_points").sum(axis=1) == train.score).all()
    assert result.metrics["holdout"]["gini"] > result.metrics["woe_holdout_gini"] + 0.01
    assert result.card.coefficients().p_value.isna().all()


@pytest.mark.portable
def test_the_engines_and_sql_agree_on_every_row(engine, result):
    rows = crossed()
    ours = in_pandas(result.card.score(engine(rows))).sort_values("id")
    theirs = duckdb.sql(result.card.to_sql("duckdb", "rows")).df().sort_values("id")
    assert list(ours.score) == list(theirs.score) and np.allclose(ours.probability, theirs.probability)
    assert list(ours.reason_1.fillna("")) == list(theirs.reason_1.fillna(""))
    assert "income x home" in set(ours.reason_1) | set(ours.reason_2)


def test_the_files_hold_the_pair_and_the_report_shades_it(result, tmp_path):
    result.save(tmp_path / "out")
    assert ws.load(tmp_path / "out" / "scorecard.json") == result.card
    assert (pd.read_csv(tmp_path / "out" / "scorecard.csv").kind == "pair").sum() == len(cells(result.card))
    page = (tmp_path / "out" / "report.html").read_text()
    tables = [rest.partition("</table>")[0] for rest in page.split("<table")]
    [heat_map] = [table for table in tables if '<td class="shade' in table and "&lt;b&gt;rent" in table]
    assert heat_map.count('<td class="shade') == len(cells(result.card)) and "<b>rent" not in page
    assert re.search(rf"<p>.*WOE card.*{result.metrics['woe_holdout_gini']:.3f}", page)


def test_the_joint_method_finds_features_that_matter_only_together():
    card = run(crossed(alone=0), {"method": "joint", "pairs": 3}).card
    assert set(cells(card).feature) == {"income x home"} and list(card.dropped) == ["noise"]


def test_an_additive_truth_gets_no_pair_unless_one_is_named():
    assert cells(run(book(), {"method": "joint", "pairs": 5}).card).empty
    named = cells(run(book(), {"method": "joint", "pairs": [["noise", "job"]]}).card)
    assert set(named.feature) == {"noise x job"} and np.ptp(named.points) < 10


def test_a_feature_with_a_trend_to_keep_is_not_searched_for_pairs():
    done = run(crossed(), {"method": "joint", "pairs": 3}, overrides={"income": {"trend": "descending"}})
    assert cells(done.card).empty


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (-1, "a number from 0 to 30"),
        (True, "a number from 0 to 30"),
        (["income", "home"], "list of pairs"),
        ([["home", "home"]], "one feature twice"),
        ([["home", "other"], ["other", "home"]], "listed twice"),
        ([["home", "incom"]], "'incom'.*'income'"),
        ([["home", "noise"]], "'noise', which has only one bin"),
    ],
)
def test_mistaken_pairs_are_named(pairs, message):
    with pytest.raises(SettingsError, match=message):
        run(crossed(rows=1000), {"pairs": pairs})


def test_a_pair_cannot_take_the_name_of_a_feature():
    rows = crossed().rename(columns={"other": "income x home"})
    with pytest.raises(SettingsError, match="A pair would be named 'income x home'"):
        run(rows, {"pairs": [["income", "home"]]})
