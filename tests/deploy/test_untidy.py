"""A card fitted once on an untidy export gives a row one score, from any source, batch and scorer."""

import pyarrow as pa
import pytest

import woe_spark as ws
from tests.deploy.subjects import Subject
from tests.deploy.untidy import untidy_export

TEXT, CLEAN = untidy_export()
# By name, or the dates would stay off the card.
FEATURES = list(CLEAN.columns.drop(["row", "y"]))


def save_csv(rows, path):
    rows.to_csv(path, sep=";", index=False)
    return str(path)


@pytest.fixture(scope="module")
def card(spark, tmp_path_factory):
    path = save_csv(TEXT, tmp_path_factory.mktemp("untidy") / "export.csv")
    model = ws.fit(path, "y", include=FEATURES, binning={"method": "quantile", "max_bins": 4})
    return ws.fit_scorecard(path, model)


@pytest.fixture(scope="module")
def expected(card):
    """Those of a card that never saw the untidy text."""
    clean = ws.fit(CLEAN, "y", include=FEATURES, binning={"method": "quantile", "max_bins": 4})
    assert card.model.bins().equals(clean.bins()) and len(clean.features()) == 7
    return ws.fit_scorecard(CLEAN, clean).score(CLEAN).score.tolist()


@pytest.mark.portable
def test_as_csv_parquet_and_pandas(card, expected, tmp_path):
    TEXT.to_parquet(tmp_path / "text.parquet")
    CLEAN.to_parquet(tmp_path / "clean.parquet")
    for path in (save_csv(TEXT, tmp_path / "again.csv"), *tmp_path.glob("*.parquet")):
        assert [row.score for row in card.score(path).orderBy("row").collect()] == expected, path
    assert card.score(TEXT).score.tolist() == card.score(CLEAN).score.tolist() == expected


def test_one_row_at_a_time(card, expected, tmp_path):
    assert [card.score(row)["score"] for row in TEXT.to_dict("records")] == expected
    # Alone, such a row shows neither the order of its date nor what its comma means.
    ambiguous = [i for i, day in enumerate(CLEAN.issued) if day.month != day.day <= 12][:20]
    assert [card.score(TEXT.iloc[[i]]).score.item() for i in ambiguous] == [expected[i] for i in ambiguous]
    for i in ambiguous[:1]:
        assert card.score(save_csv(TEXT.iloc[[i]], tmp_path / f"{i}.csv")).first().score == expected[i]


@pytest.mark.parametrize("target", ["duckdb", "sqlite", "postgres", "spark_sql"])
def test_in_sql_with_the_types_that_it_states(card, expected, run, target):
    rows = pa.Table.from_pandas(CLEAN.assign(term=TEXT.term, home=TEXT.home))
    subject = Subject(card, rows)
    assert "must be converted first" in subject.export("sql", dialect="duckdb", table="loans")
    assert run(target, subject, rows)["score"] == expected
