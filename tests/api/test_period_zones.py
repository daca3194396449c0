"""Periods in a named time zone, against pandas, and in a column's own order."""

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.api.loans import loans

ZONE = "America/New_York"


@pytest.fixture(scope="module")
def rows():
    """Half-hours around the night on which the clocks go forward."""
    times = pd.date_range("2024-03-08", periods=300, freq="30min", tz="UTC").repeat(10)
    return loans()[["id", "x0", "y"]].assign(at=times)


@pytest.fixture(scope="module")
def model(rows):
    return ws.fit(rows, "y", include="x0")


def days(times):
    return times.dt.strftime("%Y-%m-%d").value_counts().to_dict()


def sizes(found):
    return {name: one["rows"]["read"] for name, one in found["periods"].items()}


@pytest.mark.portable
def test_monitor_and_run_cut_days_in_the_zone(engine, rows, model):
    table = engine(rows)
    settings = {"period": "at", "every": "day", "time_zone": ZONE}
    expected = days(rows["at"].dt.tz_convert(ZONE))
    assert expected["2024-03-10"] == 23 * 20
    assert sizes(ws.monitor(table, model, **settings)) == expected
    periods = ws.run(table, "y", include="x0", split={"keys": "id"}, monitor=settings).metrics["data"][
        "periods"
    ]
    assert {one["period"]: one["rows"] for one in periods["table"]} == expected


def test_the_default_is_utc_and_times_without_a_zone_are_as_written(rows, model):
    naive = rows.assign(at=rows["at"].dt.tz_localize(None))
    assert sizes(ws.monitor(rows, model, period="at", every="day")) == days(rows["at"])
    assert sizes(ws.monitor(naive, model, period="at", every="day", time_zone=ZONE)) == days(rows["at"])


def test_a_mistyped_zone_is_named(rows, model):
    with pytest.raises(ws.SettingsError, match=r"not a time zone.*America/New_York"):
        ws.monitor(rows, model, period="at", time_zone="America/NewYork")


def test_ordered_categories_and_pandas_periods_keep_their_own_order_and_length(rows, model):
    seasons = ["spring", "summer", "autumn"]
    ordered = rows.assign(at=pd.Categorical.from_codes(np.arange(3000) % 3, seasons, ordered=True))
    assert list(ws.monitor(ordered, model, period="at")["periods"]) == seasons
    periods = ws.run(ordered, "y", include="x0", monitor={"period": "at"}).metrics["data"]["periods"]
    assert [one["period"] for one in periods["table"]] == seasons
    quarters = rows.assign(at=pd.period_range("2023Q4", periods=2, freq="Q").repeat(1500))
    assert list(ws.monitor(quarters, model, period="at")["periods"]) == ["2023-Q4", "2024-Q1"]
