"""Intervals and tests under sampling weights, against formulas and seeded simulations with a known answer."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from statsmodels.regression.linear_model import WLS

import woe_spark as ws

SAMPLES = 200
# About three standard errors either side of 95% of the samples.
COVERED = range(181, 200)


def credit_sample(rng):
    """450 events of weight 1 and 450 non-events of weight 30."""
    y = np.repeat([1, 0], 450)
    s = rng.normal(0.8 * y)
    return pd.DataFrame({"y": y, "s": s, "new": s + rng.normal(0.5 * y), "w": np.where(y, 1.0, 30.0)})


def population(size=400_000):
    """`p` is the true probability. It is flatter in the dense region, where one person in 20 lives."""
    rng = np.random.default_rng(0)
    dense = rng.random(size) < 0.05
    x = rng.normal(size=size)
    p = expit(-2 + np.where(dense, 0.4, 1.2) * x)
    y = rng.random(size) < p
    columns = {"y": y * 1, "p": p, "q": x + rng.normal(size=size), "dense": dense * 1, "x": x}
    columns |= {
        "g": (x + rng.normal(size=size) > 0) * 1,
        "band": np.digitize(x, [0, 1]),
        "noise": rng.random(size),
    }
    return pd.DataFrame(columns).assign(amount=np.where(y, 10 + 3 * x, 0), guess=10 * p)


@pytest.fixture(scope="module")
def people():
    return population()


def samples(people, design, count=SAMPLES):
    """Each of about 2,000 rows, drawn with chances in inverse proportion to their weights."""
    by_region = np.where(people.dense, 1.0, 20.0)
    by_class = np.where(people.y, 1.0, 15.0)
    weights = {"region": by_region, "class": by_class}[design]
    running = np.cumsum(1 / weights)
    rng = np.random.default_rng(1)
    for _ in range(count):
        drawn = np.searchsorted(running, rng.random(2_000) * running[-1])
        yield people.iloc[drawn].assign(w=weights[drawn])


def assert_covered(truth, found):
    """Both map a figure's name to its value and interval."""
    held = {
        name: sum(one[name][1][0] <= value <= one[name][1][1] for one in found)
        for name, (value, _) in truth.items()
    }
    assert {name: count for name, count in held.items() if count not in COVERED} == {}


def test_the_usual_credit_sample_has_the_errors_of_its_rows():
    rows = credit_sample(np.random.default_rng(0))
    plain, weighted = (
        ws.evaluate(rows, "y", score="s", challenger="new", weight=w).to_dict() for w in (None, "w")
    )
    assert weighted["auc_se"] == approx(0.017, abs=0.0005)
    assert weighted["auc_se"] == approx(plain["auc_se"], rel=1e-9)
    assert weighted["challenger"]["se"] == approx(plain["challenger"]["se"], rel=1e-9)


def test_the_interval_of_the_auc_holds_the_truth_when_one_region_is_sampled_densely(people):
    drawn = pd.concat(rows.assign(sample=number) for number, rows in enumerate(samples(people, "region")))
    found = ws.evaluate(drawn, "y", score="p", weight="w", by="sample").to_dict()["segments"]
    truth = roc_auc_score(people.y, people.p)
    assert sum(low <= truth <= high for low, high in (one["intervals"]["auc"] for one in found)) in COVERED


@pytest.mark.portable
def test_errors_are_those_of_the_linearised_formula(engine, people):
    rows = next(samples(people, "region"))
    found = ws.evaluate(engine(rows), "y", score="p", weight="w", threshold=0.2).to_dict()
    events, others = rows[rows.y == 1], rows[rows.y == 0]
    wins = events.p.to_numpy()[:, None] > others.p.to_numpy()
    sides = (np.average(wins, 1, others.w), events.w), (np.average(wins, 0, events.w), others.w)
    variance = sum(np.var(w / w.mean() * (placed - found["auc"]), ddof=1) / len(w) for placed, w in sides)
    assert found["auc_se"] == approx(variance**0.5, rel=1e-9)

    bins = ws.fit(engine(rows[["y", "w", "dense"]]), "y", weight="w", binning={"method": "levels"}).bins(
        "dense"
    )
    shares = [(one.w / one.w.sum(), one.dense) for one in (events, others)]
    influence = np.concatenate([w * (dense / (w @ dense) - 1) for w, dense in shares])
    assert bins.woe_se[1] == approx(np.linalg.norm(influence), rel=1e-9)


