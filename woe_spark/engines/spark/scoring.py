"""Adds WOE, points or derived columns to a DataFrame. Lazy, and with no Python in the plan."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from woe_spark.binning.bins import Binned, Bins
from woe_spark.binning.derived import InputBins, derivations, expression_inputs
from woe_spark.deploy.columns import Scoring
from woe_spark.deploy.dialects import SqlSyntax
from woe_spark.deploy.expression_sql import ExpressionSql
from woe_spark.deploy.rules import Lookup, Rules, Value, ValueType
from woe_spark.deploy.rules_sql import RulesSql
from woe_spark.scorecard.terms import empty_bin_message
from woe_spark.settings import Strategy
from woe_spark.values.expressions import Derivation, Derive, Input
from woe_spark.values.reading import BLANKS

from .expressions import SPARK_VALUE_TYPES, SparkColumn, literal
from .failures import failure
from .session import spark_path
from .sql_text import literal_frame, quoted, text_literal

# A CASE tries its bins one by one, and every listed level lengthens the plan.
_MAX_COMPILED_BINS = 64
_MAX_COMPILED_LEVELS = 1_000
# A broadcast table passes through the driver.
_MAX_BROADCAST_LEVELS = 500_000
# Beyond this many CASEs, even the calls to them make a whole stage too long for the JVM to compile.
_MAX_CASES_IN_A_STAGE = 30
_MAX_MARKED_CASES = 100
_MARK_EVERY = 7
_MAX_REPEATED_KEYS = 100
_SQL_TYPES = {str: "string", float: "double", int: "int"}
_TIMES = (T.DateType, T.TimestampType, T.TimestampNTZType)
_READABLE: dict[str, Any] = {
    "number": T.NumericType,
    "text": T.StringType,
    "boolean": T.BooleanType,
    "date": _TIMES,
    "timestamp": _TIMES,
}
_EPOCH = "TIMESTAMP_NTZ'1970-01-01 00:00:00'"


def with_outputs(frame: DataFrame, columns: Mapping[str, SparkColumn], scoring: Scoring) -> DataFrame:
    """Returns the frame's own columns, then those that the rules add. `columns` has the raw inputs' SQL."""
    rules = scoring.rules
    lookups = _Lookups(frame, columns, rules, scoring.strategy)
    if rules.only_lookups:
        return lookups.select(_looked_up(lookups, rules, level_frames(frame.sparkSession, scoring.levels)))
    bins = [lookups.values(feature, [range(len(feature.bins))])[0] for feature in rules.features]
    writer = _SparkSteps()
    added = writer.outputs(rules, bins)
    first, *later = writer.steps
    frame = lookups.select(first)
    for step in (*later, added):
        frame = frame.selectExpr("*", *(f"{sql} AS {quoted(name)}" for name, sql in step.items()))
    return frame.drop(*(name for step in writer.steps for name in step))


def level_frames(spark: SparkSession, levels: Mapping[str, Any]) -> dict[str, DataFrame]:
    """Each feature's stored levels as a DataFrame, wherever they are."""

    def as_frame(source: Any) -> DataFrame:
        if isinstance(source, str):
            return spark.read.parquet(spark_path(source))
        return spark.createDataFrame(source.to_pandas()) if isinstance(source, pa.Table) else source

    return {name: as_frame(source) for name, source in levels.items()}


def _looked_up(lookups: "_Lookups", rules: Rules, stored: Mapping[str, DataFrame]) -> dict[str, str]:
    """All the outputs of one feature come from one join, where a join is used."""
    by_feature: dict[int, dict[str, Lookup]] = {}
    for name, output in rules.outputs.items():
        assert isinstance(output, Lookup)
        by_feature.setdefault(output.term.axes[0].feature, {})[name] = output
    added: dict[str, str] = {}
    for position, own in by_feature.items():
        feature = rules.features[position]
        found = lookups.values(feature, [lookup.values for lookup in own.values()])
        if feature.bins.stored_levels:
            level, woe = lookups.stored(feature, stored[feature.name])
            firsts = (woe if lookup.stored == "woe" else level for lookup in own.values())
            found = [f"coalesce({first}, {second})" for first, second in zip(firsts, found, strict=True)]
        added |= dict(zip(own, found, strict=True))
    return {name: added[name] for name in rules.outputs}


