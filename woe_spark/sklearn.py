"""WOE encoding and scorecards as scikit-learn estimators, for pipelines, cross-validation and searches."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from woe_spark.scans.batch import Floats

from .api.fitting import fit
from .api.job import Options
from .api.model import Model
from .api.scorecard import Scorecard, fit_scorecard
from .binning.target import default_event
from .constants import WeightKind
from .errors import NoFeatures, SettingsError

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import ClassifierTags, Tags, check_array, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import type_of_target
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise SettingsError('This needs scikit-learn 1.6 or later. Run: pip install ".[sklearn]"') from None

__all__ = ["ScorecardClassifier", "WoeEncoder"]
# Keeps the added columns apart from a feature called score.
_PREFIX = "woe_spark_"


class _Binning(BaseEstimator):  # type: ignore[misc]
    """Turns scikit-learn's X, y and sample_weight into one table, and bins it."""

    binning: Options
    overrides: Options
    event: Any
    weight_kind: WeightKind

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    @property
    def _names(self) -> list[str]:
        numbered = [f"x{position}" for position in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """X as a table. A DataFrame's columns keep their types, which an array would lose."""
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)
        return table.infer_objects().set_axis(self._names, axis="columns")

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, str, str | None]:
        """The table with a 0/1 target and any weights, and the names of those two columns."""
        table = self._table(X, reset=True)
        target = _free_name("target", table)
        check_consistent_length(table, y, sample_weight)
        table[target] = self._events(y).astype(int)
        if sample_weight is None:
            return table, target, None
        weight = _free_name("weight", table)
        table[weight] = column_or_1d(sample_weight, dtype=float)
        if table[target][table[weight] != 0].nunique() < 2:
            raise ValueError("Every sample weight of a class is zero. Give weight to rows of both classes.")
        return table, target, weight

    def _events(self, y: Any) -> Any:
        """Which rows are events. Settles `classes_` and `event_`."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        kind = type_of_target(y, input_name="y", raise_unknown=True)
        if kind != "binary":
            raise ValueError(f"Only binary classification is supported, but y is {kind}.")
        self.classes_, rows = np.unique(y, return_counts=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class. Pass rows of both classes.")
        if self.event is not None and self.event not in self.classes_.tolist():
            raise ValueError(f"event is {self.event!r}, but the labels are {self.classes_.tolist()}.")
        # The alphabet says nothing about which of "bad" and "good" is the event.
        is_first = isinstance(self.classes_[0], str) and rows[0] < rows[1]
        usual = self.classes_[0] if is_first else self.classes_[1]
        if default_event(list(map(str, self.classes_))) == str(self.classes_[1]):
            usual = self.classes_[1]
        self.event_ = usual if self.event is None else self.event
        return y == self.event_

    def _bin(self, table: pd.DataFrame, target: str, weight: str | None) -> Model:
        kind = self.weight_kind if weight else None
        return fit(
            table, target, weight=weight, weight_kind=kind, binning=self.binning, overrides=self.overrides
        )


def _free_name(name: str, table: pd.DataFrame) -> str:
    while name in map(str.lower, table.columns):
        name += "_"
    return name


class WoeEncoder(OneToOneFeatureMixin, TransformerMixin, _Binning):  # type: ignore[misc]
    """Replaces each column by the WOE of its bins. Text and missing values need no preparation.

    A column that is not binned, such as an id or a constant, becomes 0, and `model_.skipped` says why.

    Args:
        binning: The `[binning]` settings, for every feature.
        overrides: By feature, its own settings. The columns of an array are called x0, x1 and so on.
        event: The label to predict. By default it is the larger number, Yes, or the rarer of two texts.
        weight_kind: What `sample_weight` means: "sampling", or "frequency" if 3 stands for three rows.

    Attributes:
        model_: The fitted `Model`.
        event_: The label that was taken as the event.
    """

    def __init__(
        self,
        *,
        binning: Options = None,
        overrides: Options = None,
        event: Any = None,
        weight_kind: WeightKind = "sampling",
    ) -> None:
        self.binning = binning
        self.overrides = overrides
        self.event = event
        self.weight_kind = weight_kind

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "WoeEncoder":
        """Bins each column.

        Args:
            X: A DataFrame or an array of features.
            y: Each row's label, of two classes.
            sample_weight: Each row's weight.

        Returns:
            The encoder itself.
        """
        self.model_ = self._bin(*self._labelled(X, y, sample_weight))
        return self

    def transform(self, X: Any) -> Floats:
        """Encodes each column.

        Args:
            X: The columns that `fit` saw, in the same order.

        Returns:
            One column of WOE for each, as an array or as `set_output` asks.
        """
        check_is_fitted(self)
        encoded = self.model_.transform(self._table(X, reset=False), keys=[])
        return encoded.reindex(columns=self.get_feature_names_out(), fill_value=0).to_numpy(float)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Names the encoded columns.

        Args:
            input_features: The names of the columns of X, if `fit` saw none.

        Returns:
            Each name followed by `_woe`.
        """
        return super().get_feature_names_out(input_features) + "_woe"


