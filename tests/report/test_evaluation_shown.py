import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import confusion_matrix

from tests.report.reading import printed
from woe_spark.api.evaluation import evaluate_matrix


def shown(evaluation, width=80):
    return printed(evaluation.document(), width)


def test_seven_wine_classes_fit_in_80_columns(data):
    wines = pd.read_csv(data / "winequality-white.csv", sep=";")
    quality = wines.pop("quality")
    model = RandomForestClassifier(10, random_state=0).fit(wines[::2], quality[::2])
    matrix = confusion_matrix(quality[1::2], model.predict(wines[1::2]), labels=range(3, 10))
    evaluation = evaluate_matrix(matrix, range(3, 10))
    lines = [line.split() for line in shown(evaluation).splitlines()]
    for label, row in enumerate(matrix, 3):
        assert [str(label), *map(str, row)] in lines
    kappa = f"{evaluation.to_dict()['kappa_quadratic']:.3f}"
    assert ["Kappa,", "quadratic", "weights", kappa, "0.000", "chance"] in lines
    # Only the verdict may wrap.
    assert len(lines) <= len(shown(evaluation, width=200).splitlines()) + 1


def test_labels_stay_text_and_undefined_figures_say_why():
    text = shown(evaluate_matrix([[5, 0], [2, 0]], ["[red]", ":smile:"], event=":smile:"))
    assert 'always answering "[red]"' in " ".join(text.split())
    assert "':smile:' is never predicted" in text


def test_many_classes_are_cut_short():
    text = shown(evaluate_matrix(np.eye(100)))
    assert "the first 30 of 100 rows" in text
    assert len(text.splitlines()) < 60
