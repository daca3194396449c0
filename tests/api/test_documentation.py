"""What `run` records of its data and its card, for the model's documentation."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from statsmodels.stats.outliers_influence import variance_inflation_factor

import woe_spark as ws
from tests.api.loans import loans

BY_MONTH = {"split": {"keys": "id"}, "exclude": "on", "monitor": {"period": "on"}}
LABELS = {"event": "bad", "non_event": "good"}


@pytest.fixture(scope="module")
def book():
    rows = loans()
    labels = np.where(rows.y == 1, "bad", "good").astype(object)
    labels[:30], labels[30:50], labels[50:57] = "late", "fraud", None
    return rows.assign(y=labels, x1=rows.x1 + rows.x0 / 2, t=np.resize(["a", "b", None], 3000))


@pytest.mark.portable
def test_the_record_of_the_data(engine, book):
    data = ws.run(engine(book), "y", **LABELS, **BY_MONTH).metrics["data"]
    assert [(row["label"], sum(row["rows"].values())) for row in data["left_out"]] == [
        (None, 7),
        ("fraud", 20),
        ("late", 30),
    ]
    used = book[book.y.isin(["bad", "good"])]
    rates = (used.y == "bad").groupby(used.on.map(lambda day: f"{day:%Y-%m}")).mean()
    assert {row["period"]: row["event_rate"] for row in data["periods"]["table"]} == approx(rates.to_dict())
    assert data["fingerprint"] == fingerprint(book.iloc[::-1, ::-1], binning={"max_bins": 3})


def fingerprint(rows, **sections):
    return ws.run(rows, "y", **LABELS, **BY_MONTH | sections).metrics["data"]["fingerprint"]


def test_the_fingerprint_sees_values_swapped_between_rows(book):
    swapped = book.copy()
    swapped.loc[[0, 1], "x2"] = book.x2[[1, 0]].to_numpy()
    assert (
        fingerprint(swapped)
        != fingerprint(book)
        == fingerprint(book, split={"keys": "id", "holdout_share": 0.5})
    )


def test_very_many_labels_are_folded(book):
    rows = book.assign(y=book.y.where(book.index >= 200, "code " + book.index.astype(str)))
    left_out = ws.run(rows, "y", **LABELS, **BY_MONTH).metrics["data"]["left_out"]
    assert len(left_out) == 51 and left_out[-1]["label"] is None and sum(left_out[-1]["rows"].values()) == 150


def test_correlations_and_vifs_agree_with_statsmodels(book):
    result = ws.run(book, "y", **LABELS, **BY_MONTH)
    train = ws.split(book[book.y.isin(["bad", "good"])], keys="id")[0]
    woe, found = result.card.model.transform(train).filter(like="_woe"), result.metrics["correlations"]
    assert np.array(found["matrix"]) == approx(woe.corr().to_numpy(), abs=1e-8)
    design = sm.add_constant(woe).to_numpy()
    assert found["vif"] == approx([variance_inflation_factor(design, i) for i in (1, 2, 3)], abs=1e-6)


@pytest.mark.parametrize("as_text", [False, True])
def test_recent_rows_that_look_immature_are_warned_of(book, as_text):
    def immature(rows):
        rows = rows.assign(on=pd.to_datetime(rows.on).dt.strftime("%Y-%m-%d %H:%M") if as_text else rows.on)
        return [
            text for text in ws.run(rows, "y", **LABELS, **BY_MONTH).metrics["warnings"] if "immature" in text
        ]

    recent = (book.on >= dt.date(2024, 4, 1)) & (book.index % 3 > 0)
    assert not immature(book)
    assert immature(book.assign(y=book.y.mask(recent, "good")))[0].startswith(
        "From 2024-04 the event rate is"
    )
    assert "no usable outcome" in immature(book.assign(y=book.y.mask(recent, "current")))[0]


def test_periods_that_cannot_be_ordered_give_the_reason(book):
    periods = ws.run(book, "y", **LABELS, **BY_MONTH | {"monitor": {"period": "t"}}).metrics["data"][
        "periods"
    ]
    assert periods["table"] == [] and "not dates or numbers" in periods["reason"]


def test_names_of_months_are_not_put_in_alphabetical_order(book):
    rows = book.assign(t=[f"2024-{day:%b}" for day in pd.to_datetime(book.on)])
    periods = ws.run(rows, "y", **LABELS, **BY_MONTH | {"monitor": {"period": "t"}}).metrics["data"][
        "periods"
    ]
    assert periods["table"] == [] and "not dates or numbers" in periods["reason"]


def test_a_mistyped_period_is_warned_of(book):
    warnings = ws.run(book, "y", **LABELS, **BY_MONTH | {"monitor": {"period": "On"}}).metrics["warnings"]
    assert any("monitor.period names 'On'" in text and "Did you mean 'on'" in text for text in warnings)
