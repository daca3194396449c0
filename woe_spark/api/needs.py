"""What each job asks of the reader, which matters for text files."""

from collections.abc import Collection
from dataclasses import replace

from woe_spark.binning.model import BinnedModel
from woe_spark.binning.overrides import target_of
from woe_spark.binning.screening import features_among
from woe_spark.binning.spec import check_evaluate, special_words
from woe_spark.binning.target import Target
from woe_spark.metrics.assess import columns_of
from woe_spark.metrics.decisions import columns as decided
from woe_spark.settings import FitSettings, Settings
from woe_spark.values.feature_types import FeatureType
from woe_spark.values.needs import Needs


def to_learn(
    settings: FitSettings, also: Collection[str | None] = (), bins: BinnedModel | None = None
) -> Needs:
    """With `bins`, their features are read as that model reads them, and the other columns as ever."""
    target = Target.given(settings.target) if settings.target.column and not bins else None
    learning = Needs(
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


def to_apply(model: BinnedModel, target: Target | None = None, also: Collection[str | None] = ()) -> Needs:
    """Features are parsed by the model's types, so that one row is read as it would be in a batch."""
    labels = _labels(target)
    # A level such as "NA" that the model lists must not be read as a gap.
    words = {f.name: f.bins.listed if f.bins.type == "text" else f.bins.words for f in model.features}
    return Needs(
        typed={f.name: f.bins.type for f in model.features} | _numbers(target),
        learns_from=lambda column: column in (*labels, *also),
        special_words=lambda column: words.get(column, ()),
        labels=labels,
        readings={f.name: f.bins.reading for f in model.features if f.bins.reading.settles_text_files},
    )


def to_evaluate(target: Target, settings: Settings) -> Needs:
    """Fails on settings that make no evaluation."""
    check_evaluate(target, settings)
    asked, columns = settings.evaluate, columns_of(target, settings.evaluate)
    decided.asks_for_decisions(settings)
    amount = columns.prediction if target.kind == "continuous" else None
    labels = {name for name in (*_labels(target), columns.prediction) if name is not None and name != amount}
    numbers = (
        amount,
        columns.score,
        asked.probability,
        *target.number_columns,
        *decided.number_columns(settings).values(),
    )
    return Needs(
        typed={name: "number" for name in numbers if name is not None},
        learns_from=lambda column: column in labels or bool(decided.points_columns(settings, [column])),
        labels=labels,
    )


def _numbers(target: Target | None) -> dict[str, FeatureType]:
    return dict.fromkeys(target.number_columns if target else (), "number")


def _labels(target: Target | None) -> list[str]:
    return [target.column] if target and target.column and target.holds_labels else []
