"""How the SQL dialects differ. In each template, {0} is the value."""

from dataclasses import dataclass
from typing import Literal

from woe_spark.errors import SettingsError, suggestion


@dataclass(frozen=True, kw_only=True)
class SqlDialect:
    title: str
    tested: bool = False
    # How a query names working values without returning them: in tables joined to each row ("lateral", or
    # "json" where only a JSON function may see the row), or in nested queries whose star leaves them out.
    steps: Literal["lateral", "json", "nested"]
    lateral: str = "CROSS JOIN LATERAL (\n  SELECT\n{0}\n) AS {1}"
    star_except: str = "* EXCEPT ({0})"
    table_alias: str = "{0} AS {1}"
    quotes: tuple[str, str] = ('"', '"')
    # How a control character is written: as an escape within a text, or else by a function of its code.
    escape: str | None = None
    character: str = "CHR({0})"
    # The longest name, and whether that counts bytes rather than characters.
    name_limit: int | None = None
    limit_in_bytes: bool = False
    double: str = "CAST({0} AS DOUBLE)"
    double_literal: str = "{0}"
    is_nan: str | None = "{0} = CAST('NaN' AS DOUBLE)"
    # Whether a column is a 4-byte float, and its shortest decimal.
    float32: tuple[str, str] | None = None
    # {1} is the characters to remove, and {2} a pattern for them at either end.
    trim: str = "TRIM({0}, {1})"
    # Where a cast would make some number, or null, of any text: a test for text that is no number, in which
    # {1} is a pattern for one, and an expression that fails the query with the message {0} and the text {1}.
    strict: tuple[str, str] | None = None
    # Text that no collation makes equal to another.
    exact_text: str = "{0}"
    date: str = "CAST({0} AS DATE)"
    timestamp: str = "CAST({0} AS TIMESTAMP)"
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    greatest: str = "GREATEST({0})"
    notes: tuple[str, ...] = ()