@pytest.mark.cluster
@pytest.mark.parametrize("design", ["region", "class"])
def test_intervals_of_scores_and_decisions_hold_the_truth(people, design):
    def figures(rows, weight):
        whole = ws.evaluate(
            rows,
            "y",
            score="p",
            weight=weight,
            threshold=0.2,
            challenger="q",
            by="g",
            reference={"g": 0},
            strategy={"cutoff": 0.1},
        ).to_dict()
        parts = [whole, whole["challenger"], whole["groups"]["table"][1]]
        named = {name: (one[name], ends) for one in parts[::-1] for name, ends in one["intervals"].items()}
        return named, whole

    truth, _ = figures(people, None)
    assert len(truth) == 10
    assert_covered(truth, [figures(rows, "w")[0] for rows in samples(people, design)])


@pytest.mark.cluster
@pytest.mark.parametrize("design", ["region", "class"])
def test_true_pds_fail_their_tests_at_the_stated_level(people, design):
    tests = [
        ws.evaluate(rows, "y", score="p", weight="w", grades={"cuts": [0.08, 0.2]}).to_dict()["grades"]
        for rows in samples(people, design)
    ]
    p_values = [
        [
            one["hosmer_lemeshow_p"],
            one["spiegelhalter_p"],
            *(row["jeffreys_p"] for row in (one["portfolio"], *one["table"])),
        ]
        for one in tests
    ]
    rejected = (np.array(p_values) < 0.05).sum(axis=0)
    assert all(SAMPLES - count in COVERED for count in rejected)


def test_a_grade_sampled_by_class_has_the_exact_binomial_test_and_bound():
    rows = pd.DataFrame({"y": [1] * 12 + [0] * 20, "w": [1.0] * 12 + [30.0] * 20, "s": 0.01, "grade": "A"})
    [grade] = ws.evaluate(rows, "y", score="s", weight="w", grades={"column": "grade"}).to_dict()["grades"][
        "table"
    ]
    assert grade["binomial_p"] == approx(stats.binom.sf(11, 32, 0.01 / (0.01 + 0.99 / 30)))
    bound = grade["pd_bound"]
    assert stats.binom.cdf(12, 32, bound / (bound + (1 - bound) / 30)) == approx(0.1)
    factors = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    pds = stats.norm.cdf((stats.norm.ppf(0.01) - 0.12**0.5 * factors) / 0.88**0.5)
    assert grade["vasicek_p"] == approx(stats.binom.sf(11, 32, pds / (pds + (1 - pds) / 30)).mean(), abs=1e-5)


@pytest.mark.cluster
@pytest.mark.parametrize("design", ["region", "class"])
def test_intervals_of_amounts_and_of_bins_hold_the_truth(people, design):
    def figures(rows, weight):
        errors = ws.evaluate(rows, "amount", kind="continuous", prediction="guess", weight=weight).to_dict()
        named = {name: (errors[name], ends) for name, ends in errors["intervals"].items()}
        options = {"weight": weight, "binning": {"method": "levels"}}
        woe = ws.fit(rows[["y", "dense", "w"]], "y", **options).bins("dense").iloc[1]
        mean = (
            ws.fit(rows[["amount", "dense", "w"]], "amount", kind="continuous", **options)
            .bins("dense")
            .iloc[1]
        )
        named["woe"] = woe.woe, (woe.woe - 1.96 * woe.woe_se, woe.woe + 1.96 * woe.woe_se)
        return named | {"mean": (mean["mean"], (mean.mean_lower, mean.mean_upper))}

    assert_covered(
        figures(people.assign(w=1.0), "w"), [figures(rows, "w") for rows in samples(people, design)]
    )


@pytest.mark.portable
def test_the_error_of_a_mean_is_that_of_statsmodels(engine, people):
    rows = next(samples(people, "class"))
    rows = rows.assign(amount=rows.amount + 1_000, guess=rows.guess + 1_000, g=rows.g.astype(str))

    def error(values, weights):
        return WLS(values, np.ones(len(values)), weights).fit(cov_type="HC1").bse.iloc[0]

    options = {"kind": "continuous", "weight": "w"}
    found = ws.evaluate(engine(rows), "amount", prediction="guess", **options).to_dict()
    reach = stats.norm.ppf(0.975) * error(rows.guess - rows.amount, rows.w)
    assert found["intervals"]["mean_error"][1] - found["mean_error"] == approx(reach)

    first = (
        ws.fit(engine(rows), "amount", include="g", binning={"method": "levels"}, **options).bins().iloc[0]
    )
    own = rows[rows.g == "0"]
    reach = stats.t.ppf(0.975, own.w.sum() ** 2 / (own.w**2).sum() - 1) * error(own.amount, own.w)
    assert first.mean_upper - first["mean"] == approx(reach)


