import datetime as dt

import numpy as np
import pytest

from woe_spark.errors import WoeSparkError

NAN = float("nan")


def test_rows_left_out_are_counted_by_reason(metrics):
    found = metrics(
        {
            "y": ["bad", "good", None, "open", "bad", "bad", "good", "good"],
            "p": ["bad", "good", "bad", "bad", "bad", None, "bad", "bad"],
            "s": [0.9, 0.1, 0.5, 0.5, 0.5, 0.5, None, NAN],
            "w": [1, 1, 1, 1, 0, 1, 1, 1],
            "g": list("aaaabbbb"),
        },
        event="bad",
        non_event="good",
    )
    of_a = {"neither event nor non-event": 1, "null target": 1}
    of_b = {"null prediction": 1, "null score": 2, "zero weight": 1}
    assert found["rows"] == {"read": 8, "used": 2, "left_out": of_a | of_b}
    assert [one["rows"] for one in found["segments"]] == [{"read": 4, "used": 2, "left_out": of_a}]
    assert found["accuracy"] == found["auc"] == 1
    assert "no usable row, and no figures: 'g = b'" in found["warnings"][0]


@pytest.mark.parametrize("target", [[0, 1, 1], [False, True, True], ["0", "1", "1.0"]])
def test_labels_match_across_types(metrics, target):
    found = metrics({"y": target, "p": [0.0, 1.0, 0.0]})
    assert found["confusion_matrix"] == [[1, 0], [1, 1]]
    assert found["recall"] == 0.5


def test_several_events_make_one_class(metrics):
    found = metrics({"y": ["late", "lost", "paid"], "p": ["lost", "paid", "paid"]}, event=["late", "lost"])
    assert (found["labels"], found["confusion_matrix"]) == (["late or lost", "paid"], [[1, 1], [0, 1]])


def test_two_text_labels_need_an_event_for_precision(metrics):
    found = metrics({"y": ["stays", "leaves"], "p": ["stays", "stays"]})
    assert found["precision"] is None
    assert "target.event" in found["undefined"]["precision"]


def test_order_weights_kappa_for_text_classes(metrics):
    y, p, names = [0, 1, 2, 2, 0], [1, 1, 2, 0, 0], np.array(["low", "mid", "high"])
    assert "kappa_linear" not in metrics({"y": names[y], "p": names[p]})
    found = metrics({"y": names[y], "p": names[p]}, order=names)
    assert found["labels"] == ["low", "mid", "high"]
    assert found["kappa_quadratic"] == metrics({"y": y, "p": p})["kappa_quadratic"]


def test_a_thousand_classes_are_allowed(metrics):
    found = metrics({"y": np.arange(1_000), "p": np.arange(1_000) // 2 * 2})
    assert (len(found["labels"]), found["accuracy"]) == (1_000, 0.5)


def test_the_tidy_table_tells_overall_from_a_null_segment(evaluation):
    day = dt.date(2025, 1, 31)
    columns = {"y": [0, 1, 0, 1], "s": [1, 2, 4, 3], "value": [day, day, None, None]}
    table = evaluation(columns, by="value", threshold=2).table()
    assert list(table) == ["segment", "by_value", "metric", "class", "value", "lower", "upper"]
    assert table[table["metric"] == "auc"][["segment", "value"]].values.tolist() == [
        ["overall", 0.5],
        ["value = 2025-01-31", 1],
        ["value is null", 0],
    ]
    assert not table.duplicated(["segment", "metric", "class"]).any()


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"y": [0, 1], "p": [0.2, 0.7]}, {}, "fractions such as 0.2.*--score"),
        ({"y": np.arange(4_000) % 2, "p": np.arange(4_000)}, {}, "more than 1,000 distinct.*--score"),
        ({"y": np.arange(50) % 2, "p": 600 + np.arange(50)}, {}, "50 distinct numbers.*--score"),
        ({"y": np.arange(1_001), "p": np.zeros(1_001)}, {}, "Target 'y' has more than 1,000"),
        ({"y": ["No", "Yes"], "p": [0, 1]}, {}, "in the same labels"),
        ({"y": [0, 1, 2, None], "s": [1, 2, 3, 4]}, {"event": 1}, "'0', '1', '2'.*non_event"),
        ({"y": [0, 1, 2], "p": [0, 1, 2]}, {"event": 1}, "name no event"),
        ({"y": ["stays", "leaves"], "s": [1, 2]}, {}, "Say which is the event"),
        ({"y": [0, 1], "s": [1, float("inf")]}, {}, "infinite"),
        ({"y": [0, 1], "s": [NAN, None]}, {}, "2 for null score"),
        ({"y": np.zeros(0), "s": np.zeros(0)}, {}, "no rows"),
        *[
            ({"y": [0, 1], "p": [0, 1], "w": [1.0, w]}, {}, "Weight column 'w'")
            for w in (None, NAN, -1, np.inf)
        ],
        ({"y": np.zeros(2_001), "p": np.zeros(2_001), "g": np.arange(2_001)}, {}, "2,000 segments"),
        ({"y": ["a", "b"], "p": ["a", "c"]}, {"order": ["a", "b"]}, "order lacks 'c'"),
        ({"y": [0, 1]}, {}, "nothing to evaluate"),
        ({"y": [0, 1], "p": [0, 1]}, {"threshold": 0.5}, "needs a score"),
        ({"y": [0, 1], "s": [0, 1]}, {"threshold": "cost"}, "Set both"),
    ],
)
def test_mistakes_name_their_remedy(metrics, columns, settings, message):
    with pytest.raises(WoeSparkError, match=message):
        metrics(columns, **settings)
