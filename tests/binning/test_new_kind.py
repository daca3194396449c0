"""A kind of target is one class. Nothing else has to learn of it."""

import json
from dataclasses import dataclass
from typing import ClassVar

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import woe_spark as ws
from woe_spark.binning.kinds import KINDS
from woe_spark.binning.kinds.kind import UNLABELLED, BinFigures, Estimates, Kind, Measured, Outcomes, Shown
from woe_spark.binning.woe import ratio
from woe_spark.scans.batch import numbers


@dataclass(frozen=True)
class Poisson(Kind):
    """A number of claims. A bin's value is its claims per row, relative to those of all rows."""

    name = "poisson"
    description = "a number of claims"
    holds_labels = False
    measure = "claim rate"
    strength_name = "deviance"
    strength_title = "Deviance saved"
    refused_rules = ("min_bin_events", "woe", "points", "flip_sign", "shrinkage")
    sum_names = ("exposure", "claims")
    suffixes = ("relativity",)
    stored_totals: ClassVar = {"exposure": float, "claims": float}
    stored_bin: ClassVar = {"exposure": float, "relativity": float}

    @classmethod
    def read(cls, target, column, rows):
        claims = numbers(column)
        is_null = np.isnan(claims).astype(np.int64)
        return Outcomes(is_null * UNLABELLED, *rows, claims, layout=cls()), is_null, pa.array(["", None])

    def tally(self, outcomes, codes, size):
        weights = np.ones(len(codes)) if outcomes.weights is None else outcomes.weights
        terms = (outcomes.repeats, weights, weights * outcomes.values)
        return np.column_stack([np.bincount(codes, one, size) for one in terms]).astype(float)

    @property
    def class_weights(self):
        return self.sums[:1]

    @property
    def mean(self):
        return self.sums[1] / self.weight

    def summary(self):
        return {"mean": self.mean}

    def profiles(self, tallies):
        return ratio(self.outcome_sums(tallies), self.weights(tallies))[:, None]

    def measure_bins(self, cells, guarded):
        exposure, claims = cells.column_spans(self.sums_of(cells.tallies)).clip(1e-9)
        rates = claims / exposure
        return Measured(cells.spans(cells.rows), 2 * claims * np.log(rates / self.mean) / self.weight, rates)

    def figures(self, tallies, shrinkage, sign):
        return BinFigures(
            self.weights(tallies)[None], np.nan_to_num(self.profiles(tallies).T / self.mean, nan=1)
        )

    def applied(self, feature, sign):
        return [list(feature.means)]

    def bin_strengths(self, feature, sign):
        return 2 * self.mean * feature.counts * feature.means * np.log(feature.means) / self.weight

    def bin_columns(self, feature, sign):
        return {"relativity": feature.means}

    def feature_columns(self, feature, sign):
        return {"deviance": self.strength(feature, sign)}

    def shown_bins(self, model):
        return [Shown("Relativity", "relativity", ".3f")]

    def chart(self, feature, sign):
        values = np.array(feature.means)
        margins = 1.96 * np.sqrt(ratio(values, feature.counts * self.mean))
        return Estimates("Claims against the average", "relativity", values - margins, values + margins, 1)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, Poisson.name, Poisson)


# The young claim 3 times each and the old once, so the relativities are 1.5 and 0.5.
POLICIES = pd.DataFrame(
    {
        "age": [20, 25, 50, 55] * 100,
        "car": ["coupe", "coupe", "van", "estate"] * 100,
        "claims": [3, 3, 1, 1] * 100,
    }
)
RELATIVITIES = [1.5, 1.5, 0.5, 0.5] * 100


def test_a_new_kind_is_fitted_stored_applied_exported_and_reported(tmp_path):
    fitted = ws.fit(POLICIES, "claims", kind="poisson")
    fitted.save(tmp_path / "model.json")
    stored = json.loads((tmp_path / "model.json").read_text())
    assert (stored["exposure"], stored["claims"]) == (400, 800)
    assert stored["features"][0]["bins"][0]["relativity"] == 1.5

    fitted.save_counts(tmp_path / "counts.parquet")
    ws.rebin(tmp_path / "counts.parquet").save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()

    model = ws.load(tmp_path / "model.json")
    encoded = model.transform(POLICIES)
    assert encoded.age_relativity.tolist() == encoded.car_relativity.tolist() == RELATIVITIES
    with duckdb.connect() as database:
        database.register("policies", POLICIES)
        exported = database.sql(model.export("sql", dialect="duckdb", table="policies")).df()
    assert exported.age_relativity.tolist() == RELATIVITIES

    model.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for shown in (
        "a number of claims",
        "Deviance saved",
        "Relativity",
        "1.500",
        "Claims against the average",
    ):
        assert shown in page


def test_jobs_without_arithmetic_for_a_kind_refuse_it_by_name(tmp_path):
    model = ws.fit(POLICIES, "claims", kind="poisson")
    jobs = [
        lambda: ws.run(POLICIES, target="claims", kind="poisson"),
        lambda: ws.fit_scorecard(POLICIES, model),
        lambda: ws.evaluate(POLICIES, target="claims", kind="poisson", prediction="age"),
        lambda: ws.monitor(POLICIES, model),
    ]
    for job in jobs:
        with pytest.raises(ws.SettingsError, match="'claims' is poisson"):
            job()
    drift = ws.monitor(POLICIES.drop(columns="claims"), model)
    assert drift["features"]["age"]["psi"] == 0
    drift.save_report(tmp_path / "drift.html")


def test_a_mistyped_kind_is_refused():
    with pytest.raises(ws.SettingsError, match="Did you mean 'continuous'"):
        ws.fit(POLICIES, "claims", kind="continous")
