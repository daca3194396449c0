import pytest

from tests.tables import counted, fitted


@pytest.mark.parametrize(
    ("values", "cuts"),
    [
        ((-0.3, 0, 0.1), [-0.2, -0.1, 0]),
        ((-0.1, 0, 0.1 + 0.2), [0, 0.1, 0.2]),
        ((-100.3, -0.1, 100.1), [-50.2, -0.1, 50]),
        ((-3e-20, 0, 1e-20), [-2e-20, -1e-20, 0]),
        ((1e15, 1e15 + 4, 1e15 + 8), [1e15 + 2, 1e15 + 4, 1e15 + 6]),
    ],
)
def test_uniform_cuts_are_free_of_rounding_error(values, cuts):
    table = counted(dict.fromkeys(map(float, values), (5, 5)))
    bins = fitted(table, binning={"method": "uniform", "max_bins": 4}).bins().query("kind == 'range'")
    assert list(bins["lower"])[1:] == cuts
    assert bins.loc[bins["lower"] == values[1], "count"].item() >= 10
