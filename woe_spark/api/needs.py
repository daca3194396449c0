"""What each job asks of the reader, which matters for text files, and its keywords as settings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import target_of
from woe_spark.binning.screening import features_among
from woe_spark.binning.spec import special_words
from woe_spark.binning.target import Target
from woe_spark.constants import WeightKind
from woe_spark.features.definitions import History
from woe_spark.scans.feature_types import FeatureType
from woe_spark.settings import FitSettings
from woe_spark.values.text_types import ColumnUses

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class ModelUses(ColumnUses):
    """What a job that applies a model does with columns."""

    # The model's definitions of its history features and its outcome, which are built again.
    history: Sequence[History] = ()


def target_section(
    column: str | None,
    event: Any,
    non_event: Any,
    weight: str | None,
    weight_kind: WeightKind | None,
    trials: str | None,
    kind: str | None,
) -> dict[str, Any]:
    """Returns the keywords that describe a target as the `[target]` section of the settings."""
    labels = {"column": column, "kind": kind, "event": event, "non_event": non_event}
    return labels | {"weight": weight, "weight_kind": weight_kind, "trials": trials}


def fit_sections(
    target: Mapping[str, Any] | None, include: Names, exclude: Names, **sections: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Returns the keywords of a fit as sections of the settings. Only what was given counts as set."""
    is_chosen = include is not None or exclude is not None
    features = {"include": include, "exclude": exclude} if is_chosen else None
    return {"target": target, "features": features, **sections}


def to_learn(
    settings: FitSettings, also: Collection[str | None] = (), bins: BinnedModel | None = None
) -> ColumnUses:
    """Returns what a fit needs. The features of `bins` are read as that model reads them."""
    target = Target.given(settings.target) if settings.target.column and not bins else None
    learning = ColumnUses(
        typed=_numbers(target),
        learns_from=lambda column: (
            column in (settings.target.column, *also, *features_among([column], settings))
        ),
        special_words=lambda column: special_words(column, settings),
        labels=_labels(target),
        by_level=lambda column: settings.rules(column).by_level,
        features=lambda columns: features_among(columns, settings),
    )
    if bins is None:
        return learning
    applying = to_apply(bins, target_of(bins, settings.target))
    return replace(
        applying, learns_from=learning.learns_from, by_level=learning.by_level, features=learning.features
    )


def to_apply(
    model: BinnedModel, target: Target | None = None, also: Collection[str | None] = ()
) -> ColumnUses:
    """Returns what applying a model needs. Its own types parse the features, so one row reads as many do."""
    labels = _labels(target)
    # A level such as "NA" that the model lists must not be read as a gap.
    words = {f.name: f.bins.listed if f.bins.type == "text" else f.bins.words for f in model.features}
    return ModelUses(
        history=model.history,
        typed={f.name: f.bins.type for f in model.features} | _numbers(target),
        learns_from=lambda column: column in (*labels, *also),
        special_words=lambda column: words.get(column, ()),
        labels=labels,
        readings={f.name: f.bins.reading for f in model.features if f.bins.reading.settles_text_files},
    )


def _numbers(target: Target | None) -> dict[str, FeatureType]:
    return dict.fromkeys(target.number_columns if target else (), "number")


def _labels(target: Target | None) -> list[str]:
    return [target.column] if target and target.column and target.holds_labels else []
