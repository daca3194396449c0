"""Every way to get a model: from a table, from saved counts, or from another model's bins."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from woe_spark.binning.counts import Counts as FineCounts
from woe_spark.binning.fit import Fit, rebin_counts, without_features
from woe_spark.binning.histogram import MAX_CELLS
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import keeping_bins
from woe_spark.binning.target import Target
from woe_spark.constants import WeightKind
from woe_spark.engines.frames import library_of
from woe_spark.engines.table import Source
from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.locations import PathLike, for_people, locate
from woe_spark.redaction import redacting
from woe_spark.scans.aggregation import Where
from woe_spark.scans.samples import SAMPLE, Folds
from woe_spark.settings import FeatureSettings, FitSettings, TransformSettings
from woe_spark.storage.counts_file import counts_from_bytes
from woe_spark.storage.files import read_bytes
from woe_spark.values.text_types import ColumnUses

from . import needs
from .cases import Cases
from .counting import Counts, count_table, fit_table
from .job import Job, Options, Sources
from .loading import opened
from .model import Model, fit_in
from .needs import Names, fit_sections, target_section
from .scorecard import Scorecard, card_settings_in, fitted_in
from .splitting import hashed_columns, require_steady

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MAX_FOLDS = 100

_Earlier = Model | Scorecard | PathLike | None
_Counted = Model | Counts | PathLike


@redacting
def fit(
    df: Any,
    target: str | None = None,
    *,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: str | None = None,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
    history: Sources = None,
    derive: Options = None,
    outcome: Options = None,
    input: Options = None,
) -> Model:
    """Bins every feature and computes its WOE, in one scan.

    WOE = ln(share of non-events in the bin / share of events in the bin).

    Args:
        df: A path, or a Spark, pandas, Polars, DuckDB or Arrow table.
        target: The column that holds the outcome, unless `outcome` makes it.
        event: The label of an event, or a list of them. 0/1, boolean and Yes/No targets need none.
        non_event: The label of a non-event, or a list. Rows that are neither are left out and counted.
        weight: The column that holds each row's weight.
        weight_kind: "sampling", the default, or "frequency" if a weight of 3 stands for three rows.
        trials: The column that holds the number of trials, among which the target then counts the events.
        kind: "binary", the default, "continuous" or "multiclass".
        include: The columns to bin. By default all are, but for ids and constants.
        exclude: The columns to leave out, as names or as patterns such as "hardship_*".
        binning: The `[binning]` settings, for every feature.
        overrides: By feature, its own settings, such as hand-set `cuts` or `groups`.
        history: By name, each source's `[history.NAME]` settings, with its table under "data".
        derive: By name, the SQL of each derived column.
        outcome: The `[outcome]` settings, which make the target.
        input: The `[input]` settings, which say how to read a path.

    Returns:
        The model, which also holds its fine counts for `rebin`.

    Example:
        >>> fit(loans, target="bad", include=["age", "job"], overrides={"age": {"cuts": [30, 50]}})
        Model(target='bad', features=2, rows=2000)
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    sections = fit_sections(labels, include, exclude, binning=binning, overrides=overrides)
    return fit_job(Job.of(df, **sections, history=history, derive=derive, outcome=outcome, input=input))


@redacting
def refresh(df: Any, model: Model | Scorecard, *, history: Sources = None, input: Options = None) -> Model:
    """Keeps a model's bins, and takes their counts and WOE from new rows.

    Args:
        df: A path, or a Spark, pandas, Polars, DuckDB or Arrow table, with the model's features and target.
        model: The model or the card whose bins to keep.
        history: By name, each source of the history features: a table, a path or its settings. Without
            them, `df` must hold those features already.
        input: The `[input]` settings, which say how to read a path.

    Returns:
        The new model. If the bins are a card's, it hands that card's settings on to `fit_scorecard` and to
        `run(bins=...)`, also after it has been saved.

    Example:
        >>> refresh(loans.head(1000), fit(loans, target="bad", include=["age"]))
        Model(target='bad', features=1, rows=1000)
    """
    return fit_job(Job.of(df, history=history, input=input), opened(model))


def fit_job(job: Job, model: _Earlier = None) -> Model:
    """Fits a model to the job's table, on the bins of `model` if that is given."""
    kept, settings = _kept_bins(job, model)
    cases = _read(job, settings, kept)
    with job.stage("Counting and binning"):
        return _as_model(fit_table(cases.table, settings, kept, cases.history), job, kept)


