"""Reads a database's table or query by JDBC, and writes a table without risking the rows that are there.

Spark's own overwrite drops the table first. So the rows go to a table aside, and one transaction copies them
in, which also keeps the table's grants, indexes and views.
"""

import math
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from woe_spark.engines.spark.failures import database_errors, failure
from woe_spark.engines.spark.sql_text import quoted, text_literal
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.settings import InputSettings, OutputSettings
from woe_spark.settings.output import with_environment

# Without a fetch size, PostgreSQL's driver holds a task's whole result in memory.
_FETCH_ROWS = 10_000
_CONNECTIONS = 8
_SPLITTING = ("partitioncolumn", "lowerbound", "upperbound", "numpartitions")
_SPARKS_OWN = (*_SPLITTING, "dbtable", "query", "customschema", "prefertimestampntz")
_SPLIT = "woe_spark_split"
_Load = Callable[..., DataFrame]

_NAME = re.compile(r'((?:(?:\w+|"[^"]+"|`[^`]+`)\.){0,2})(?:\w+|"[^"]+"|`[^`]+`)')
# Numbers the rows aside. A task that runs twice gives the same numbers twice.
_ROW = "woe_spark_row"
# JDBC's codes for CLOB and NCLOB, which databases do not compare.
_LARGE_TEXTS = (2005, 2011)
# The starts of the SQL states for a name that is not known, and those among them for a lack of privileges.
_ABSENT_STATES = ("42", "S0002", "3F", "02000")
_FORBIDDEN_STATES = ("42501", "42500", "42502")
_JVM_ZONE = "reflect('java.time.ZoneId', 'systemDefault')"


def read_jdbc(spark: SparkSession, settings: InputSettings) -> DataFrame:
    """Reads over several connections if the options name a column to split on."""
    given = with_environment(settings.options)
    # Spark's options ignore case, but a driver's may not.
    own = {key.lower(): value for key, value in given.items() if key.lower() in _SPARKS_OWN}
    shared = {key: value for key, value in given.items() if key.lower() not in _SPARKS_OWN}
    query = settings.query or own.get("query")
    table = settings.table or own.get("dbtable")
    if bool(query) == bool(table):
        raise SettingsError('input.format = "jdbc" needs one of input.table and input.query.')
    source = table or f"({str(query).strip().rstrip(';')}\n) woe_spark"
    url = shared.get("url", "")
    types = [own["customschema"]] if own.get("customschema") else []

    def load(dbtable: str, **more: str) -> DataFrame:
        reader = spark.read.format("jdbc").options(fetchsize=_FETCH_ROWS, customSchema=", ".join(types))
        frame = reader.options(**shared).options(**more, dbtable=dbtable).load()
        _ = frame.schema
        return frame

    splitting = {key: own[key] for key in _SPLITTING if key in own}
    with database_errors("input"):
        whole = load(source)
        as_written = own.get("prefertimestampntz", "true").lower() == "true"
        zoneless = _zoneless(load, source, whole, url) if as_written else []
        # JDBC reads a time in the JVM's zone, which may also skip it. Its text is the same everywhere.
        types += (f"{quoted(column)} string" for column in zoneless)
        if "partitioncolumn" in own:
            column = _resolved(own["partitioncolumn"], whole.columns)
            if "lowerbound" not in own and "upperbound" not in own:
                splitting = _with_bounds(load, source, _name(column, url), splitting)
            if splitting and column in zoneless:
                # Spark does not split on text, so it gets the column once more.
                names = ", ".join(_name(one, url) for one in whole.columns)
                source = f"(SELECT {names}, {_name(column, url)} AS {_name(_SPLIT, url)} FROM {source}) split"
                splitting["partitioncolumn"] = _SPLIT
        frame = load(source, **splitting).drop(_SPLIT)
    return frame.withColumns({column: F.expr(_time(column)) for column in zoneless}) if zoneless else frame


def _zoneless(load: _Load, source: str, whole: DataFrame, url: str) -> list[str]:
    """The columns of times that have no zone in the database."""
    times = [column for column, kind in whole.dtypes if kind == "timestamp"]
    if not times:
        return []
    preferred = dict(load(source, preferTimestampNTZ="true").dtypes)
    times = [column for column in times if preferred[column] == "timestamp_ntz"]
    if not times or not url.startswith("jdbc:postgresql"):
        return times
    # Spark 3.5 takes all of PostgreSQL's times for such.
    asked = (f"pg_typeof((SELECT {_name(column, url)} FROM {source} LIMIT 0))::text" for column in times)
    query = ", ".join(f"{kind} AS c{i}" for i, kind in enumerate(asked))
    kinds = load(f"(SELECT {query}) kinds", customSchema="").collect()[0]
    return [
        column for column, kind in zip(times, kinds, strict=True) if kind == "timestamp without time zone"
    ]


