"""A segmented card against outside truth: cards fitted on each segment alone, and planted effects."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import woe_spark as ws
from tests.report.reading import page_of
from woe_spark.engines.local import LocalSource

SPLIT = {"keys": ["id"]}
BY = {"by": "product"}
PRODUCTS = ("card", "loan")


@cache
def table(interacts=True, rows=9_000, seed=0):
    """With `interacts`, age runs opposite ways in the two products, and only loans depend on the region."""
    rng = np.random.default_rng(seed)
    product = rng.choice(["card", "loan", "boat", None], rows, p=[0.55, 0.43, 0.01, 0.01])
    is_loan = product == "loan"
    age = rng.integers(18, 80, rows)
    debt = rng.normal(size=rows).round(2)
    region = rng.choice(list("nsew"), rows)
    log_odds = -1.4 + 0.7 * debt + 0.5 * is_loan
    log_odds += (age - 49) / 25 * np.where(is_loan & interacts, 1, -1)
    log_odds += 0.9 * (region == "n") * (is_loan | (not interacts))
    bad = (rng.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(int)
    # Only loans have this code, and only cards have gaps.
    debt = np.where(rng.random(rows) < 0.08, np.where(is_loan, -999, np.nan), debt)
    return pd.DataFrame(
        {"id": np.arange(rows), "product": product, "age": age, "debt": debt, "region": region, "bad": bad}
    )


def run(rows=None, split=SPLIT, **sections):
    return ws.run(table() if rows is None else rows, "bad", split=split, **sections)


@cache
def segmented():
    return run(segments=BY, strategy={"approval_rate": 0.7}, grades={"count": 4})


def codes(result):
    return {finding["code"] for finding in result.metrics["findings"]}


def assert_scores_as(card, alone, rows):
    found = card.score(rows, points=True)
    expected = alone.score(rows, points=True).drop(columns=rows.columns)
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_exact=True)
    unused = [name for name in found if name.endswith("_points") and name not in expected]
    assert not found[unused].to_numpy().any()


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"scorecard": {"method": "joint", "pairs": [["age", "debt"]], "whole_points": False}},
        {"scorecard": {"reason_baseline": "best", "reasons": {"age": "Same", "debt": "Same"}}},
        {"scorecard": {"reason_baseline": "cutoff"}, "strategy": {"cutoff": 520}},
        {"target": "weighted", "overrides": {"debt": {"merge_missing": "nearest"}}},
    ],
)
def test_each_segment_has_the_points_and_reasons_of_a_card_fitted_on_it_alone(sections):
    rows = table()
    sections = dict(sections)
    if sections.pop("target", None):
        rows = rows.assign(w=1 + rows.id % 3)
        sections["weight"] = "w"
    card = run(rows, segments=BY, **sections).card
    for product in PRODUCTS:
        own = rows[rows["product"] == product]
        alone = run(own, **sections).card
        points = card.points().query("segment == @product").reset_index(drop=True)
        pd.testing.assert_frame_equal(points[alone.points().columns], alone.points())
        assert_scores_as(card, alone, own)


def test_small_missing_and_unseen_segments_are_scored_by_the_single_card():
    rows = table()
    odd = pd.concat([rows[~rows["product"].isin(PRODUCTS)], rows.head(20).assign(product="yacht")])
    card = segmented().card
    assert_scores_as(card, run().card, odd)
    assert set(card.score(odd).segment) == {"(other)"}
    known = card.score(rows[rows["product"].isin(PRODUCTS)])
    assert known.segment.tolist() == known["product"].tolist()
    assert "segment_without_card" in codes(segmented())


def test_a_planted_interaction_is_worth_it_by_the_ginis_of_scikit_learn():
    found = segmented().metrics["segments"]
    _, holdout = ws.split(table(), **SPLIT)
    for key, card in (("gini", segmented().card), ("single_gini", run().card)):
        scored = card.score(holdout)
        assert found[key] == pytest.approx(2 * roc_auc_score(scored.bad, scored.probability) - 1)
        loans = scored[scored["product"] == "loan"]
        assert found["cards"][1][key] == pytest.approx(2 * roc_auc_score(loans.bad, loans.probability) - 1)
    assert found["worth_it"]
    assert "Segmenting was worth it" in page_of(segmented()).text


@pytest.mark.parametrize("seed", range(3))
def test_without_an_interaction_it_is_not_worth_it(seed):
    result = run(table(False, seed=seed), segments=BY)
    assert not result.metrics["segments"]["worth_it"]
    assert "segments_not_worth_it" in codes(result)


def test_segments_can_help_where_no_single_card_exists():
    rows = table()[["id", "age"]].assign(segment=table().id % 2)
    rows["bad"] = (rows.age > 48) == (rows.segment == 1)
    rows["bad"] ^= rows.id % 5 == 0
    result = run(rows, segments={"by": "segment"})
    assert result.metrics["segments"]["single_gini"] == pytest.approx(0)
    assert result.metrics["segments"]["worth_it"]
    assert result.card.score(rows).card_segment.tolist() == rows.segment.astype(str).tolist()


def test_a_segment_of_noise_is_scored_by_the_single_joint_card():
    rows = table()
    rows = rows.assign(bad=rows.bad.where(rows["product"] != "loan", 1 * (rows.id % 4 == 0)))
    result = run(rows, segments=BY, scorecard={"method": "joint"})
    assert set(result.card.points().segment) == {"card", "(other)"}
    assert "empty_card" not in codes(result)


def test_the_first_condition_that_holds_decides_and_null_is_false():
    rows = table()
    card = run(segments={"where": {"owes": "debt > 0.5", "it's old": "age >= 50"}}).card
    names = np.select([rows.debt > 0.5, rows.age >= 50], ["owes", "it's old"], "rest")
    assert card.score(rows).segment.tolist() == names.tolist()
    assert set(card.points().segment) == set(names)
    assert_scores_as(card, run(rows[names == "rest"]).card, rows[names == "rest"])


def test_there_is_one_cutoff_and_one_set_of_grades():
    train, _ = ws.split(table(), **SPLIT)
    scored = segmented().card.score(train)
    approved = scored.decision == "approve"
    assert approved.mean() == pytest.approx(0.7, abs=0.02)
    assert scored.score[approved].min() > scored.score[~approved].max()
    ends = scored.groupby("grade").score.agg(["min", "max"]).sort_values("min").to_numpy()
    assert (ends[1:, 0] > ends[:-1, 1]).all()


def test_a_row_declined_with_its_segments_best_score_still_has_a_reason():
    scored = run(segments=BY, strategy={"cutoff": 900}).card.score(table())
    assert scored.reason_1.notna().all()


def test_oversampling_shifts_every_segment_alike():
    rows = table()
    plain = segmented().card.score(rows).probability
    shifted = run(segments=BY, scorecard={"population_event_rate": 0.02}).card.score(rows).probability
    shifts = np.log(shifted / (1 - shifted)) - np.log(plain / (1 - plain))
    rate = ws.split(rows, **SPLIT)[0].bad.mean()
    assert shifts.to_numpy() == pytest.approx(np.log(0.02 / 0.98) - np.log(rate / (1 - rate)))


def test_a_range_puts_the_segments_on_one_scale():
    scored = run(segments=BY, scorecard={"range": [300, 850], "whole_points": False}).card.score(table())
    assert scored.score.between(300, 850).all()
    log_odds = np.log(scored.probability / (1 - scored.probability))
    assert np.corrcoef(scored.score, log_odds)[0, 1] == pytest.approx(-1, abs=1e-12)


def test_it_takes_no_more_scans_of_the_input(monkeypatch):
    scans = []
    parsing = LocalSource.parsing
    monkeypatch.setattr(LocalSource, "parsing", lambda *given: scans.append(given[1]) or parsing(*given))

    def scans_of(**sections):
        scans.clear()
        run(**sections)
        return sum("age" in scan.columns for scan in scans)

    assert scans_of(segments=BY) == scans_of() >= 2


def test_a_separate_holdout_gives_the_same_card(tmp_path):
    train, holdout = ws.split(table(), **SPLIT)
    holdout.to_parquet(tmp_path / "holdout.parquet")
    where = {"where": {"loan": "product = 'loan'"}}
    split = {"input": {"path": str(tmp_path / "holdout.parquet")}}
    apart = run(train, split=split, exclude=["id"], segments=where)
    assert apart.metrics["segments"] == run(segments=where).metrics["segments"]


def test_each_fold_has_segments_of_its_own():
    result = run(split=SPLIT | {"folds": 3}, segments=BY)
    scored = result.out_of_fold()
    train = scored[scored.fold != "holdout"]
    fold = train.fold.iloc[0]
    columns = table().columns
    # Any holdout will do, as no feature shifts.
    alone = ws.fit(train[(train.fold != fold) & (train["product"] == "loan")][columns], "bad", exclude=["id"])
    own = train[(train.fold == fold) & (train["product"] == "loan")]
    others = train[(train.fold != fold) & (train["product"] == "loan")][columns]
    expected = ws.fit_scorecard(others, alone, selection=True).score(own[columns])
    assert own.probability.to_numpy() == pytest.approx(expected.probability.to_numpy(), abs=0.01)
    assert set(own.segment) == {"loan"}


def test_monitoring_tells_a_change_of_mix_from_a_shift_within_a_segment():
    card = segmented().card
    train, _ = ws.split(table(), **SPLIT)
    same = ws.monitor(train, card)
    assert max(abs(shift) for shift in same["score"]["points_shift"].values()) < 1e-6
    assert same["score"]["baseline_mean"] == pytest.approx(card.score(train).score.mean())

    loans = train[train["product"] == "loan"]
    mixed = ws.monitor(loans, card)
    assert [name for name, drift in mixed["features"].items() if drift["psi"] > 1e-9] == ["product"]
    assert [name for name, shift in mixed["score"]["points_shift"].items() if abs(shift) > 1e-6] == [
        "segment"
    ]

    later = pd.concat([train.assign(month="1"), loans.assign(month="2", age=loans.age + 20)])
    aged = ws.monitor(later, card, period="month")
    assert {one.feature for one in aged.findings if one.code == "shifted"} - {None} == {
        "product",
        "age [loan]",
    }
    assert "age [card]" in page_of(aged).text


def test_one_file_holds_it_all_and_an_edited_one_is_refused(tmp_path):
    segmented().save(tmp_path / "run")
    path = tmp_path / "run" / "scorecard.json"
    loaded = ws.load(path)
    pd.testing.assert_frame_equal(loaded.score(table()), segmented().card.score(table()))
    assert "Segment: loan" in page_of(loaded).text
    document = json.loads(path.read_text())
    age = next(one for one in document["model"]["features"] if one["name"] == "age")
    age["cuts"][0] -= 0.25
    path.write_text(json.dumps(document))
    with pytest.raises(ws.DataError):
        ws.load(path)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"segments": {}}, "Set one"),
        ({"segments": {"by": "prodcut"}}, "segments.by names 'prodcut'"),
        ({"segments": {"by": "debt"}}, "too many for segments.by"),
        ({"segments": {"by": "bad"}}, "is the target"),
        ({"segments": {"where": {"a": "bad = 1"}}}, "is the target"),
        ({"segments": {"where": {"a": "aeg > 3"}}}, "segments.where.*aeg"),
        ({"segments": BY | {"min_class_rows": 5_000}}, "No segment of"),
        ({"segments": BY, "kind": "continuous"}, "segments.* continuous"),
        ({"segments": BY, "rejects": {"filter": "age > 70"}}, r"\[rejects\]"),
        ({"segments": BY, "split": {"folds": 3, "holdout_share": 0}}, "needs a holdout"),
    ],
)
def test_mistakes_are_named(sections, message):
    with pytest.raises(ws.WoeSparkError, match=message):
        run(**sections)


def test_its_common_bins_are_not_taken_for_a_model():
    card = segmented().card
    for job in (lambda: run(bins=card), lambda: card.model):
        with pytest.raises(ws.SettingsError, match="has segments"):
            job()


def test_spark_fits_and_scores_the_same(spark):
    rows = table()
    where = {"where": {"loan": "product = 'loan'"}}
    frame = spark.createDataFrame(
        rows.astype(object).where(rows.notna(), None).to_numpy().tolist(), list(rows)
    )
    result = run(frame, segments=where)
    local = run(segments=where)
    pd.testing.assert_frame_equal(result.card.points(), local.card.points())
    assert result.metrics["segments"]["gain"] == pytest.approx(local.metrics["segments"]["gain"])
    scored = result.card.score(frame).toPandas().sort_values("id")
    for name in ("score", "segment"):
        assert scored[name].tolist() == local.card.score(rows)[name].tolist()
