"""The commands on a Spark Connect server that refuses caching and most settings."""

import pytest

import woe_spark as ws
from tests.api.loans import loans


@pytest.mark.portable
def test_run_and_score_give_the_same_answers(connect_server, command, spark):
    rows = loans(rows=1200).drop(columns="on").assign(day=[1, 2] * 600)
    rows.to_csv("loans.csv", index=False, encoding="utf-8")
    refused = connect_server[1]
    refused.clear()
    command("run --input loans.csv --target y --set split.keys=id --output card --no-report")
    assert any("PERSIST" in reason for reason in refused) and any("spark.master" in one for one in refused)
    card = ws.run(rows, target="y", split={"keys": ["id"]}).card
    assert ws.load("card/scorecard.json").points().equals(card.points())

    command("score --model card/scorecard.json --input loans.csv --output-table served --partition-by day")
    scores = spark.table("served").orderBy("id").select("score").collect()
    assert [row.score for row in scores] == card.score(rows).score.tolist()
