"""A joint card's bins are well filled, and giving them back by hand gives the same card."""

import numpy as np
import pytest
import tomllib

import woe_spark as ws
from benchmarks.public_tables import read

from .test_joint import JOINT, book, ranges, run


def smallest(card):
    return card.points().query("kind in ('range', 'levels')")["count"].min()


@pytest.mark.parametrize("scorecard", [JOINT, JOINT | {"pairs": [["debt", "age"]]}])
def test_on_a_small_table_no_bin_rests_on_a_handful_of_rows(scorecard):
    assert smallest(run(book(600), scorecard).card) >= 30
    assert smallest(run(book(600), scorecard, binning={"min_bin_share": 0.005}).card) < 15


def test_where_events_are_rare_a_bin_has_room_for_five():
    rows = book(8000)
    card = run(rows.assign(y=rows.y * (rows.id % 12 == 0))).card
    bins = ranges(card, "debt")
    assert smallest(card) * np.average(bins.event_rate, weights=bins["count"]) >= 5


def awkward_book():
    """With more values than are counted exactly, more levels than have a cell, a code and an interaction."""
    rows = book(9000)
    rng = np.random.default_rng(1)
    return rows.assign(
        debt=rows.debt + rng.normal(0, 0.01, 9000) * (rows.id % 4 > 0),
        age=rows.age.mask(rows.id % 15 == 0, -999),
        town=[f"t{i}" for i in rng.integers(60, size=9000) + 15 * rows.y],
        y=rows.y.mask((rows.job == "a") & (rows.debt < -0.5) & (rows.id % 3 == 0), 1),
    )


def assert_rebuilt(rows, folder, target="y", **settings):
    first = ws.run(rows, target, **settings)
    first.save(folder / "out")
    overrides = tomllib.loads((folder / "out/overrides.toml").read_text())["overrides"]
    assert ws.run(rows, target, overrides=overrides, **settings).card.points().equals(first.card.points())
    return first


@pytest.mark.parametrize(
    "settings",
    [
        {"scorecard": JOINT},
        {"scorecard": JOINT | {"pairs": 3}},
        {"scorecard": JOINT, "binning": {"merge_missing": "nearest", "closed": "right"}},
        {},
    ],
)
def test_a_cards_own_overrides_rebuild_it(settings, tmp_path):
    first = assert_rebuilt(awkward_book(), tmp_path, split={"keys": ["id"]}, **settings)
    assert bool(first.card._card.pairs) == ("pairs" in settings.get("scorecard", ()))


@pytest.mark.parametrize("name", ["german_credit", "hmeq"])
def test_they_do_so_on_public_tables(data, name, tmp_path):
    x, y = read(data, name)
    assert_rebuilt(x.assign(y=y), tmp_path, scorecard=JOINT)


@pytest.mark.parametrize("pairs", [0, 3])
def test_an_edited_cut_is_obeyed_and_leaves_the_other_bins_alone(pairs):
    rows, scorecard = awkward_book(), JOINT | {"pairs": pairs}
    first = run(rows, scorecard)
    overrides = first.model.overrides()
    overrides["debt"]["cuts"] = [-0.777, 0.333]
    card = run(rows, scorecard, overrides=overrides).card
    assert list(ranges(card, "debt").upper) == [-0.777, 0.333, np.inf]
    assert list(ranges(card, "age").bin) == list(ranges(first.card, "age").bin)
    assert card.score(ws.split(rows, keys=["id"])[0]).probability.mean() == pytest.approx(
        rows.y.mean(), abs=0.02
    )
