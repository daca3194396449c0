"""Random expressions have one value: in this process, on Spark, in each export, and as DuckDB computes it."""

import datetime as dt
import math
import random
import re
from functools import cache

import pyarrow as pa
import pytest
import sqlglot

import woe_spark as ws
from tests.deploy import engines
from woe_spark.binning.bins import Bins
from woe_spark.binning.derived import InputBins
from woe_spark.deploy.dialects import DIALECTS, SqlSyntax
from woe_spark.deploy.expression_sql import ExpressionSql, input_sql
from woe_spark.deploy.python_file import to_python
from woe_spark.deploy.rules import Rules
from woe_spark.engines.local import FrameTable
from woe_spark.errors import SettingsError
from woe_spark.values.derive import derivation
from woe_spark.values.reading import Reading

DAYS = ["2024-03-31", "2024-02-29", "2023-02-28", "2024-01-30", "1969-12-31", "2024-04-30", "2024-03-01"]
COLUMNS = {
    "a": (pa.float64(), [0.0, -0.0, 1.5, -2.25, 1000.0, 7.0, 0.1]),
    "i": (pa.int32(), [0, 1, -3, 7, 2_000_000_000]),
    "s": (pa.string(), ["", " ab ", "Ab", "ab", "a*c", "NA", "it's"]),
    "u": (pa.string(), ["東京", "ab", "é"]),
    "f": (pa.bool_(), [True, False]),
    "d": (pa.date32(), list(map(dt.date.fromisoformat, DAYS))),
    "e": (pa.date32(), list(map(dt.date.fromisoformat, DAYS))),
    "t": (
        pa.timestamp("us"),
        [dt.datetime.fromisoformat(f"{day} {at}") for day in DAYS for at in ("00", "23")],
    ),
}
LEAVES = {
    "N": ["a", "i", "a", "i", "2", "0", "0.5", "-1"],
    "S": ["s", "s", "'ab'"],
    "B": ["f"],
    "D": ["d", "e", "DATE '2024-02-29'"],
}
# How DuckDB writes each, where that differs. N, S, B and D stand for a number, a text, a boolean and a date.
FORMS = {
    "N": {
        **dict.fromkeys(["N + N", "N - N", "N * N", "-N", "abs(N)", "floor(N)", "ceil(N)", "D - D"]),
        **dict.fromkeys(["least(N, N)", "greatest(N, N, N)", "coalesce(N, N)", "nullif(N, N)", "length(S)"]),
        **dict.fromkeys(["year(D)", "month(t)", "day(D)", "CAST(B AS INT)", "power(N, 2)", "length(u)"]),
        **dict.fromkeys(
            ["CASE WHEN B THEN N WHEN B THEN N END", "if(B, N, N)", "CASE S WHEN 'ab' THEN N END"]
        ),
        "N / N": "{0} / nullif({1}, 0)",
        "i % 3": None,
        "ln(N)": "ln(if({0} > 0, {0}, NULL))",
        "log10(N)": "log10(if({0} > 0, {0}, NULL))",
        "sqrt(N)": "sqrt(if({0} >= 0, {0}, NULL))",
        "datediff(t, D)": "CAST(t AS DATE) - {0}",
        "months_between(D, D)": (
            "round(date_diff('month', {1}, {0}) + "
            "if({0} = last_day({0}) AND {1} = last_day({1}), 0, (day({0}) - day({1})) / 31), 8)"
        ),
    },
    "S": {
        **dict.fromkeys(["lower(S)", "upper(S)", "trim(S)", "s || S", "substr(S, 2, 2)", "left(S, 1)"]),
        **dict.fromkeys(["right(S, 2)", "replace(S, 'a', 'x')", "coalesce(S, S)", "if(B, S, S)"]),
    },
    "B": {
        **dict.fromkeys(
            ["N < N", "N = N", "N >= N", "S = S", "S <> S", "D > D", "t <= D", "B AND B", "B OR B"]
        ),
        **dict.fromkeys(["NOT B", "N IS NULL", "S IS NOT NULL", "N IN (0, 7)", "S NOT IN ('ab', 'NA')"]),
        **dict.fromkeys(["N BETWEEN N AND N", "S LIKE 'a%'", "S LIKE '_*c'", "u LIKE '_'", "B IS TRUE"]),
        **dict.fromkeys(["N IS DISTINCT FROM N", "t > '2024-02-29 12:00:00'", "right(u, 1) = '京'"]),
    },
    "D": {**dict.fromkeys(["coalesce(D, D)", "least(D, D)", "if(B, D, D)"]), "to_date(t)": "CAST(t AS DATE)"},
}
HOLE = re.compile(r"\b[NSBD]\b")


