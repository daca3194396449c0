"""Awkward cases and events, and their features by a plain SQL join in DuckDB."""

import datetime as dt

import duckdb
import numpy as np
import pyarrow as pa

from woe_spark.engines.history import with_history
from woe_spark.engines.local import frame_table
from woe_spark.features.definitions import History, HistoryFeature
from woe_spark.settings.features import HistorySettings

_SINCE = "(epoch_us(any_value(as_of)) - epoch_us({})) / 86400e6"
_RUN = """list_max(list_transform(
    string_split(string_agg(IF(dpd >= 30, 'x', ' '), '' ORDER BY stamp, coalesce(dpd >= 30, false))
    FILTER (WHERE seen), ' '), lambda run: length(run)))"""
# Each feature as we write it, and as DuckDB does on the joined rows.
FEATURES = {
    "rows": ("count(*)", "count(seen)"),
    "filled": ("count(amount)", "count(amount)"),
    "late": ("count(*) FILTER (WHERE dpd >= 30)", "count(*) FILTER (WHERE dpd >= 30)"),
    "channels": ("count(DISTINCT channel)", "count(DISTINCT channel)"),
    "shops": ("count(DISTINCT shop) FILTER (WHERE dpd = 0)", "count(DISTINCT shop) FILTER (WHERE dpd = 0)"),
    "total": ("sum(amount)", "sum(amount)"),
    "cash": ("avg(amount) FILTER (WHERE channel = 'cash')", "avg(amount) FILTER (WHERE channel = 'cash')"),
    "least": ("min(amount - dpd)", "min(amount - dpd)"),
    "worst": ("max(dpd)", "max(dpd)"),
    "top": ("max(channel)", "max(channel)"),
    "began": ("min(stamp)", "min(stamp)"),
    "spread": ("stddev(amount)", "stddev_samp(amount)"),
    "opening": ("first(amount)", "first(amount ORDER BY stamp, amount NULLS FIRST)"),
    "latest": ("last(channel)", "last(channel ORDER BY stamp, channel NULLS FIRST)"),
    "known": (
        "last(amount) IGNORE NULLS",
        "last(amount ORDER BY stamp, amount) FILTER (WHERE amount IS NOT NULL)",
    ),
    "trend": ("slope(amount)", "nullif(regr_slope(amount, epoch_us(stamp) / 86400e6), 'nan')"),
    "quiet": ("time_since(dpd >= 30)", _SINCE.format("max(stamp) FILTER (WHERE dpd >= 30)")),
    "age": ("time_since_first()", _SINCE.format("min(stamp)")),
    "streak": ("longest_run(dpd >= 30)", _RUN),
    "ratio": ("sum(amount) / sum(dpd)", "sum(amount) / nullif(sum(dpd), 0)"),
    "bad": ("max(dpd) >= 60", "max(dpd) >= 60"),
}
INTERVALS = {"36h": "36 hours", "2w": "14 days", "1m": "1 month", "1y": "1 year", "all": "500 years"}


def tables(seed, accounts=40, events=2_500, cases=300):
    """Returns cases and events, with tied times, ends of months, gaps, a busy key and keys without rows."""
    rng = np.random.default_rng(seed)

    def gaps(values, share=0.1):
        return pa.array(values, mask=rng.random(len(values)) < share)

    def times(size):
        days = np.datetime64("2024-01-01") + rng.integers(0, 15, size) * 30
        ends = (days.astype("datetime64[M]") + 1).astype("datetime64[D]") + rng.integers(-4, 3, size)
        return (ends + rng.choice([0, 0, 12, 23], size).astype("timedelta64[h]")).astype("datetime64[us]")

    def keys(size, most):
        return gaps(np.where(rng.random(size) < 0.3, 0, rng.integers(0, most, size)), 0.02)

    of_events = {
        "account_no": keys(events, accounts).cast(pa.int32()),
        "stamp": times(events),
        "amount": gaps(rng.lognormal(5, 2, events).round(2)),
        "dpd": gaps(30 * rng.choice([0, 0, 1, 2], events)),
        "channel": gaps(rng.choice(["card", "cash", "web", "年"], events)),
        "shop": gaps(2**60 + rng.integers(0, 30, events)),
    }
    of_cases = {"id": np.arange(cases), "account": keys(cases, accounts + 5), "as_of": times(cases)}
    return pa.table(of_cases), pa.table(of_events)


def history(**settings):
    usual = {
        "keys": {"account": "account_no"},
        "time": "stamp",
        "as_of": "as_of",
        "max_gap": False,
        "windows": list(INTERVALS),
        "features": {name: ours for name, (ours, _) in FEATURES.items()},
    }
    return History.of("events", HistorySettings.parse(usual | settings, "history.events"))


def built(cases, events, definition):
    """Returns the cases with their features, from the local engine."""
    return with_history(frame_table(cases), frame_table(events), definition)[0].frame


def by_sql(cases, events, window, delay="0 days", after=False):
    """Returns each feature over one window, in the order of the cases."""
    start = f"as_of - INTERVAL '{delay}' - INTERVAL '{INTERVALS[window]}'"
    end = f"as_of - INTERVAL '{delay}'"
    if after:
        start = "as_of"
        end = f"as_of + INTERVAL '{INTERVALS[window]}'"
    columns = ", ".join(f'{sql} AS "{name}_{window}"' for name, (_, sql) in FEATURES.items())
    query = f"""
        SELECT {columns} FROM cases LEFT JOIN (SELECT *, true AS seen FROM events)
        ON account = account_no AND stamp >= {start} AND stamp < {end} GROUP BY id ORDER BY id"""
    with duckdb.connect() as database:
        database.register("cases", cases)
        database.register("events", events)
        return pa.table(database.sql(query))


def assert_close(found, expected):
    for name in expected.schema.names:
        if pa.types.is_floating(found[name].type):
            assert found[name].is_null() == expected[name].is_null(), name
            wanted = expected[name].cast(pa.float64()).to_numpy()
            np.testing.assert_allclose(found[name].to_numpy(), wanted, rtol=1e-8, atol=1e-8, err_msg=name)
        else:
            assert found[name].to_pylist() == expected[name].to_pylist(), name


def cdnow(path):
    """Returns all the customers as of 1 October 1997, their purchases, and what to build of those."""
    rows = [line.split() for line in path.read_text().splitlines()[1:]]
    purchases = pa.table(
        {
            "customer": [row[0] for row in rows],
            "day": [dt.date(int(row[1][:4]), int(row[1][4:6]), int(row[1][6:])) for row in rows],
            "dollars": [float(row[3]) for row in rows],
        }
    )
    customers = purchases["customer"].unique()
    cases = pa.table({"customer": customers, "as_of": pa.repeat(dt.date(1997, 10, 1), len(customers))})
    features = {"purchases": "count(*)", "spend": "sum(dollars)"}
    before = history(keys="customer", time="day", windows="3m", features=features)
    return cases, purchases, before.with_features([HistoryFeature("later", "count(*)", "6m", after=True)])


def assert_cdnow(table):
    purchases = table["purchases_3m"].to_numpy()
    assert len(table) == 23_570
    assert purchases.sum() == 7_558
    assert (purchases > 0).sum() == 4_263
    assert round(np.nansum(table["spend_3m"].to_numpy()), 2) == 292_395.37
    assert (table["later"].to_numpy() == 0).sum() == 17_486
