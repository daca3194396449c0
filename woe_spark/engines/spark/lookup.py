"""Attaches a value to each row by the bin of a feature, as an expression or through a join."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from woe_spark.deploy.rules import Rules
from woe_spark.scorecard.terms import Binned, empty_bin_message
from woe_spark.settings import Strategy

from .expressions import SparkColumn, literal
from .failures import failure
from .sql_text import literal_frame, quoted, text_literal
from .table import SparkTable

# A CASE tries its bins one by one, and every listed level lengthens the plan.
_MAX_COMPILED_BINS, _MAX_COMPILED_LEVELS = 64, 1_000
# A broadcast table passes through the driver.
_MAX_BROADCAST_LEVELS = 500_000
# Beyond this many CASEs, even the calls to them make a whole stage too long for the JVM to compile.
_MAX_CASES_IN_A_STAGE = 30
SQL_TYPES = {str: "string", float: "double", int: "int"}


def _sql_type(output: Sequence[Any]) -> str:
    return SQL_TYPES[type(next(value for value in output if value is not None))]


def out_of_stage(value: str) -> str:
    """The same value, written so that its select gets no whole-stage code, and so is split into methods."""
    # array_sort is never reached, but it has no generated code.
    return f"IF(nanvl(0D, array_sort(array(0D))[0]) = 0D, {value}, NULL)"


class Lookups:
    """Collects the expressions for one `select`, joining mappings onto the table as needed."""

    def __init__(self, table: SparkTable, rules: Rules, strategy: Strategy) -> None:
        self._strategy = strategy
        self._frame = table.frame
        self._helpers: list[str] = []
        # A card's totals and reasons would share the stage, which leaves no room for its CASEs.
        self._cases, self._cases_in_stage = 0, _MAX_CASES_IN_A_STAGE if rules.only_lookups else 0
        self._columns = {one.name: table.column(one.name) for one in rules.features}
        self._read(rules.features)

    def _read(self, features: Sequence[Binned]) -> None:
        """Trims or converts each value once, into a column beside the raw one."""
        added = []
        for feature in features:
            raw = self._columns[feature.name]
            if converted := raw.converted(feature.bins):
                (value, data_type), (name,) = converted, self._helper_names(1)
                added.append(f"{self._compilable(value)} AS {name}")
                words = raw.level(feature.bins) if raw.is_text else None
                self._columns[feature.name] = SparkColumn(T.StructField(name, data_type), words)
        if added:
            self._frame = self._frame.selectExpr("*", *added)

    def values(self, feature: Binned, outputs: Sequence[Sequence[Any]]) -> list[str]:
        """An expression for each output, which is one value per bin. A None fails the job."""
        column = self._columns[feature.name]
        bins = feature.bins.for_float32 if isinstance(column.field.dataType, T.FloatType) else feature.bins
        results = [self._results(feature, output) for output in outputs]
        large = bins.cuts is None and (
            len(bins) > _MAX_COMPILED_BINS or len(bins.listed) > _MAX_COMPILED_LEVELS
        )
        if self._strategy == "expressions" or (self._strategy == "auto" and not large):
            return [self._compilable(column.case(bins, result)) for result in results]

        if bins.cuts is None and not bins.words and not isinstance(column.field.dataType, T.NullType):
            key, key_type = column.key(bins)
            bin_of_key = {
                value: bins.matched[text] for text, value in column.keys(bins, bins.matched).items()
            }
            unlisted = [f"IF({column.is_missing}, {r[bins.missing]}, {r[bins.other]})" for r in results]
        else:
            key, key_type = column.case(bins, [str(index) for index in range(len(bins))]), "int"
            bin_of_key, unlisted = {index: index for index in range(len(bins))}, ["NULL"] * len(results)
        names = self._helper_names(1 + len(outputs))
        rows = [
            dict(zip(names, (k, *(out[i] for out in outputs)), strict=True)) for k, i in bin_of_key.items()
        ]
        types = [key_type, *map(_sql_type, outputs)]
        schema = ", ".join(f"{name} {sql_type}" for name, sql_type in zip(names, types, strict=True))
        self._join(F.broadcast(literal_frame(self._frame.sparkSession, rows, schema)), key, names[0])
        return [
            f"IF({names[0]} IS NULL, {otherwise}, {self._present(name, feature, output)})"
            for name, otherwise, output in zip(names[1:], unlisted, outputs, strict=True)
        ]

    def stored(self, feature: Binned, levels: DataFrame) -> tuple[str, str]:
        """Expressions for the stored level that a row has and its WOE, both null where it has none."""
        level, woe = self._helper_names(2)
        mapping = levels.selectExpr(f"level AS {level}", f"woe AS {woe}")
        small = feature.bins.stored_levels <= _MAX_BROADCAST_LEVELS
        key = self._columns[feature.name].stored_level
        self._join(F.broadcast(mapping) if small else mapping.hint("merge"), key, level)
        return level, woe

    def select(self, expressions: Mapping[str, str]) -> DataFrame:
        """The table's own columns, then these."""
        added = [f"{expression} AS {quoted(name)}" for name, expression in expressions.items()]
        return self._frame.selectExpr("*", *added).drop(*self._helpers)

    def _compilable(self, case: str) -> str:
        """The same value, written so that Spark's generated methods stay short on any session's settings.

        Whole-stage code puts all the CASEs into one method, which from some 15 on runs five times slower.
        """
        self._cases += 1
        if self._cases > self._cases_in_stage:
            return out_of_stage(case)
        # A repeated expression gets its own method, and is evaluated once.
        return f"greatest({case}, {case})"

    def _join(self, mapping: DataFrame, key: str, mapping_key: str) -> None:
        # Keys are unique and the join is a left one, so no row is multiplied or dropped.
        self._frame = self._frame.join(mapping, F.expr(f"{key} = {mapping_key}"), "left")

    def _helper_names(self, count: int) -> list[str]:
        names = [f"_woe_spark_{len(self._helpers) + i}" for i in range(count)]
        self._helpers += names
        return names

    def _results(self, feature: Binned, output: Sequence[Any]) -> list[str]:
        return [self._refusal(feature) if value is None else literal(value) for value in output]

    def _present(self, column: str, feature: Binned, output: Sequence[Any]) -> str:
        return f"coalesce({column}, {self._refusal(feature)})" if None in output else column

    def _refusal(self, feature: Binned) -> str:
        return failure(text_literal(empty_bin_message(feature.name)))