class _SparkSteps(RulesSql):
    """Each step is one `select`."""

    def __init__(self) -> None:
        self.steps: list[dict[str, str]] = []

    def literal(self, value: Value) -> str:
        return literal(value)

    def step(self, name: str, columns: Mapping[str, tuple[str, ValueType]]) -> list[str]:
        self.steps.append({f"_woe_spark_{column}": sql for column, (sql, _) in columns.items()})
        return list(self.steps[-1])

    def pick(self, index: str, values: Sequence[Value], kind: ValueType) -> str:
        return f"CAST(array({', '.join(map(literal, values))})[{index}] AS {_SQL_TYPES[kind]})"

    def look_up(self, lookup: Lookup, cell: str) -> str:
        found = super().look_up(lookup, cell)
        return f"coalesce({found}, {_refusal(lookup.term.name)})" if None in lookup.values else found

    def add(self, parts: Sequence[str]) -> str:
        return _out_of_stage(super().add(parts))

    def remainder(self, key: str, modulus: int) -> str:
        return f"CAST({key} % {modulus} AS INT)"

    def largest(self, keys: Sequence[str], count: int) -> list[str]:
        # Spark sorts quickly only upwards, and only what cannot be null.
        numbers = ", ".join([*(f"coalesce({key}, 0)" for key in keys), *["0"] * count])
        ranked = f"sort_array(array({numbers}))"
        # A step copies the whole row. Without one Spark still sorts once, but the plan repeats the keys.
        if len(keys) > _MAX_REPEATED_KEYS:
            (ranked,) = self.step("keys", {"keys": (_out_of_stage(ranked), int)})
        return [f"element_at({ranked}, {_out_of_stage(str(-1 - rank))})" for rank in range(count)]


def _refusal(term: str) -> str:
    return failure(text_literal(empty_bin_message(term)))


def _out_of_stage(value: str) -> str:
    """The same value, written so that its select gets no whole-stage code, and so is split into methods."""
    # array_sort is never reached, but it has no generated code.
    return f"IF(nanvl(0D, array_sort(array(0D))[0]) = 0D, {value}, NULL)"


