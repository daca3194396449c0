"""Adds columns to a pandas, Polars or Arrow table, or divides its rows."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.models import AnyModel
from woe_spark.deploy import columns
from woe_spark.deploy.fitted_rules import card_rules, model_rules
from woe_spark.deploy.rules import Rules
from woe_spark.deploy.unusual_rows import ThinRows
from woe_spark.errors import DataError, SettingsError
from woe_spark.scans.batch import Batch
from woe_spark.scans.samples import SAMPLE, Folds, Split
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.settings import ScoreSettings, TransformSettings

from .apply import FindLevels, apply_rules
from .table import MemoryTable

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MemorySource:
    table: MemoryTable
    # From a URI of stored levels and some texts to the `level` and `woe` of those that are there.
    read_levels: Callable[[str, pa.Array], pa.Table]

    @property
    def frame(self) -> Any:
        return self.table.frame

    def encode(self, model: AnyModel, levels: Mapping[str, Any], settings: TransformSettings) -> Any:
        def find_levels(name: str, texts: pa.Array) -> pa.Table:
            if isinstance(levels[name], str):
                return self.read_levels(levels[name], texts)
            if isinstance(levels[name], pa.Table):
                return levels[name].filter(pc.field("level").isin(texts.drop_null()))
            raise SettingsError(f"The levels of {name!r} are in Spark. Save and load the model first.")

        rules = model_rules(model, settings)
        dropped = columns.dropped_columns(self.table.names, model.features, settings.keys, settings.replace)
        added = self._applied(model, rules, find_levels)
        columns.require_free(added, self.table.names)
        return self.table.library.changed(self.frame, dropped, added)

    def score(self, card: AnyCard, settings: ScoreSettings, model_hash: str = "") -> Any:
        rules = columns.with_model_hash(card_rules(card, settings), settings, model_hash)
        dropped = columns.dropped_by_score(self.table.names, settings)
        added = self._applied(card.model, rules)
        columns.require_free(added, self.table.names, columns.PREFIX_REMEDY)
        return self.table.library.changed(self.frame, dropped, added)

    def samples(self, rule: Split | Folds) -> list["MemorySource"]:
        rows = Batch(len(self.frame), lambda name: self._column(name).combine_chunks(), self._stored)
        numbers = rule(rows)[SAMPLE].indices.to_numpy()
        parts = (self.table.library.only(self.frame, numbers == k) for k in range(len(rule.samples)))
        return [MemorySource(MemoryTable(part, self.table.parsers), self.read_levels) for part in parts]

    def concatenate(self, frames: Sequence[Any]) -> Any:
        return self.table.library.concatenate(frames)

    def _applied(
        self, model: AnyModel, rules: Rules, find_levels: FindLevels | None = None
    ) -> dict[str, pa.Array]:
        thin = ThinRows(model)
        added = apply_rules(thin.added_to(rules), self._inputs(rules), find_levels)
        sums = {name: pc.sum(added.pop(name)).as_py() for name in thin.columns}
        for warning in thin.warnings(thin.by_feature(sums), len(self.frame)):
            _log.warning("%s", warning)
        return added

    def _inputs(self, rules: Rules) -> dict[str, pa.ChunkedArray]:
        """The other columns are not read, but their names serve as suggestions."""
        wanted = {feature.name for feature in rules.features}
        return {name: self._column(name) if name in wanted else pa.nulls(0) for name in self.table.names}

    def _stored(self, name: str) -> pa.Array:
        column = self.table.stored(name)
        assert column is not None
        return column.combine_chunks()

    def _column(self, name: str) -> pa.ChunkedArray:
        if (column := self.table.column(name)) is None:
            raise DataError(f"Column {name!r} holds objects of mixed types. Cast it to text or a number.")
        return column
