"""Sources that come with types of their own: JSON, Parquet, ORC, catalog tables and the rest."""

import json
import re
from collections.abc import Collection

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from woe_spark.engines.spark.sql_text import quoted
from woe_spark.engines.spark.table import SparkTable
from woe_spark.errors import DataError
from woe_spark.settings import InputSettings
from woe_spark.values.needs import Needs
from woe_spark.values.text_types import check_types, is_used

from .columns import TextColumns
from .encodings import first_undecodable, java_charset, open_text
from .files import Files


def with_declared_types(frame: DataFrame, settings: InputSettings, needs: Needs) -> SparkTable:
    """Applies `input.types`. Without that setting it reads no data."""
    if not settings.types:
        return SparkTable(frame)
    check_types(frame.columns, settings, needs)
    return _parse(frame, SparkTable(frame), settings.types, settings, needs)


def read_json(spark: SparkSession, files: Files, settings: InputSettings, needs: Needs) -> SparkTable:
    """JSON has no dates and does not keep a key to one type, so its text is treated as a CSV file's is."""
    with open_text(files.uris[0], settings.encoding) as file:
        start = file.read(2**18).lstrip("\ufeff \t\r\n")
    charset = java_charset(spark, settings.encoding)
    options: dict[str, str | bool] = {
        "mode": "FAILFAST",
        "multiLine": start.startswith("["),
        **settings.options,
    }
    if charset != "UTF-8":
        options = {"encoding": charset, "lineSep": "\n", **options}
    try:
        found = SparkTable(files.load(spark.read.format("json").options(**options)))
        fields = found.fields
    except Exception as error:
        if not re.search("Malformed records|MALFORMED_RECORD", str(error)):
            raise
        raise DataError(
            first_undecodable(files.uris, settings.encoding) or _first_bad_line(files, settings)
        ) from None
    if not fields:
        raise DataError(f"{files} is empty: it has no record with a key.")
    needs = needs.among(fields)
    check_types(list(fields), settings, needs)
    as_text = [name for name in fields if _needs_parsing(found, name, settings, needs)]
    # Spark sorts the keys, so put them back in the order of their first use.
    places = {key: at for at, key in reversed(list(enumerate(re.findall(r'("(?:\\.|[^"\\])*")\s*:', start))))}
    order = sorted(fields, key=lambda name: _place(name, places))
    schema = T.StructType(
        [T.StructField(name, T.StringType()) if name in as_text else fields[name] for name in order]
    )
    frame = files.load(spark.read.format("json").options(**options).schema(schema))
    return _parse(frame, found, as_text, settings, needs)


def _place(name: str, places: dict[str, int]) -> float:
    return min(places.get(json.dumps(name, ensure_ascii=escaped), float("inf")) for escaped in (False, True))


def _needs_parsing(found: SparkTable, name: str, settings: InputSettings, needs: Needs) -> bool:
    native = found.feature_type(name)
    if native is None or not is_used(name, settings, needs):
        return False
    is_retyped = name in settings.types or needs.typed.get(name, native) != native
    return native == "text" or is_retyped or bool(settings.null_values)


def _first_bad_line(files: Files, settings: InputSettings) -> str:
    for uri in files.uris:
        with open_text(uri, settings.encoding) as file:
            for number, line in enumerate(file, 1):
                if line.strip() and not _is_object(line.lstrip("\ufeff")):
                    return (
                        f"Line {number:,} of {Files(uri)} is not a JSON object: {line.strip()[:200]!r}. "
                        "Write one object on each line, or set input.options = { multiLine = true }."
                    )
    return f"{files} is not valid JSON Lines. Write one object on each line."


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False


def _parse(
    frame: DataFrame, stored: SparkTable, names: Collection[str], settings: InputSettings, needs: Needs
) -> SparkTable:
    """`stored` has the types that the source itself gives."""
    cells = {name: f"CAST({quoted(name)} AS string)" for name in frame.columns if name in names}
    if not cells:
        return SparkTable(frame)
    printed = frozenset(name for name in cells if stored.feature_type(name) == "number")
    columns = TextColumns(cells, settings, needs, printed=printed)
    return columns.typed(frame, columns.survey_frame(frame), frame.columns)
