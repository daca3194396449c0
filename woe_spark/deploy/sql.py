"""The rules as one SELECT that adds the columns of `transform` or `score` to a table."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from woe_spark.binning.bins import Bins
from woe_spark.binning.derived import derivations, expression_inputs, raw_inputs
from woe_spark.errors import SettingsError

from . import inputs
from .columns import require_free
from .dialects import NAME_BREAK, SqlSyntax, dialect_key, one_of
from .expression_sql import ExpressionSql, input_sql
from .rules import Lookup, Rules, Value, ValueType
from .rules_sql import MAX_OPERANDS, RulesSql, in_blocks, working_names

# Columns are qualified with this, because SQLite takes an unknown quoted name for a text.
_TABLE = "t"
_WORKING = "woe_spark_"


def to_sql(rules: Rules, model_hash: str, dialect: str, table: str, keys: Sequence[str] | None = None) -> str:
    """The query. `keys` are the table's columns to keep, by default all."""
    syntax = SqlSyntax(dialect_key(dialect))
    _require_expressible(rules, syntax)
    inputs.refuse((name for name in (table, *(keys or ())) if "\0" in name), "holds a NUL, which SQL cannot.")
    require_free(rules.outputs, keys or (), "Leave it out of the keys.")
    query = _Query(syntax, _table_name(table, syntax), rules.ranking.type)
    derived = _derived_columns(rules, syntax, query)
    values = [
        syntax.reading(derived.get(one.name) or f"{_TABLE}.{syntax.name(one.name)}", one.bins)
        for one in rules.features
    ]
    # JSON would not carry every value unchanged, so there each test reads the column again.
    if syntax.dialect.steps != "json":
        named = zip(working_names("value", rules.features), values, strict=True)
        values = query.step("inputs", {name: (sql, str) for name, sql in named})

    def case(position: int, results: Sequence[Value]) -> str:
        return syntax.case(values[position], rules.features[position], list(map(syntax.literal, results)))

    if rules.only_lookups and len(rules.outputs) == len(rules.features):
        added = {
            name: case(one.term.axes[0].feature, one.values)
            for name, one in rules.outputs.items()
            if isinstance(one, Lookup)
        }
    else:
        added = query.outputs(rules, [case(i, range(len(one.bins))) for i, one in enumerate(rules.features)])
    sql = "".join(f"-- {line}\n" for line in _heading(rules, model_hash, syntax)) + query.select(added, keys)
    sql = sql.replace(NAME_BREAK, "\n")
    # Spark substitutes ${...} even inside quotes, once. An unset variable is empty, which shields ours.
    return sql.replace("${", "$${woe_spark.unset}{") if syntax.key == "spark" else sql


def _derived_columns(rules: Rules, syntax: SqlSyntax, query: "_Query") -> dict[str, str]:
    """Adds the steps that compute the derived columns, and returns how later steps refer to those."""
    derived = derivations(rules.features)
    if not derived:
        return {}

    def named(step: str, values: Sequence[str]) -> list[str]:
        if syntax.dialect.steps == "json":
            return [f"({sql})" for sql in values]
        return query.step(step, {f"{step}_{number}": (sql, str) for number, sql in enumerate(values, 1)})

    raw = expression_inputs(derived.values())
    read = [input_sql(syntax, f"{_TABLE}.{syntax.name(one.name)}", one) for one in raw]
    values = dict(zip(raw, named("raw", read), strict=True))
    columns: dict[str, str] = {}
    for number, (name, derivation) in enumerate(derived.items(), 1):
        values |= {one: columns[one.name] for one in derivation.inputs if one.reading.derivation}
        sql = ExpressionSql(syntax, name, values).value(derivation.expression)
        [columns[name]] = named(f"derived{number}", [sql])
    return columns