def filled(form, kind, depth, rng):
    """Returns the expression, and DuckDB's for the same, in which every number is a double."""
    holes = iter(range(9))
    ours = HOLE.sub(lambda _: f"{{{next(holes)}}}", form)
    parts = [drawn(hole, depth - 1, rng) for hole in HOLE.findall(form)]
    theirs = (FORMS[kind][form] or ours).format(*(part for _, part in parts))
    return ours.format(*(part for part, _ in parts)), f"CAST({theirs} AS DOUBLE)" if kind == "N" else theirs


def drawn(kind, depth, rng):
    if depth and rng.random() < 0.7:
        # A logarithm's last bit differs between libraries, so nothing is built on one.
        form = rng.choice([form for form in FORMS[kind] if not form.startswith(("ln", "log"))])
        return tuple(f"({sql})" for sql in filled(form, kind, depth, rng))
    leaf = rng.choice(LEAVES[kind])
    return f"({leaf})", f"CAST({leaf} AS DOUBLE)" if kind == "N" else leaf


@cache
def rows():
    rng = random.Random(0)
    values = {
        name: pa.array(rng.choices([*some, None], k=150), kind) for name, (kind, some) in COLUMNS.items()
    }
    return pa.table({"row": range(150), **values})


@cache
def expressions():
    rng = random.Random(1)
    pairs = [filled(form, kind, depth, rng) for kind in FORMS for form in FORMS[kind] for depth in (1, 3)]
    with_columns = [pair for pair in pairs if re.search(r"\b[aisufdet]\b(?![%'])", pair[0])]
    return {f"x{number}": pair for number, pair in enumerate(with_columns)}


@cache
def definitions():
    return {name: ours for name, (ours, _) in expressions().items()}


@cache
def truth():
    selected = ", ".join(f"{theirs} AS {name}" for name, (_, theirs) in expressions().items())
    return engines.in_duckdb(rows(), f'SELECT {selected} FROM "{engines.TABLE}" ORDER BY row')


def is_same(found, expected):
    """Some databases have no booleans, and SQLite has no dates."""
    if isinstance(expected, float) and found is not None:
        return math.isclose(found, expected, rel_tol=1e-14)
    return str(found) == str(expected) if isinstance(expected, dt.date) else found == expected


def assert_true(found):
    wrong = [
        (definitions()[name], *pair)
        for name, expected in truth().items()
        for pair in dict.fromkeys(zip(found[name], expected, strict=True))
        if not is_same(*pair)
    ]
    assert not wrong


def test_in_this_process():
    assert_true(ws.build(rows(), derive=definitions()).to_pydict())


@pytest.mark.parametrize("ansi", [True, False])
def test_on_spark(spark, tmp_path, ansi):
    changed = {"spark.sql.ansi.enabled": str(ansi), "spark.sql.session.timeZone": "America/Sao_Paulo"}
    before = {key: spark.conf.get(key) for key in changed}
    try:
        for key, value in changed.items():
            spark.conf.set(key, value)
        built = engines.in_spark(rows(), lambda df: ws.build(df, derive=definitions()), spark, tmp_path)
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)
    assert_true(built)


def test_spark_reads_stored_types_as_this_process_does(spark, tmp_path):
    times = [dt.datetime(2024, 2, 29, 23, 30, 0, 1), dt.datetime(1969, 12, 31, 1), None]
    table = pa.table(
        {
            "narrow": pa.array([0.7, 3e10, float("nan")], pa.float32()),
            "wide": [float("inf"), float("nan"), 1e300],
            "exact": pa.array([1, None, -7]).cast(pa.decimal128(25, 2)),
            "zoned": pa.array(times, pa.timestamp("us", "UTC")),
            "spelled": ["1.5", " 2 ", "NA"],
        }
    )
    derive = {
        "seen": "narrow + 0",
        "none": "coalesce(wide - wide, -1) + floor(least(wide, 1e300))",
        "third": "exact / 3",
        "months": "months_between(zoned, '2024-01-31')",
        "late": "zoned > '2024-02-29 23:30:00'",
        "twice": "2 * spelled",
    }
    expected = {
        "seen": [0.7, 3e10, None],
        "none": [1e300, 1e300, 1e300],
        "third": [1 / 3, None, -7 / 3],
        "months": [1, -649, None],
        "late": [True, False, None],
        "twice": [3, 4, None],
    }
    on_spark = engines.in_spark(table, lambda df: ws.build(df, derive=derive), spark, tmp_path)
    for found in (on_spark, ws.build(table, derive=derive).to_pydict()):
        assert {name: found[name] for name in derive} == expected