class _Lookups:
    """Collects the expressions for one `select`, joining mappings onto the table as needed."""

    def __init__(
        self, frame: DataFrame, columns: Mapping[str, SparkColumn], rules: Rules, strategy: Strategy
    ) -> None:
        self._strategy = strategy
        self._frame = frame
        self._helpers: list[str] = []
        # A card's totals and reasons would share the stage, which leaves no room for its CASEs.
        self._cases = 0
        self._cases_in_stage = _MAX_CASES_IN_A_STAGE if rules.only_lookups else 0
        self._columns = dict(columns)
        if derived := derivations(rules.features):
            self._frame, added = _with_derived_columns(frame, columns.__getitem__, derived)
            self._helpers += [column.field.name for column in added.values()]
            self._columns |= added
        # Out of a stage, a column of trimmed text would be one more to copy.
        is_out_of_stage = len(rules.features) > self._cases_in_stage
        self._untrimmed = {one.name for one in rules.features if is_out_of_stage and self._is_short_text(one)}
        # A feature may come twice, with other bins.
        self._untrimmed -= {one.name for one in rules.features if not self._is_short_text(one)}
        self._read([feature for feature in rules.features if feature.name not in self._untrimmed])

    def _is_compiled(self, bins: Bins) -> bool:
        is_large = len(bins) > _MAX_COMPILED_BINS or len(bins.listed) > _MAX_COMPILED_LEVELS
        is_small = bins.cuts is not None or not is_large
        return self._strategy == "expressions" or (self._strategy == "auto" and is_small)

    def _is_short_text(self, feature: Binned) -> bool:
        """Whether a CASE looks for trimmed levels in a column of text, as it is stored."""
        bins = feature.bins
        column = self._columns[feature.name]
        is_text = bins.type == "text" and column.text == quoted(column.field.name)
        are_trimmed = all(level == level.strip(BLANKS) for level in bins.matched)
        return is_text and are_trimmed and self._is_compiled(bins) and not (bins.stored_levels or bins.words)

    def _read(self, features: Sequence[Binned]) -> None:
        """Trims or converts each value once, into a column beside the raw one."""
        added = []
        for feature in features:
            raw = self._columns[feature.name]
            if converted := raw.converted(feature.bins):
                value, data_type = converted
                (name,) = self._helper_names(1)
                added.append(f"{self._compilable(value)} AS {name}")
                words = raw.level(feature.bins) if raw.is_text else None
                self._columns[feature.name] = SparkColumn(T.StructField(name, data_type), words)
        if added:
            self._frame = self._frame.selectExpr("*", *added)

    def values(self, feature: Binned, outputs: Sequence[Sequence[Any]]) -> list[str]:
        """An expression for each output, which is one value per bin. A None fails the job."""
        column = self._columns[feature.name]
        bins = feature.bins.for_float32 if isinstance(column.field.dataType, T.FloatType) else feature.bins
        refusal = _refusal(feature.name)
        results = [[refusal if value is None else literal(value) for value in output] for output in outputs]
        if feature.name in self._untrimmed:
            return [_out_of_stage(column.untrimmed_case(bins, result)) for result in results]
        if self._is_compiled(bins):
            return [self._compilable(column.case(bins, result)) for result in results]

        if bins.cuts is None and not bins.words and not isinstance(column.field.dataType, T.NullType):
            key, key_type = column.key(bins)
            bin_of_key = {
                value: bins.matched[text] for text, value in column.keys(bins, bins.matched).items()
            }
            unlisted = [f"IF({column.is_missing}, {r[bins.missing]}, {r[bins.other]})" for r in results]
        else:
            key = column.case(bins, [str(index) for index in range(len(bins))])
            key_type = "int"
            bin_of_key = {index: index for index in range(len(bins))}
            unlisted = ["NULL"] * len(results)
        names = self._helper_names(1 + len(outputs))
        rows = []
        for value, index in bin_of_key.items():
            row = [value, *(output[index] for output in outputs)]
            rows.append(dict(zip(names, row, strict=True)))
        known = (next(value for value in output if value is not None) for output in outputs)
        types = [key_type, *(_SQL_TYPES[type(value)] for value in known)]
        schema = ", ".join(f"{name} {sql_type}" for name, sql_type in zip(names, types, strict=True))
        self._join(F.broadcast(literal_frame(self._frame.sparkSession, rows, schema)), key, names[0])
        found = []
        for name, otherwise, output in zip(names[1:], unlisted, outputs, strict=True):
            joined = f"coalesce({name}, {refusal})" if None in output else name
            found.append(f"IF({names[0]} IS NULL, {otherwise}, {joined})")
        return found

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
        # Planning costs by the node. A few marks keep any sizeable choice of so many columns out of a stage.
        if self._cases > _MAX_MARKED_CASES and self._cases % _MARK_EVERY:
            return case
        if self._cases > self._cases_in_stage:
            return _out_of_stage(case)
        # A repeated expression gets its own method, and is evaluated once.
        return f"greatest({case}, {case})"

    def _join(self, mapping: DataFrame, key: str, mapping_key: str) -> None:
        # Keys are unique and the join is a left one, so no row is multiplied or dropped.
        self._frame = self._frame.join(mapping, F.expr(f"{key} = {mapping_key}"), "left")

    def _helper_names(self, count: int) -> list[str]:
        names = [f"_woe_spark_{len(self._helpers) + i}" for i in range(count)]
        self._helpers += names
        return names


class _SparkSql(ExpressionSql):
    """Spark's dialect, written to mean the same under any session's settings."""

    def template(self, function: str) -> str:
        return "CAST({0} AS TIMESTAMP_NTZ)" if function == "timestamp" else super().template(function)

    def constant(self, value: Any) -> str:
        return literal(value) if isinstance(value, str | float) else super().constant(value)


