"""History features in this process, against a plain SQL join and against hand-worked cases."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.features.generated import (
    INTERVALS,
    assert_cdnow,
    assert_close,
    built,
    by_sql,
    cdnow,
    history,
    tables,
)
from woe_spark.engines import pieces
from woe_spark.engines.history import with_history
from woe_spark.engines.local import frame_table
from woe_spark.errors import DataError, FailedCheck, SettingsError
from woe_spark.features import join
from woe_spark.features.auto import proposed
from woe_spark.features.definitions import HistoryFeature
from woe_spark.settings.features import HistorySettings


def day(text):
    return dt.date.fromisoformat(text)


def of_one_key(as_of, times, feature, window="all", delay=None, **columns):
    """Returns a feature's value at each as-of time."""
    cases = pa.table({"account": [1] * len(as_of), "as_of": as_of})
    events = pa.table({"account_no": [1] * len(times), "stamp": times, **columns})
    definition = history(windows=window, delay=delay, features={"x": feature})
    return built(cases, events, definition)[f"x_{window}"].to_pylist()


def coverage(cases, events, until=None, **settings):
    definition = history(**{"features": {"rows": "count(*)"}, **settings})
    return with_history(frame_table(cases), frame_table(events), definition, until=until)[1]


@pytest.mark.parametrize(("delay", "interval"), [(None, "0 days"), ("5d", "5 days"), ("1m", "1 month")])
def test_every_aggregate_equals_a_sql_join(delay, interval):
    cases, events = tables(seed=len(interval))
    found = built(cases, events, history(delay=delay))
    assert found.select(cases.schema.names) == cases
    for window in INTERVALS:
        assert_close(found, by_sql(cases, events, window, interval))


def test_windows_after_the_as_of_time_equal_a_sql_join_and_have_no_delay():
    cases, events = tables(seed=1)
    before = history(windows=["1m", "all"], delay="5d")
    after = replace(before, features=tuple(replace(one, after=True) for one in before.features))
    found = built(cases, events, after)
    for window in ("1m", "all"):
        assert_close(found, by_sql(cases, events, window, after=True))


@settings(max_examples=10, deadline=None)
@given(seed=st.integers(0, 2**32 - 1), delay=st.sampled_from([0, 1, 40]))
def test_nothing_from_the_as_of_time_less_the_delay_on_reaches_a_feature(seed, delay):
    cases, events = tables(seed, accounts=8, events=600, cases=60)
    definition = history(delay=f"{delay}d", windows=["1m", "all"], min_match=0)
    # Later cases stay, so the later rows are sorted and summed along with the others.
    as_of = cases["as_of"][0].as_py()
    cutoff = as_of - dt.timedelta(delay)
    past = events.filter(pc.less(events["stamp"], cutoff))
    others = tables(seed + 1, accounts=8, events=600)[1]
    future = others.set_column(1, "stamp", pc.max_element_wise(others["stamp"], cutoff))

    def features(rows):
        return built(cases, rows, definition).filter(pc.less_equal(cases["as_of"], as_of))

    expected = features(events)
    assert features(past) == expected
    assert features(pa.concat_tables([future, past])) == expected


def test_no_bit_depends_on_order_buckets_spilling_or_the_other_cases_and_features(monkeypatch):
    cases, events = tables(seed=2)
    definition = history()
    expected = built(cases, events, definition)
    assert built(cases[7:8], events, definition) == expected[7:8]
    wanted = ["total_1y", "spread_1y", "trend_all"]
    assert built(cases, events, definition.only(wanted)).select(wanted) == expected.select(wanted)

    monkeypatch.setattr(join, "BUCKET_ROWS", 1_000)
    monkeypatch.setattr(join, "BATCH_ROWS", 100)
    monkeypatch.setattr(join, "_SHARED_LEVELS", 2)
    monkeypatch.setattr(pieces, "HELD_BYTES", 10_000)
    shuffled = events.take(np.random.default_rng(0).permutation(len(events)))
    assert built(cases, shuffled, definition) == expected
    shuffled = shuffled.set_column(4, "channel", pc.dictionary_encode(shuffled["channel"], "encode"))
    assert built(cases.to_reader(70), shuffled.to_reader(300), definition) == expected


def test_cdnow(data):
    assert_cdnow(built(*cdnow(data / "CDNOW_master.txt")))


def test_a_month_before_the_31st_of_march_is_the_last_day_of_february():
    days = [day(text) for text in ("2025-02-27", "2025-02-28", "2025-03-30", "2025-03-31")]
    assert of_one_key([day("2025-03-31")], days, "min(stamp)", "1m") == [day("2025-02-28")]
    assert of_one_key([day("2025-03-31")], days, "count(*)", "1m") == [2]