def query(dialect):
    syntax = SqlSyntax(dialect)
    selected = []
    for name, sql in definitions().items():
        defined = derivation(sql, name, FrameTable(rows()))
        values = {one: f"({input_sql(syntax, syntax.name(one.name), one)})" for one in defined.inputs}
        selected.append(f"{ExpressionSql(syntax, name, values).value(defined.expression)} AS {name}")
    return f"SELECT {', '.join(selected)} FROM {syntax.name(engines.TABLE)} ORDER BY {syntax.name('row')}"


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres", "mysql", "clickhouse"])
def test_in_exported_sql(dialect, tmp_path):
    folder = [tmp_path] if dialect == "clickhouse" else []
    assert_true(getattr(engines, f"in_{dialect}")(rows(), query(dialect), *folder))


@pytest.mark.parametrize("dialect", [key for key, one in DIALECTS.items() if not one.tested])
def test_the_sql_of_other_systems_parses_or_is_refused(dialect):
    if dialect == "oracle":
        with pytest.raises(SettingsError, match=r"'x\d+' is derived with \w+, which means something else"):
            query(dialect)
    else:
        assert len(sqlglot.parse_one(query(dialect), dialect).selects) == len(definitions())


def test_in_exported_python():
    table = FrameTable(rows())
    readings = {name: Reading(derivation=derivation(sql, name, table)) for name, sql in definitions().items()}
    features = tuple(InputBins(name, Bins("text", reading=reading)) for name, reading in readings.items())
    exported = {}
    exec(to_python(Rules(features, {}), ""), exported)
    assert_true(engines.by_column([exported["derive"](row) for row in rows().to_pylist()]))


def test_sqlite_fails_where_it_would_not_change_the_case():
    model = ws.fit(pa.table({"s": ["é", "a"] * 30, "y": [0, 1] * 30}), "y", derive={"big": "upper(s)"})
    with pytest.raises(Exception, match="SQLite cannot change the case of é"):
        engines.in_sqlite(pa.table({"s": ["é"]}), model.to_sql("sqlite", engines.TABLE))


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("a * rand()", r"derive.x cannot use RAND\(\)"),
        ("datediff(current_date(), d)", "cannot use CURRENT_DATE"),
        ("sum(a)", r"cannot use SUM\(a\)"),
        ("lag(a) OVER (ORDER BY d)", "cannot use LAG"),
        ("(SELECT a)", "cannot use"),
        ("floor(a, 1)", r"cannot use FLOOR\(a, 1\)"),
        ("datediff(month, d, e)", "cannot use DATEDIFF"),
        ("ltrim(s)", "cannot use LTRIM"),
        ("substr(s, i)", "Give a whole number from 1"),
        ("s = 'O''Brien'", "in double quotes"),
        ("i = 9007199254740993", "about 15 digits"),
        ("1 < a < 3", "Join conditions by AND|needs a boolean"),
        ("a + s", "needs a number, but s is a text"),
        ('"a" / i', "backticks"),
        ("d + 1", "needs a date, but 1 is a number"),
        ("d > '2024-13-01'", "needs a date"),
        ("a +", "is not an SQL expression"),
        ("a; i", "is not an SQL expression"),
        ("aa / i", "names 'aa', which the table lacks"),
        ("x + 1", "uses its own name"),
        ("later + 1", "'later', which is defined later"),
        ("'a'", "names no column"),
    ],
)
def test_all_else_is_refused_by_name(sql, message):
    with pytest.raises(SettingsError, match=message):
        ws.build(rows(), derive={"x": sql, "later": "a"})