class ScorecardClassifier(ClassifierMixin, _Binning):  # type: ignore[misc]
    """Bins the columns, selects among them and fits a scorecard, on all the rows that it is given.

    Args:
        binning: The `[binning]` settings, for every feature.
        overrides: By feature, its own settings. The columns of an array are called x0, x1 and so on.
        selection: The `[selection]` settings, True for their defaults, or False to use every feature.
        scorecard: The `[scorecard]` settings, such as the method and the scale.
        event: The label to predict. By default it is the larger number, Yes, or the rarer of two texts.
        weight_kind: What `sample_weight` means: "sampling", or "frequency" if 3 stands for three rows.

    Attributes:
        card_: The fitted `Scorecard`, which gives points, reasons and exports. If no feature can be on
            a WOE card, a warning says so and the joint method is used. If that keeps none either, this is
            None and every row gets the training rows' event rate.
        classes_: The two labels, in the order of the columns of `predict_proba`.
        event_: The label that was taken as the event.
    """

    def __init__(
        self,
        *,
        binning: Options = None,
        overrides: Options = None,
        selection: Mapping[str, Any] | bool = True,
        scorecard: Options = None,
        event: Any = None,
        weight_kind: WeightKind = "sampling",
    ) -> None:
        self.binning = binning
        self.overrides = overrides
        self.selection = selection
        self.scorecard = scorecard
        self.event = event
        self.weight_kind = weight_kind

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        # A card leaves out a feature that separates the classes, as the best ones of toy tables do.
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "ScorecardClassifier":
        """Fits the card.

        Args:
            X: A DataFrame or an array of features.
            y: Each row's label, of two classes.
            sample_weight: Each row's weight.

        Returns:
            The classifier itself.
        """
        table, target, weight = self._labelled(X, y, sample_weight)
        model = self._bin(table, target, weight)
        self.event_rate_ = np.average(table[target], weights=table[weight] if weight else None)
        self.card_ = self._card(table, model)
        return self

    def _card(self, table: pd.DataFrame, model: Model) -> Scorecard | None:
        """An error would leave a search without a figure for a small fold, so there are two ways out."""
        try:
            return fit_scorecard(table, model, selection=self.selection, scorecard=self.scorecard)
        except NoFeatures as error:
            cause = error
        # The joint method is penalised, so it also takes features that separate the classes.
        joint = {**(self.scorecard or {}), "method": "joint"}
        try:
            card = fit_scorecard(table, model, selection=self.selection, scorecard=joint)
        except NoFeatures:
            warnings.warn(f"Every row gets the same probability. {cause}", stacklevel=3)
            return None
        warnings.warn(f'The card was fitted with method = "joint" instead. {cause}', stacklevel=3)
        return card

    def predict_proba(self, X: Any) -> Floats:
        """Gives the probability of each class.

        Args:
            X: The columns that `fit` saw, in the same order.

        Returns:
            One column for each of `classes_`.
        """
        check_is_fitted(self)
        table = self._table(X, reset=False)
        event = np.full(len(table), self.event_rate_)
        if self.card_ is not None:
            event = self.card_.score(table, reasons=0, keys=[], prefix=_PREFIX)[
                f"{_PREFIX}probability"
            ].to_numpy()
        return np.column_stack([event if label == self.event_ else 1 - event for label in self.classes_])

    def predict(self, X: Any) -> Any:
        """Gives the likelier class. For another threshold, use scikit-learn's FixedThresholdClassifier.

        Args:
            X: The columns that `fit` saw, in the same order.

        Returns:
            One of `classes_` for each row.
        """
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]
