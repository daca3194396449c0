"""Which reasons a row is given: against the mean, once each, and always for a decline."""

import json
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import woe_spark as ws

from .loans import in_pandas

NAMES = list("abcde")
EVERY_ROW = (
    pd.DataFrame(product([0.0, 1.0, 2.0, 3.0], repeat=5), columns=NAMES).rename_axis("id").reset_index()
)
REASONS = [f"reason_{rank}" for rank in (1, 2, 3, 4)]
# a and b share a text, and c and e a code.
SHARED = {"a": "Debt", "b": "Debt", "c": {"code": "R1", "text": "Late"}, "e": {"code": "R1", "text": "Lost"}}


def card_of(approval_rate=0.8, **scorecard):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 4, (6000, 5))
    y = rng.random(6000) < expit(values @ [0.5, 0.4, 0.45, 0.7, 0.35] - 4.5)
    rows = pd.DataFrame(values, columns=NAMES, dtype=float).assign(y=y, id=range(6000))
    strategy = {"approval_rate": approval_rate}
    return ws.run(rows, "y", split={"keys": "id"}, strategy=strategy, scorecard=scorecard).card


def stored(card, tmp_path):
    card.save(tmp_path / "card.json")
    return json.loads((tmp_path / "card.json").read_text())


def by_hand(points, baselines):
    """The texts of one row's reasons under SHARED."""
    lost = {
        name: max(baseline - own, 0) for name, own, baseline in zip(NAMES, points, baselines, strict=True)
    }
    coded = "Late" if lost["c"] >= lost["e"] else "Lost"
    sums = Counter({"Debt": lost["a"] + lost["b"], coded: lost["c"] + lost["e"], "d": lost["d"]})
    return [text for text, total in sums.most_common() if total > 0]


@pytest.mark.portable
@pytest.mark.parametrize("baseline", ["mean", "best"])
def test_features_that_share_a_text_or_a_code_are_ranked_once_by_their_sum(engine, baseline, tmp_path):
    baselines = stored(card_of(reasons=SHARED, reason_baseline=baseline), tmp_path)["baselines"]
    scored = in_pandas(ws.load(tmp_path / "card.json").score(engine(EVERY_ROW), points=True))
    points = scored[[f"{name}_points" for name in NAMES]].to_numpy()
    given = [row.dropna().tolist() for _, row in scored[REASONS].iterrows()]
    assert given == [by_hand(row, baselines) for row in points]
    assert scored.reason_code_1.notna().equals(scored.reason_1.isin(["Late", "Lost"]))


def test_a_card_of_format_2_still_ranks_them_apart(tmp_path):
    document = stored(card_of(0.05, reasons=SHARED), tmp_path)
    del document["reasons"]["summed"], document["reasons"]["fallback"]
    (tmp_path / "card.json").write_text(json.dumps(document | {"format_version": 2}))
    scored = ws.load(tmp_path / "card.json").score(EVERY_ROW)
    assert ((scored.reason_1 == "Debt") & (scored.reason_2 == "Debt")).any()
    assert scored.query("decision == 'decline'").reason_1.isna().any()


@pytest.mark.parametrize("reasons", [{}, SHARED], ids=["apart", "shared"])
def test_a_declined_row_above_every_mean_is_given_its_costliest_feature(engine, reasons, tmp_path):
    card = card_of(0.01, reasons=reasons)
    scored = in_pandas(card.score(engine(EVERY_ROW), points=True))
    points = scored[[f"{name}_points" for name in NAMES]].set_axis(NAMES, axis=1)
    declined = scored.decision == "decline"
    above = declined & (points >= stored(card, tmp_path)["baselines"]).all(axis=1)
    texts = card.points().query("count > 0").groupby("feature").reason.first()
    assert above.any() and scored.reason_1[declined].notna().all()
    assert (
        scored.reason_1[above].tolist() == (points.max() - points)[above].idxmax(axis=1).map(texts).tolist()
    )
    assert scored.reason_2[above].isna().all()


def test_a_row_declined_only_on_features_that_are_never_given_has_a_reason_too():
    scored = card_of(0.2, no_reason=["a", "d", "e"]).score(EVERY_ROW)
    declined = scored.query("decision == 'decline'")
    assert set(declined.reason_1) == {"b", "c", "Other factors"}
    assert (declined.query("reason_1 == 'Other factors'")[["b", "c"]] == 0).all(axis=None)


def test_a_small_best_bin_does_not_make_its_feature_everyones_reason(data):
    rows = pd.read_csv(data / "taiwan_default_two_headers.csv", skiprows=1)
    settings = {
        "split": {"keys": "ID"},
        "strategy": {"approval_rate": 0.8},
        "selection": {"keep": "EDUCATION"},
    }
    card = ws.run(rows, "default payment next month", **settings).card
    declined = card.score(rows).query("decision == 'decline'")
    assert declined.reason_1.notna().all()
    assert (declined[REASONS] == "EDUCATION").any(axis=1).mean() < 0.25


def test_the_best_paid_are_not_told_that_their_income_is_the_reason(data):
    rows = pd.read_csv(data / "ibm_hr_attrition.csv")
    card = ws.run(rows, "Attrition", event="Yes", selection={"keep": "MonthlyIncome"}).card
    best_paid = card.score(rows.nlargest(len(rows) // 10, "MonthlyIncome"))
    assert not (best_paid[REASONS] == "MonthlyIncome").any(axis=None)
