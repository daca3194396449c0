import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as sk
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from woe_spark.api.evaluation import evaluate_matrix
from woe_spark.metrics.wording import percent

pytestmark = pytest.mark.filterwarnings("ignore")

# Class 0 is never predicted and class 4 never occurs.
rows = st.lists(
    st.tuples(st.integers(0, 3), st.integers(1, 4), st.sampled_from([0.1, 1.0, 2.5, 7.0])),
    min_size=1,
    max_size=40,
)


def same(ours, theirs):
    return np.isnan(theirs) if ours is None else ours == approx(theirs, abs=1e-9)


@given(rows, st.integers(1, 4), st.sampled_from([0.5, 1, 2]))
def test_figures_equal_scikit_learn(metrics, rows, tasks, beta):
    y, p, w = map(np.array, zip(*rows, strict=True))
    found = metrics({"y": y, "p": p, "w": w}, tasks=tasks, batch_rows=7, beta=beta)
    json.dumps(found, allow_nan=False)
    labels = sorted({*y, *p})
    assert found["labels"] == [str(label) for label in labels]
    assert np.array(found["confusion_matrix"]) == approx(sk.confusion_matrix(y, p, sample_weight=w))
    assert same(found["accuracy"], sk.accuracy_score(y, p, sample_weight=w))
    assert same(found["balanced_accuracy"], sk.balanced_accuracy_score(y, p, sample_weight=w))
    assert same(found["kappa"], sk.cohen_kappa_score(y, p, sample_weight=w))
    assert (found["mcc"] is None) == (len(set(y)) == 1 or len(set(p)) == 1)
    assert found["mcc"] is None or same(found["mcc"], sk.matthews_corrcoef(y, p, sample_weight=w))
    for kind in ("linear", "quadratic") if len(labels) > 2 else ():
        assert same(found[f"kappa_{kind}"], sk.cohen_kappa_score(y, p, weights=kind, sample_weight=w))

    for average in (None, "macro", "micro", "weighted"):
        options = {"beta": beta, "average": average, "sample_weight": w, "zero_division": np.nan}
        theirs = sk.precision_recall_fscore_support(y, p, **options)
        for name, value in zip(("precision", "recall", "f_beta"), theirs, strict=False):
            if average is None:
                assert all(map(same, (one[name] for one in found["per_class"]), value))
            elif (average, name) == ("weighted", "precision") and not set(y) & set(p):
                assert found["weighted_precision"] is None
            else:
                assert same(found[f"{average}_{name}"], value)
    for one, label in zip(found["per_class"], labels, strict=True):
        others = {"y_true": y != label, "y_pred": p != label, "sample_weight": w, "zero_division": np.nan}
        assert same(one["specificity"], sk.recall_score(**others))
        assert same(one["npv"], sk.precision_score(**others))


@given(rows)
def test_intervals_equal_statsmodels_on_equal_weights(metrics, rows):
    y, p, w = map(np.array, zip(*rows, (0, 1, 1.0), strict=True))
    found = metrics({"y": y, "p": p, "w": np.full(len(y), w[0])}, confidence=0.9)
    table = sk.confusion_matrix(y, p)

    def wilson(hits, trials):
        return approx(proportion_confint(hits, trials, 0.1, "wilson"), abs=1e-9) if trials else None

    assert found["kappa_se"] ** 2 == approx(cohens_kappa(table).var_kappa, abs=1e-9)
    assert found["intervals"]["accuracy"] == wilson(table.trace(), len(y))
    for i, one in enumerate(found["per_class"]):
        assert one["intervals"]["recall"] == wilson(table[i, i], table[i].sum())
        assert one["intervals"]["precision"] == wilson(table[i, i], table[:, i].sum())


def test_published_kappas():
    fleiss = evaluate_matrix([[106, 10, 4], [22, 28, 10], [2, 12, 6]]).to_dict()
    assert (fleiss["kappa"], fleiss["kappa_se"]) == approx((0.428571, 0.053711), abs=5e-7)
    study = evaluate_matrix([[10, 4, 1, 0], [5, 10, 12, 2], [2, 4, 12, 5], [0, 2, 6, 13]]).to_dict()
    assert (study["kappa"], *study["intervals"]["kappa"]) == approx((0.3449, 0.2030, 0.4868), abs=5e-5)
    sas = evaluate_matrix([[0, 4, 1], [0, 8, 0], [0, 1, 5]]).to_dict()
    assert (sas["kappa"], sas["kappa_se"], sas["kappa_linear"]) == approx((0.4842, 0.1380, 0.4701), abs=5e-5)


def test_the_attrition_model_is_no_better_than_chance():
    found = evaluate_matrix([[100, 10], [10, 1]], ["stays", "leaves"], event="leaves").to_dict()
    assert found["accuracy"] == 101 / 121
    assert found["precision"] == found["recall"] == found["f1"] == 1 / 11
    assert found["kappa"] == 0
    assert found["baselines"] == {
        "majority_class": "stays",
        "majority_accuracy": 110 / 121,
        "chance_accuracy": 101 / 121,
    }
    assert found["verdict"] == (
        'At 83% accuracy, the model is no better than chance and worse than always answering "stays".'
    )


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ([[90, 10], [10, 90]], "is better than chance and better than always"),
        ([[700, 200], [10, 90]], "is better than chance but worse than always"),
        ([[3, 2], [2, 3]], "is not clearly better than chance and not clearly better than always"),
        ([[90, 0], [10, 0]], "is no better than chance and no better than always"),
        ([[10, 90], [90, 10]], "is worse than chance and worse than always"),
    ],
)
def test_verdicts(matrix, words):
    assert words in evaluate_matrix(matrix).to_dict()["verdict"]


def test_percent_never_rounds_to_none_or_all():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.9996, 1)] == ["0%", "0.1%", "50%", "99.96%", "100%"]


def test_a_class_that_is_only_predicted(metrics):
    found = metrics({"y": list("aabb"), "p": list("acbb")})
    assert found["confusion_matrix"] == [[1, 0, 1], [0, 2, 0], [0, 0, 0]]
    assert (found["accuracy"], found["kappa"], found["macro_f1"]) == approx((0.75, 0.6, 0.5556), abs=5e-5)
    assert found["per_class"][2]["undefined"] == {"recall": "'c' never occurs"}
    assert "never the target: 'c'" in found["warnings"][0]


def test_one_class(metrics):
    found = metrics({"y": [0] * 4, "p": [0] * 4, "s": [0.1, 0.2, 0.3, 0.4]}, threshold="f")
    assert found["accuracy"] == 1
    assert found["kappa"] is found["auc"] is found["recall"] is found["average_precision"] is None
    assert found["undefined"]["kappa"] == found["undefined"]["auc"] == "only one class occurs"
    assert "no threshold can be chosen" in found["warnings"][-1]


def test_huge_counts():
    found = evaluate_matrix([[4e9, 1e9], [1e9, 4e9]]).to_dict()
    assert (found["kappa"], found["mcc"]) == approx((0.6, 0.6), abs=1e-12)
