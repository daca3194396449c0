import pytest

import woe_spark as ws
from tests.api.loans import loans
from tests.report.reading import page_of
from woe_spark.report.shown_settings import settings_table
from woe_spark.settings import Settings


def shown(settings, *sections):
    return listed(Settings.parse(settings).model_dump(mode="json"), *sections)


def listed(given, *sections):
    table = settings_table(given, *sections)
    return {row.name: table.columns[1].words(row) for row in table.rows}


def test_only_what_is_relevant_and_set_is_shown():
    settings = {
        "input": {"path": "loans.csv"},
        "overrides": {"年齢": {"cuts": [30], "special": [-1]}},
        "monitor": {"max_psi": 0.2},
    }
    assert shown(settings, "input", "target", "overrides") == {
        "input.path": '"loans.csv"',
        "overrides.年齢.special": "[-1]",
        "overrides.年齢.cuts": "[30]",
    }


def test_the_settings_that_build_the_table_are_shown_without_their_options():
    source = {"path": "s3a://id:hunter2@bucket/rows", "options": {"anything": "hunter2"}, "delay": "5d"}
    settings = {"history": {"statements": source}, "derive": {"input": "a / b", "options": "a - b"}}
    assert listed(settings, "history", "derive") == {
        "history.statements.path": '"s3a://bucket/rows"',
        "history.statements.delay": '"5d"',
        "derive.input": '"a / b"',
        "derive.options": '"a - b"',
    }


def test_a_run_states_every_section_that_it_was_given():
    done = ws.run(loans(rows=600), "y", include="half", derive={"half": "x0 / 2"}, checks={"min_gini": 0.1})
    page = page_of(done)
    assert page.row("derive.half") == ['"x0 / 2"'] and page.row("checks.min_gini") == ["0.1"]


def test_limits_that_shape_the_model_are_shown_even_at_their_defaults():
    assert shown({}, "selection")["selection.min_iv"] == "0.02"


def test_a_joint_card_lists_only_the_limits_that_it_was_held_to():
    rows = listed({"scorecard": {"method": "joint"}, "selection": {"max_vif": 5}}, "selection")
    assert set(rows) == {f"selection.{name}" for name in ("max_missing_share", "max_psi", "max_vif")}


def test_a_report_saved_from_python_states_the_settings_that_were_used(read, tmp_path):
    def page(result):
        result.save_report(tmp_path / "report.html")
        return read((tmp_path / "report.html").read_text(encoding="utf-8"))

    model = ws.fit(loans(), "y", include="x0", binning={"max_bins": 3})
    assert page(model).row("binning.max_bins") == ["3"]
    model.save(tmp_path / "model.json")
    loaded = page(ws.load(tmp_path / "model.json")).text
    assert "max_bins" not in loaded and "their defaults" not in loaded
    evaluated = ws.evaluate(loans(), "y", score="x0", strategy={"approval_rate": 0.8})
    assert page(evaluated).row("strategy.approval_rate") == ["0.8"]


def test_a_card_on_given_bins_claims_no_default_binning(read, tmp_path):
    bins = ws.fit(loans(), "y", include="x0", binning={"max_bins": 3})
    ws.run(loans(), "y", bins=bins).save(tmp_path / "out")
    page = read((tmp_path / "out" / "report.html").read_text(encoding="utf-8"))
    assert page.row("bins") == ['"those of a given model"']
    assert "binning.max_bins" not in page.text


def test_an_override_back_to_the_default_is_shown_from_a_dump_of_what_is_set():
    settings = Settings.parse({"binning": {"max_bins": 4}, "overrides": {"age": {"max_bins": 8}}})
    rows = listed(settings.model_dump(mode="json", exclude_unset=True), "binning", "overrides")
    assert rows["overrides.age.max_bins"] == "8"
    assert rows["binning.method"] == '"optimal"'


@pytest.mark.parametrize(
    ("path", "public"),
    [
        ("s3a://id:hunter2@bucket/loans", "s3a://bucket/loans"),
        ("s3a://id:hunter2/x@bucket/loans", "s3a://bucket/loans"),
        ("https://files.example/loans.csv?sig=hunter2", "https://files.example/loans.csv"),
        ("jdbc:sqlserver://db.example;password=hunter2", "jdbc:sqlserver://db.example"),
        ("hdfs://nn:8020/user/ann@CORP/loans", "hdfs://nn:8020/user/ann@CORP/loans"),
        ("s3://b/part-?-v=2/x.parquet", "s3://b/part-?-v=2/x.parquet"),
        ("loans/month=202?-01/year=2025", "loans/month=202?-01/year=2025"),
    ],
)
def test_credentials_are_withheld(path, public):
    source = {"path": path, "options": {"anything": "hunter2"}}
    assert shown({"input": source, "split": {"input": source}}, "input", "split") == {
        "input.path": f'"{public}"',
        "split.input.path": f'"{public}"',
    }
