import woe_spark as ws
from tests.api.loans import loans


def test_reasons_are_compared_though_the_settings_leave_them_out(command):
    rows = loans().drop(columns=["id", "on"])
    card = ws.fit_scorecard(rows, ws.fit(rows, "y"))
    card.save("card.json")
    card.score(rows[:20]).assign(reason_4="Wrong").to_parquet("rows.parquet")
    done = command("verify --model card.json --input rows.parquet --output check --set score.reasons=0", 3)
    assert "20 of 20 rows differ" in done.out + done.err