def test_time_may_be_a_number():
    months = [-5, -4, -3, -2, -1]
    assert of_one_key([0, -2.5], months, "sum(x)", 2, delay=1, x=[1, 2, 4, 8, 16]) == [12, 3]
    assert of_one_key([0], months, "time_since(x = 2)", x=[1, 2, 4, 8, 16]) == [4]
    assert of_one_key([0], months, "slope(x)", x=[1, 4, 7, 10, 13]) == [3]


def test_the_last_value_is_an_as_of_join_and_of_tied_rows_takes_the_greatest():
    grades = ["a", "c", "b", None]
    assert of_one_key([1, 2, 6, 10], [1, 5, 5, 9], "last(grade)", grade=grades) == [None, "a", "c", None]


def test_equal_values_have_no_spread_and_large_ones_keep_their_precision():
    assert of_one_key([9], range(7), "stddev(x)", x=[0.1] * 7) == [0]
    assert of_one_key([9], range(3), "stddev(x)", x=[1e15, 1e15 + 1, 1e15 + 2]) == [1]
    assert of_one_key([9], [0, 7, 8], "sum(x)", 2, x=[1e300, 1.0, 2.0]) == [3]


def test_a_case_without_an_as_of_time_has_only_missing_features():
    assert of_one_key([None, 5], [-1, 1], "count(*)") == [None, 2]


def test_keys_of_several_columns_and_of_other_widths_match():
    cases = pd.DataFrame(
        {"bank": ["a", "b", "a", None], "no": [1.0, 1.0, None, 1.0], "as_of": 9}, [5, 3, 3, 0]
    )
    events = pd.DataFrame({"bank": pd.Categorical(["a", "a", "b", None]), "no": [1, 1, 2, 1], "stamp": 1})
    found = built(cases, events, history(keys=["bank", "no"], windows="all", features={"n": "count(*)"}))
    pd.testing.assert_frame_equal(found, cases.assign(n_all=[2, 0, 0, 0]))


def test_long_keys_stay_apart():
    cases = pa.table({"account": [2**60, 2**60 + 1], "as_of": [9, 9]})
    events = pa.table({"account_no": pa.array([2**60], pa.uint64()), "stamp": [1]})
    definition = history(windows="all", features={"n": "count(*)"})
    assert built(cases, events, definition)["n_all"].to_pylist() == [1, 0]
    with pytest.raises(DataError, match="over 15 digits"):
        built(cases, events.set_column(0, "account_no", [[2.0**60]]), definition)


def test_no_cases_or_no_rows_in_reach():
    cases, events = tables(seed=3)
    assert built(cases[:0], events, history()).schema == built(cases, events, history()).schema
    assert_close(built(cases[:5], events[:0], history()), by_sql(cases[:5], events[:0], "1y"))


def test_keys_that_differ_in_type_or_hardly_match_are_refused():
    cases = pa.table({"account": [f"{number:04}" for number in range(3_000)], "as_of": [9] * 3_000})

    def events(keys):
        return pa.table({"account_no": keys, "stamp": [8] * len(keys)})

    with pytest.raises(DataError, match="'account', which is text, with the source's 'account_no'"):
        coverage(cases, events(range(3_000)), windows="all")
    others = events([f"A{number:04}" for number in range(3_000)])
    with pytest.raises(DataError, match="hardly ever match"):
        coverage(cases, others, windows="all")
    assert coverage(cases, others, windows="all", min_match=0).rows == 3_000
    # Neither a few new customers nor a source of rare events is a mistake.
    assert coverage(cases[:3], others, windows="all").cases == 3
    assert coverage(cases, events(["0007"]), windows="all").rows == 1


def test_a_source_that_ends_well_before_the_as_of_times_fails_the_checks():
    statements = pa.table(
        {"account_no": [1] * 6, "stamp": [dt.date(2025, month, 1) for month in range(1, 7)]}
    )

    def at(as_of, **settings):
        cases = pa.table({"account": [1], "as_of": [day(as_of)]})
        return coverage(cases, statements, **{"windows": "3m", "max_gap": None, **settings})

    at("2025-07-01")
    with pytest.raises(FailedCheck, match=r"ends at 2025-06-01, .* up to 2025-08-01"):
        at("2025-08-01")
    with pytest.raises(FailedCheck, match="max_gap"):
        at("2025-07-01", max_gap="2w")
    for allowed in ({"delay": "1m"}, {"max_gap": "2m"}, {"max_gap": False}):
        at("2025-08-01", **allowed)
    at("2030-01-01", windows="all", features={"opened": "last(stamp)"})


