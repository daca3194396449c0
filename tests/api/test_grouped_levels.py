import numpy as np
import pandas as pd
import pytest

import woe_spark as ws


def book(seed, rows, dealers=300):
    """The dealers really differ, but most have too few loans to show by how much."""
    effects = np.random.default_rng(0).normal(0, 0.8, dealers)
    rng = np.random.default_rng(seed)
    dealer = rng.integers(0, dealers, rows)
    x = rng.normal(size=rows)
    risk = 1 / (1 + np.exp(2.6 - 0.6 * x - effects[dealer]))
    names = [f"D{number}x" for number in dealer]
    return pd.DataFrame({"x": x, "dealer": names, "y": (rng.random(rows) < risk) * 1})


def with_rejects(rows):
    return ws.run(rows.assign(y=rows.y.where(rows.index % 10 > 0)), "y", rejects={"filter": "y IS NULL"}).card


@pytest.mark.parametrize(
    "build",
    [
        lambda rows: ws.run(rows, "y").card,
        lambda rows: ws.run(rows, "y", binning={"flip_sign": True}).card,
        lambda rows: ws.run(rows, "y", scorecard={"method": "joint"}).card,
        lambda rows: ws.run(rows, "y", scorecard={"pairs": [["x", "dealer"]]}).card,
        lambda rows: ws.fit_scorecard(rows, ws.fit(rows, "y")),
        with_rejects,
    ],
    ids=["woe", "flipped", "joint", "pair", "step by step", "rejects"],
)
def test_the_best_group_of_small_levels_gets_a_pd_that_new_rows_bear_out(build):
    scored = build(book(1, 20_000)).score(book(2, 40_000), points=True)
    best = scored[scored.dealer_points == scored.dealer_points.max()]
    assert len(best) < len(scored) / 2
    assert 0.5 < best.probability.mean() / best.y.mean() < 2


@pytest.mark.parametrize(("dealers", "rows"), [(12, 20_000), (300, 10_000)])
def test_groups_that_were_not_chosen_on_these_rows_keep_their_woe(dealers, rows):
    new_rows = book(2, rows, dealers)
    model = ws.refresh(new_rows, ws.fit(book(1, 20_000, dealers), "y"))
    card = ws.fit_scorecard(new_rows, model)
    assert card.model.bins("dealer").woe.tolist() == model.bins("dealer").woe.tolist()


@pytest.mark.parametrize("kind", ["binary", "continuous"])
def test_a_card_rebuilt_on_new_rows_keeps_its_grouped_levels_unless_they_are_now_noise(kind):
    card = ws.run(book(1, 20_000, 60), "y", kind=kind).card
    new_rows = book(2, 3_000, 60)
    shuffled = new_rows.assign(dealer=new_rows.dealer.sample(frac=1, random_state=0).to_numpy())
    for rows, is_kept in ((new_rows, True), (shuffled, False)):
        rebuilt = ws.run(rows, "y", kind=kind, bins=card).card
        assert ("dealer" in set(rebuilt.points().feature)) == is_kept