def _with_derived_columns(
    frame: DataFrame, column: Callable[[str], SparkColumn], derived: Mapping[str, Derivation]
) -> tuple[DataFrame, dict[str, SparkColumn]]:
    """Adds each derived column under a working name. Returns the frame, and those columns by their own names.

    `column` gives the frame's own columns, and a definition must come after those that it uses.
    """
    raw = expression_inputs(derived.values())
    values = {one: f"_woe_spark_input_{number}" for number, one in enumerate(raw)}
    parsed = []
    read = []
    working = []
    for one, name in values.items():
        stored = column(one.name)
        sql, kind = stored.converted(InputBins.of(one).bins) or (stored.column, stored.field.dataType)
        typed = SparkColumn(T.StructField(f"{name}_typed", kind))
        parsed.append(f"{sql} AS {typed.column}")
        read.append(f"{_input_value(typed, one)} AS {name}")
        working += [name, typed.field.name]
    # Text is parsed in a step of its own, so that this is done once.
    frame = frame.selectExpr("*", *parsed).selectExpr("*", *read)
    added: dict[str, SparkColumn] = {}
    # Each select is analysed with all before it, so there is a new one only where a definition needs it.
    waiting: dict[str, str] = {}
    for number, (name, derivation) in enumerate(derived.items()):
        if any(one.name in waiting for one in derivation.inputs):
            frame = frame.selectExpr("*", *waiting.values())
            waiting = {}
        values |= {one: added[one.name].column for one in derivation.inputs if one.reading.derivation}
        sql = _SparkSql(SqlSyntax("spark"), name, values).value(derivation.expression)
        kind = SPARK_VALUE_TYPES[derivation.expression.feature_type]
        added[name] = SparkColumn(T.StructField(f"_woe_spark_derived_{number}", kind))
        waiting[name] = f"CAST({sql} AS {kind.simpleString()}) AS {added[name].column}"
    return frame.selectExpr("*", *waiting.values()).drop(*working), added


def with_named_columns(
    frame: DataFrame, column: Callable[[str], SparkColumn], steps: Sequence[Derive], kept: Sequence[str]
) -> DataFrame:
    """Returns the `kept` columns, followed by the derived ones under their own names."""
    derived = {name: one for step in steps for name, one in step.derivation.needed_for(step.name).items()}
    frame, added = _with_derived_columns(frame, column, derived)
    named = [f"{added[step.name].column} AS {quoted(step.name)}" for step in steps]
    return frame.selectExpr(*map(quoted, kept), *named)


def _input_value(column: SparkColumn, wanted: Input) -> str:
    """Returns SQL for the twin of `Input.values`."""
    binned = InputBins.of(wanted)
    kind = SPARK_VALUE_TYPES[wanted.feature_type].simpleString()
    null = f"CAST(NULL AS {kind})"
    stored = column.field.dataType
    if not isinstance(stored, _READABLE[wanted.feature_type]):
        # Only a column without any value can be of another type.
        return null
    if isinstance(stored, T.FloatType):
        value = _shortest_decimal(column.column)
    elif isinstance(stored, T.TimestampType):
        value = f"({_EPOCH} + INTERVAL '0.000001' SECOND * unix_micros({column.column}))"
    else:
        value = f"CAST({column.column} AS {kind})"
    return value if kind == "boolean" else column.case(binned.bins, binned.results(value, null))


def _shortest_decimal(value: str) -> str:
    """Before version 19, Java prints a large float32 with more digits than it needs."""
    rounded = [
        f"CAST(format_string('%.{digits}e', CAST({value} AS DOUBLE)) AS DOUBLE)" for digits in (5, 6, 7)
    ]
    whens = " ".join(f"WHEN CAST({one} AS FLOAT) = {value} THEN {one}" for one in rounded)
    printed = f"CAST(CAST({value} AS STRING) AS DOUBLE)"
    return f"CASE WHEN abs({value}) NOT BETWEEN 1e7 AND 1e39 THEN {printed} {whens} ELSE {printed} END"
