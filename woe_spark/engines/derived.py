"""Adds derived columns to a table on either engine: for its scans only, or for good.

Scoring needs neither, since a derived feature's bins hold its definition.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from woe_spark.deploy.columns import Scoring
from woe_spark.errors import SettingsError
from woe_spark.scans.batch import Batch
from woe_spark.scans.samples import Folds, Split
from woe_spark.values.columns import Parser
from woe_spark.values.expressions import Derivation, Derive
from woe_spark.values.reading import NULL_WORDS
from woe_spark.values.text_types import ColumnUses

from .columns import with_derived_stored
from .table import Source, SteppedTable

_log = logging.getLogger(__name__)


def with_inputs(uses: ColumnUses, definitions: Mapping[str, str]) -> ColumnUses:
    """Returns what the reader is asked for: in place of each derived column, the columns behind it."""
    stored = _stored(uses)
    derived = {*stored, *definitions}
    if not derived:
        return uses
    inputs = {one.name: one for derivation in stored.values() for one in derivation.raw_inputs}
    typed = {name: one.feature_type for name, one in inputs.items()} | dict(uses.typed)
    readings = {name: one.reading for name, one in inputs.items() if one.reading.settles_text_files}
    named = _needed(uses, definitions)

    def special_words(name: str) -> Collection[str]:
        if name not in inputs or name in uses.typed:
            return uses.special_words(name)
        # A text such as 'NA' that an expression looks for must not be read as a gap.
        texts = {value for one in stored.values() for value in one.constants if value in NULL_WORDS}
        return texts - set(inputs[name].reading.missing) if typed[name] == "text" else inputs[name].words

    return replace(
        uses,
        typed={name: kind for name, kind in typed.items() if name not in derived},
        readings={name: one for name, one in (readings | dict(uses.readings)).items() if name not in derived},
        special_words=special_words,
        learns_from=lambda name: name not in derived and (uses.learns_from(name) or name.lower() in named),
        features=lambda columns: [name for name in uses.features(columns) if name not in derived],
    )


def with_derived(table: Source, definitions: Mapping[str, str], uses: ColumnUses) -> Source:
    """Returns the table with the derived columns of a model and of the settings, which only scans see.

    One settings file serves every command, so a table may lack the inputs of a column that the job does
    not use.
    """
    stored = _stored(uses)
    if not stored and not definitions:
        return table
    needed = _needed(uses, definitions)
    from_model = [Derive(*pair) for pair in stored.items()]
    steps: list[Derive] = []
    for name, sql in definitions.items():
        if name in stored:
            if stored[name].sql != sql:
                _log.warning("derive.%s is not used: the model defines it as %s.", name, stored[name].sql)
            continue
        try:
            so_far = DerivedSource(table, (*steps, *from_model))
            steps.append(Derive(name, _defined(name, definitions, so_far, uses)))
        except SettingsError:
            if name.lower() in needed:
                raise
            continue
        if name in table.names and name.lower() in needed:
            _log.warning("The table's own column %r is not used, as derive.%s defines it.", name, name)
    # A model that was fitted on a built table takes a derived column as one of the table's own.
    expected = {*uses.typed, *(one.name for own in stored.values() for one in own.raw_inputs)}
    return DerivedSource(table, (*steps, *from_model), frozenset(expected & {step.name for step in steps}))


def materialised(table: Source, definitions: Mapping[str, str]) -> Source:
    """Returns the table with every defined column added for good. On Spark that is lazy."""
    return with_derived(table, definitions, ColumnUses(learns_from=lambda _: True)).storing(definitions)


def _stored(uses: ColumnUses) -> dict[str, Derivation]:
    return {name: one.derivation for name, one in uses.readings.items() if one.derivation}


def _needed(uses: ColumnUses, definitions: Mapping[str, str]) -> set[str]:
    """Returns, in lower case, the defined columns that the job uses and all that those name."""
    if not definitions:
        return set()
    from woe_spark.values.sql import names_in

    stored = _stored(uses)
    inputs = {one.name for derivation in stored.values() for one in derivation.raw_inputs}
    used = {*uses.typed, *uses.labels, *inputs, *uses.features(list(definitions))}
    needed: set[str] = set()
    for name, sql in reversed(list(definitions.items())):
        if name not in stored and (name in used or uses.learns_from(name) or name.lower() in needed):
            needed |= {one.lower() for one in (name, *names_in(sql, f"derive.{name}"))}
    return needed


def _defined(name: str, definitions: Mapping[str, str], table: Source, uses: ColumnUses) -> Derivation:
    from woe_spark.values.derive import derivation
    from woe_spark.values.sql import names_in

    setting = f"derive.{name}"
    order = list(definitions)
    not_yet = {later.lower() for later in order[order.index(name) :]}
    for used in names_in(definitions[name], setting):
        if used.lower() == name.lower():
            raise SettingsError(f"{setting} uses its own name. Give the new column another.")
        if used.lower() in not_yet:
            raise SettingsError(f"{setting} uses {used!r}, which is defined later. Swap them.")
    found = derivation(definitions[name], setting, table, uses.special_words)
    if not found.inputs:
        raise SettingsError(f"{setting} names no column. Put a name in `backticks`, not in quotes.")
    return found


@dataclass(frozen=True)
class DerivedSource(SteppedTable, Source):
    """A source whose scans also find derived columns. The rows that it hands back are as they came."""

    base: Source
    steps: tuple[Derive, ...]
    # The columns that a model expects the table itself to have, so that scoring has to add them first.
    expected: frozenset[str] = frozenset()

    @property
    def frame(self) -> Any:
        return self.base.frame

    @property
    def parsers(self) -> Mapping[str, Parser]:  # type: ignore[override]
        return self.base.parsers

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.base.names, *self.derivations]))

    @property
    def unparsed(self) -> list[str]:
        return [name for name in self.base.unparsed if name not in self.derivations]

    def storing(self, columns: Collection[str]) -> Source:
        steps = [step for step in self.steps if step.name in (*columns, *self.expected)]
        return with_derived_stored(self.base, steps) if steps else self.base

    def with_parsers(self, parsers: Mapping[str, Parser]) -> "DerivedSource":
        return replace(self, base=self.base.with_parsers(parsers))

    def head(self, columns: Sequence[str], rows: int) -> Batch:
        return self.storing(columns).head(columns, rows)

    def scored(self, scoring: Scoring) -> Any:
        return self.underived.scored(scoring)

    def samples(self, rule: Split | Folds) -> list["DerivedSource"]:
        return [replace(self, base=part) for part in self.storing(rule.columns).samples(rule)]

    def concatenate(self, frames: Sequence[Any]) -> Any:
        return self.base.concatenate(frames)