class _Query(RulesSql):
    """Gathers the working steps, in whichever way the dialect can name a value without returning it."""

    def __init__(self, syntax: SqlSyntax, table: str, key_type: ValueType) -> None:
        self._syntax = syntax
        self._dialect = syntax.dialect
        self._key_type = key_type
        self._table = self._dialect.table_alias.format(table, _TABLE)
        self._source = self._table
        self._nested: list[str] = []
        self._working: list[str] = []

    def literal(self, value: Value) -> str:
        return self._syntax.literal(value)

    def logistic(self, log_odds: str) -> str:
        return f"1 / (1 + EXP(-(\n{_indented(log_odds)}\n)))"

    def pick(self, index: str, values: Sequence[Value], kind: ValueType) -> str:
        literals = [self.literal(value if value is None else kind(value)) for value in values]
        if kind is str and None in values and any(value is not None for value in values):
            positions = defaultdict(list)
            for position, value in enumerate(values):
                if value is not None:
                    positions[literals[position]].append(str(position))
            whens = "".join(f"\n  WHEN {one_of(index, own)} THEN {text}" for text, own in positions.items())
            return f"CASE{whens}\nEND"
        *others, last = literals
        branches = [f"WHEN {position} THEN {literal}" for position, literal in enumerate(others)]
        return inputs.wrapped([f"CASE {index}", *branches, f"ELSE {last} END"], " ", "  ") if others else last

    def greatest(self, values: Sequence[str]) -> str:
        return values[0] if len(values) == 1 else self._dialect.greatest.format(f"\n{_listed(values)}\n")

    def largest(self, keys: Sequence[str], count: int) -> list[str]:
        keys = self.step("reason_keys", {f"key_{i + 1}": (sql, self._key_type) for i, sql in enumerate(keys)})
        found: list[str] = []
        for rank in range(1, count + 1):
            left = [f"CASE WHEN {key} < {found[-1]} THEN {key} ELSE 0 END" for key in keys] if found else keys
            largest = in_blocks([*left, "0"], self.greatest)
            found += self.step(f"rank_{rank}", {f"largest_{rank}": (largest, self._key_type)})
        return found

    def step(self, name: str, columns: Mapping[str, tuple[str, ValueType]]) -> list[str]:
        if self._dialect.steps == "json":
            items = list(columns.items())
            starts = range(0, len(items), MAX_OPERANDS)
            blocks = {f"{name}{start or ''}": dict(items[start : start + MAX_OPERANDS]) for start in starts}
            return [column for block in blocks.items() for column in self._json_step(*block)]
        if self._dialect.steps == "lateral":
            selected = _listed([f"{sql} AS {column}" for column, (sql, _) in columns.items()], 2)
            self._source += "\n" + self._dialect.lateral.format(selected, name)
            return [f"{name}.{column}" for column in columns]
        self._nest(name, [f"{sql} AS {_WORKING}{column}" for column, (sql, _) in columns.items()])
        self._working += (_WORKING + column for column in columns)
        return self._working[-len(columns) :]

    def select(self, added: Mapping[str, str], keys: Sequence[str] | None) -> str:
        selected = [f"{sql} AS {self._syntax.name(name)}" for name, sql in added.items()]
        if keys is not None:
            selected = [*(f"{_TABLE}.{self._syntax.name(key)}" for key in keys), *selected]
        elif self._working:
            # In a query of its own, since Redshift takes nothing after the exclusion.
            self._nest("outputs", selected)
            selected = [self._dialect.star_except.format(inputs.wrapped(self._working, ", ", "  "))]
        else:
            selected = [f"{_TABLE}.*", *selected]
        nested = f"WITH {', '.join(self._nested)}\n" if self._nested else ""
        query = f"{nested}SELECT\n{_listed(selected)}\nFROM {self._source}"
        return query + self._unless_taken(list(added)) if keys is None else query

    def _unless_taken(self, added: Sequence[str]) -> str:
        """Engines would return two columns of one name, or rename ours. This reads no rows."""
        names = list(map(self._syntax.name, added))
        zeros = inputs.wrapped([f"0 AS {name}" for name in names], ", ")
        dual = " FROM dual" if self._syntax.key == "oracle" else ""
        tables = [self._table, self._dialect.table_alias.format(f"(SELECT {zeros}{dual})", "added")]
        # Of just two tables, ClickHouse would take the first one's column.
        if self._syntax.key == "clickhouse":
            tables.append("(SELECT 0) AS third")
        joined = "\n  CROSS JOIN ".join(tables)
        return (
            "\n-- A name is ambiguous here if the table has it already. Rename it, or set score.prefix."
            f"\nWHERE NOT EXISTS (\n  SELECT {inputs.wrapped(names, ', ')}\n  FROM {joined}\n  WHERE 1 = 0\n)"
        )

    def _nest(self, name: str, columns: Sequence[str]) -> None:
        selected = _listed([f"{_TABLE}.*", *columns], 2)
        self._nested.append(f"{_WORKING}{name} AS (\n  SELECT\n{selected}\n  FROM {self._source}\n)")
        self._source = f"{_WORKING}{name} AS {_TABLE}"

    def _json_step(self, name: str, columns: Mapping[str, tuple[str, ValueType]]) -> list[str]:
        if self._syntax.key == "sqlite":
            # JSON_ARRAY alone would keep only 15 digits.
            items = [f"JSON(QUOTE({sql}))" if kind is float else sql for sql, kind in columns.values()]
            self._source += f"\nCROSS JOIN JSON_EACH(JSON_ARRAY(JSON_ARRAY(\n{_listed(items)}\n))) AS {name}"
            return [f"JSON_EXTRACT({name}.value, '$[{i}]')" for i in range(len(columns))]
        paths = [
            f"{column} {'DOUBLE' if kind is float else 'INT'} PATH '$[{i}]'"
            for i, (column, (_, kind)) in enumerate(columns.items())
        ]
        array = f"JSON_ARRAY(\n{_listed([sql for sql, _ in columns.values()])}\n)"
        self._source += f"\nCROSS JOIN JSON_TABLE({array}, '$' COLUMNS (\n{_listed(paths)}\n)) AS {name}"
        return [f"{name}.{column}" for column in columns]


