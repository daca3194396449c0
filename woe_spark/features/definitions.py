"""What a history feature is, in the form in which a model stores it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from woe_spark.errors import SettingsError, listing
from woe_spark.scans.feature_types import FeatureType
from woe_spark.values.reading import NULL_WORDS, DateOrder, DecimalMark, Reading
from woe_spark.values.text_types import ColumnUses

if TYPE_CHECKING:
    from woe_spark.engines.table import Table
    from woe_spark.settings.features import HistorySettings


@dataclass(frozen=True)
class HistoryFeature:
    """One column that is built from a source's rows, such as worst_3m: "max(dpd)" over the window "3m"."""

    name: str
    expression: str
    window: str
    # Whether the window starts at the as-of time, as an outcome's does. It then has no delay.
    after: bool = False
    # The text for a case whose window then runs past the end of the source.
    immature: str | None = None


@dataclass(frozen=True)
class SourceColumn:
    """How a column of a source was read in training, so that a later file is read alike."""

    name: str
    type: FeatureType
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    # The words for missing that the settings added to the usual ones.
    null_values: tuple[str, ...] = ()
    zoned: bool = False

    @classmethod
    def of(cls, name: str, kind: FeatureType, reading: Reading) -> "SourceColumn":
        null_values = tuple(word for word in reading.missing if word not in NULL_WORDS)
        return cls(name, kind, reading.decimal, reading.date_order, null_values, bool(reading.zoned))

    @property
    def reading(self) -> Reading:
        missing = (*NULL_WORDS, *self.null_values)
        return Reading(missing=missing, decimal=self.decimal, date_order=self.date_order, zoned=self.zoned)


@dataclass(frozen=True)
class History:
    """The features that come from one source, with the settings of `[history.NAME]` that define them."""

    name: str
    # Pairs of a column of the cases and the source's column that must equal it.
    keys: tuple[tuple[str, str], ...]
    time: str
    as_of: str
    delay: str | None = None
    features: tuple[HistoryFeature, ...] = ()
    max_gap: str | Literal[False] | None = None
    min_match: float = 0.01
    columns: tuple[SourceColumn, ...] = ()

    @classmethod
    def of(cls, name: str, settings: "HistorySettings") -> "History":
        """Returns what the settings define. The features that `auto` proposes are not yet among them."""
        if not (settings.keys and settings.time and settings.as_of):
            unset = [key for key in ("keys", "time", "as_of") if not getattr(settings, key)]
            raise SettingsError(
                f"history.{name} lacks {listing(unset)}. Set keys to the columns that link its rows to the "
                "cases, time to its column of times, and as_of to the cases' column of times."
            )
        features = tuple(
            HistoryFeature(f"{feature}_{window}", expression, window)
            for feature, expression in settings.features.items()
            for window in dict.fromkeys(settings.windows)
        )
        keys = tuple(settings.keys.items())
        history = cls(name, keys, settings.time, settings.as_of, settings.delay, features)
        return history.overridden_by(settings)

    def overridden_by(self, settings: "HistorySettings") -> "History":
        """Returns the same features under the column names and the checks that the settings give.

        Another delay would change what the features mean, so it is refused.
        """
        if settings.delay is not None and settings.delay != self.delay:
            raise SettingsError(
                f"history.{self.name}.delay is {settings.delay}, but the model's features were built with "
                f"{self.delay or 'no delay'}. Remove the setting, or fit again."
            )
        given = settings.model_dump(include={"time", "as_of", "max_gap", "min_match"}, exclude_unset=True)
        columns = tuple(one for one in self.columns if not _is_retyped(one, settings))
        return replace(self, keys=tuple(settings.keys.items()) or self.keys, columns=columns, **given)

    def read_as(self, source: "Table") -> "History":
        """Returns the same definitions, with how this source's columns were read."""
        used = {name.lower() for name in self.source_columns}
        names = [name for name in source.types if name.lower() in used and name not in self.source_keys]
        types = {name: source.feature_type(name) for name in sorted(names)}
        columns = (SourceColumn.of(name, kind, source.reading(name)) for name, kind in types.items() if kind)
        return replace(self, columns=tuple(columns))

    @property
    def setting(self) -> str:
        """Its section of the settings, for messages."""
        return f"history.{self.name}"

    @property
    def names(self) -> list[str]:
        """The columns that it adds."""
        return [feature.name for feature in self.features]

    @property
    def case_keys(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.keys)

    @property
    def source_keys(self) -> tuple[str, ...]:
        return tuple(name for _, name in self.keys)

    @property
    def case_columns(self) -> list[str]:
        """The columns that it reads from the cases."""
        return list(dict.fromkeys([*self.case_keys, self.as_of]))

    @property
    def source_columns(self) -> list[str]:
        """The columns that it reads from the source, as its expressions spell them."""
        from woe_spark.values.sql import names_in

        texts = dict.fromkeys(feature.expression for feature in self.features)
        named = [name for text in texts for name in names_in(text, self.setting)]
        return list(dict.fromkeys([*self.source_keys, self.time, *named]))

    def only(self, names: Collection[str]) -> "History":
        """Returns the same source with just those of its features that are named."""
        return replace(self, features=tuple(one for one in self.features if one.name in names))

    def with_features(self, more: Iterable[HistoryFeature]) -> "History":
        return replace(self, features=(*self.features, *more))


def _is_retyped(column: SourceColumn, settings: "HistorySettings") -> bool:
    given = settings.types.get(column.name, column.type)
    return column.type != ("number" if given in ("integer", "double") else given)


def source_uses(history: History, auto: bool = False) -> ColumnUses:
    """Returns what is done with a source's columns, which decides how their text is typed."""
    used = {name.lower() for name in history.source_columns}
    stored = [one for one in history.columns if one.name.lower() in used]
    return ColumnUses(
        typed={one.name: one.type for one in stored},
        readings={one.name: one.reading for one in stored},
        converts=True,
        learns_from=lambda name: name not in history.source_keys and (auto or name.lower() in used),
    )
