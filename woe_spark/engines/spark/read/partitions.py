"""Partition columns: the rows that have given values, and the text that the folders' writer meant."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import unquote

from pyspark.sql import functions as F

from woe_spark.engines.spark.sql_text import quoted, text_literal
from woe_spark.engines.spark.table import SparkTable
from woe_spark.errors import SettingsError
from woe_spark.io.partitions import NULL_FOLDER

from .files import Files

_TIMES = {"date": r"\d{4}-\d\d-\d\d$", "timestamp": r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d"}


def in_partition(table: SparkTable, partition: Mapping[str, str]) -> SparkTable:
    """Compares each column as it is, so that a catalog or a database can skip the other partitions."""
    table.require(partition, "input.partition")
    for name, text in partition.items():
        kind = table.types[name]
        # Spark would take a month for its first day, and a day for its first moment.
        if kind in _TIMES and text != NULL_FOLDER and not re.match(_TIMES[kind], text):
            raise SettingsError(
                f"input.partition has {name}={text}, but that column is a {kind}. Give a whole {kind}, "
                "or choose a range with --filter."
            )
        value = text_literal(text)
        if kind != "text":
            value = f"try_cast({value} AS {table.fields[name].dataType.simpleString()})"
        table = table.where(f"{quoted(name)} IS NULL" if text == NULL_FOLDER else f"{quoted(name)} = {value}")
    return table


def with_decoded_partitions(table: SparkTable, files: Files) -> SparkTable:
    """pyarrow writes 東 in a folder's name as %E6%9D%B1, and Spark reads each byte as a character."""
    folders = {folder for uri in files.uris for folder in uri.split("/")[:-1]} if files.is_visible else ()
    pairs = defaultdict(list)
    for name, _, value in sorted(folder.partition("=") for folder in folders):
        read, meant = unquote(value, "latin-1"), unquote(value)
        if read != meant and table.types.get(name) == "text":
            pairs[name].append(f"WHEN {text_literal(read)} THEN {text_literal(meant)}")
    decoded = {
        name: F.expr(f"CASE {quoted(name)} {' '.join(whens)} ELSE {quoted(name)} END")
        for name, whens in pairs.items()
    }
    return replace(table, frame=table.frame.withColumns(decoded)) if decoded else table
