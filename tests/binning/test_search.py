from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tables import counted, fitted
from woe_spark.binning.kinds import Binary
from woe_spark.binning.woe import information, weight_of_evidence

TRENDS = ["ascending", "descending", "peak", "valley", "none"]


def follows(rates, trend, gap):
    steps = np.diff(rates)
    up, down = steps >= gap - 1e-12, steps <= -gap + 1e-12
    turns = range(len(steps) + 1)
    return {
        "ascending": up.all(),
        "descending": down.all(),
        "peak": any(up[:turn].all() and down[turn:].all() for turn in turns),
        "valley": any(down[:turn].all() and up[turn:].all() for turn in turns),
        "none": (up | down).all(),
    }[trend]


def brute_force(cells, rules):
    cells = np.array(cells, float)
    totals, best = Binary.of(*cells.sum(axis=0), int(cells.sum())), None
    for size in range(rules["min_bins"] - 1, rules["max_bins"]):
        for cuts in combinations(range(1, len(cells)), size):
            n, e = np.array([cells[a:b].sum(axis=0) for a, b in pairwise([0, *cuts, len(cells)])]).T
            if (
                set(rules["keep_cuts"]) <= set(cuts)
                and (n + e >= rules["min_bin_share"] * totals.rows - 1e-9).all()
                and (e >= rules["min_bin_events"]).all()
                and follows(e / (n + e), rules["trend"], rules["min_rate_gap"])
            ):
                iv = information(n, e, weight_of_evidence(n, e, totals), totals).sum()
                best = iv if best is None else max(best, iv)
    return best


@st.composite
def problems(draw):
    cell = st.tuples(st.integers(0, 12), st.integers(0, 12)).filter(any)
    cells = draw(st.lists(cell, min_size=2, max_size=7).filter(lambda cells: np.sum(cells, axis=0).all()))
    fewest = draw(st.sampled_from([1, 1, 2, 3]))
    return cells, {
        "trend": draw(st.sampled_from(TRENDS)),
        "min_bins": fewest,
        "max_bins": draw(st.integers(fewest, 7)),
        "min_bin_share": draw(st.sampled_from([0, 0.1, 0.2])),
        "min_bin_events": draw(st.sampled_from([0, 1, 5])),
        "min_rate_gap": draw(st.sampled_from([0, 0.05, 0.2])),
        "keep_cuts": sorted(draw(st.sets(st.integers(1, len(cells) - 1), max_size=draw(st.integers(0, 2))))),
    }


@settings(max_examples=400)
@given(problems())
def test_the_search_equals_brute_force_or_explains_that_nothing_fits(problem):
    cells, rules = problem
    model = fitted(counted(enumerate(cells)), overrides={"x": rules | {"noise_guard": 0}})
    feature, best = model.features().iloc[0], brute_force(cells, rules)
    assert ("cannot be met" in feature.warnings) == (best is None)
    assert set(rules["keep_cuts"]) <= set(model.overrides()["x"]["cuts"])
    if best is not None:
        assert feature.iv == pytest.approx(best, abs=1e-9)
        ranges = model.bins().query("kind == 'range'")
        assert follows(ranges.event_rate.to_numpy(), rules["trend"], rules["min_rate_gap"])
        assert rules["min_bins"] <= len(ranges) <= rules["max_bins"]


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("seed", range(2))
def test_iv_is_never_below_that_of_optbinnings_solver(trend, seed):
    from optbinning import OptimalBinning

    rng = np.random.default_rng(seed)
    x = rng.integers(0, 16, 4000)
    y = (rng.random(len(x)) < rng.uniform(0.1, 0.5, 16)[x]).astype(int)
    theirs = OptimalBinning(
        user_splits=np.arange(15) + 0.5,
        monotonic_trend=None if trend == "none" else trend,
        max_n_bins=6,
        min_bin_size=0.08,
        solver="cp",
    ).fit(x, y)
    theirs.binning_table.build()
    ours = fitted(
        {"x": x, "y": y}, binning={"trend": trend, "max_bins": 6, "min_bin_share": 0.08, "noise_guard": 0}
    )
    assert theirs.status == "OPTIMAL"
    assert ours.features().iv[0] >= theirs.binning_table.iv - 1e-12
