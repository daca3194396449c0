"""Events and trials, and frequency weights, against the rows that they stand for."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import woe_spark as ws
from woe_spark.errors import DataError, SettingsError

WAYS = {
    "trials": {"trials": "n"},
    "frequency": {"weight": "n", "weight_kind": "frequency"},
}


def groups(size=400):
    rng = np.random.default_rng(0)
    a, b, n = rng.integers(0, 12, size), rng.choice(["p", "q", "r", None], size), rng.integers(1, 40, size)
    chance = 1 / (1 + np.exp(2.5 - 0.2 * a - (b == "q")))
    columns = {"a": a, "b": b, "month": np.arange(size) % 3, "w": 1 + np.arange(size) % 2, "n": n}
    return pd.DataFrame(columns).assign(y=rng.binomial(n, chance))


def both_forms(way):
    """The grouped table, and the same with a row for each trial."""
    rows = groups()
    pure = pd.concat([rows.assign(n=rows.y, y=1), rows.assign(n=rows.n - rows.y, y=0)]).query("n > 0")
    pure = pure.reset_index(drop=True)
    expanded = pure.loc[pure.index.repeat(pure.n)].drop(columns="n").reset_index(drop=True)
    return rows if way == "trials" else pure, expanded


def figures(document, path=""):
    """Every number of a nested result, by its place."""
    if isinstance(document, dict | list):
        pairs = document.items() if isinstance(document, dict) else enumerate(document)
        return {place: one for key, inner in pairs for place, one in figures(inner, f"{path}/{key}").items()}
    return {path: document} if isinstance(document, int | float) else {}


@pytest.mark.parametrize("way", WAYS)
def test_a_run_equals_that_of_the_expanded_rows(engine, way):
    grouped, expanded = both_forms(way)
    options = {"exclude": "w", "split": {"date": "month", "holdout_from": 2}, "evaluate": {"by": "b"}}
    ours, theirs = ws.run(engine(grouped), "y", **WAYS[way], **options), ws.run(expanded, "y", **options)
    pd.testing.assert_frame_equal(ours.model.bins(), theirs.model.bins())
    pd.testing.assert_frame_equal(ours.card.coefficients(), theirs.card.coefficients())
    pd.testing.assert_frame_equal(ours.card.points(), theirs.card.points())
    assert figures(ours.metrics) == approx(figures(theirs.metrics))


@pytest.mark.parametrize("way", WAYS)
def test_monitoring_and_evaluation_equal_those_of_the_expanded_rows(engine, way):
    grouped, expanded = both_forms(way)
    cards = [
        ws.fit_scorecard(rows, ws.fit(rows, "y", include=["a", "b"], **options))
        for rows, options in ((grouped, WAYS[way]), (expanded, {}))
    ]
    ours = ws.monitor(engine(grouped), cards[0], period="month")
    assert figures(ours) == approx(figures(ws.monitor(expanded, cards[1], period="month")))
    options = {"score": "a", "threshold": 6, "by": "b"}
    ours = ws.evaluate(engine(grouped), "y", **WAYS[way], **options).to_dict()
    assert figures(ours) == approx(figures(ws.evaluate(expanded, "y", **options).to_dict()))


def test_sampling_weights_apply_to_each_trial(tmp_path):
    grouped, expanded = both_forms("trials")
    ours = ws.fit(grouped, "y", trials="n", weight="w")
    pd.testing.assert_frame_equal(ours.bins(), ws.fit(expanded, "y", weight="w").bins())
    ours.save(tmp_path / "model.json")
    ours.save_counts(tmp_path / "counts.parquet")
    assert ws.load(tmp_path / "model.json") == ws.rebin(tmp_path / "counts.parquet") == ours
    pd.testing.assert_frame_equal(ws.refresh(grouped, ours).bins(), ours.bins())


@pytest.mark.filterwarnings("ignore:Perfect separation")
def test_errors_are_those_of_a_regression_on_frequencies():
    import statsmodels.api as sm

    rows = pd.DataFrame({"x": [0, 1, 2], "n": [100, 60, 20], "y": [5, 9, 4]})
    model = ws.fit(rows, "y", trials="n", binning={"method": "levels"})
    design = sm.add_constant(model.transform(rows).x_woe)
    truth = sm.GLM(np.column_stack([rows.y, rows.n - rows.y]), design, sm.families.Binomial()).fit()
    assert ws.fit_scorecard(rows, model).coefficients().standard_error.tolist() == approx(truth.bse.tolist())


def test_a_billion_trials_cost_no_more_than_their_rows():
    rows = pd.DataFrame({"x": ["a", "b", "c"], "n": [10**9, 10**9, 0], "y": [10**7, 10**8, 0]})
    model = ws.fit(rows, "y", trials="n", include="x")
    assert model.bins().events.tolist()[:2] == [10**7, 10**8]
    left_out = ws.evaluate(rows.assign(s=1), "y", trials="n", score="s").to_dict()["rows"]["left_out"]
    assert left_out == {"zero weight": 1}


def test_a_hashed_split_moves_whole_groups_and_says_so():
    rows = groups()
    result = ws.run(rows, "y", trials="n")
    train, _ = ws.split(rows, target="y", trials="n")
    assert result.metrics["train"]["rows"]["used"] == train.n.sum()
    assert any("moves whole groups" in warning for warning in result.metrics["warnings"])


@pytest.mark.parametrize(
    ("y", "n", "options", "message"),
    [
        (3, 2, WAYS["trials"], "holds 3 where 'n' is 2"),
        (0.5, 2, WAYS["trials"], "holds 0.5 where"),
        (-1, 2, WAYS["trials"], "holds -1 where"),
        (1, None, WAYS["trials"], "Trials column 'n' holds a null"),
        (1, 2.5, WAYS["frequency"], "Frequency weight column 'n' holds 2.5"),
        (1, 2, {"weight_kind": "frequency"}, "Set target.weight"),
        (1, 2, {"trials": "n", "event": 2}, "Remove event"),
        (2, 2, {}, "target.kind .* target.trials"),
    ],
)
def test_impossible_counts_are_refused(y, n, options, message):
    with pytest.raises((DataError, SettingsError), match=message):
        ws.fit(pd.DataFrame({"x": [1, 2, 3], "y": [0, 1, y], "n": [4, 4, n]}), "y", **options)


def test_monitor_does_not_take_counts_of_events_for_labels():
    model = ws.fit(groups(), "y", trials="n")
    with pytest.raises(DataError, match=r"target\.trials names 'n', which the table lacks"):
        ws.monitor(groups().drop(columns="n"), model)
    assert "lacks the trials 'n'" in ws.monitor(groups().drop(columns=["n", "y"]), model)["warnings"][0]