@redacting
def count(
    df: Any,
    target: str | None = None,
    *,
    event: Any = None,
    non_event: Any = None,
    weight: str | None = None,
    weight_kind: WeightKind | None = None,
    trials: str | None = None,
    kind: str | None = None,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
    history: Sources = None,
    derive: Options = None,
    outcome: Options = None,
    input: Options = None,
) -> Counts:
    """Counts a table as `fit` does but bins nothing, so its rows may all be of one class.

    Args:
        df: A path, or a Spark, pandas, Polars, DuckDB or Arrow table.
        target: The column that holds the outcome, unless `outcome` makes it.
        event: The label of an event, or a list of them. 0/1, boolean and Yes/No targets need none.
        non_event: The label of a non-event, or a list.
        weight: The column that holds each row's weight.
        weight_kind: "sampling", the default, or "frequency".
        trials: The column that holds the number of trials.
        kind: "binary", the default, "continuous" or "multiclass".
        include: The columns to count. Name them if a small table could make one look like an id.
        exclude: The columns to leave out, as names or patterns.
        binning: The `[binning]` settings, which the counts carry to `rebin`.
        overrides: By feature, its own settings. Hand-set cuts and special values are counted exactly.
        history: By name, each source's `[history.NAME]` settings, with its table under "data".
        derive: By name, the SQL of each derived column.
        outcome: The `[outcome]` settings, which make the target.
        input: The `[input]` settings, which say how to read a path.

    Returns:
        The counts, to save or to pass to `rebin`, which adds them to others.

    Example:
        >>> count(loans[loans.bad == 0].head(50), target="bad", include=["age"])
        Counts(target='bad', rows=50)
    """
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    sections = fit_sections(labels, include, exclude, binning=binning, overrides=overrides)
    return count_job(Job.of(df, **sections, history=history, derive=derive, outcome=outcome, input=input))


def count_job(job: Job, model: _Earlier = None) -> Counts:
    """Counts the job's table, so that the bins of `model` can be drawn exactly if that is given."""
    kept, settings = _kept_bins(job, model)
    cases = _read(job, settings, kept)
    with job.stage("Counting"):
        return Counts(count_table(cases.table, settings, kept, cases.history))


@redacting
def rebin(
    counts: Model | Counts | PathLike | Sequence[Model | Counts | PathLike],
    *,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
) -> Model:
    """Fits a new model to counts that were made earlier, without reading any rows.

    The settings that the counts were made with carry over, and those given here replace them key by key.

    Args:
        counts: A model straight from a fit, a result of `count`, or the path of a counts.parquet. A list of
            them is added, and gives the model of one fit on all their rows.
        include: The columns to bin.
        exclude: The columns to leave out, as names or patterns.
        binning: The `[binning]` settings, for every feature.
        overrides: By feature, its own settings.

    Returns:
        The new model.

    Example:
        >>> rebin(model, overrides={"age": {"cuts": [40]}}).bins("age").bin.tolist()
        ['(-inf, 40)', '[40, inf)', 'missing']
    """
    sources: Sequence[Any] = counts if isinstance(counts, list | tuple) else [counts]
    job = Job.of(None, **fit_sections(None, include, exclude, binning=binning, overrides=overrides))
    return rebin_job(job, sources)


def rebin_job(job: Job, counts: Sequence[_Counted], model: _Earlier = None) -> Model:
    """Adds the counts and bins them, on the bins of `model` if that is given."""
    kept, settings = _kept_bins(job, model)
    paths = [locate(source) for source in counts if isinstance(source, str | os.PathLike)]
    if not counts or len(set(paths)) < len(paths):
        raise SettingsError("Give at least one counts file, and none twice: its rows would count double.")
    with job.stage("Binning"):
        fitted = rebin_counts([_counts_in(source) for source in counts], settings, kept)
    if kept is None and isinstance(counts[0], Model):
        return _as_model(fitted, job, fit_in(counts[0]).model)
    return _as_model(fitted, job, kept)


def _kept_bins(job: Job, model: _Earlier) -> tuple[BinnedModel | None, FitSettings]:
    """Opens the model whose bins are to be kept, if any, and returns it with the settings to count by."""
    if model is None:
        return None, job.settings
    earlier = opened(model)
    kept = replace(fitted_in(earlier).model, card_settings=card_settings_in(earlier))
    return kept, keeping_bins(kept, job.settings)


def _read(job: Job, settings: FitSettings, kept: BinnedModel | None) -> Cases:
    # A mistake in the target is found before any engine starts.
    target = Target.given(settings.target)
    # The excluded columns are built too, or their names would be taken for mistakes.
    uses = needs.to_apply(kept, target, settings.features.exclude) if kept else needs.to_learn(settings)
    cases = job.build(uses)
    cases.log_findings()
    return cases


def _counts_in(source: _Counted) -> FineCounts:
    if isinstance(source, Model):
        return fit_in(source).require_counts()
    if isinstance(source, Counts):
        return source._counts
    if not isinstance(source, str | os.PathLike):
        raise SettingsError(f"Expected a fitted model, counts or their path, not {type(source).__name__}.")
    return counts_from_bytes(read_bytes(source), for_people(source))


