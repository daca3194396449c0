"""Reports of a small table with awkward names, made without a JVM."""

from dataclasses import asdict
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest

from tests.core.evaluation.conftest import LocalScanner
from tests.local import card_locally, fit_locally, monitor_locally
from woe_spark.api.procedure import _fates
from woe_spark.core.evaluation.assess import assess
from woe_spark.core.target import RowCounts, Target
from woe_spark.report import html
from woe_spark.settings import EvaluateSettings, Settings

LEVELS = ["<script>alert(1)</script>", "$x^$", "東京都", "a very long level, " * 8 + "to the end"]


class Page(HTMLParser):
    """What a reader sees: all the text, the tables' rows, and each chart's texts by its description."""

    def __init__(self, source):
        super().__init__()
        self.source, self.pieces, self.rows, self.charts, self.tags, self.inside = (
            source,
            [],
            [],
            {},
            set(),
            None,
        )
        self.feed(source)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "svg":
            self.chart = self.charts[dict(attributes)["aria-label"]] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th", "text"):
            self.inside = self.chart if tag == "text" else self.rows[-1]
            self.inside.append("")

    def handle_endtag(self, tag):
        if tag in ("td", "th", "text"):
            self.inside = None

    def handle_data(self, data):
        self.pieces.append(data)
        if self.inside is not None:
            self.inside[-1] += data

    def row(self, first):
        return next(row[1:] for row in self.rows if row[0] == first)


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
    target = Target.of("y", [] if event is None else [event], (), "w" if "w" in columns else None)
    return assess(
        LocalScanner(pa.table(columns), 2, 10_000), target, EvaluateSettings.parse(given | settings)
    )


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
    overrides = {"age": {"cuts": [30, 50]}, "地域 $x$": {"method": "levels"}}
    return fit_locally(_loans(1), exclude=["month"], overrides=overrides)


@pytest.fixture(scope="session")
def card(model):
    return card_locally(_loans(1), model, {})


@pytest.fixture(scope="session")
def run_report(model, card):
    """The report of `run`, for a given holdout."""

    def validate(table, threshold):
        features = card._card.model.features
        scores = card._card.probabilities([one.bins.assign(pa.array(table[one.name])) for one in features])
        return _evaluate({"y": table["y"], "s": scores}, threshold=threshold)

    def report(holdout):
        on_train = validate(_loans(1), "youden")
        on_holdout = validate(holdout, on_train["threshold"])
        score, stability = (
            monitor_locally(holdout, card)["score"],
            monitor_locally(holdout, model)["features"],
        )
        metrics = {
            "split": "a separate table",
            "rows": asdict(RowCounts(**on_train["rows"]) + RowCounts(**on_holdout["rows"])),
            "warnings": [],
            "score_psi": score["psi"],
            "train": on_train,
            "holdout": on_holdout,
            "holdout_score": score,
            "holdout_features": stability,
        }
        columns = _fates(list(holdout), [], model, card._card, stability)
        settings = Settings.parse({}).model_dump(mode="json")
        return Page(html.run_report(model._model, card._card, metrics, columns, settings, "c0ffee" * 10))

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
    found = monitor_locally(new, card, period="month", max_psi=0.25)
    return {
        "fit": Page(html.fit_report(model._model, {}, "c0ffee" * 10)),
        "run": run_report(_loans(2)),
        "evaluate": Page(html.evaluation_report(_evaluate(scored, LEVELS[1], threshold="f"), {})),
        "monitor": Page(html.monitor_report(found, {})),
    }
