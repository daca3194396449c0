"""From cases and statements to a card and its scores, through the Python functions."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws

LINK = {"keys": "account", "time": "day", "as_of": "applied"}
FEATURES = {"worst": "max(dpd)", "mean": "mean(balance)", "noise": "max(noise)"}
OUTCOME = {"window": "6m", "event": "max(dpd) >= 90", "indeterminate": "max(dpd) >= 60"}


@pytest.fixture(scope="module")
def tables():
    """Each account applies twice, and its statements run for two years."""
    rng = np.random.default_rng(0)
    accounts = np.array([f"secret{number}" for number in range(1_500)])
    risk = np.repeat(rng.normal(size=len(accounts)), 24)
    statements = pd.DataFrame(
        {
            "account": np.repeat(accounts, 24),
            "day": np.tile(pd.date_range("2024-01-01", periods=24, freq="MS"), len(accounts)),
            "dpd": 30 * np.clip(np.floor(risk + rng.normal(size=len(risk))), 0, 4),
            "balance": risk + rng.normal(size=len(risk)),
            "noise": rng.normal(size=len(risk)),
        }
    )
    applied = pd.Timestamp("2024-07-01") + pd.to_timedelta(rng.integers(0, 500, 3_000), "D")
    cases = pd.DataFrame(
        {"account": np.tile(accounts, 2), "applied": applied, "age": rng.integers(18, 80, 3_000)}
    )
    return cases, statements


def history(statements, **more):
    return {"statements": {"data": statements, **LINK, "windows": "6m", "features": FEATURES, **more}}


@pytest.fixture(scope="module")
def built(tables):
    cases, statements = tables
    return ws.build(cases, history=history(statements), outcome=OUTCOME)


@pytest.fixture(scope="module")
def result(tables):
    cases, statements = tables
    return ws.run(
        cases,
        history=history(statements),
        derive={"doubled": "2 * mean_6m"},
        outcome=OUTCOME | {"state": "dpd"},
        exclude=["mean_6m"],
        strategy={"approval_rate": 0.7},
    )


def test_the_edges_of_the_window_and_of_maturity():
    rows = [
        ("a", "01-31", 90),
        ("b", "02-28", 90),
        ("c", "01-30", 90),
        ("d", "02-27", 60),
        ("e", "02-02", 90),
    ]
    statements = pd.DataFrame(rows, columns=["account", "day", "dpd"])
    statements["day"] = pd.to_datetime("2025-" + statements.day)
    applied = pd.to_datetime([*["2025-01-31"] * 4, "2025-02-01", "2025-01-31", None])
    cases = pd.DataFrame({"account": list("abcdefa"), "applied": applied}, index=list("tuvwxyz"))
    outcome = OUTCOME | {"window": "1m", "until": dt.date(2025, 2, 27)}
    table = ws.build(cases, history={"statements": {"data": statements, **LINK}}, outcome=outcome)
    expected = ["event", "non_event", "non_event", "indeterminate", "immature", "non_event", "none"]
    assert table.outcome.fillna("none").tolist() == expected
    assert table.drop(columns="outcome").equals(cases)


def test_outcomes_are_those_of_a_join(tables, built):
    cases, statements = tables
    pairs = cases.reset_index().merge(statements)
    ends = pairs.applied + pd.DateOffset(months=6)
    worst = pairs[(pairs.day >= pairs.applied) & (pairs.day < ends)].groupby("index").dpd.max()
    worst = worst.reindex(cases.index)
    is_immature = cases.applied + pd.DateOffset(months=6) > pd.Timestamp("2025-12-02")
    labels = ["immature", "event", "indeterminate"]
    expected = np.select([is_immature, worst >= 90, worst >= 60], labels, "non_event")
    assert built.outcome.tolist() == expected.tolist()


def test_a_run_fits_on_two_outcomes_and_keeps_an_account_on_one_side(built, result):
    train, _ = ws.split(built, keys="account")
    counts = train.outcome.value_counts()
    assert result.metrics["train"]["rows"]["used"] == counts["event"] + counts["non_event"]
    assert result.metrics["data"]["outcome"]["counts"] == built.outcome.value_counts().to_dict()
    assert set(result.model.features().feature) == {"age", "worst_6m", "noise_6m", "doubled"}


def test_indeterminates_count_in_approval_rates(built, result):
    train, _ = ws.split(built, keys="account")
    applicants = result.card.score(train[train.outcome != "immature"])
    chosen = result.metrics["train"]["strategy"]["chosen"]
    assert chosen["approved"] == (applicants.decision == "approve").sum()
    assert chosen["approval_rate"] == pytest.approx((applicants.decision == "approve").mean())
    assert chosen["approval_rate"] >= 0.7
    counts = applicants[applicants.decision == "approve"].outcome.value_counts()
    assert chosen["indeterminates"] == counts["indeterminate"]
    assert chosen["event_rate"] == pytest.approx(counts["event"] / (counts["event"] + counts["non_event"]))


@pytest.mark.parametrize("decimals", [1, 9])
def test_indeterminates_neither_dilute_a_limit_on_the_event_rate_nor_earn(decimals):
    rng = np.random.default_rng(0)
    risk = np.sort(rng.random(8_000)).round(decimals)
    labels = np.where(rng.random(8_000) < risk, "event", "non_event")
    rows = pd.DataFrame({"risk": risk, "outcome": np.where(rng.random(8_000) < 0.3, "indeterminate", labels)})
    strategy = {"max_event_rate": 0.2, "gain": 1, "loss": 2}
    metrics = ws.evaluate(
        rows, "outcome", event="event", non_event="non_event", score="risk", strategy=strategy
    )
    chosen = metrics.to_dict()["strategy"]["chosen"]
    approved = pd.crosstab(rows.risk, rows.outcome).cumsum()
    expected = approved[approved.event <= 0.2 * (approved.event + approved.non_event)].iloc[-1]
    assert chosen["cutoff"] == expected.name
    assert chosen["approved"] == expected.sum()
    assert chosen["profit"] == expected.non_event - 2 * expected.event


def test_a_saved_card_rebuilds_only_what_it_uses(tables, built, result, tmp_path):
    cases, statements = tables
    result.save(tmp_path)
    card = ws.load(tmp_path / "scorecard.json")
    [stored] = json.loads((tmp_path / "scorecard.json").read_text())["model"]["history"]
    assert {"mean_6m", "outcome"} <= {one["name"] for one in stored["features"]} - {"noise_6m"}
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.iterdir())

    sources = {"statements": statements.drop(columns="noise")}
    scored = card.score(cases, history=sources)
    assert "outcome" not in scored
    assert scored.score.tolist() == card.score(built).score.tolist()
    # A named source wins over columns that have gone stale.
    assert card.score(built.assign(mean_6m=0.0), history=sources).score.tolist() == scored.score.tolist()
    assert ws.verify(cases.assign(score=scored.score), card, history=sources)["mismatches"] == 0

    monitored = ws.monitor(cases, card, history=sources)
    assert monitored["labelled_rows"] == built.outcome.isin(["event", "non_event"]).sum()
    assert "other_labels" not in [finding.code for finding in monitored.findings]


def test_the_frozen_card_builds_its_feature_and_saves_to_the_same_bytes(tmp_path):
    frozen = Path(__file__).parents[1] / "storage" / "format_3" / "history_scorecard.json"
    card = ws.load(frozen)
    card.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == frozen.read_bytes()
    days = pd.to_datetime(["2025-01-01", "2025-01-01", "2025-02-01"])
    statements = pd.DataFrame({"account": list("abb"), "day": days, "dpd": [60, 0, 90]})
    cases = pd.DataFrame({"account": list("abc"), "applied": days[-1]})
    assert card.score(cases, history={"statements": statements}).score.tolist() == [509, 610, 469]
    as_text = statements.assign(day=["01/01/2025", "01/01/2025", "01/02/2025"], dpd=["60,000", "0,000", "?"])
    assert card.score(cases, history={"statements": as_text}).score.tolist() == [509, 610, 469]


def test_every_job_needs_a_source_that_is_up_to_date(tables, result):
    cases, statements = tables
    with pytest.raises(ws.DataError, match=r"lacks .*mean_6m.*history\.statements\.path"):
        result.card.score(cases)
    stale = statements[statements.day < "2025-01-01"]
    with pytest.raises(ws.DataError, match="would look inactive"):
        result.card.score(cases, history={"statements": stale})
    for job in (ws.run, ws.build):
        with pytest.raises(ws.DataError, match="would look inactive"):
            job(cases, history=history(stale), outcome=OUTCOME)
    with pytest.raises(ws.SettingsError, match="Did you mean 'statements'"):
        result.card.score(cases, history={"statement": statements})


@pytest.mark.parametrize("is_file", [True, False])
def test_a_source_is_read_as_in_training(tmp_path, is_file):
    status = np.tile(["1", "2", " 2", "NA", "X"], 40)
    cases = pd.DataFrame({"account": range(200), "applied": pd.Timestamp("2025-03-01"), "bad": status == "2"})
    rows = pd.DataFrame({"account": range(200), "day": "20250225", "status": status})

    def source(table):
        table.to_csv(tmp_path / "rows.csv", index=False)
        return tmp_path / "rows.csv" if is_file else table

    features = {"state": "last(status)", "twos": "count(*) FILTER (WHERE status = '2')", "n": "count(status)"}
    given = {"data": source(rows), **LINK, "features": features, "types": {"day": "date"}}
    if is_file:
        with pytest.raises(ws.DataError, match=r"write history\.s in place of input"):
            ws.build(cases, history={"s": given})
        given["types"]["status"] = "text"
    built = ws.build(cases, history={"s": given})
    ws.fit(cases, "bad", history={"s": given}).save(tmp_path / "model.json")
    model = ws.load(tmp_path / "model.json")
    scored = model.transform(cases, history={"s": source(rows[status != "X"])})
    pd.testing.assert_frame_equal(
        scored[status != "X"], model.transform(built).loc[status != "X", list(scored)]
    )


@pytest.mark.parametrize("is_file", [True, False])
def test_a_source_keeps_its_date_order_decimal_mark_and_words_for_missing(tmp_path, is_file):
    def source(**columns):
        rows = pd.DataFrame({"account": range(40), **columns})
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return tmp_path / "rows.csv" if is_file else rows

    cases = pd.DataFrame({"account": range(40), "applied": pd.Timestamp("2025-02-03"), "bad": [0, 1] * 20})
    features = {"paid": "sum(amount)", "days": "time_since()", "known": "count(shop)"}
    first = source(day=["01.30.2025", "01.31.2025"] * 20, amount=["1,5", "2,5"] * 20, shop=["a", "?"] * 20)
    given = {"data": first, **LINK, "features": features, "null_values": "?"}
    ws.fit(cases, "bad", history={"s": given}).save(tmp_path / "model.json")
    later = source(day="02.01.2025", amount="1,234", shop="?")
    scored = ws.load(tmp_path / "model.json").transform(cases, history={"s": later})
    assert scored[["paid_all", "days_all", "known_all"]].iloc[0].tolist() == [1.234, 2, 0]


def test_definitions_survive_counts_rebin_and_refresh(tables, built, tmp_path):
    cases, statements = tables
    sources = {"statements": statements}
    ws.count(cases[:1_500], history=history(statements), outcome=OUTCOME).save(tmp_path / "first")
    second = ws.count(cases[1_500:], history=history(statements), outcome=OUTCOME)
    model = ws.rebin([tmp_path / "first", second], include="worst_6m")
    assert model.transform(cases, history=sources).worst_6m_woe.equals(model.transform(built).worst_6m_woe)
    assert ws.refresh(cases, model, history=sources).bins().equals(model.bins())

    other = ws.count(cases, history=history(statements, delay="40d"), outcome=OUTCOME)
    with pytest.raises(ws.DataError, match="in two ways"):
        ws.rebin([second, other])


@pytest.mark.parametrize("is_named", [True, False])
def test_a_built_table_gives_the_same_model(tables, built, is_named):
    cases, statements = tables
    expected = ws.fit(cases, history=history(statements), outcome=OUTCOME)
    model = ws.fit(built, history=history(statements if is_named else None), outcome=OUTCOME)
    assert model.bins().equals(expected.bins())
    assert "worst_6m_woe" in model.transform(cases, history={"statements": statements})


def test_the_outcome_is_no_feature_of_another_target(tables):
    cases, statements = tables
    cases = cases.assign(old=cases.age > 50)
    model = ws.fit(cases, "old", history=history(statements), outcome=OUTCOME)
    assert "outcome" not in set(model.features().feature)


@pytest.mark.parametrize("target", ["bad", "late"])
def test_what_a_target_is_derived_from_or_into_is_no_feature(target):
    rows = pd.DataFrame({"x": np.arange(200) % 7, "late": np.arange(200) % 2})
    derive = {"step": "LATE + 0", "bad": "step > 0", "leak": "late + x", "more": "leak * 2", "fair": "x * 2"}
    assert set(ws.fit(rows, target, derive=derive).features().feature) == {"x", "fair"}


@pytest.mark.parametrize(
    ("names", "hashed"), [(["prices", "statements"], "account"), (["prices"], "all other")]
)
def test_a_source_of_few_keys_does_not_decide_the_split(tables, built, names, hashed):
    cases, statements = tables
    cases = cases.assign(region=cases.age % 3, bad=built.outcome == "event")
    prices = pd.DataFrame({"region": range(3), "day": pd.Timestamp("2020-01-01"), "price": range(3)})
    lookup = {"data": prices, **LINK, "keys": "region", "features": {"price": "last(price)"}}
    sources = {"prices": lookup, **history(statements)}
    result = ws.run(cases.assign(x=built.mean_6m), "bad", history={name: sources[name] for name in names})
    assert f"a hash of {hashed}" in result.metrics["split"]


def test_a_source_that_misses_the_outcome_windows_is_reported(tables, tmp_path, caplog):
    cases, statements = tables

    def outcomes(data, **more):
        return ws.build(cases, history={"statements": {"data": data, **LINK}}, outcome=OUTCOME | more).outcome

    empty = {"statements": {"data": statements[:0], **LINK}}
    assert set(ws.build(cases[:3], history=empty, outcome=OUTCOME).outcome) == {"immature"}
    outcomes(statements, until="2025-12-31")
    assert not caplog.text
    with pytest.raises(ws.DataError, match="ends at 2025-06-01"):
        outcomes(statements[statements.day < "2025-07-01"], until="2025-12-31")
    outcomes(statements[statements.day >= "2025-07-01"])
    assert "starts at 2025-07-01" in caplog.text
    statements[:0].to_csv(tmp_path / "empty.csv", index=False)
    for data in (statements[:0], tmp_path / "empty.csv"):
        with pytest.raises(ws.DataError, match=r"history\.statements has no rows"):
            outcomes(data)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"derive": {"leak": "Outcome = 'event'"}}, "lies in the future"),
        ({"include": ["outcome"]}, "the target"),
        ({"outcome": {"window": "6m"}}, "needs a window and an event"),
        ({"outcome": OUTCOME | {"history": "statement"}}, "Did you mean 'statements'"),
        ({"outcome": OUTCOME | {"event": "max(dpd)"}}, r"outcome\.event"),
        ({"outcome": OUTCOME | {"indeterminate": "max(dp) > 0"}}, r"outcome\.indeterminate"),
        ({"outcome": OUTCOME | {"state": "account"}}, r"outcome\.state"),
        ({"outcome": OUTCOME | {"window": "5y"}}, r"labels 'immature'.*outcome\.window"),
        ({"history": None}, "must name a source"),
        ({"cases": {"at": "first"}}, "already have"),
        ({"cases": {"at": 5}}, "is a timestamp"),
    ],
)
def test_mistakes_are_named(tables, settings, message):
    cases, statements = tables
    with pytest.raises(ws.WoeSparkError, match=message):
        ws.run(cases, **{"history": history(statements), "outcome": OUTCOME, **settings})


def test_cases_from_keys_leave_out_those_who_come_later():
    times = pd.to_datetime(["2025-01-05 10:00", "2025-01-02 09:00", "2025-03-01 00:00"], utc=True)
    sources = {"visits": {"data": pd.DataFrame({"account": list("aab"), "day": times}), **LINK}}
    given = ws.build(None, cases={"at": dt.date(2025, 3, 1)}, history=sources)
    assert given.account.tolist() == ["a"]
    for delay, accounts in (("1d", ["a", "b"]), ("2d", ["a"])):
        late = {"visits": sources["visits"] | {"delay": delay}}
        assert ws.build(None, cases={"at": dt.date(2025, 3, 3)}, history=late).account.tolist() == accounts
    first = ws.build(
        None, cases={"at": "first"}, history=sources, outcome={"window": "1w", "event": "count(*) > 1"}
    )
    assert pd.to_datetime(first.applied, utc=True).tolist() == list(times[1:])
    assert first.outcome.tolist() == ["event", "immature"]


@pytest.mark.parametrize(
    ("distinct", "keys", "is_found"), [(10**6, "id", True), (10**6, "a", False), (4, "id", False)]
)
def test_twins_are_reported_unless_chance_explains_them(distinct, keys, is_found):
    rng = np.random.default_rng(1)
    people = pd.DataFrame(rng.integers(0, distinct, (1_000, 3)) / 7, columns=list("abc"))
    people["bad"] = rng.random(1_000) < people.b.rank(pct=True)
    rows = pd.concat([people, people]).assign(id=range(2_000))
    findings = ws.run(rows, "bad", split={"keys": keys}).metrics["findings"]
    assert ("twins_in_holdout" in [finding["code"] for finding in findings]) == is_found


def test_spark_builds_the_same_table_and_scores_it_alike(spark, tables, built, result):
    cases, statements = (spark.createDataFrame(table) for table in tables)
    order = ["account", "applied", "age"]
    expected = result.card.score(built).sort_values(order)
    table = ws.build(cases, history=history(statements), outcome=OUTCOME).toPandas().sort_values(order)
    assert table.outcome.tolist() == expected.outcome.tolist()
    scored = result.card.score(cases, history={"statements": statements}).toPandas().sort_values(order)
    assert scored.score.tolist() == expected.score.tolist()

    first = ws.build(
        None, cases={"at": "first"}, history={"statements": {"data": statements, **LINK}}, outcome=OUTCOME
    )
    assert first.groupBy("applied").count().collect() == [(dt.datetime(2024, 1, 1), 1_500)]
