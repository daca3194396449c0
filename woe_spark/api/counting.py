"""Reduces a table to its fine counts in one scan: to fit on at once, or to keep and add later."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning import counts as binning
from woe_spark.binning.counters import FeaturePlan, LabelCounter
from woe_spark.binning.counts import LabelCounts
from woe_spark.binning.fit import Fit, bin_counts
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.saved_counts import noting_settings, with_levels_of, without_rare_levels
from woe_spark.binning.screening import (
    asked_for,
    chosen_columns,
    excluded_columns,
    require_features,
    uncounted,
    without_ids,
)
from woe_spark.binning.spec import BinSpec, check_binning
from woe_spark.binning.target import Target
from woe_spark.deploy.columns import require_distinct
from woe_spark.engines.table import NO_TYPE, Table
from woe_spark.errors import DataError, listing
from woe_spark.features.definitions import History
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.scans.aggregation import Aggregation
from woe_spark.settings import FitSettings
from woe_spark.storage.counts_file import counts_to_bytes
from woe_spark.storage.files import write_bytes
from woe_spark.storage.publish import Staging

from .job import Notes, Result

if TYPE_CHECKING:
    from woe_spark.report.document import Report

_log = logging.getLogger(__name__)


class CountPlan:
    """What one scan has to add up for a fit, and how its results become counts.

    `kept` is the model whose bins the settings repeat, if any. The target's aggregation comes first.
    """

    def __init__(
        self, table: Table, settings: FitSettings, kept: BinnedModel | None, history: tuple[History, ...]
    ) -> None:
        self.settings = settings
        self.target = Target.given(settings.target)
        check_binning(self.target, settings)
        table.require_features(kept.features if kept else ())
        table.require_target(self.target)
        names = chosen_columns(table.types, settings)
        require_distinct(names, names)
        self.aggregations: list[Aggregation[Any, Any]] = [LabelCounter(self.target)]
        self.unsupported: dict[str, str] = {}
        for name in names:
            if plan := _feature_plan(table, name, settings, kept):
                self.aggregations.append(plan.counter(self.target))
            else:
                self.unsupported[name] = f"of an unsupported type, {table.types[name]}"
        if named := [name for name in self.unsupported if name in asked_for(settings)]:
            why = self.unsupported[named[0]]
            raise DataError(f"{listing(named)} cannot be binned: {why}. Cast it, or leave it out.")
        self.excluded = excluded_columns(table.types, settings.features)
        self.bins_given = kept is not None
        self.history = history

    def learn(self, results: Sequence[Any], to_fit: bool = True) -> tuple[binning.Counts, list[str]]:
        """Returns the counts, whose labels settle the target, and warnings about the labels and columns.

        Counts that are not `to_fit` on by themselves may be of one class.
        """
        labels: LabelCounts = results[0]
        target = self.target.resolve(labels.labels)
        # Several labels that make only one class point to a mistyped label, not to a quiet day.
        is_quiet = not to_fit and labels.rows.used and (len(labels.labels) < 2 or not labels.rows.left_out)
        if not is_quiet:
            labels.require_variety(target)
        counts = without_ids(self.counts(results, target), asked_for(self.settings))
        counts = without_rare_levels(counts, self.settings, self.bins_given)
        require_features(counts.features, uncounted(counts))
        warnings = [] if is_quiet else target.absent_labels(labels.labels)
        if self.unsupported:
            why = next(iter(self.unsupported.values()))
            warnings.append(f"{listing(self.unsupported)} cannot be binned, being {why}. Cast or exclude it.")
        return noting_settings(counts, self.settings, self.excluded), warnings

    def holdout(self, results: Sequence[Any], train: binning.Counts) -> binning.Counts:
        """Returns another sample's counts. The training rows have settled which values are withheld."""
        counts = self.counts(results, train.target).withholding(train.ids)
        return replace(with_levels_of(train, counts), settings=train.settings)

    def counts(self, results: Sequence[Any], target: Target) -> binning.Counts:
        labels, *features = results[: len(self.aggregations)]
        return binning.Counts(
            target, labels.rows, labels.totals, tuple(features), self.unsupported, history=self.history
        )


def _feature_plan(
    table: Table, name: str, settings: FitSettings, kept: BinnedModel | None
) -> FeaturePlan | None:
    """Returns None for a column that cannot be binned. Kept bins go on reading values as they did."""
    feature_type = table.feature_type(name)
    if table.types[name] == NO_TYPE:
        # Its rows are counted as missing, so that they add to those of a day on which it has values.
        feature_type = "text" if settings.rules(name).by_level else "number"
    holds_words = name in table.numbers_with_words
    reading = table.reading(name)
    if kept is None:
        return BinSpec.of(name, feature_type, settings, reading).plan(holds_words) if feature_type else None
    bins = kept.feature(name).bins
    bins = bins.for_float32 if reading.float32 else bins
    plan = BinSpec.of(name, bins.type, settings, bins.reading).plan(holds_words or bool(bins.words))
    gaps = set(bins.reading.missing) - set(bins.listed) if bins.type == "text" else ()
    return replace(plan, missing_levels=tuple(gaps))


def count_table(
    table: Table,
    settings: FitSettings,
    kept: BinnedModel | None = None,
    history: tuple[History, ...] = (),
    to_fit: bool = False,
) -> binning.Counts:
    """Counts a table in one scan. `kept` is the model whose bins the settings repeat, if any."""
    plan = CountPlan(table, settings, kept, history)
    counts, warnings = plan.learn(table.by_class(plan.target).aggregate(plan.aggregations), to_fit)
    for warning in warnings:
        _log.warning("%s", warning)
    return counts


def fit_table(
    table: Table, settings: FitSettings, kept: BinnedModel | None = None, history: tuple[History, ...] = ()
) -> Fit:
    """Counts a table and bins the counts."""
    counts = count_table(table, settings, kept, history, to_fit=True)
    return bin_counts(table.by_class(counts.target), counts, settings, kept)


@dataclass(frozen=True, repr=False)
class Counts(Result):
    """A table's fine counts, for `rebin`. Get them from `count`."""

    _counts: binning.Counts

    @redacting
    def save(self, path: PathLike) -> None:
        """Writes the counts as one Parquet file, for `rebin`.

        Args:
            path: The file to write, on disk or at a URI. An earlier file is replaced.
        """
        write_bytes(path, counts_to_bytes(self._counts))

    def document(self) -> "Report":
        from woe_spark.report.document import Report

        counted = f"Counted {len(self._counts.features):,} features in {self._counts.rows.used:,} rows."
        return Report(title="Counts", conclusion=[counted])

    def write_files(self, folder: Staging) -> None:
        folder.write("counts.parquet", counts_to_bytes(self._counts))

    def notes(self) -> Notes:
        return Notes(self._counts.rows)

    def __repr__(self) -> str:
        return f"Counts(target={self._counts.target.column!r}, rows={self._counts.rows.used})"
