import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from woe_spark.cli import main


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"debts": rng.integers(0, 10, 600), "job": rng.choice(list("abc"), 600)})
    table["y"] = (rng.random(600) < table.debts / 15) * 1
    return table.assign(status=table.y.map({0: "good", 1: "bad"}), w=rng.integers(1, 4, 600))


def days_of(table):
    """One with only events, one with none, and an ordinary one."""
    early = table[:200]
    return [early[early.y == 1], early[early.y == 0], table[200:]]


@pytest.mark.parametrize(
    "target",
    [
        {"target": "y"},
        {"target": "y", "weight": "w"},
        {"target": "status", "event": "bad"},
        {"target": "status", "kind": "multiclass"},
        {"target": "y", "kind": "continuous"},
    ],
)
def test_days_of_one_class_add_up_to_a_fit_on_all(table, target, tmp_path):
    options = target | {"include": ["debts", "job"]}
    first, *others = (ws.count(day, **options) for day in days_of(table))
    first.save(tmp_path / "counts.parquet")
    added = ws.rebin([tmp_path / "counts.parquet", *others])
    pd.testing.assert_frame_equal(added.bins(), ws.fit(table, **options).bins())


@pytest.mark.portable
def test_a_day_on_which_a_column_is_blank_adds_too(table, engine):
    blank = table[:200].assign(job=None, debts=None)
    added = ws.rebin([ws.count(engine(blank), "y", exclude="status"), ws.count(table[200:], "y")])
    assert added.bins().query("kind == 'missing'").set_index("feature")["count"].to_dict() == {
        "debts": 200,
        "job": 200,
        "w": 0,
    }


def test_one_class_gives_no_model(table):
    quiet = table[table.y == 0]
    with pytest.raises(ws.DataError, match="use `count`"):
        ws.fit(quiet, "y")
    with pytest.raises(ws.DataError, match="No row of the counts is an event"):
        ws.rebin(ws.count(quiet, "y"))


@pytest.mark.parametrize("non_event", [None, "good"])
def test_a_mistyped_event_is_no_quiet_day(table, non_event):
    with pytest.raises(ws.DataError, match="None is the event 'bda'"):
        ws.count(table, "status", event="bda", non_event=non_event)


@pytest.mark.cluster
def test_the_command_counts_a_day_with_no_events(table, spark, tmp_path):
    rows = table[["debts", "job", "y"]]
    events, quiet, ordinary = days_of(rows)
    quiet.to_csv(tmp_path / "day.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["count", "--input", f"{tmp_path}/day.csv", "--target", "y", "--output", f"{tmp_path}/day"])
    added = ws.rebin([tmp_path / "day" / "counts.parquet", ws.count(events, "y"), ws.count(ordinary, "y")])
    assert added.bins().equals(ws.fit(rows, "y").bins())
