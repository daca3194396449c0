import pytest

from woe_spark.redaction import Redaction
from woe_spark.report.shown_settings import settings_table


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "No driver for jdbc:mysql://db/x?user=a&password=hunter2 here",
            "No driver for jdbc:mysql://db/x here",
        ),
        ("at mongodb://ann:hun@ter/2@db/x", "at mongodb://db/x"),
        ("https://hunter2@files/x.csv", "https://files/x.csv"),
        ("jdbc:oracle:thin:ann/hunter2@db", "jdbc:oracle:thin:db"),
        ("Server=db;PWD={hun;ter2};App=x", "Server=db;PWD=(hidden);App=x"),
        ("AccountKey=hunter2==;x=1", "AccountKey=(hidden);x=1"),
        ("OPTIONS (password 'hun''ter 2', a 'b')", "OPTIONS (password (hidden), a 'b')"),
        ('{"api_key": "hunter2"}', '{"api_key": (hidden)}'),
        ("IDENTIFIED BY 'hunter2'", "IDENTIFIED BY (hidden)"),
    ],
)
def test_what_looks_like_a_secret_is_hidden(text, shown):
    assert Redaction().text(text) == shown
    assert Redaction().text(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "abfss://loans@bank.dfs.core.windows.net/day=1/x",
        "file:///loans/month=202?-01/year=2025",
        "Warning on token: the table lacks 'password', 'secret'. Use 1 of them.",
        "job = 'secretary' AND key = 'a'",
        "The table loans has 1000 rows.",
    ],
)
def test_other_text_is_left_alone(text):
    options = {"dbtable": "loans", "fetchsize": "1000", "retries": "1"}
    assert Redaction({"options": options, "filter": text}).text(text) == text


def test_a_known_secret_is_found_in_any_spelling():
    redaction = Redaction({"options": {"a": "p@ss\\w'\"d", "b": "first line\nsecond line", "pwd": "ab"}})
    for text in ("p@ss\\w'\"d", "p%40ss%5Cw%27%22d", repr("p@ss\\w'\"d")[1:-1], "second line", "ab"):
        assert redaction.text(f"table {text}.") == "table (hidden)."


def test_only_options_known_to_be_harmless_are_kept():
    options = {"dbtable": "loans", "x": "1", "query": "f(token='t0')"}
    shown = {"dbtable": "loans", "x": "(hidden)", "query": "f(token=(hidden))"}
    assert Redaction().data({"options": options}) == {"options": shown}


def test_a_report_hides_a_secret_in_a_query():
    rows = settings_table({"input": {"query": "FROM remote(password => 'hunter2')"}}, "input").rows
    assert rows == [("input.query", "FROM remote(password => (hidden))")]


def test_a_feature_named_options_keeps_its_settings():
    settings = {
        "overrides": {"options": {"trend": "descending", "cuts": [1]}},
        "scorecard": {"reasons": {"options": {"text": "Few options"}}},
    }
    assert Redaction(settings).data(settings) == settings
    assert ("overrides.options.trend", "descending") in settings_table(settings, "overrides").rows
