"""A table that was read, as Python values."""

import csv
import io

from woe_spark.engines.local import LocalTable


def rows(table):
    if isinstance(table, LocalTable):
        return [tuple(row.values()) for row in table.to_arrow().to_pylist()]
    from woe_spark.engines.spark.failures import explained

    with explained():
        return [tuple(row) for row in table.frame.collect()]


def types(table):
    return [str(field.type) for field in table.schema]


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()
