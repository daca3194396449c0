"""A column that the table holds as text or bytes, as SQL for the values that its parser gives."""

from dataclasses import dataclass

from pyspark.sql import types as T

from woe_spark.values.parser import Parser
from woe_spark.values.reading import BLANKS

from .expressions import SparkColumn
from .sql_text import text_literal
from .text_parsing import TextParser, is_among

_TYPES = {
    "bigint": T.LongType(),
    "double": T.DoubleType(),
    "date": T.DateType(),
    "timestamp": T.TimestampType(),
    "timestamp_ntz": T.TimestampNTZType(),
    "boolean": T.BooleanType(),
}


@dataclass(frozen=True)
class _Parsed(SparkColumn):
    sql: str = ""

    @property
    def column(self) -> str:
        return self.sql


def parsed_column(stored: SparkColumn, parser: Parser) -> SparkColumn:
    """The twin of `Parser.parsed`."""
    if not stored.is_text:
        return stored
    name = stored.field.name
    trimmed = f"btrim({stored.text}, {text_literal(BLANKS)})"
    if parser.gives_text:
        words = parser.own_null_words
        text = f"IF({is_among(trimmed, words)}, NULL, {stored.text})" if words else stored.text
        return _Parsed(T.StructField(name, T.StringType()), sql=text)
    in_spark = TextParser(**vars(parser))
    value = in_spark.value(trimmed, name, {"", *parser.reading.missing})
    return _Parsed(T.StructField(name, _TYPES[in_spark.spark_type]), sql=value)
