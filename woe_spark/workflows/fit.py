"""Every way to get a model: from a table, from saved counts, or from another model's bins."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from woe_spark.binning.adding import add_counts, known_columns
from woe_spark.binning.carrying import carried_over, keeping_codes, noting_settings
from woe_spark.binning.choosing import asked_for, excluded_columns
from woe_spark.binning.counting.counts import Counts
from woe_spark.binning.fit import fit_model, require_features
from woe_spark.binning.identifiers import without_ids
from woe_spark.binning.models import AnyModel
from woe_spark.binning.overrides import with_methods_of
from woe_spark.binning.rare_levels import without_rare_levels
from woe_spark.binning.screening import A_DATE, is_unwanted_date
from woe_spark.binning.stored import StoredLevelFitter
from woe_spark.engines.table import Table
from woe_spark.errors import SettingsError
from woe_spark.settings import FeatureSettings, FitSettings

from .count_plan import CountPlan

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    model: AnyModel
    # Absent from a model that was loaded.
    counts: Counts | None = field(default=None, compare=False)
    # By feature, the levels that are too many for the model: a URI, a Spark DataFrame or an Arrow table.
    levels: Mapping[str, Any] = field(default_factory=dict, compare=False)
    # What the editor continues from: the settings, a run's held-out counts, or a loaded model's file.
    settings: FitSettings | None = field(default=None, compare=False)
    holdout_counts: Counts | None = field(default=None, compare=False)
    path: str | None = field(default=None, compare=False)
    # Whether the bins were taken from another model, and only counted here.
    bins_given: bool = field(default=False, compare=False)

    def require_counts(self) -> Counts:
        if self.counts is None:
            raise SettingsError(
                "Only a model straight from a fit has fine counts. Use the path of its counts.parquet."
            )
        return self.counts


def fit(table: Table, settings: FitSettings, kept: AnyModel | None = None) -> Fit:
    """One scan. `kept` is the model whose bins the settings repeat, if any."""
    counts = count(table, settings, kept, to_fit=True)
    return bin_counts(table.by_class(counts.target), counts, settings, kept)


def count(table: Table, settings: FitSettings, kept: AnyModel | None = None, to_fit: bool = False) -> Counts:
    """The fine counts alone. Unless they are `to_fit` on by themselves, they may be of one class."""
    plan = CountPlan.of(table, settings, kept)
    counts, warnings = plan.learn(table.by_class(plan.target).aggregate(plan.aggregations), to_fit)
    for warning in warnings:
        _log.warning("%s", warning)
    return counts


def bin_counts(table: Table, counts: Counts, settings: FitSettings, kept: AnyModel | None) -> Fit:
    """The table is scanned again only for a feature whose levels are to be stored."""
    fit_stored = StoredLevelFitter(table.store_levels, counts.target)
    model = fit_model(counts, settings, fit_stored)
    # A joint card bins by other settings than it counts by.
    counts = noting_settings(counts, settings, counts.settings["features"]["exclude"])
    return _on_bins_of(kept, Fit(model, counts, fit_stored.tables, settings))


def rebin(parts: Sequence[Counts], settings: FitSettings, kept: AnyModel | None = None) -> Fit:
    """The settings that the counts were made with carry over, unless the bins are `kept`."""
    settings = settings if kept else carried_over(parts, settings)
    counts = add_counts(parts, settings)
    settings = settings if kept else keeping_codes(settings, counts, parts)
    model = fit_model(counts, settings)
    if len(parts) == 1:
        # One fit's counts are handed on whole, so that a later rebin can take other features again.
        counts = replace(without_ids(parts[0], asked_for(settings)), unstored_special=None)
    counts = without_rare_levels(counts, settings, bins_given=kept is not None)
    excluded = excluded_columns(known_columns(parts, settings), settings.features)
    return _on_bins_of(kept, Fit(model, noting_settings(counts, settings, excluded), settings=settings))


def without_dates(fit: Fit, asked: Collection[str]) -> Fit:
    """What a card may be built on: a calendar date is skipped, unless its fit or `asked` names it."""
    model: Any = fit.model
    features = []
    dates: tuple[str, ...] = ()
    for feature in model.features:
        if not is_unwanted_date(feature):
            features.append(feature)
        elif feature.name in asked:
            features.append(replace(feature, is_wanted_date=True))
        else:
            dates += (feature.name,)
    model = replace(model, features=tuple(features), skipped=model.skipped | dict.fromkeys(dates, A_DATE))
    require_features(model.features, model.skipped)
    return replace(fit, model=model, counts=fit.counts and replace(fit.counts, dates=dates))


def _on_bins_of(kept: AnyModel | None, fit: Fit) -> Fit:
    return replace(fit, model=with_methods_of(kept, fit.model), bins_given=True) if kept else fit


def without_features(settings: FitSettings, keys: Iterable[str]) -> FitSettings:
    """Keys are no features, unless `include` names them."""
    include, exclude = settings.features.include, settings.features.exclude
    features = FeatureSettings(
        include=include, exclude=(*exclude, *(key for key in keys if key not in include))
    )
    return settings.model_copy(update={"features": features})