def _time(column: str) -> str:
    text = quoted(column)
    message = f"The column {column!r} holds a value that is no time. Convert it in input.query."
    return (
        f"CASE WHEN {text} = 'infinity' THEN TIMESTAMP_NTZ '9999-12-31 23:59:59.999' "
        f"WHEN {text} = '-infinity' THEN TIMESTAMP_NTZ '0001-01-01 00:00:00' "
        f"WHEN {text} IS NOT NULL "
        f"THEN coalesce(try_cast({text} AS timestamp_ntz), {failure(text_literal(message))}) END"
    )


def _with_bounds(load: _Load, source: str, name: str, splitting: dict[str, str]) -> dict[str, str]:
    """The bounds only place the splits: rows beyond them, and nulls, go to the outer tasks."""
    ends = load(f"(SELECT min({name}) AS low, max({name}) AS high FROM {source}) ends", customSchema="")
    low, high = ends.collect()[0]
    if low is None:
        return {}
    bounds = {"lowerbound": _bound(low), "upperbound": _bound(high)}
    return {"numpartitions": str(_CONNECTIONS)} | splitting | bounds


def _name(column: str, url: str) -> str:
    mark = "`" if url.startswith(("jdbc:mysql", "jdbc:mariadb")) else '"'
    return mark + column.replace(mark, mark * 2) + mark


def _resolved(name: str, columns: list[str]) -> str:
    for column in sorted(columns, key=lambda column: column != name):
        if column.lower() == name.strip('"`').lower():
            return column
    raise SettingsError(f"input.options.partitionColumn = {name!r} is none of {listing(columns, 20)}.")


def _bound(value: Any) -> str:
    """Spark wants whole numbers, dates or timestamps."""
    return str(math.floor(value) if isinstance(value, int | float | Decimal) else value)


@dataclass(frozen=True)
class _Connection:
    """A JDBC connection in the driver's JVM, with Spark's dialect for its database."""

    spark: SparkSession
    options: dict[str, str]
    java: Any
    dialect: Any

    def execute(self, statement: str) -> int:
        return self.java.createStatement().executeUpdate(statement)

    def query(self, statement: str) -> Any:
        return self.java.createStatement().executeQuery(statement)

    def number(self, statement: str) -> int:
        result = self.query(statement)
        result.next()
        number = result.getLong(1)
        result.close()
        return number

    def has(self, table: str) -> bool:
        """Raises if the database fails in any other way than by lacking the table."""
        try:
            self.query(self.dialect.getSchemaQuery(table)).close()
        except Exception as error:
            if not _means_absent(getattr(error, "java_exception", None)):
                raise
            return False
        return True

    def rows(self, table: str) -> DataFrame:
        return self.spark.read.format("jdbc").options(**self.options).option("dbtable", table).load()

    def columns(self, table: str) -> dict[str, str]:
        return dict(self.rows(table).drop(_ROW).dtypes)

    def comparable(self, table: str, column: str, alias: str) -> str:
        """A column of `table`, which the statement calls `alias`, as a type that has equality."""
        name = self.dialect.quoteIdentifier(column)
        result = self.query(f"SELECT {name} FROM {table} WHERE 1 = 0")
        is_large = result.getMetaData().getColumnType(1) in _LARGE_TEXTS
        result.close()
        return f"CAST({alias}.{name} AS VARCHAR(4000))" if is_large else f"{alias}.{name}"

    def create(self, frame: DataFrame, table: str) -> None:
        frame.limit(0).write.format("jdbc").options(**self.options).option("dbtable", table).save()

    def append(self, frame: DataFrame, table: str) -> None:
        """Times without a zone arrive as they are written, though JDBC sends times in the JVM's zone."""
        is_postgres = self.options.get("url", "").startswith("jdbc:postgresql")
        zoneless = [name for name, kind in frame.dtypes if kind == "timestamp_ntz"]
        sent = {
            name: f"CAST({quoted(name)} AS string)" if is_postgres else _instant(name) for name in zoneless
        }
        # This has PostgreSQL read a text as its column's type.
        options = self.options | ({"stringtype": "unspecified"} if is_postgres else {})
        rows = frame.withColumns({name: F.expr(sql) for name, sql in sent.items()}) if sent else frame
        rows.write.format("jdbc").options(**options).option("dbtable", table).mode("append").save()


def _means_absent(error: Any) -> bool:
    """Whether the failure of a query on a table says that there is none. Databases agree only roughly."""
    if "getSQLState" not in dir(error):
        return False
    # SQLite gives no state.
    state = error.getSQLState() or "42"
    return state.startswith(_ABSENT_STATES) and state not in _FORBIDDEN_STATES


def _instant(name: str) -> str:
    """The moment at which the JVM's clock shows a column's time."""
    time = quoted(name)
    shown = f"convert_timezone('UTC', {_JVM_ZONE}, convert_timezone({_JVM_ZONE}, 'UTC', {time}))"
    skipped = (
        f"The column {name!r} holds a time that the JVM's zone skips, which JDBC would change. "
        "Run Spark with -Duser.timezone=UTC."
    )
    instant = f"CAST(concat(CAST({time} AS string), ' ', {_JVM_ZONE}) AS timestamp)"
    return f"IF({shown} <> {time}, {failure(text_literal(skipped))}, {instant})"


