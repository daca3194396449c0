"""A model from counts and settings. `fit` and `rebin` both end here, which is why they agree to the byte."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from woe_spark.errors import DataError, SettingsError, listing
from woe_spark.features.definitions import History
from woe_spark.settings import FeatureSettings, FitSettings

from .counts import MAX_LEVELS, Counts
from .feature import LevelStore, fit_feature, fit_stored_levels, needs_stored_levels
from .kinds import Binary
from .model import BinnedModel
from .overrides import with_methods_of
from .saved_counts import (
    add_counts,
    keeping_codes,
    known_columns,
    noting_settings,
    settings_of_counts,
    without_rare_levels,
)
from .screening import (
    A_DATE,
    asked_for,
    excluded_columns,
    is_unwanted_date,
    require_features,
    screened,
    without_ids,
)
from .spec import BinSpec, check_binning


@dataclass(frozen=True)
class Fit:
    """A model, with what is known of how it came about. Only the model counts in comparisons.

    Attributes:
        model: The model.
        counts: The fine counts, which a model that was loaded lacks.
        levels: By feature, the levels too many for the model: a URI, a Spark DataFrame or an Arrow table.
        settings: The settings that it was fitted with.
        holdout_counts: The counts of a run's holdout, for the editor.
        path: The file that it was loaded from, for the editor.
        bins_given: Whether the bins were taken from another model, and only counted here.
    """

    model: BinnedModel
    counts: Counts | None = field(default=None, compare=False)
    levels: Mapping[str, Any] = field(default_factory=dict, compare=False)
    settings: FitSettings | None = field(default=None, compare=False)
    holdout_counts: Counts | None = field(default=None, compare=False)
    path: str | None = field(default=None, compare=False)
    bins_given: bool = field(default=False, compare=False)

    def require_counts(self) -> Counts:
        if self.counts is None:
            raise SettingsError(
                "Only a model straight from a fit has fine counts. Use the path of its counts.parquet."
            )
        return self.counts


def bin_counts(
    table: LevelStore | None, counts: Counts, settings: FitSettings, kept: BinnedModel | None
) -> Fit:
    """Bins the counts of the chosen columns. `kept` is the model whose bins the settings repeat, if any.

    The table is scanned again only for a feature whose levels are to be stored.
    """
    check_binning(counts.target, settings)
    flip_sign = settings.binning.flip_sign
    sign = -1 if flip_sign else 1
    chosen, skips = screened(counts, settings)
    features = []
    levels = {}
    for own in chosen:
        spec = BinSpec.for_counts(own, settings)
        is_stored = needs_stored_levels(own, spec)
        if is_stored and not counts.target.has_events:
            raise SettingsError(
                f'{own.name!r} has more than {MAX_LEVELS:,} values, and method = "levels" takes so many only '
                "for a target of two classes. Use another method for it."
            )
        if is_stored and table is not None:
            totals = Binary.cast(counts.totals)
            feature, levels[own.name] = fit_stored_levels(table, counts.target, own, spec, totals, sign)
        else:
            feature = fit_feature(own, spec, counts.totals, sign)
        features.append(feature)
    model = BinnedModel(
        counts.target, counts.rows, counts.totals, tuple(features), skips, flip_sign, history=counts.history
    )
    if kept:
        model = with_methods_of(kept, model)
    # A joint card bins by other settings than it counts by.
    excluded = counts.settings.get("features", {}).get("exclude", ())
    counts = noting_settings(counts, settings, excluded)
    return Fit(model, counts, levels, settings, bins_given=kept is not None)


def rebin_counts(parts: Sequence[Counts], settings: FitSettings, kept: BinnedModel | None = None) -> Fit:
    """Adds saved counts and bins them. The settings that made them carry over, unless bins are `kept`."""
    if kept is None:
        settings = settings_of_counts(parts, settings)
    counts = add_counts(parts, settings)
    counts = replace(counts, history=shared_history(part.history for part in parts))
    if kept is None:
        settings = keeping_codes(settings, counts, parts)
    fit = bin_counts(None, counts, settings, kept)
    if len(parts) == 1:
        # One fit's counts are handed on whole, so that a later rebin can take other features again.
        counts = replace(without_ids(parts[0], asked_for(settings)), unstored_special=None)
    counts = without_rare_levels(counts, settings, bins_given=kept is not None)
    excluded = excluded_columns(known_columns(parts, settings), settings.features)
    return replace(fit, counts=noting_settings(counts, settings, excluded))


def shared_history(histories: Iterable[Sequence[History]]) -> tuple[History, ...]:
    """Unites the definitions of several counts or models, which must agree on the columns they share."""
    sources: dict[str, History] = {}
    meanings: dict[str, object] = {}
    for source in (source for history in histories for source in history):
        own = {one.name: (source.name, source.delay, one) for one in source.features}
        if differing := [name for name in own if meanings.get(name, own[name]) != own[name]]:
            raise DataError(f"{listing(differing)} is built from history in two ways. Define it alike.")
        new = [one for one in source.features if one.name not in meanings]
        sources[source.name] = sources.get(source.name, source.only([])).with_features(new)
        meanings |= own
    return tuple(sources.values())


def without_dates(fit: Fit, asked: Collection[str]) -> Fit:
    """Returns what a card may be built on: a calendar date is skipped, unless its fit or `asked` names it."""
    features = []
    dates = []
    for feature in fit.model.features:
        if not is_unwanted_date(feature):
            features.append(feature)
        elif feature.name in asked:
            features.append(replace(feature, is_wanted_date=True))
        else:
            dates.append(feature.name)
    skips = {**fit.model.skips, **dict.fromkeys(dates, A_DATE)}
    require_features(features, skips)
    model = replace(fit.model, features=tuple(features), skips=skips)
    return replace(fit, model=model, counts=fit.counts and replace(fit.counts, dates=tuple(dates)))


def without_features(settings: FitSettings, keys: Iterable[str]) -> FitSettings:
    """Excludes the keys from the features, unless `include` names them."""
    include = settings.features.include
    exclude = settings.features.exclude
    features = FeatureSettings(
        include=include, exclude=(*exclude, *(key for key in keys if key not in include))
    )
    return settings.model_copy(update={"features": features})