DIALECTS = {
    "spark": SqlDialect(
        title="Spark SQL",
        tested=True,
        steps="lateral",
        lateral="JOIN LATERAL (\n  SELECT\n{0}\n) AS {1}",
        float32=("TYPEOF({0}) = 'float'", "CAST({0} AS STRING)"),
        quotes=("`", "`"),
        escape=r"\u{0:04x}",
        trim="BTRIM({0}, {1})",
        strict=("TRY_CAST({0} AS DOUBLE) IS NULL", "RAISE_ERROR({0} || {1})"),
    ),
    "duckdb": SqlDialect(
        title="DuckDB",
        tested=True,
        steps="nested",
        star_except="* EXCLUDE ({0})",
        float32=("TYPEOF({0}) = 'FLOAT'", "CAST({0} AS TEXT)"),
        trim="TRIM(CAST({0} AS TEXT), {1})",
        exact_text='CAST({0} AS TEXT) COLLATE "C"',
    ),
    "postgres": SqlDialect(
        title="PostgreSQL",
        tested=True,
        steps="lateral",
        # OFFSET keeps the planner from copying the expressions into each of their uses.
        lateral="CROSS JOIN LATERAL (\n  SELECT\n{0}\n  OFFSET 0\n) AS {1}",
        name_limit=63,
        limit_in_bytes=True,
        double="CAST({0} AS DOUBLE PRECISION)",
        double_literal="{0}::FLOAT8",
        is_nan="{0} = 'NaN'",
        float32=("PG_TYPEOF({0}) = 'real'::REGTYPE", "CAST({0} AS TEXT)"),
        trim="BTRIM(CAST({0} AS TEXT), {1})",
        exact_text='CAST({0} AS TEXT) COLLATE "C"',
    ),
    "sqlite": SqlDialect(
        title="SQLite",
        tested=True,
        steps="json",
        double="CAST({0} AS REAL)",
        is_nan=None,
        character="CHAR({0})",
        # It has no function to fail with, but it quotes a bad JSON path in its error.
        strict=(
            "TYPEOF({0}) = 'text' AND CAST({0} AS NUMERIC) <> TRIM({0})",
            "JSON_EXTRACT('{{}}', {0} || {1})",
        ),
        exact_text="{0} COLLATE BINARY",
        date="JULIANDAY({0})",
        timestamp="JULIANDAY({0})",
        greatest="MAX({0})",
    ),
    "mysql": SqlDialect(
        title="MySQL and MariaDB",
        tested=True,
        steps="json",
        quotes=("`", "`"),
        name_limit=64,
        is_nan=None,
        trim="REGEXP_REPLACE(CONVERT({0} USING utf8mb4), {2}, '')",
        # It has no function to fail with, but it quotes an expression that overflows in its error.
        strict=("{0} NOT REGEXP {1}", "EXP(710 + LENGTH(CONCAT({0}, {1})))"),
        exact_text="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",
        timestamp="CAST({0} AS DATETIME(6))",
        notes=("Connect with the character set utf8mb4.",),
    ),
    "clickhouse": SqlDialect(
        title="ClickHouse",
        tested=True,
        steps="nested",
        escape=r"\x{0:02x}",
        # Adding 0 turns -0 into 0, which IN would tell apart.
        double="(toFloat64({0}) + 0)",
        is_nan="isNaN({0})",
        float32=("toTypeName({0}) LIKE '%Float32%'", "toString({0})"),
        trim="replaceRegexpAll(toString({0}), {2}, '')",
        # The cast of a nullable text gives null where that of any other would fail.
        strict=("toFloat64OrNull({0}) IS NULL", "throwIf({1} IS NOT NULL, {0})"),
        date="toDate32({0})",
        timestamp="toDateTime64({0}, 6, 'UTC')",
    ),
    "snowflake": SqlDialect(
        title="Snowflake",
        steps="nested",
        star_except="* EXCLUDE ({0})",
        escape=r"\x{0:02x}",
        exact_text="COLLATE({0}, '')",
        name_limit=255,
        double_literal="{0}::DOUBLE",
        timestamp="CAST({0} AS TIMESTAMP_NTZ)",
    ),
    "bigquery": SqlDialect(
        title="BigQuery",
        steps="nested",
        quotes=("`", "`"),
        escape=r"\x{0:02x}",
        exact_text="COLLATE({0}, '')",
        name_limit=300,
        double="CAST({0} AS FLOAT64)",
        is_nan="IS_NAN({0})",
        # A text literal takes the type of the column, be that TIMESTAMP or DATETIME.
        timestamp="{0}",
    ),
    "oracle": SqlDialect(
        title="Oracle",
        steps="lateral",
        lateral="CROSS APPLY (\n  SELECT /*+ NO_MERGE */\n{0}\n  FROM dual\n) {1}",
        table_alias="{0} {1}",
        name_limit=128,
        limit_in_bytes=True,
        double="CAST({0} AS BINARY_DOUBLE)",
        double_literal="{0}d",
        is_nan="{0} IS NAN",
        trim="LTRIM(RTRIM({0}, {1}), {1})",
        date="DATE {0}",
        timestamp="TIMESTAMP {0}",
        booleans=("0", "1"),
        notes=("In SQL*Plus, SET DEFINE OFF first.",),
    ),
    "tsql": SqlDialect(
        title="SQL Server",
        steps="lateral",
        lateral="CROSS APPLY (\n  SELECT\n{0}\n) AS {1}",
        name_limit=128,
        double="CAST({0} AS FLOAT)",
        is_nan=None,
        trim="TRIM({1} FROM {0})",
        quotes=("[", "]"),
        character="NCHAR({0})",
        # COLLATE alone would convert a VARCHAR to code page 1252.
        exact_text="CAST({0} AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2",
        timestamp="CAST({0} AS DATETIME2)",
        booleans=("0", "1"),
        notes=("Needs SQL Server 2022 or later.",),
    ),
    "trino": SqlDialect(
        title="Trino", steps="lateral", is_nan="IS_NAN({0})", timestamp="CAST({0} AS TIMESTAMP(6))"
    ),
    "redshift": SqlDialect(
        title="Redshift",
        steps="nested",
        star_except="* EXCLUDE ({0})",
        name_limit=127,
        limit_in_bytes=True,
        double="CAST({0} AS DOUBLE PRECISION)",
        double_literal="{0}::FLOAT8",
        is_nan="{0} = 'NaN'::FLOAT8",
        trim="BTRIM({0}, {1})",
        exact_text="COLLATE({0}, 'case_sensitive')",
    ),
}
_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "sqlserver": "tsql", "mssql": "tsql"}


def dialect_key(name: str) -> str:
    """The key in DIALECTS, which is also sqlglot's name for the dialect."""
    key = _ALIASES.get(name.lower(), name.lower())
    if key not in DIALECTS:
        hint = suggestion(name, [*DIALECTS, *_ALIASES])
        raise SettingsError(f"The dialect {name!r} is not one of {', '.join(DIALECTS)}.{hint}")
    return key
