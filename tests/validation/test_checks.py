"""What must be true of a result before it is published. None of it needs Spark."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import woe_spark as ws
from tests.api.loans import loans
from woe_spark.deploy.unusual_rows import ROWS, UnusualRows, check_unknown
from woe_spark.errors import DataError, SettingsError
from woe_spark.settings import CheckSettings
from woe_spark.storage.fitted import load_fitted
from woe_spark.validation.checks import check_rows

DEFAULTS = CheckSettings()


def unknown_values(tmp_path, rows, **options):
    ws.fit(rows, "y", include="x0", **options).save(tmp_path / "model.json")
    [unknown] = UnusualRows(load_fitted(tmp_path / "model.json").model).unknown.columns.values()
    return unknown


def trips(unknown, count, rows, checks=DEFAULTS):
    try:
        check_unknown({"x0": unknown}, {"x0": count, ROWS: rows}, checks, by_period=dict)
    except DataError:
        return True
    return False


def with_gaps(share):
    rows = loans()
    return rows.assign(x0=rows.x0.mask(rows.index < share * len(rows)))


@pytest.mark.parametrize("share", [0, 0.02, 0.5])
@pytest.mark.parametrize("limit", [0, 0.2])
def test_batches_like_training_do_not_trip_by_chance(tmp_path, share, limit):
    unknown = unknown_values(tmp_path, with_gaps(share))
    checks = CheckSettings(max_unknown_rise=limit)
    for rows in (1, 2, 3, 5, 10, 30, 200):
        tripping = [count for count in range(rows + 1) if trips(unknown, count, rows, checks)]
        assert binom.pmf(tripping, rows, share + limit).sum() < 0.001
    assert trips(unknown, 30, 30, checks)


def test_the_limit_is_a_rise_over_training(tmp_path):
    unknown = unknown_values(tmp_path, with_gaps(0.5))
    assert not trips(unknown, 69_000, 100_000)
    with pytest.raises(DataError, match=r"(?s)max_unknown_rise = 0.2.*'x0': 75,000 .*against 50.0% in"):
        check_unknown({"x0": unknown}, {"x0": 75_000, ROWS: 100_000}, DEFAULTS, by_period=dict)
    assert not trips(unknown, 75_000, 100_000, CheckSettings(max_unknown_rise=0.3))
    assert not trips(unknown, 100_000, 100_000, CheckSettings(max_unknown_rise=False))


def test_training_stands_for_its_weighted_population(tmp_path):
    rows = with_gaps(0.1)
    unknown = unknown_values(tmp_path, rows.assign(w=np.where(rows.x0.isna(), 9, 1)), weight="w")
    assert not trips(unknown, 5_000, 10_000)


def test_too_few_rows():
    with pytest.raises(DataError, match=r"has 99 rows, and checks\.min_rows is 100"):
        check_rows(99, CheckSettings(min_rows=100))
    with pytest.raises(DataError, match="has no rows"):
        check_rows(0, DEFAULTS)
    check_rows(0, CheckSettings(min_rows=False))
    with pytest.raises(SettingsError, match="a number, or false"):
        CheckSettings.parse({"min_rows": True})


def backwards(kind):
    """A book whose holdout runs the other way from its training rows."""
    rows = loans()
    late = pd.to_datetime(rows.on) >= "2024-04-01"
    y = rows.y if kind == "binary" else rows.x0 + rows.y
    return rows.assign(y=y), rows.assign(y=y.mask(late, 1 - y))


@pytest.mark.parametrize("kind", ["binary", "continuous"])
def test_a_card_no_better_than_chance_replaces_no_other(tmp_path, kind):
    def run(rows, **checks):
        split = {"date": "on", "holdout_from": "2024-04-01"}
        return ws.run(
            rows, "y", kind=kind, include="x0", split=split, checks=checks, output={"report": False}
        )

    good, bad = backwards(kind)
    run(good).save(tmp_path / "card")
    before = (tmp_path / "card/scorecard.json").read_bytes()
    poor = run(bad.iloc[100:])
    with pytest.raises(DataError, match=r"(?s)Gini is -0.*no better than chance.*checks\.min_gini"):
        poor.save(tmp_path / "card")
    with pytest.raises(DataError, match=r"checks\.min_gini is 0\.99"):
        run(good, min_gini=0.99).save(tmp_path / "strict")
    assert (tmp_path / "card/scorecard.json").read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"card", "_card.run.json", "_strict.run.json"}

    # It may go into a new folder, and a retry may replace it by itself.
    poor.save(tmp_path / "new")
    poor.save(tmp_path / "new")
    run(bad.iloc[100:], min_gini=False).save(tmp_path / "card")
    assert (tmp_path / "card/scorecard.json").read_bytes() != before
