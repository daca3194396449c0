"""Every way to get a model: from a table, from saved counts, or from another model's bins."""

import os
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from woe_spark.core.binning.adding import add_counts
from woe_spark.core.binning.fit import fit_model
from woe_spark.core.binning.overrides import keeping_bins, with_methods_of
from woe_spark.core.counting.counts import Counts
from woe_spark.core.target import Target
from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike, for_people, locate
from woe_spark.settings import FitSettings, TargetSettings, TransformSettings
from woe_spark.storage.files import read_bytes

from . import needs
from .model import Model
from .sources import as_table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from woe_spark.spark.table import Table

Options = Mapping[str, Any] | None
Names = str | Sequence[str] | None


def fit(
    df: Any,
    target: str,
    *,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
    input: Options = None,
) -> Model:
    """Bins every feature and computes its WOE, in one scan of a Spark DataFrame or a path.

    WOE = ln(share of non-events in the bin / share of events in the bin). Keywords take the same values as
    the settings of the same name; `input` says how to read a path.

    >>> fit(df, target="BAD", event=1, binning={"max_bins": 6}, overrides={"Age": {"cuts": [30, 50]}})
    """
    labels = {"column": target, "event": event, "non_event": non_event, "weight": weight}
    settings = _settings(labels, include, exclude, binning, overrides)
    return fit_table(as_table(df, needs.to_learn(settings), input), settings)


def rebin(
    counts: Model | PathLike | Sequence[Model | PathLike],
    *,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
) -> Model:
    """A new model from the counts of fitted models or of counts.parquet files, with no Spark.

    Several counts add, and give the model of one fit on all their rows. No earlier setting carries over.

    >>> rebin(model, overrides={"Age": {"trend": "descending"}})
    """
    sources = [counts] if isinstance(counts, Model | str | os.PathLike) else counts
    return rebin_counts(sources, _settings({}, include, exclude, binning, overrides))


def refresh(model: Model, df: Any, *, input: Options = None) -> Model:
    """The model's own bins, with counts and WOE from new rows."""
    settings = keeping_bins(model._model, TargetSettings.parse({}))
    return fit_table(as_table(df, needs.to_apply(model._model, model._model.target), input), settings, model)


def out_of_fold(
    df: Any, target: str, *, folds: int = 5, keys: Names = None, input: Options = None, **fit_options: Any
) -> "DataFrame":
    """Adds `<feature>_woe` such that no row's own target reaches its WOE, for training another model.

    Each fold is encoded by a model, bins included, that was fitted on the other folds. Folds come from a hash
    of `keys`, or else of the features. The other keywords are those of `fit`. Rows come back fold by fold.
    """
    from woe_spark.spark.split import fold_of

    if not isinstance(folds, int) or not 2 <= folds <= 100:
        raise SettingsError(f"folds = {folds!r}. Give a whole number from 2 to 100.")
    keys = [keys] if isinstance(keys, str) else list(keys or ())
    labels = {name: fit_options.pop(name, None) for name in ("event", "non_event", "weight")}
    settings = _settings({"column": target} | labels, **fit_options)
    table = as_table(df, needs.to_learn(settings), input)
    whole = fit_table(table, with_features(settings, exclude=(*settings.features.exclude, *keys)))._model
    settings = with_features(settings, include=tuple(whole.names))
    fold = fold_of(table, keys or whole.names, Target(target), folds)
    encoded = [
        fit_table(table.where(f"{fold} != {k}"), settings)._encode(
            table.where(f"{fold} = {k}"), TransformSettings.parse({})
        )
        for k in range(folds)
    ]
    return reduce(lambda first, second: first.union(second), encoded)


def woe(
    counts: "DataFrame", *, mean_weight: float = 1, shrinkage: float = 0, flip_sign: bool = False
) -> "DataFrame":
    """Adds event_rate, odds, non_event_share, event_share, woe and iv, as DataFrame expressions.

    `counts` has one row per feature and bin, with columns feature, bin, non_events and events. Where those
    are sums of weights, `mean_weight` sizes the half row that a bin with one class is given.
    """
    from woe_spark.spark.woe import woe_table

    if not (mean_weight > 0 and shrinkage >= 0):
        raise SettingsError("mean_weight must be positive, and shrinkage must not be negative.")
    return woe_table(counts, float(mean_weight), float(shrinkage), flip_sign)


def fit_table(table: "Table", settings: FitSettings, kept: Model | None = None) -> Model:
    """`kept` is the model whose bins the settings repeat, if any."""
    from woe_spark.spark.count import count
    from woe_spark.spark.lookup import require_features
    from woe_spark.spark.stored_levels import StoredLevelFitter

    if kept is not None:
        require_features(table, kept._model.features)
    counts = count(table, settings)
    fit_stored = StoredLevelFitter(table, counts.target)
    model = fit_model(counts, settings, fit_stored)
    return Model(with_methods_of(kept._model, model) if kept else model, counts, fit_stored.tables)


def rebin_counts(
    sources: Sequence[Model | PathLike], settings: FitSettings, kept: Model | None = None
) -> Model:
    paths = [locate(source) for source in sources if not isinstance(source, Model)]
    if not sources or len(set(paths)) < len(paths):
        raise SettingsError("Give at least one counts file, and none twice: its rows would count double.")
    counts = add_counts([_counts_of(source) for source in sources], settings)
    model = fit_model(counts, settings)
    return Model(with_methods_of(kept._model, model) if kept else model, counts)


def _counts_of(source: Model | PathLike) -> Counts:
    from woe_spark.storage.counts_file import counts_from_bytes

    if isinstance(source, Model):
        return source._require_counts()
    return counts_from_bytes(read_bytes(source), for_people(source))


def _settings(
    target: Options,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
) -> FitSettings:
    features = {"include": include, "exclude": exclude}
    return FitSettings.parse(
        {"target": target, "features": features, "binning": binning, "overrides": overrides}
    )


def with_features(settings: FitSettings, **changes: tuple[str, ...]) -> FitSettings:
    return settings.model_copy(update={"features": settings.features.model_copy(update=changes)})