@pytest.mark.parametrize(("until", "mature"), [(None, 2), ("2025-04-01", 3), (day("2025-03-30"), 1)])
def test_a_window_that_runs_past_the_source_is_immature(until, mature):
    cases = pa.table({"account": [1] * 3, "as_of": [day("2025-02-28"), day("2025-03-01"), day("2025-03-02")]})
    events = pa.table({"account_no": [1], "stamp": [day("2025-03-31")]})
    outcome = HistoryFeature("y", "IF(count(*) >= 0, 'known', '')", "1m", after=True, immature="immature")
    definition = history(features={}).with_features([outcome])
    table, _ = with_history(frame_table(cases), frame_table(events), definition, until=until)
    assert table.frame["y"].to_pylist() == ["known"] * mature + ["immature"] * (3 - mature)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": {"x": "amount"}}, "'amount' outside an aggregate"),
        ({"features": {"x": "1 + 1"}}, "has no aggregate"),
        ({"features": {"x": "median(amount)"}}, "features.x uses median"),
        ({"features": {"x": "slop(amount)"}}, "Did you mean 'slope'"),
        ({"features": {"x": "sum(amont)"}}, "Did you mean 'amount'"),
        ({"features": {"x": "sum(channel)"}}, "needs a number"),
        ({"features": {"x": "time_since(dpd)"}}, "needs a condition"),
        ({"features": {"x": "sum(max(dpd))"}}, "inside another"),
        ({"features": {"x": "sum(DISTINCT dpd)"}}, "DISTINCT"),
        ({"features": {"x": "count(DISTINCT dpd, shop)"}}, "takes one argument"),
        ({"features": {"x": "sum(dpd) OVER ()"}}, "OVER"),
        ({"features": {"x": "count(*)", "X": "sum(dpd)"}}, "name is taken"),
        ({"windows": 3}, 'as in "3d"'),
        ({"windows": "3 months"}, "not a length of time"),
        ({"time": "shop", "as_of": "id"}, "'shop' is a number"),
        ({"time": "shop"}, "Make both dates"),
        ({"time": "dpd", "as_of": "id", "windows": 3}, "has no 'dpd' in"),
        ({"time": None}, "lacks 'time'"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises((SettingsError, DataError), match=message):
        built(*tables(seed=4), history(**settings))


def test_times_with_a_zone_are_not_compared_with_dates():
    stamps = pa.array([dt.datetime(2025, 2, 28, 20)], pa.timestamp("us", "Asia/Tokyo"))
    with pytest.raises(DataError, match="Asia/Tokyo"):
        of_one_key([day("2025-03-01")], stamps, "count(*)")


def test_a_stored_definition_takes_other_names_but_no_other_delay():
    stored = history(delay="5d")
    assert stored.overridden_by(HistorySettings(as_of="today")) == replace(stored, as_of="today")
    with pytest.raises(SettingsError, match="built with 5d"):
        stored.overridden_by(HistorySettings(delay="1d"))


def test_auto_proposes_readable_features_that_can_all_be_built():
    cases, events = tables(seed=5)
    levels = np.resize(["A+", "A-", "O'Brien", "a\\b"], len(events))
    events = events.rename_columns([*events.schema.names[:-1], "shop_id"])
    events = events.append_column("Blood Group", [levels]).append_column("end", pc.is_null(events["dpd"]))
    definition = proposed(history(features={}), ["1m", "1y"], frame_table(events))
    found = built(cases, events, definition)
    expected = by_sql(cases, events.rename_columns([*tables(5)[1].schema.names, "a", "b"]), "1y")
    same = {"count": "rows", "max_dpd": "worst", "distinct_channel": "channels", "days_since_first": "age"}
    assert_close(found, pa.table({f"events_{ours}_1y": expected[f"{sql}_1y"] for ours, sql in same.items()}))
    by_level = [found[name].to_numpy() for name in definition.names if "count_blood_group" in name]
    assert sum(by_level[1::2]).tolist() == found["events_count_1y"].to_pylist()
    assert {"events_share_channel_cash_1m", "events_longest_run_dpd_above_0_1y"} <= set(definition.names)
    assert [name for name in definition.names if "shop" in name] == [
        "events_distinct_shop_id_1m",
        "events_distinct_shop_id_1y",
    ]