def _as_model(fitted: Fit, job: Job, earlier: BinnedModel | None) -> Model:
    """Wraps a fit, which goes on carrying any card's settings that the `earlier` model had."""
    if earlier is not None:
        fitted = replace(fitted, model=replace(fitted.model, card_settings=earlier.card_settings))
    return Model(fitted, job.settings if fitted.bins_given else None)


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
    kind: str | None = None,
    include: Names = None,
    exclude: Names = None,
    binning: Options = None,
    overrides: Options = None,
    input: Options = None,
) -> Any:
    """Adds `<feature>_woe` such that no row's own target reaches its WOE, for training another model.

    Each fold is encoded by a model, bins included, that was fitted on the other folds.

    Args:
        df: A path, or a Spark, pandas, Polars, DuckDB or Arrow table.
        target: The column that holds the outcome.
        folds: The number of folds, from 2 to 100.
        keys: The columns whose hash puts a row in a fold. By default the features are hashed.
        event: The label of an event, or a list of them. 0/1, boolean and Yes/No targets need none.
        non_event: The label of a non-event, or a list.
        weight: The column that holds each row's weight.
        weight_kind: "sampling", the default, or "frequency".
        trials: The column that holds the number of trials.
        kind: "binary", the default, "continuous" or "multiclass".
        include: The columns to encode.
        exclude: The columns to leave out, as names or patterns.
        binning: The `[binning]` settings, for every feature.
        overrides: By feature, its own settings.
        input: The `[input]` settings, which say how to read a path.

    Returns:
        The rows with the columns of `Model.transform`, fold by fold, as the kind of table that they came as.

    Example:
        >>> encoded = out_of_fold(loans.assign(row=range(2000)), target="bad", keys="row", include=["age"])
        >>> len(encoded.age_woe)
        2000
    """
    if not isinstance(folds, int) or not 2 <= folds <= _MAX_FOLDS:
        raise SettingsError(f"folds = {folds!r}. Give a whole number from 2 to {_MAX_FOLDS}.")
    labels = target_section(target, event, non_event, weight, weight_kind, trials, kind)
    job = Job.of(
        df, **fit_sections(labels, include, exclude, binning=binning, overrides=overrides), input=input
    )
    keys = [keys] if isinstance(keys, str) else list(keys or ())
    return _encode_folds(_read(job, job.settings, None).table, job.settings, keys, folds)


def _encode_folds(source: Source, settings: FitSettings, keys: Sequence[str], folds: int) -> Any:
    source.require(keys, "keys")
    whole = fit_table(source, without_features(settings, keys))
    if not keys:
        _require_varied_rows(whole)
    names = whole.model.names
    settings = settings.model_copy(update={"features": FeatureSettings(include=tuple(names))})
    hashed = keys or [name for name in names if source.can_hash(name)] or names
    rule = Folds(hashed_columns(source, hashed, [whole.model.target.column], "keys"), folds)
    require_steady(source, rule.hashed, "keys")
    encoded = []
    for fold, rows in zip(rule.samples, source.samples(rule), strict=True):
        others = fit_table(source.derive(rule, Where(SAMPLE, tuple(set(rule.samples) - {fold}))), settings)
        # Each fold must get the same columns.
        if rare := [label for label in whole.model.totals.labels if label not in others.model.totals.labels]:
            raise DataError(
                f"All the rows of the class {listing(rare)} fall in one fold. Join it to another class."
            )
        encoded.append(rows.encode(others.model, others.levels, TransformSettings()))
    return source.concatenate(encoded)


def _require_varied_rows(whole: Fit) -> None:
    """Refuses features with few values. Equal rows share a fold, so other folds would never see them."""
    counted = [one for one in whole.require_counts().features if one.name in whole.model.names]
    by_level_alone = len(counted) == 1 and counted[0].histogram is None
    combinations = math.prod(one.distinct + 1 for one in counted)
    if by_level_alone or combinations < min(whole.model.rows.used, MAX_CELLS):
        raise SettingsError(
            "The features take too few values to make folds from. Pass keys that identify a row."
        )


@redacting
def woe(
    counts: Any,
    *,
    mean_weight: float = 1,
    shrinkage: float = 0,
    flip_sign: bool = False,
    input: Options = None,
) -> "DataFrame":
    """Computes WOE and IV from your own counts by bin, as Spark DataFrame expressions.

    Args:
        counts: A Spark DataFrame or a path, with one row for each feature and bin, and the columns feature,
            bin, non_events and events.
        mean_weight: Where the counts are sums of weights, the mean weight of a row. It sizes the half row
            that a bin with one class is given.
        shrinkage: Multiplies the WOE of a bin of n rows by n / (n + shrinkage).
        flip_sign: Whether a higher WOE is to mean more events.
        input: The `[input]` settings, which say how to read a path.

    Returns:
        The counts with event_rate, odds, non_event_share, event_share, woe and iv.
    """
    from woe_spark.engines.spark.woe import require_counts, woe_table

    if not (mean_weight > 0 and shrinkage >= 0):
        raise SettingsError("mean_weight must be positive, and shrinkage must not be negative.")
    source = None if library_of(counts) else Job.of(counts, input=input).read(ColumnUses())
    if source is None or not hasattr(type(source.frame), "mapInArrow"):
        raise SettingsError(
            "ws.woe builds Spark expressions, so it takes a Spark DataFrame, or a path and an active session."
        )
    require_counts(source)
    return woe_table(source.frame, float(mean_weight), float(shrinkage), flip_sign)
