import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.sklearn import ScorecardClassifier, WoeEncoder

# A sampling weight of 3 is less evidence than three rows. Nor can a card be fitted on this check's 15 rows.
AS_REPEATED_ROWS = {"check_sample_weight_equivalence_on_dense_data"}


@pytest.fixture(scope="module")
def rows():
    table = loans().drop(columns=["id", "on"]).rename(columns={"x1": "score", "x2": "Target"})
    table["job"] = np.where(table.score > 1, None, np.where(table.x0 > 0, "clerk", "cook"))
    return table.drop(columns="y"), table.y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (WoeEncoder(), AS_REPEATED_ROWS),
        (WoeEncoder(weight_kind="frequency"), set()),
        (ScorecardClassifier(), AS_REPEATED_ROWS),
    ],
    ids=["encoder", "frequency", "classifier"],
)
def test_the_estimator_checks_pass(estimator, expected):
    results = check_estimator(estimator, on_fail=None)
    failed = {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"}
    assert len(results) > 40
    assert failed.keys() == expected, failed


def test_the_encoder_gives_the_woe_of_weighted_counts():
    x = pd.DataFrame({"job": np.repeat(["a", "a", "b", "b"], 100), "same": 1}, index=np.arange(400)[::-1])
    y = np.repeat([0, 1, 0, 1], 100)
    encoder = WoeEncoder().set_output(transform="pandas")
    encoded = encoder.fit_transform(x, y, sample_weight=np.repeat([8, 2, 2, 8], 100))
    assert encoded.index.equals(x.index)
    assert encoded.columns.tolist() == ["job_woe", "same_woe"]
    assert encoded.job_woe.to_numpy() == pytest.approx(np.repeat([np.log(4), -np.log(4)], 200))
    assert not encoded.same_woe.any()


def test_the_classifier_is_the_regression_on_the_encoders_columns(rows):
    x, y = rows
    x = x.drop(columns="job")
    classifier = pickle.loads(pickle.dumps(ScorecardClassifier().fit(x, y)))
    regression = sm.Logit(y, sm.add_constant(WoeEncoder().fit_transform(x, y))).fit(disp=0)
    assert classifier.predict_proba(x)[:, 1] == pytest.approx(regression.predict(), abs=1e-6)
    assert isinstance(classifier.card_, ws.Scorecard)


def test_the_rarer_text_is_the_event_and_probabilities_follow_the_classes(rows):
    x, y = rows
    classifier = ScorecardClassifier().fit(x, y.map({1: "bad", 0: "good"}))
    assert classifier.event_ == "bad"
    assert classifier.predict_proba(x) == pytest.approx(
        ScorecardClassifier().fit(x, y).predict_proba(x)[:, ::-1]
    )


def test_yes_is_the_event_even_where_it_is_the_commoner_label(rows):
    x, y = rows
    assert WoeEncoder().fit(x, y.map({1: "No", 0: "Yes"})).event_ == "Yes"


def test_pipelines_are_cross_validated_and_searched(rows):
    pipeline = make_pipeline(WoeEncoder(), LogisticRegression())
    assert cross_val_score(pipeline, *rows, cv=2, scoring="roc_auc").min() > 0.78
    grid = {"binning": [{"max_bins": 2}, {"max_bins": 8}]}
    search = GridSearchCV(ScorecardClassifier(), grid, cv=2, scoring="roc_auc").fit(*rows)
    assert search.best_params_ == {"binning": {"max_bins": 8}}


def test_noise_gets_the_event_rate():
    x = np.random.default_rng(0).normal(size=(400, 3))
    with pytest.warns(UserWarning, match="dropped every feature"):
        classifier = ScorecardClassifier().fit(x, np.arange(400) % 4 == 0)
    assert classifier.predict_proba(x)[:, 1] == pytest.approx(0.25)


def test_columns_that_are_all_constant_tell_nothing():
    x = np.ones((40, 2))
    y = np.arange(40) % 4 == 0
    with pytest.warns(UserWarning, match="encoded as 0"):
        assert WoeEncoder().fit_transform(x, y).tolist() == [[0, 0]] * 40
    with pytest.warns(UserWarning, match="same probability"):
        assert ScorecardClassifier().fit(x, y).predict_proba(x)[:, 1] == pytest.approx(0.25)


def test_a_column_may_be_named_as_the_woe_of_another(rows):
    x, y = rows
    plain = x[["x0", "score"]]
    expected = WoeEncoder(overrides={"score": {"cuts": [0]}}).fit_transform(plain, y)
    encoder = WoeEncoder(overrides={"a_woe": {"cuts": [0]}}).set_output(transform="pandas")
    encoded = encoder.fit_transform(plain.set_axis(["a", "a_woe"], axis="columns"), y)
    assert encoded.columns.tolist() == ["a_woe", "a_woe_woe"]
    assert encoded.to_numpy().tolist() == expected.tolist()
