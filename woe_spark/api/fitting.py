"""Every way to get a model: from a table, from saved counts, or from another model's bins."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from woe_spark.api import needs
from woe_spark.binning.fit import rebin_counts
from woe_spark.binning.overrides import keeping_bins
from woe_spark.constants import TargetKind, WeightKind
from woe_spark.engines.frames import library_of
from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.settings import FitSettings
from woe_spark.storage.counts_file import load_counts
from woe_spark.values.needs import Needs
from woe_spark.workflows.count_plan import fit_table
from woe_spark.workflows.out_of_fold import out_of_fold as encode_out_of_fold

from .counting import Counts
from .model import Model, Names, fit_in, fit_sections
from .scorecard import Scorecard, card_settings_in, fitted_in
from .sources import Options, source_of
from .target import target_section

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@redacting
def fit(
    df: Any,
    target: str,
    *,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: TargetKind | None = None,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
    input: Options = None,
) -> Model:
    """Bins every feature and computes its WOE, in one scan of a table or a path.

    `df` is a Spark DataFrame or a path or, to work without Spark, a pandas, Polars or Arrow table.
    WOE = ln(share of non-events in the bin / share of events in the bin). Keywords take the same values as
    the settings of the same name; `input` says how to read a path.

    >>> fit(loans, target="bad", include=["age", "job"], overrides={"age": {"cuts": [30, 50]}})
    Model(target='bad', features=2, rows=2000)
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    settings = FitSettings.parse(fit_sections(labels, include, exclude, binning=binning, overrides=overrides))
    return Model(fit_table(source_of(df, needs.to_learn(settings), input).table, settings))


@redacting
def rebin(
    counts: Model | Counts | PathLike | Sequence[Model | Counts | PathLike],
    *,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
) -> Model:
    """A new model from fitted models, the results of `count` or counts.parquet files, with no Spark.

    Several counts add, and give the model of one fit on all their rows. The settings that the counts
    were made with carry over, and those given here replace them key by key.

    >>> rebin(model, overrides={"age": {"cuts": [40]}}).bins("age").bin.tolist()
    ['(-inf, 40)', '[40, inf)', 'missing']
    """
    sources: Sequence[Any] = counts if isinstance(counts, list | tuple) else [counts]
    if odd := [one for one in sources if not isinstance(one, Model | Counts | str | os.PathLike)]:
        raise SettingsError(f"Expected a fitted model, counts or their path, not {type(odd[0]).__name__}.")
    settings = FitSettings.parse(fit_sections(None, include, exclude, binning=binning, overrides=overrides))
    fitted = rebin_counts(load_counts([*map(_counts_in, sources)]), settings)
    return Model(fitted, card_settings_in(sources[0]) if isinstance(sources[0], Model) else {})


def _counts_in(source: Model | Counts | PathLike) -> Any:
    if isinstance(source, Model):
        return fit_in(source).require_counts()
    return source._counts if isinstance(source, Counts) else source


@redacting
def refresh(df: Any, model: Model | Scorecard, *, input: Options = None) -> Model:
    """The same bins, with counts and WOE from new rows.

    Given a card, the result hands the card's settings on to `fit_scorecard` and to `run(bins=...)`.
    """
    kept = fitted_in(model).model
    table = source_of(df, needs.to_apply(kept, kept.target), input).table
    return Model(fit_table(table, keeping_bins(kept, FitSettings()), kept), card_settings_in(model))


@redacting
def out_of_fold(
    df: Any,
    target: str,
    *,
    folds: int = 5,
    keys: Names = None,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: TargetKind | None = None,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
    input: Options = None,
) -> Any:
    """Adds `<feature>_woe` such that no row's own target reaches its WOE, for training another model.

    Each fold is encoded by a model, bins included, that was fitted on the other folds. Folds come from a hash
    of `keys`, or else of the features. The other keywords are those of `fit`. Rows come back fold by fold.
    """
    keys = [keys] if isinstance(keys, str) else list(keys or ())
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    settings = FitSettings.parse(fit_sections(labels, include, exclude, binning=binning, overrides=overrides))
    return encode_out_of_fold(source_of(df, needs.to_learn(settings), input), settings, keys, folds)


@redacting
def woe(
    counts: Any,
    *,
    mean_weight: float = 1,
    shrinkage: float = 0,
    flip_sign: bool = False,
    input: Options = None,
) -> "DataFrame":
    """Adds event_rate, odds, non_event_share, event_share, woe and iv, as DataFrame expressions.

    `counts` has one row per feature and bin, with columns feature, bin, non_events and events. Where those
    are sums of weights, `mean_weight` sizes the half row that a bin with one class is given.
    """
    from woe_spark.engines.spark.woe import require_counts, woe_table

    if library_of(counts):
        raise SettingsError("ws.woe builds Spark expressions, so it takes a Spark DataFrame or a path.")
    if not (mean_weight > 0 and shrinkage >= 0):
        raise SettingsError("mean_weight must be positive, and shrinkage must not be negative.")
    source = source_of(counts, Needs(), input)
    require_counts(source.table)
    return woe_table(source.frame, float(mean_weight), float(shrinkage), flip_sign)
