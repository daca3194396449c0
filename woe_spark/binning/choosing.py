"""Which of a table's columns are features, by `[features]`."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from woe_spark.errors import DataError, SettingsError, listing, suggestion
from woe_spark.settings import FeatureSettings, FitSettings, Settings

MAX_FEATURES = 5_000


def excluded_columns(columns: Collection[str], features: FeatureSettings) -> set[str]:
    """The columns that `exclude` names or matches. An exact name, there or in `include`, beats a pattern."""
    exact = {entry for entry in features.exclude if entry in columns}
    patterns = [entry for entry in features.exclude if entry not in exact]
    matched = {column for pattern in patterns for column in matching(pattern, columns)}
    return exact | matched.difference(features.include)


def matching(pattern: str, columns: Collection[str]) -> list[str]:
    is_pattern = any(mark in pattern for mark in "*?[")
    return [column for column in columns if fnmatchcase(column, pattern)] if is_pattern else []


def features_among(columns: Collection[str], settings: FitSettings) -> list[str]:
    """The columns to bin, in the table's order."""
    target = settings.target
    others = {target.column, target.weight, target.trials, *excluded_columns(columns, settings.features)}
    included = set(settings.features.include or columns)
    return [column for column in columns if column in included and column not in others]


def chosen_columns(columns: Collection[str], settings: FitSettings) -> list[str]:
    """As `features_among`, for all of a table's columns, so that a name that it lacks is a mistake."""
    include = settings.features.include
    unmatched = [entry for entry in settings.features.exclude if not matching(entry, columns)]
    named = {"features.include": include, "features.exclude": unmatched, "overrides": settings.overrides}
    for setting, names in named.items():
        if absent := [name for name in names if name not in columns]:
            hint = suggestion(absent[0], columns) or " Correct the name or remove it."
            raise DataError(f"{setting} names {listing(absent)}, which the table lacks.{hint}")
    if own := {settings.target.column, settings.target.weight, settings.target.trials} & set(include):
        raise SettingsError(f"features.include names {listing(own)}, the target or its weight. Remove it.")
    chosen = features_among(columns, settings)
    if len(chosen) > MAX_FEATURES:
        raise DataError(
            f"{len(chosen):,} features exceed the limit of {MAX_FEATURES:,}. Use features.include."
        )
    return chosen


def asked_for(settings: FitSettings) -> set[str]:
    """The columns that the settings name as features, which are taken whatever they look like."""
    return {name for names in _namings(settings) for name in names}


def is_asked_for(column: str, settings: FitSettings) -> bool:
    return any(column in names for names in _namings(settings))


def _namings(settings: FitSettings) -> list[Collection[str]]:
    kept = settings.selection.keep if isinstance(settings, Settings) else ()
    return [settings.overrides, settings.features.include, kept]
