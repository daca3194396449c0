"""WOE encoding and scorecards as scikit-learn estimators, for pipelines, cross-validation and searches."""

import warnings
from collections.abc import Collection, Mapping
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

    @property
    def _new_names(self) -> dict[str, str]:
        """The columns that have to go by another name in the model."""
        return {}

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        """X as a table. A DataFrame's columns keep their types, which an array would lose."""
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)
        return table.infer_objects().set_axis(self._names, axis="columns").rename(columns=self._new_names)

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[pd.DataFrame, str, str | None]:
        """The table with a 0/1 target and any weights, and the names of those two columns."""
        table = self._table(X, reset=True)
        target = _free_name("target", table.columns)
        check_consistent_length(table, y, sample_weight)
        table[target] = self._events(y).astype(int)
        if sample_weight is None:
            return table, target, None
        weight = _free_name("weight", table.columns)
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
        new_names = self._new_names
        overrides = self.overrides and {
            new_names.get(name, name): one for name, one in self.overrides.items()
        }
        return fit(table, target, weight=weight, weight_kind=kind, binning=self.binning, overrides=overrides)


def _free_name(name: str, taken: Collection[str]) -> str:
    while name.lower() in map(str.lower, taken):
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
        model_: The fitted `Model`, or None with a warning if no column can be binned. A column that is
            named as another's WOE would be, such as `a_woe` beside `a`, is `a_woe_` in it.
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

    @property
    def _new_names(self) -> dict[str, str]:
        names = self._names
        encoded = {f"{name}_woe".lower() for name in names}
        return {name: _free_name(name, names) for name in names if name.lower() in encoded}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "WoeEncoder":
        """Bins each column.

        Args:
            X: A DataFrame or an array of features.
            y: Each row's label, of two classes.
            sample_weight: Each row's weight.

        Returns:
            The encoder itself.
        """
        self.model_: Model | None = None
        try:
            self.model_ = self._bin(*self._labelled(X, y, sample_weight))
        except NoFeatures as error:
            warnings.warn(f"Every column is encoded as 0. {error}", stacklevel=2)
        return self

    def transform(self, X: Any) -> Floats:
        """Encodes each column.

        Args:
            X: The columns that `fit` saw, in the same order.

        Returns:
            One column of WOE for each, as an array or as `set_output` asks.
        """
        check_is_fitted(self)
        table = self._table(X, reset=False)
        if self.model_ is None:
            return np.zeros(table.shape)
        encoded = self.model_.transform(table, keys=[])
        return encoded.reindex(columns=table.columns + "_woe", fill_value=0).to_numpy(float)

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
            a WOE card, a warning says so and the joint method is used. If no column is of any use, every
            row gets the training rows' event rate, and this is an empty card or None.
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
        self.event_rate_ = np.average(table[target], weights=table[weight] if weight else None)
        self.card_: Scorecard | None = None
        # An error would leave a search without a figure for a small fold.
        try:
            self.card_ = self._card(table, self._bin(table, target, weight))
        except NoFeatures as error:
            warnings.warn(f"Every row gets the same probability. {error}", stacklevel=2)
        return self

    def _card(self, table: pd.DataFrame, model: Model) -> Scorecard:
        try:
            return fit_scorecard(table, model, selection=self.selection, scorecard=self.scorecard)
        except NoFeatures as error:
            # The joint method is penalised, so it also takes features that separate the classes.
            joint = {**(self.scorecard or {}), "method": "joint"}
            card = fit_scorecard(table, model, selection=self.selection, scorecard=joint)
            warnings.warn(f'The card was fitted with method = "joint" instead. {error}', stacklevel=3)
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
            scored = self.card_.score(table, reasons=0, keys=[], prefix=_PREFIX)
            event = scored[f"{_PREFIX}probability"].to_numpy()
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
