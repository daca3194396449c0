"""Maps a model's WOE, or a card's points, back onto a table. Lazy, and with no Python in the plan."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame

from woe_spark.binning.models import AnyModel
from woe_spark.deploy import columns
from woe_spark.deploy.fitted_rules import card_rules, model_rules
from woe_spark.deploy.rules import Lookup, Rules, Value, ValueType
from woe_spark.deploy.rules_sql import RulesSql
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.settings import ScoreSettings, Strategy, TransformSettings

from .expressions import literal
from .failures import failure
from .lookup import SQL_TYPES, Lookups, out_of_stage
from .sql_text import quoted, text_literal
from .table import SparkTable
from .thin_rows import ObservedThinRows


def encode(
    table: SparkTable,
    model: AnyModel,
    stored: Mapping[str, DataFrame],
    settings: TransformSettings,
    observed: ObservedThinRows | None = None,
) -> DataFrame:
    """`stored` has the table of levels for each feature that needs one."""
    rules = model_rules(model, settings)
    table.require_features(rules.features)
    dropped = columns.dropped_columns(list(table.fields), model.features, settings.keys, settings.replace)
    columns.require_free(rules.outputs, table.fields)
    return _observing(table, rules, observed, settings.strategy, stored).drop(*dropped)


def score(
    table: SparkTable,
    card: AnyCard,
    settings: ScoreSettings,
    observed: ObservedThinRows | None = None,
    model_hash: str = "",
) -> DataFrame:
    rules = columns.with_model_hash(card_rules(card, settings), settings, model_hash)
    table.require_features(rules.features)
    dropped = columns.dropped_by_score(list(table.fields), settings)
    columns.require_free(rules.outputs, table.fields, columns.PREFIX_REMEDY)
    return _observing(table, rules, observed, "auto", {}).drop(*dropped)


def _observing(
    table: SparkTable,
    rules: Rules,
    observed: ObservedThinRows | None,
    strategy: Strategy,
    stored: Mapping[str, DataFrame],
) -> DataFrame:
    if observed is None:
        return _with_outputs(table, rules, strategy, stored)
    return observed.observe(_with_outputs(table, observed.added_to(rules), strategy, stored))


def _with_outputs(
    table: SparkTable, rules: Rules, strategy: Strategy, stored: Mapping[str, DataFrame]
) -> DataFrame:
    """The table's own columns, then those that the rules add."""
    lookups = Lookups(table, rules, strategy)
    if rules.only_lookups:
        return lookups.select(_looked_up(lookups, rules, stored))
    bins = [lookups.values(feature, [range(len(feature.bins))])[0] for feature in rules.features]
    writer = _SparkSteps()
    added = writer.outputs(rules, bins)
    first, *later = writer.steps
    frame = lookups.select(first)
    for step in (*later, added):
        frame = frame.selectExpr("*", *(f"{sql} AS {quoted(name)}" for name, sql in step.items()))
    return frame.drop(*(name for step in writer.steps for name in step))


def _looked_up(lookups: Lookups, rules: Rules, stored: Mapping[str, DataFrame]) -> dict[str, str]:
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
        return f"CAST(array({', '.join(map(literal, values))})[{index}] AS {SQL_TYPES[kind]})"

    def look_up(self, lookup: Lookup, cell: str) -> str:
        found = super().look_up(lookup, cell)
        refusal = failure(text_literal(columns.empty_bin_message(lookup.term.name)))
        return f"coalesce({found}, {refusal})" if None in lookup.values else found

    def add(self, parts: Sequence[str]) -> str:
        return out_of_stage(super().add(parts))

    def remainder(self, key: str, modulus: int) -> str:
        return f"CAST({key} % {modulus} AS INT)"

    def largest(self, keys: Sequence[str], count: int) -> list[str]:
        # Spark sorts quickly only upwards, and only what cannot be null.
        numbers = ", ".join([*(f"coalesce({key}, 0)" for key in keys), *["0"] * count])
        (ranked,) = self.step("keys", {"keys": (out_of_stage(f"sort_array(array({numbers}))"), int)})
        return [f"element_at({ranked}, {-1 - rank})" for rank in range(count)]
