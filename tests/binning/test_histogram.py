import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woe_spark.binning.histogram import (
    EXACT,
    FINEST,
    MAX_CELLS,
    Histogram,
    cells_of,
    fences_around,
    find_cells,
    lower_edges,
)
from woe_spark.binning.kinds import Binary
from woe_spark.binning.kinds.kind import Outcomes

ROWS = 100_000
RNG = np.random.default_rng(0)
COLUMNS = {
    "normal": RNG.normal(size=ROWS),
    "log-normal": RNG.lognormal(10, 1, ROWS).round(2),
    "pareto": RNG.pareto(1.1, ROWS),
    "zero-inflated": np.where(RNG.random(ROWS) < 0.7, 0, RNG.gamma(2, 500, ROWS)),
    "epoch": RNG.integers(1_700_000_000, 1_730_000_000, ROWS).astype(float),
    "latitude": RNG.normal(-52.5, 0.05, ROWS),
    "just over the cap": RNG.integers(0, MAX_CELLS + 40, ROWS).astype(float),
    "extremes": np.append(
        RNG.normal(size=ROWS - 8), [np.inf, -np.inf, 1e308, -1e300, 5e-324, -1e-310, -0.0, 0]
    ),
}


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.integers(0, FINEST))
def test_a_value_lies_between_the_edges_of_its_cell(values, resolution):
    values = np.array(values)
    cells = cells_of(values, resolution)
    assert (lower_edges(cells, resolution) <= values).all()
    assert ((values < lower_edges(cells + 1, resolution)) | (values == np.inf)).all()


@given(st.lists(st.floats(-1e300, 1e300), min_size=1), st.integers(0, FINEST - 1))
def test_an_edge_is_also_an_edge_of_the_next_finer_grid(values, resolution):
    edges = lower_edges(cells_of(np.array(values), resolution), resolution)
    assert (lower_edges(cells_of(edges, resolution + 1), resolution + 1) == edges).all()


def test_edges_are_the_doubles_of_round_numbers():
    values = np.array([0.3, 0.29999999999999993, 1234.5, -0.7, -0.71])
    assert lower_edges(cells_of(values, 3), 3).tolist() == [0.3, 0.295, 1200, -0.7, -0.71]


@given(st.lists(st.floats(allow_nan=False), min_size=2, unique=True), st.lists(st.floats()), st.booleans())
def test_a_found_cell_holds_its_value_and_nan_is_always_found(ends, others, exact):
    ends = np.sort(ends)[: len(ends) // 2 * 2] + 0.0
    low, high = (ends, ends) if exact else (ends[::2].copy(), ends[1::2].copy())
    values = np.array([*ends, *others, np.nan, -np.nan, np.inf, -np.inf])
    cells = find_cells(values, low, high)
    assert ((cells == len(low)) == np.isnan(values)).all()
    found = cells < len(low)
    assert ((low[cells[found]] <= values[found]) & (values[found] <= high[cells[found]])).all()


def count(values, classes, weights, pieces, fences):
    parts = []
    for rows in pieces:
        cells = Histogram.empty(3)
        for batch in np.array_split(rows, 2):
            outcomes = Outcomes(classes[batch], None if weights is None else weights[batch], layout=Binary())
            cells, _ = cells.plus(values[batch], outcomes, fences)
        parts.append(cells)
    return Histogram.merged(parts, fences)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", COLUMNS)
def test_counts_are_exact_and_the_same_in_any_order_and_partitioning(name, weighted):
    values, rng = COLUMNS[name], np.random.default_rng(1)
    classes = rng.integers(0, 2, ROWS)
    weights = rng.integers(1, 4, ROWS).astype(float) if weighted else None
    fences = fences_around([values[7]])
    whole = count(values, classes, weights, [np.arange(ROWS)], fences)
    for order, tasks in ((np.argsort(values), 7), (rng.permutation(ROWS), 3)):
        other = count(values, classes, weights, np.array_split(order, tasks), fences)
        assert other.resolution == whole.resolution < EXACT
        for field in ("low", "high", "tallies"):
            assert getattr(other, field).tobytes() == getattr(whole, field).tobytes()

    cell = np.searchsorted(whole.low, values, "right") - 1
    assert (values <= whole.high[cell]).all()
    events = classes * (weights if weighted else 1)
    assert (np.bincount(cell) == whole.tallies[:, 0]).all()
    assert (np.bincount(cell, events) == whole.tallies[:, 2]).all()
    assert whole.low[cell[7]] == whole.high[cell[7]] == values[7]
    assert len(whole) <= MAX_CELLS + 2
    assert whole.tallies[whole.low < whole.high, 0].max() < 0.02 * ROWS
