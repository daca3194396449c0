"""`score` judges the unknown values of a segmented card within each segment."""

import pandas as pd

from tests.api.test_segments import BY, run, table


def test_any_mix_of_segments_passes_and_a_dead_column_in_one_fails(command):
    rows = table().assign(region=lambda rows: rows.region.where(rows["product"] == "loan"))
    run(rows, segments=BY).card.save("card.json")

    def score(batch, code):
        batch.to_parquet("batch.parquet")
        return command("score --model card.json --input batch.parquet --output scored", code).err

    for product in ("card", "loan", "boat"):
        assert "WARNING" not in score(rows[rows["product"] == product], 0)
    # Over all these rows, the share of missing regions is no higher than in training.
    loans = rows[rows["product"] == "loan"]
    half_dead = pd.concat([loans[:500], loans[500:1000].assign(region=None)])
    assert "'region [loan]': 500 of 1,000 rows" in score(half_dead, None)
    assert "'product': 1,000 of 1,000 rows" in score(loans[:1000].assign(product="LOAN"), None)
