import numpy as np
import pandas as pd
import pytest

from woe_spark.api.evaluation import evaluate_matrix, sum_evaluations
from woe_spark.errors import WoeSparkError


def test_saved_matrices_add_up_to_the_whole(evaluation, metrics, tmp_path):
    table = {
        "y": np.array([1, 2, 2, 3, 3, 1]),
        "p": np.array([1, 2, 1, 3, 2, 3]),
        "g": np.array(list("aabccc")),
    }
    table["w"] = np.array([1, 2, 0.5, 0, 4, 1])
    evaluation({name: values[:3] for name, values in table.items()}).save(tmp_path / "first.json")
    second = metrics({name: values[3:] for name, values in table.items()}, by="g")
    summed, whole = sum_evaluations([tmp_path / "first.json", second]).to_dict(), metrics(table)
    assert summed == whole


def test_matrices_are_matched_by_label():
    one = evaluate_matrix(np.array([[5, 1], [2, 3]]), ["no", "yes"], event="yes")
    other = evaluate_matrix(pd.DataFrame([[30, 20], [10, 50]]), ["yes", "no"], event="yes")
    summed = sum_evaluations([one, other]).to_dict()
    assert (summed["confusion_matrix"], summed["recall"]) == ([[55, 11], [22, 33]], 0.6)


def test_scores_do_not_add(metrics):
    day = metrics({"y": [0, 1], "s": [0.2, 0.7]}, threshold=0.5)
    summed = sum_evaluations([day, day]).to_dict()
    assert summed["confusion_matrix"] == [[2, 0], [0, 2]]
    assert "auc" not in summed
    assert "do not add up" in summed["warnings"][0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate_matrix([[1, 2], [3]]), r"lengths \[2, 1\]"),
        (lambda: evaluate_matrix([[1, -2], [3, 4]]), "greater than or equal to 0"),
        (lambda: evaluate_matrix([[0.4, 0.1], [0.1, 0.4]]), "whole numbers"),
        (lambda: evaluate_matrix([[0]]), "not all of them 0"),
        (lambda: evaluate_matrix([[1, 2], [3, 4]], ["a"]), "1 labels for 2 rows"),
        (lambda: evaluate_matrix([[1, 2], [3, 4]], [1, "1.0"]), "a class twice"),
        (lambda: evaluate_matrix([[1, 2], [3, 4]], ["a", "b"], event="c"), "one of two labels"),
        (lambda: sum_evaluations([]), "no metrics"),
        (lambda: sum_evaluations([{"train": {}}]), "not in the format"),
        (lambda: sum_evaluations([__file__]), "is not JSON"),
        (lambda: sum_evaluations([evaluate_matrix(np.eye(2), event=e) for e in (0, 1)]), "differ in event"),
    ],
)
def test_mistakes_name_their_remedy(call, message):
    with pytest.raises(WoeSparkError, match=message):
        call()


def test_a_matrix_uses_its_costs_and_refuses_what_needs_a_table():
    costs = {"false_positive_cost": 1, "false_negative_cost": 5}
    assert evaluate_matrix([[8, 2], [1, 9]], **costs).to_dict()["cost"] == 7
    with pytest.raises(WoeSparkError, match=r"evaluate\.threshold needs a table"):
        evaluate_matrix([[8, 2], [1, 9]], threshold=0.5)
