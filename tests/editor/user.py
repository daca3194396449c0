"""A seeded table with one feature of each kind, and a user who talks to a session as the page does."""

import json
import threading
from contextlib import contextmanager

import numpy as np
import pandas as pd

from woe_spark.api.editing import edit_session
from woe_spark.cli.configuration import load_settings
from woe_spark.editor.origin import Origin
from woe_spark.editor.server import EditorServer
from woe_spark.settings import given

AWKWARD_NAME = "<i>a.b</i> 年"
AWKWARD_LEVELS = ["<img src=x onerror=alert(1)>", "O'Brien", 'a\\"b', "missing", "=1+1", "nearest"]


def loans(rows=8_000):
    rng = np.random.default_rng(3)
    age, debt = rng.integers(18, 70, rows), rng.lognormal(8, 1, rows)
    job, odd, day = rng.integers(0, 5, rows), rng.integers(0, 6, rows), rng.integers(0, 700, rows)
    log_odds = -0.03 * age + 0.6 * (np.log(debt) - 8) + 0.3 * job + 0.2 * odd + day / 900 - 1.5
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, np.where(rng.random(rows) < 0.06, -9, age)),
            "debt": debt,
            "job": np.where(rng.random(rows) < 0.1, None, np.array(list("abcde"))[job]),
            AWKWARD_NAME: np.array(AWKWARD_LEVELS)[odd],
            "opened": (pd.Timestamp("2023-01-01") + pd.to_timedelta(day, "D")).date,
            "bad": (rng.logistic(size=rows) < log_odds).astype(int),
        }
    )


def saved_sections(*files):
    """Settings files, layered as the command does it, as the keywords of `ws.run`."""
    settings = load_settings([str(file) for file in files], {}, [])
    names = given(settings).keys() - {"target", "features", "input"}
    return {name: getattr(settings, name) for name in names} | settings.features.model_dump()


@contextmanager
def serving(folder):
    with EditorServer(edit_session(Origin.read(folder), None, confined=True)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


class User:
    def __init__(self, session):
        self.session = session
        self.opening = self.send({"do": "open"})

    @classmethod
    def at(cls, folder, output=None):
        return cls(edit_session(Origin.read(folder), output, confined=True))

    def send(self, request):
        self.reply = json.loads(json.dumps(self.session.answer(request), allow_nan=False))
        return self.reply

    def attempt(self, action, feature=None, **arguments):
        return self.send({"do": action, "feature": feature, "arguments": arguments})

    def do(self, action, feature=None, **arguments):
        """What is then shown of the feature."""
        assert "error" not in self.attempt(action, feature, **arguments), self.reply["error"]
        return self.reply["feature"]

    @property
    def card(self):
        """What is shown of the card, once it has caught up with the edits."""
        self.session.card.wait()
        return self.send({"do": "card"})["card"]

    def labels(self, feature):
        return [row["label"] for row in self.do("show", feature)["bins"]]

    def table(self, feature):
        rows = self.do("show", feature)["bins"]
        return [(row["label"], row["count"], row["events"], row["woe"]) for row in rows]


def table_of(model, feature):
    return list(model.bins(feature)[["bin", "count", "events", "woe"]].itertuples(index=False, name=None))
