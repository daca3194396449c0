"""A model from counts and settings. `fit` and `rebin` both end here, which is why they agree to the byte."""

from collections.abc import Callable, Mapping, Sized

from woe_spark.binning.counting.counts import Counts, FeatureCounts
from woe_spark.errors import DataError
from woe_spark.settings import FitSettings

from .choosing import asked_for
from .class_model import ClassModel
from .feature import fit_feature, needs_stored_levels
from .mean_model import MeanModel
from .model import Feature, WoeModel
from .models import AnyModel
from .other_kinds import class_feature, mean_feature, refuse_inapplicable
from .recipe import Recipe
from .screening import A_DATE, AN_ID, reason_to_skip
from .totals import AmountTotals, ClassTotals
from .woe import Totals

FeatureFitter = Callable[[FeatureCounts, Recipe, Totals, int], Feature]


def fit_model(counts: Counts, settings: FitSettings, fit_stored: FeatureFitter = fit_feature) -> AnyModel:
    """Of the chosen columns' counts. `fit_stored` takes the features whose levels have to stay in Spark."""
    refuse_inapplicable(counts.target, settings)
    target = counts.target
    rows = counts.rows
    totals = counts.totals
    flip_sign = settings.binning.flip_sign
    sign = -1 if flip_sign else 1
    chosen, skipped = _screened(counts, settings)
    recipes = ((feature, Recipe.for_counts(feature, settings)) for feature in chosen)
    if isinstance(totals, AmountTotals):
        return MeanModel(target, rows, totals, tuple(mean_feature(*one, totals) for one in recipes), skipped)
    if isinstance(totals, ClassTotals):
        by_class = tuple(class_feature(*one, totals, sign) for one in recipes)
        return ClassModel(target, rows, totals, by_class, skipped, flip_sign)
    features = (
        (fit_stored if needs_stored_levels(*one) else fit_feature)(*one, totals, sign) for one in recipes
    )
    return WoeModel(target, rows, totals, tuple(features), skipped, flip_sign)


def _screened(counts: Counts, settings: FitSettings) -> tuple[list[FeatureCounts], dict[str, str]]:
    """The features to bin, and the reason for skipping each of the others."""
    asked = asked_for(settings)
    skipped = counts.unsupported | dict.fromkeys(counts.ids, AN_ID)
    features = []
    for feature in counts.features:
        reason = A_DATE if feature.name in counts.dates else reason_to_skip(feature)
        if reason and feature.name not in asked:
            skipped[feature.name] = reason
        else:
            features.append(feature)
    require_features(features, skipped)
    return features, skipped


def require_features(features: Sized, skipped: Mapping[str, str]) -> None:
    if not len(features):
        reasons = "".join(f" {name!r} is {why}." for name, why in list(skipped.items())[:5])
        raise DataError(f"No column is left to bin.{reasons} Name the features in features.include.")
