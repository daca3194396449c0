"""Encodes each fold of a table with a model that was fitted on the other folds."""

import math
from collections.abc import Sequence
from typing import Any

from woe_spark.workflows.count_plan import fit_table as fit
from woe_spark.binning.fit import Fit, without_features
from woe_spark.binning.histogram import MAX_CELLS
from woe_spark.binning.model import BinnedModel, ClassModel
from woe_spark.engines.table import Source
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.scans.aggregation import Where
from woe_spark.scans.samples import SAMPLE, Folds
from woe_spark.settings import FeatureSettings, FitSettings, TransformSettings

from .split import hashed_columns, require_steady


def out_of_fold(source: Source, settings: FitSettings, keys: Sequence[str], folds: int) -> Any:
    if not isinstance(folds, int) or not 2 <= folds <= 100:
        raise SettingsError(f"folds = {folds!r}. Give a whole number from 2 to 100.")
    table = source.table
    table.require(keys, "keys")
    whole = fit(table, without_features(settings, keys))
    if not keys:
        _require_varied_rows(whole)
    names = whole.model.names
    settings = settings.model_copy(update={"features": FeatureSettings(include=tuple(names))})
    hashed = keys or [name for name in names if table.can_hash(name)] or names
    rule = Folds(hashed_columns(table, hashed, [whole.model.target.column], "keys"), folds)
    require_steady(table, rule.hashed, "keys")
    encoded = []
    for fold, rows in zip(rule.samples, source.samples(rule), strict=True):
        others = fit(table.derive(rule, Where(SAMPLE, tuple(set(rule.samples) - {fold}))), settings)
        _require_every_class(whole.model, others.model)
        encoded.append(rows.encode(others.model, others.levels, TransformSettings()))
    return source.concatenate(encoded)


def _require_every_class(whole: BinnedModel, part: BinnedModel) -> None:
    """Each fold must get the same columns."""
    if isinstance(whole, ClassModel) and isinstance(part, ClassModel) and part.labels != whole.labels:
        rare = listing(label for label in whole.labels if label not in part.labels)
        raise DataError(f"All the rows of the class {rare} fall in one fold. Join it to another class.")


def _require_varied_rows(whole: Fit) -> None:
    """Rows with equal features share a fold, so the other folds would never have seen their values."""
    counted = [one for one in whole.require_counts().features if one.name in whole.model.names]
    by_level_alone = len(counted) == 1 and counted[0].histogram is None
    combinations = math.prod(one.distinct + 1 for one in counted)
    if by_level_alone or combinations < min(whole.model.rows.used, MAX_CELLS):
        raise SettingsError(
            "The features take too few values to make folds from. Pass keys that identify a row."
        )
