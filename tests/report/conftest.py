"""Reports of a small table with awkward names, made without a JVM."""

import numpy as np
import pyarrow as pa
import pytest

import woe_spark as ws
from tests.report.reading import Page, page_of
from tests.tables import fitted

LEVELS = ["<script>alert(1)</script>", "$x^$", "東京都", "a very long level, " * 8 + "to the end"]
OVERRIDES = {"age": {"cuts": [30, 50]}, "地域 $x$": {"method": "levels"}}


def _loans(seed, drift=0.0):
    rng, rows = np.random.default_rng(seed), 3_000
    month = rng.integers(1, 4, rows)
    debt, level, age = rng.normal(drift * (month == 3)), rng.integers(0, 4, rows), rng.integers(18, 70, rows)
    events = rng.random(rows) < 1 / (1 + np.exp(1 - debt - 0.5 * level + 0.02 * age))
    return {
        "<b>debt</b>": debt,
        "地域 $x$": np.array(LEVELS)[level],
        "age": age,
        "noise": rng.integers(0, 2, rows),
        "currency": ["EUR"] * rows,
        "month": month,
        "y": [None] * 7 + events[7:].astype(int).tolist(),
    }


def _evaluate(columns, event=None, **settings):
    roles = {"prediction": "p", "score": "s", "by": "g"}
    given = {role: name for role, name in roles.items() if name in columns}
    weight = "w" if "w" in columns else None
    return ws.evaluate(pa.table(columns), "y", event=event, weight=weight, **given | settings)


@pytest.fixture(scope="session")
def read():
    return Page


@pytest.fixture(scope="session")
def loans():
    return _loans


@pytest.fixture(scope="session")
def evaluate():
    return _evaluate


@pytest.fixture(scope="session")
def levels():
    return LEVELS


@pytest.fixture(scope="session")
def model():
    return fitted(_loans(1), exclude=["month"], overrides=OVERRIDES)


@pytest.fixture(scope="session")
def card(model):
    return ws.fit_scorecard(pa.table(_loans(1)), model, selection=True)


@pytest.fixture(scope="session")
def run_report(model):
    """The report of `run`, for a given holdout."""

    def report(holdout):
        parts = [
            pa.table(rows).append_column("late", [[late] * 3_000])
            for late, rows in enumerate((_loans(1), holdout))
        ]
        result = ws.run(
            pa.concat_tables(parts),
            "y",
            exclude="month",
            overrides=OVERRIDES,
            split={"date": "late", "holdout_from": 1},
            selection={"max_psi": 9},
        )
        return page_of(result)

    return report


@pytest.fixture(scope="session")
def pages(model, card, run_report):
    new = _loans(3, drift=1.2)
    named = np.array(LEVELS[:2])
    scored = {
        "y": named[np.array(new["y"][7:])],
        "p": named[(new["<b>debt</b>"][7:] > 1).astype(int)],
        "s": 1 / (1 + np.exp(1 - new["<b>debt</b>"][7:])),
        "g": new["地域 $x$"][7:],
    }
    found = ws.monitor(pa.table(new), card, period="month", max_psi=0.25)
    return {
        "fit": page_of(model),
        "run": run_report(_loans(2)),
        "evaluate": page_of(_evaluate(scored, LEVELS[1], threshold="f")),
        "monitor": page_of(found),
    }
