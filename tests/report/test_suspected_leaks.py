"""A card that rests on a leak says so first, and one pasted line gives a clean rerun."""

import html
import re
import sys

import numpy as np
import pandas as pd
import pytest

import woe_spark as ws
from tests.report.reading import printed

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ODD = 'fee "late" * [1] \\ 円, and a name so long that the line does not fit on a terminal'


def book(rows=4000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 2))
    y = (rng.random(rows) < 1 / (1 + np.exp(1.5 - x @ [0.7, 0.5]))) * 1
    return pd.DataFrame({"age": x[:, 0], "debt": x[:, 1], "note": rng.random(rows), "y": y})


def noise(seed, scale):
    return np.random.default_rng(seed).normal(0, scale, 4000)


@pytest.fixture(scope="module")
def rows():
    rows = book()
    rows["recoveries"] = rows.y + noise(1, 0.3)
    rows[ODD] = rows.recoveries + noise(2, 0.1)
    return rows


@pytest.fixture(scope="module")
def leaky(rows):
    return ws.run(rows, "y", exclude="note")


def suspicions(done):
    return [text for text in done.metrics["warnings"] if "leak" in text]


def test_the_pasted_line_gives_a_clean_rerun(rows, leaky):
    pasted = tomllib.loads(leaky.metrics["suspected_leaks"]["line"])
    assert pasted == {"exclude": ["note", "recoveries", ODD]}
    again = ws.run(rows, "y", **pasted)
    assert suspicions(again) == [] and "suspected_leaks" not in again.metrics
    assert again.metrics["holdout"]["gini"] < 0.6 < 0.95 < leaky.metrics["holdout"]["gini"]


def test_every_view_opens_with_the_suspicion(leaky, tmp_path):
    line = leaky.metrics["suspected_leaks"]["line"]
    leaky.save_report(tmp_path / "report.html")
    conclusion = (tmp_path / "report.html").read_text().partition('class="conclusion critical">')[2]
    notebook = leaky._repr_html_().partition('class="conclusion critical">')[2]
    pages = (html.unescape(re.sub("<[^>]*>", "\n", page)) for page in (conclusion, notebook))
    for text in (*pages, printed(leaky.document())):
        assert text.strip().startswith("Suspected leakage in 'recoveries'")
        assert text.splitlines().count(line) == 1
    assert "unusually high" not in printed(leaky.document())


def test_a_near_copy_below_the_limit_on_iv_is_covered():
    rows = book()
    rows["late"] = rows.y + noise(1, 0.7)
    rows["calls"] = rows.late + noise(2, 0.45)
    found = ws.run(rows, "y").metrics["suspected_leaks"]
    assert (found["suspects"], found["near_copies"]) == (["late"], ["calls"])


def test_a_leak_that_is_spread_over_features_is_suspected():
    rows = book()
    for seed in range(8):
        rows[f"paid_{seed}"] = rows.y + noise(seed + 1, 1)
    done = ws.run(rows, "y")
    assert done.model.features().iv.max() < 1.5
    assert done.metrics["warnings"][0].startswith("Suspected leakage in 'paid_")


def test_a_leak_of_an_amount_is_suspected():
    rows = book().assign(y=lambda rows: rows.age + noise(1, 1))
    done = ws.run(rows.assign(paid=2 * rows.y), "y", kind="continuous")
    assert done.metrics["suspected_leaks"]["exclude"] == ["paid"]
    assert "exclude = [" in done._repr_html_()


def test_suspects_that_the_user_dropped_cast_no_doubt_on_the_card(rows):
    assert "suspected_leaks" not in ws.run(rows, "y", selection={"drop": ["recoveries", ODD]}).metrics
