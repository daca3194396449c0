"""Reads a file, folder, catalog table or query as a typed, lazy table."""

from pyspark.sql import SparkSession

from woe_spark.errors import SettingsError
from woe_spark.locations import for_spark
from woe_spark.settings import InputSettings
from woe_spark.spark.needs import Needs
from woe_spark.spark.table import Table

__all__ = ["read_table"]


def read_table(spark: SparkSession, settings: InputSettings, needs: Needs) -> Table:
    """The table that `settings` describes."""
    if settings.table is not None:
        table = Table(spark.table(settings.table))
    elif settings.query is not None:
        table = Table(spark.sql(settings.query))
    elif settings.path is None:
        raise SettingsError("No input is set. Pass --input PATH, or set input.table or input.query.")
    elif settings.path.endswith(".csv"):
        reader = spark.read.options(header=True, inferSchema=True, escape='"', sep=settings.delimiter or ",")
        table = Table(reader.csv(for_spark(settings.path)))
    else:
        table = Table(spark.read.parquet(for_spark(settings.path)), plain_parquet=True)
    return table.where(settings.filter) if settings.filter else table