def test_a_bin_is_thin_by_its_rows_of_evidence():
    rows = credit_sample(np.random.default_rng(0)).assign(x="usual")
    rows.loc[np.r_[:20, -20:0] % 900, "x"] = "even"
    rows.loc[np.r_[20:40, -40:-20] % 900, "x"] = "uneven"
    rows.loc[20, "w"] = 100
    [feature] = ws.fit(rows, "y", weight="w", include="x", binning={"method": "levels"})._model.features
    assert [one.label for one, thin in zip(feature.bins.bins, feature.thin, strict=True) if thin] == [
        "uneven"
    ]


def two_regions(rng, features):
    """Numbers below 0 are of the dense region: nine tenths of the rows, and a third of the weight."""
    dense = rng.random(4_000) < 0.9
    columns = {f"x{i}": rng.random(4_000) - dense for i in range(features)}
    return pd.DataFrame(columns).assign(w=np.where(dense, 1.0, 20.0))


@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous"])
def test_the_search_does_not_cut_the_noise_of_a_sparse_region(kind):
    rng = np.random.default_rng(0)
    rows = two_regions(rng, 40).assign(y=rng.integers(2 + (kind != "binary"), size=4_000))
    # Without weights, about one such feature in 15 is cut.
    assert (ws.fit(rows, "y", kind=kind, weight="w").features().bins > 1).sum() <= 6


def test_the_search_finds_a_step_that_a_dense_region_shows():
    rng = np.random.default_rng(0)
    rows = two_regions(rng, 1)
    rows["y"] = (rng.random(4_000) < np.where(rows.x0 < -0.5, 0.2, 0.42)) * 1
    assert ws.fit(rows, "y", weight="w").bins("x0").upper[0] == approx(-0.5, abs=0.06)


def test_saved_models_counts_and_matrices_keep_their_errors(people, tmp_path):
    rows = next(samples(people, "region"))[["y", "w", "dense", "band", "p"]]
    halves = rows[:1_000], rows[1_000:]
    model = ws.fit(rows, "y", weight="w")
    model.save(tmp_path / "whole")
    assert ws.load(tmp_path / "whole").bins().woe_se.tolist() == approx(
        model.bins().woe_se.tolist(), nan_ok=True
    )
    added = ws.rebin([ws.fit(half, "y", weight="w") for half in halves])
    assert added.bins().woe_se.tolist() == approx(model.bins().woe_se.tolist(), nan_ok=True)

    whole, *parts = (ws.evaluate(one, "y", score="p", weight="w", threshold=0.2) for one in (rows, *halves))
    for name, ends in ws.sum_evaluations(parts).to_dict()["intervals"].items():
        assert ends == approx(whole.to_dict()["intervals"][name])


def test_a_rare_level_is_one_of_few_rows_whatever_they_weigh():
    levels = ["usual"] * 400 + ["heavy"] * 4 + ["light"] * 12
    rows = pd.DataFrame({"x": levels, "y": [0, 1] * 208, "w": [30.0] * 400 + [900.0] * 4 + [1.0] * 12})
    bins = ws.fit(rows, "y", weight="w", binning={"method": "levels", "min_level_count": 10}).bins("x")
    assert bins[bins.kind == "other"]["count"].tolist() == [3_600]


def test_a_weight_too_large_to_square_is_refused():
    with pytest.raises(ws.DataError, match="Divide all weights"):
        ws.evaluate(pd.DataFrame({"y": [0, 1], "s": [0, 1], "w": [1, 1e200]}), "y", score="s", weight="w")


@pytest.mark.portable
@pytest.mark.parametrize(("threshold", "safer", "flagged"), [(0.7, False, [1, 2]), (0.1, True, [0])])
def test_a_float32_is_the_number_that_it_shows(engine, threshold, safer, flagged):
    shown = np.array([0.1, 0.7, 0.9])
    rows = pd.DataFrame({"y": np.isin(range(3), flagged) * 1, "s": shown.astype("f4"), "g": np.float32(0.7)})
    found = ws.evaluate(
        engine(rows), "y", score="s", by="g", threshold=threshold, higher_is_safer=safer
    ).to_dict()
    assert found["accuracy"] == 1
    assert found["best_thresholds"]["youden"]["threshold"] == threshold
    assert found["segments"][0]["segment"] == {"g": "0.7"}


def test_a_float32_prediction_matches_its_label():
    rows = pa.table({"y": [0.1, 0.7], "p": pa.array([0.1, 0.7], pa.float32())})
    assert ws.evaluate(rows, "y", prediction="p").to_dict()["accuracy"] == 1
