import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

import woe_spark as ws
from tests.tables import counted, fitted
from woe_spark.errors import SettingsError


def test_a_model_and_a_card_display_as_tables(model, card, read, levels):
    assert read(model._repr_html_()).row("age")[5] == "hand-set"
    assert {"(intercept)", "<b>debt</b>", *levels} <= {row[0] for row in read(card._repr_html_()).rows}
    assert "mathjax_ignore" in card._repr_html_()


def test_an_evaluation_displays_as_tables(evaluate, read):
    matrix = read(ws.evaluate_matrix([[100, 10], [10, 1]], ["<b>", "leaves"])._repr_html_())
    assert matrix.row("<b>") == ["100", "10"] and matrix.row("Accuracy")[0] == "83.5%"
    scores = read(evaluate({"y": [0, 0, 1, 1], "s": [0.1, 0.4, 0.35, 0.8], "g": list("abab")})._repr_html_())
    assert scores.row("AUC")[0] == "0.750" and scores.row("g = a")[2] == "1.000"


def test_a_figure_displays_with_text_as_typed_and_leaves_rcparams_alone(model, levels):
    before = dict(matplotlib.rcParams.copy())
    drawing = ElementTree.fromstring(model.plot("地域 $x$")._repr_svg_())
    assert {"地域 $x$", *levels[:3]} <= {text.text for text in drawing.findall(".//{*}text")}
    assert dict(matplotlib.rcParams.copy()) == before


def test_plotting_does_not_import_pyplot():
    code = (
        "import sys; from tests.tables import counted, fitted;"
        "fitted(counted({'a': (8, 2), 'b': (2, 3)})).plot('x')._repr_svg_();"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ws.__path__[0] + "/..")


def test_event_rates_have_wilson_intervals():
    model = fitted(
        counted({"a": (80, 20), "b": (20, 30), "c": (9, 0)}),
        binning={"method": "levels", "min_level_count": 0},
    )
    figure = model.plot("x", show="event_rate")
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    drawn = dict(zip(names, figure.axes[1].collections[0].get_segments(), strict=True))
    for name, events, rows in (("a", 20, 100), ("b", 30, 50), ("c", 0, 9)):
        np.testing.assert_allclose(
            drawn[name][:, 0], proportion_confint(events, rows, method="wilson"), atol=1e-12
        )
    figure.savefig(io.BytesIO(), format="png")


def test_a_mistaken_plot_names_the_remedy(model):
    with pytest.raises(SettingsError, match="'woe' or 'event_rate'"):
        model.plot("age", show="rate")
    with pytest.raises(SettingsError, match="no feature 'Age'"):
        model.plot("Age")
