"""Published tables, and the inputs on which other tools go wrong."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from tests.tables import counted, fitted

LN4 = math.log(4)
AGE_CUTS = [0, 10, 20, 30, 40, 50, 60, 70]


def bins_of(cells, **rules):
    return fitted(counted(cells), overrides={"x": rules}).bins()


def test_titanic_ages(data):
    table = pd.read_csv(data / "titanic_train.csv")[["Age", "Survived"]]
    rules = {"cuts": AGE_CUTS, "closed": "right"}
    bins = fitted(table, "Survived", overrides={"Age": rules | {"outside": "missing"}}).bins()
    assert bins.non_events.tolist() == [26, 71, 146, 86, 53, 25, 13, 129]
    assert bins.events.tolist() == [38, 44, 84, 69, 33, 17, 4, 53]
    published = [-0.852777, 0.005203, 0.079502, -0.253047, 0.000497, -0.087625, 0.705367, 0.416233]
    assert bins.woe.tolist() == approx(published, abs=5e-7)
    assert (bins.bin[0], bins.event_rate[0]) == ("(0, 10]", 38 / 64)
    extended = fitted(table, "Survived", overrides={"Age": rules}).bins().set_index("bin")
    assert extended.loc[["(70, inf)", "missing"], ["non_events", "events"]].values.tolist() == [
        [4, 1],
        [125, 52],
    ]


@pytest.mark.parametrize(
    "overrides",
    [
        {"x1": {"cuts": [1.5, 3, 4.5]}, "x2": {"cuts": [2.2, 3.4, 4.6, 5.8]}},
        {"x1": {"method": "uniform", "max_bins": 4}, "x2": {"method": "uniform", "max_bins": 5}},
    ],
)
def test_sas_hpbin(overrides):
    table = {
        "x1": [None, 2, 0, 3, None, 6, 4, 5, 6, 3],
        "x2": [7, 6, 1, 7, 4, 7, 4, 6, 4, 2],
        "y": ["n", None, "o", "y", "n", "n", "y", "y", "o", "n"],
    }
    model = fitted(table, event="y", non_event=["n", "o"], overrides=overrides)
    assert model.bins("x1").woe.tolist() == approx([0.40546511, 0, -1.3862944, 0, 0.91629073], abs=1e-7)
    assert model.bins("x2").woe.tolist() == approx([0.91629073, 0, 0, 0, -0.6931472, 0], abs=1e-7)
    assert model.features().iv.tolist() == approx([1.06615, 0.53648], abs=5e-6)
    assert model._model.rows.left_out == {"null target": 1}


def test_optbinning_tutorials(data):
    cuts = [11.42500019, 12.32999992, 13.09499979, 13.70499992, 15.04500008, 16.92500019]
    cancer = pd.read_csv(data / "breast_cancer.csv")[["mean radius", "target"]]
    model = fitted(cancer, "target", overrides={"mean radius": {"cuts": cuts}})
    assert model.features().iv[0] == approx(5.043925, abs=5e-7)

    telco = pd.read_csv(data / "telco_churn.csv")[["InternetService", "tenure", "Churn"]]
    cuts = [1.5, 5.5, 10.5, 16.5, 22.5, 33.5, 43.5, 49.5, 59.5, 70.5]
    overrides = {"InternetService": {"method": "levels"}, "tenure": {"cuts": cuts}}
    model = fitted(telco, "Churn", event="Yes", overrides=overrides)
    assert model.features().iv.tolist() == approx([0.872052, 0.617953], abs=5e-7)
    assert model.bins("InternetService").woe[:3].tolist() == approx([0.434427, -0.691066, 1.507840], abs=5e-7)


def test_null_and_nan_are_one_informative_bin_and_not_a_constant():
    bins = fitted(counted({1.0: (8, 2), None: (1, 4), math.nan: (1, 4)})).bins()
    assert bins[["kind", "count"]].values.tolist() == [["range", 10], ["missing", 10]]
    assert bins.woe.tolist() == approx([LN4, -LN4])


def test_a_sentinel_beside_nulls_survives_save_and_load(tmp_path):
    table = counted({0: (2, 8), None: (5, 5), 1: (8, 2), 2: (6, 4)})
    fitted(table, overrides={"x": {"special": [0], "cuts": [2]}}).save(tmp_path / "model.json")
    assert ws.load(tmp_path / "model.json").transform(pd.DataFrame({"x": [0]})).x_woe[0] == approx(
        -1.4864, abs=5e-5
    )


def test_only_sentinels():
    bins = bins_of({-1: (8, 2), -2: (2, 8)}, special=[-1, -2, -3])
    assert bins.query("kind == 'special'").woe.tolist() == approx([LN4, -LN4, 0])


def test_a_bin_with_one_class():
    bins = bins_of({1: (10, 0), 2: (10, 10)}, cuts=[1.5])
    assert bins.woe.tolist() == approx([2.3514, -0.6931, 0], abs=5e-5)
    assert bins.iv.sum() == approx(1.5223, abs=5e-5)
    assert bins.flag.tolist() == ["one class", "", "empty"]


def test_a_small_clean_bin_does_not_point_against_its_class():
    assert bins_of({1: (5, 0), 2: (9895, 100)}, cuts=[1.5]).woe[0] == 0


@pytest.mark.parametrize("values", [(1, 2), ("a", "b"), (False, True)])
def test_a_perfect_predictor(values):
    model = fitted(counted(zip(values, [(10, 0), (0, 10)], strict=True)))
    assert model.bins().woe[:2].tolist() == approx([3.0445, -3.0445], abs=5e-5)
    assert model.features().iv[0] == approx(6.089, abs=5e-4)
    assert "leakage" in model.features().warnings[0]


def test_hand_cuts_stand_against_the_trend_and_size_limits():
    rules = {"cuts": [1.5, 2.5], "trend": "ascending", "max_bins": 2}
    feature = fitted(counted({1: (8, 2), 2: (2, 8), 3: (5, 5)}), overrides={"x": rules}).features().iloc[0]
    assert feature.bins == 3
    assert (
        feature.warnings == "The bins break max_bins = 2. The event rate does not follow trend = 'ascending'."
    )


def test_close_cuts_keep_their_digits():
    bins = bins_of({0.011: (9, 1), 0.012: (5, 5), 0.013: (1, 9)}, cuts=[0.0115, 0.0125])
    assert bins.bin[:3].tolist() == ["(-inf, 0.0115)", "[0.0115, 0.0125)", "[0.0125, inf)"]


def test_large_neighbours_stay_apart():
    assert bins_of({20240101: (8, 2), 20240102: (2, 8)}).bin[1] == "[20240102, inf)"
    assert bins_of({2**60: (8, 2), 2**60 + 1: (2, 8)}, method="levels").woe[:2].tolist() == approx(
        [LN4, -LN4]
    )


def test_the_zeros_are_one_value_and_infinity_is_in_the_last_range():
    cells = [(-0.0, (4, 1)), (0.0, (4, 1)), (math.inf, (2, 8))]
    assert bins_of(cells)["count"].tolist() == [10, 10, 0]
    assert bins_of(cells, method="levels").bin[:2].tolist() == ["0", "inf"]


def test_many_rare_levels_do_not_make_a_strong_feature():
    rng = np.random.default_rng(0)
    table = {"x": np.char.add("c", rng.integers(0, 200, 1000).astype(str)), "y": rng.integers(0, 2, 1000)}
    assert fitted(table).features().iv[0] < 0.02


def test_small_weights():
    table = counted({1: (8, 2), 2: (2, 8), 3: (1, 1)}) | {"w": [0.01] * 20 + [0, 0]}
    model = fitted(table, weight="w")
    assert model.bins().woe[:2].tolist() == approx([LN4, -LN4])
    assert model._model.rows.left_out == {"zero weight": 2}


@pytest.mark.parametrize("bad", [None, -1.0, math.nan, math.inf])
def test_a_bad_weight_is_an_error(bad):
    with pytest.raises(ws.DataError, match="Weight column 'w' holds"):
        fitted({"x": [1, 2], "y": [0, 1], "w": [1.0, bad]}, weight="w")


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 1, 2, None], {"event": 1}, "labels '0', '1', '2'. List the non-events"),
        (["a", "b", "a", "b"], {}, "labels 'a', 'b'. Say which is the event"),
        (["Yes", "No", "Yes", "No"], {"event": "Yess"}, "Did you mean 'Yes'"),
        (["Yes", "No", "yes", "No"], {"event": "Yes", "non_event": "No"}, r"target.event = \['Yes', 'yes'\]"),
        ([1, 1, 1, None], {}, "No row is a non-event"),
    ],
)
def test_unclear_labels_are_listed(labels, options, message):
    with pytest.raises(ws.DataError, match=message):
        fitted({"x": [1, 2, 3, 4], "y": labels}, **options)


@pytest.mark.parametrize("labels", [[0, 1], [0.0, 1.0], ["0", "1"], ["0.0", "1.0"], [False, True]])
@pytest.mark.parametrize("event", [None, 1, "1", True])
def test_the_event_matches_however_it_is_stored(labels, event):
    table = {"x": [1, 2, 2], "y": [labels[0], labels[1], labels[1]]}
    assert fitted(table, event=event).bins().events.sum() == 2


def test_ids_and_constants_are_skipped():
    table = {
        "code": [f"c{i}" for i in range(100)],
        "row": list(range(100)),
        "same": [7] * 100,
        "amount": [i * 137 for i in range(100)],
        "y": [0, 1] * 50,
    }
    model = fitted(table)
    assert {name: why.split(":")[0] for name, why in model.skipped.items()} == {
        "code": "an id",
        "row": "an id",
        "same": "constant",
    }
    assert fitted(table, include=["code", "row", "same"]).skipped == {}


def test_a_flipped_sign_leaves_iv_alone():
    table = counted({1: (80, 20), 2: (20, 80)})
    usual, flipped = fitted(table).bins(), fitted(table, binning={"flip_sign": True}).bins()
    assert flipped.woe.tolist() == (-usual.woe).tolist()
    assert flipped.iv.tolist() == usual.iv.tolist()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"cuts": [2, 1]}, "must rise strictly"),
        ({"cuts": ["soon"]}, "holds 'soon', but the column is a number"),
        ({"groups": [[1], [1.0]]}, "list '1' twice"),
        ({"keep_cuts": [99]}, "would leave a bin without rows"),
        ({"merge_missing": "nowhere"}, "has no bin 'nowhere'"),
        ({"max_bin": 3}, "Did you mean 'max_bins'"),
        ({"min_bins": 9}, "above max_bins = 8"),
    ],
)
def test_a_mistaken_override_is_explained(rules, message):
    with pytest.raises(ws.SettingsError, match=message):
        bins_of({1: (8, 2), 2: (2, 8)}, **rules)