def _indented(sql: str, depth: int = 1) -> str:
    # Not by `splitlines`, which would also break at separators inside a level.
    return "\n".join("  " * depth + line for line in sql.split("\n"))


def _listed(items: Sequence[str], depth: int = 1) -> str:
    return _indented(",\n".join(items), depth)


def _table_name(table: str, syntax: SqlSyntax) -> str:
    parts = table.split(".")
    if not all(parts) or len(parts) > 3:
        raise SettingsError(
            f"The table {table!r} is not of the form name, schema.name or catalog.schema.name."
        )
    return ".".join(map(syntax.name, parts))


def _heading(rules: Rules, model_hash: str, syntax: SqlSyntax) -> list[str]:
    dialect = syntax.dialect
    notes = [*dialect.notes]
    if not dialect.tested:
        notes.append(f"Untested on {dialect.title}: run it on the exported cases, and verify the result.")
    if any(feature.bins.type == "timestamp" for feature in raw_inputs(rules.features)):
        notes.append("Timestamps with a zone are binned in UTC, so run this in a UTC session.")

    def needs(bins: Bins) -> str:
        if syntax.takes_amounts(bins):
            return f"number, or text like 83.7% or {'$1,200' if bins.reading.decimal else '$1200'}"
        any_width = dialect.float32 or bins.reading.float32 is not False or syntax.key == "sqlite"
        types = {kind: kind for kind in ("text", "boolean", "date", "timestamp")}
        if syntax.key == "sqlite":
            types |= {"date": "text like 2024-01-31", "timestamp": "text like 2024-01-31 12:00:00"}
        return inputs.input_type(
            bins, types | {"number": "number" if any_width else "number, not a 4-byte float"}
        )

    return inputs.heading(rules, model_hash, needs, notes)


def _require_expressible(rules: Rules, syntax: SqlSyntax) -> None:
    dialect = syntax.dialect
    inputs.require_listed_levels(rules, "SQL")
    inputs.require_no_failing_bin(rules, "a SELECT")
    inputs.refuse((text for text in inputs.texts_in(rules) if "\0" in text), "holds a NUL, which SQL cannot.")
    names = [*(column.name for column in raw_inputs(rules.features)), *rules.outputs]
    if syntax.key == "oracle":
        inputs.require_empty_is_missing(rules.features, "Oracle")
        inputs.refuse(
            (name for name in names if '"' in name), "has a quote, which Oracle refuses. Rename it."
        )
    if dialect.name_limit:

        def cut(name: str) -> str:
            if dialect.limit_in_bytes:
                return name.encode()[: dialect.name_limit].decode(errors="ignore")
            return name[: dialect.name_limit]

        uses = Counter(map(cut, names))
        inputs.refuse(
            (name for name in names if cut(name) != name and (name in rules.outputs or uses[cut(name)] > 1)),
            f"is longer than the {dialect.name_limit} {'bytes' if dialect.limit_in_bytes else 'characters'} "
            f"that a name can have in {dialect.title}. Shorten the feature's name, or score.prefix.",
        )