def check_table(spark: SparkSession, output: OutputSettings) -> None:
    """Finds a wrong address, password or mode before any rows are read."""
    with _connected(spark, output) as database:
        if output.mode == "error" and database.has(str(output.table)):
            raise SettingsError(
                f'The table {output.table} exists, and output.mode is "error". Choose another.'
            )


def existing_rows(spark: SparkSession, output: OutputSettings) -> DataFrame | None:
    """Returns the rows of the output's table, lazily, or None if it is absent."""
    name = str(output.table)
    with _connected(spark, output) as database:
        return database.rows(name) if database.has(name) else None


def write_table(
    frame: DataFrame,
    output: OutputSettings,
    approve: Callable[[int, DataFrame], None] = lambda rows, written: None,
    partition: Mapping[str, str] = {},
) -> int:
    """Replaces the table's rows, or those of this run's partitions. It is the twin of the catalog's."""
    name = str(output.table)
    # Spark's JDBC writer reports no counts, so the rows are computed once and checked before it starts.
    frame = frame.localCheckpoint()
    count = frame.count()
    approve(count, frame)
    if partition and not count:
        raise SettingsError(
            f"A partition of the table {name} cannot be replaced by no rows. Delete its rows in the database."
        )
    # Every row has the named values, so replacing by those columns replaces all that lies below them.
    keys = tuple(partition) or output.partition_by
    with _connected(frame.sparkSession, output) as database:
        aside = f"{_NAME.sub(lambda parts: parts[1], name, 1)}woe_spark_new_{uuid.uuid4().hex[:8]}"
        numbered = frame.withColumn(_ROW, F.monotonically_increasing_id())
        try:
            database.create(numbered, aside)
            columns = database.columns(aside)
            exists = database.has(name)
            # An output has columns that its input lacks, so this also keeps a run off its own input.
            if exists and (differing := set(columns.items()) ^ set(database.columns(name).items())):
                raise SettingsError(
                    f"The table {name} is no earlier output of this run: they differ in "
                    f"{listing(sorted(map(' '.join, differing)))}. Drop it, or choose another table."
                )
            database.append(numbered, aside)
            if not exists:
                database.create(frame, name)
            return _copy(database, aside, name, list(columns), keys)
        finally:
            with suppress(Exception):
                database.execute(f"DROP TABLE {aside}")


def _copy(database: _Connection, aside: str, name: str, columns: list[str], keys: tuple[str, ...]) -> int:
    quote = database.dialect.quoteIdentifier
    names = ", ".join(map(quote, columns))
    expected = database.number(f"SELECT COUNT(DISTINCT {quote(_ROW)}) FROM {aside}")
    delete = f"DELETE FROM {name}{_in_partitions(database, aside, name, keys) if keys else ''}"
    database.java.setAutoCommit(False)
    try:
        database.execute(delete)
        rows = database.execute(f"INSERT INTO {name} ({names}) SELECT {names} FROM {aside}")
        if rows != expected:
            raise DataError(
                f"The database received {rows:,} rows for {expected:,}, as when Spark runs a task twice. "
                f"The table {name} keeps its rows. Run the job again, with spark.speculation off."
            )
        database.java.commit()
        return rows
    finally:
        database.java.rollback()
        database.java.setAutoCommit(True)


def _in_partitions(database: _Connection, aside: str, name: str, keys: tuple[str, ...]) -> str:
    """The WHERE clause for the rows of `name` whose keys some row aside has."""
    fresh = []
    same = []
    for i, key in enumerate(keys):
        old = database.comparable(name, key, name)
        fresh.append(f"{database.comparable(aside, key, 'aside')} AS key_{i}")
        same.append(f"(fresh.key_{i} = {old} OR fresh.key_{i} IS NULL AND {old} IS NULL)")
    partitions = f"(SELECT DISTINCT {', '.join(fresh)} FROM {aside} aside) fresh"
    return f" WHERE EXISTS (SELECT 1 FROM {partitions} WHERE {' AND '.join(same)})"


@contextmanager
def _connected(spark: SparkSession, output: OutputSettings) -> Iterator[_Connection]:
    """Connects as Spark's tasks do, so that the same driver and credentials serve."""
    if not _NAME.fullmatch(str(output.table)):
        raise SettingsError(f"output.table = {output.table!r} is not a table name. Write it as schema.table.")
    if (jvm := vars(spark).get("_jvm")) is None:
        raise SettingsError(
            "Spark Connect cannot run the transaction that replaces a database's rows. "
            "Run the job with spark-submit, or write to a folder or a catalog table."
        )
    options = with_environment(output.options)
    with database_errors("output"):
        sql = jvm.org.apache.spark.sql
        parsed = sql.execution.datasources.jdbc.JDBCOptions(
            jvm.PythonUtils.toScalaMap(options | {"dbtable": output.table})
        )
        dialect = sql.jdbc.JdbcDialects.get(parsed.url())
        java = dialect.createConnectionFactory(parsed).apply(-1)
        try:
            yield _Connection(spark, options, java, dialect)
        finally:
            java.close()
