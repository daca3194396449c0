"""What a job asks of a table, whichever engine holds it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast, get_args

from woe_spark.binning.bins import Binned
from woe_spark.binning.counters import LevelRequest, LevelSummary
from woe_spark.binning.derived import raw_inputs
from woe_spark.binning.model import BinnedModel
from woe_spark.binning.target import ByClass, Target
from woe_spark.deploy.columns import Scoring, require_readable
from woe_spark.errors import DataError, listing, suggestion
from woe_spark.scans.aggregation import Aggregation, Grouping, Result, Step
from woe_spark.scans.batch import Batch
from woe_spark.scans.feature_types import TIME_TYPES, FeatureType
from woe_spark.scans.samples import Folds, Split
from woe_spark.scans.scan import Scan
from woe_spark.scorecard.card import Card
from woe_spark.settings import ScoreSettings, TransformSettings
from woe_spark.values.columns import Parse, Parser
from woe_spark.values.expressions import Derivation, Derive
from woe_spark.values.reading import Reading, is_utc, require_utc, require_zone_in_text

# The type of a column that holds only nulls, by Spark's name.
NO_TYPE = "void"
Cached = AbstractContextManager[Mapping[str | None, "Table"]]
_Source = TypeVar("_Source", bound="Source")


class Table(ABC):
    """Rows that can be scanned. Nothing is read until an aggregation is asked for."""

    # Text columns that hold numbers beside words declared special.
    numbers_with_words: frozenset[str] = frozenset()

    @property
    @abstractmethod
    def types(self) -> Mapping[str, str]:
        """Each column's feature type or, where it cannot be a feature, Spark's name for its type."""

    @abstractmethod
    def run(self, scan: Scan) -> dict[str | None, list[Any]]:
        """The results of a scan's aggregations, by group."""

    @abstractmethod
    def cache(self, scan: Scan) -> Cached:
        """A table of the scan's kept columns for each group."""

    @abstractmethod
    def sum_levels(self, scan: Scan, request: LevelRequest) -> LevelSummary:
        """Sums `request.tallies` by level, and keeps the sums away from the driver."""

    @property
    def names(self) -> Sequence[str]:
        """The names of all its columns."""
        return list(self.types)

    def holds(self, column: str, pattern: str | None = None) -> bool:
        """Whether the column may have a value or, given a pattern, a text in which that is found."""
        return True

    def can_hash(self, column: str) -> bool:
        """Whether a column can divide the rows. Its stored type decides, so that no setting moves a row."""
        return self.feature_type(column) is not None

    def changing_columns(self, columns: Sequence[str]) -> list[str]:
        """Those of the columns that hold other values each time the table is read. It may read them twice."""
        return []

    def period_length(self, column: str) -> str | None:
        """For dates that stand for whole periods: "day", "week", "month", "quarter" or "year"."""
        return None

    def reading(self, column: str) -> Reading:
        """What a model fitted on this column has to know, to read it the same way again."""
        return Reading()

    def local_zone(self, column: str) -> str:
        """The time zone in which the column's user sees its times."""
        return "UTC"

    def rescanned(self, later_columns: Sequence[str]) -> AbstractContextManager[None]:
        """Announces several scans, of the first one's columns and of these, so that an engine can prepare."""
        return nullcontext()

    def aggregate(self, aggregations: Sequence[Aggregation[Any, Any]]) -> list[Any]:
        """The result of each aggregation, from one scan."""
        return self.run(Scan(aggregations))[None]

    def result_of(self, aggregation: Aggregation[Any, Result]) -> Result:
        return self.aggregate([aggregation])[0]

    def aggregate_by(
        self, by: Grouping, aggregations: Sequence[Aggregation[Any, Any]]
    ) -> dict[str | None, list[Any]]:
        """The result of each aggregation for each group that has rows, from one scan."""
        return self.run(Scan(aggregations, by))

    def derive(self, *steps: Step) -> "Table":
        """This table with the steps applied to each batch, on every scan."""
        return SteppedTable(self, steps)

    def by_class(self, target: Target) -> "Table":
        """Each row of events and trials as a row for either class, which is what aggregations expect."""
        return self if target.trials is None else self.derive(ByClass(target.column, target.trials))

    def cached(self, columns: Iterable[str], by: Grouping | None = None) -> Cached:
        """Copies some columns in one scan, for many passes. Only groups that have rows get a table."""
        return self.cache(Scan(by=by, kept=list(dict.fromkeys(columns))))

    def store_levels(self, request: LevelRequest) -> LevelSummary:
        return self.sum_levels(Scan([request.counter]), request)

    def types_kept_by(self, scan: Scan) -> dict[str, str]:
        types = SteppedTable(self, scan.steps).types
        return {name: types[name] for name in scan.kept}

    def type_of(self, column: str) -> str:
        """One column's entry in `types`, which may be costly to find for all the columns."""
        return self.types[column]

    def feature_type(self, column: str) -> FeatureType | None:
        """How the column can be binned, or None when it cannot."""
        found = self.type_of(column)
        return cast(FeatureType, found) if found in get_args(FeatureType) else None

    def require(self, columns: Iterable[str], setting: str) -> None:
        """Fails unless the table has all the columns that `setting` names."""
        if absent := [name for name in columns if name not in self.types]:
            hint = suggestion(absent[0], self.types) or f" The columns are {listing(self.types, 20)}."
            raise DataError(f"{setting} names {listing(absent)}, which the table lacks.{hint}")

    def require_number(self, column: str | None, setting: str) -> None:
        if column is not None:
            self.require([column], setting)
            found = "text" if column in self.numbers_with_words else self.types[column]
            if found != "number":
                raise DataError(f"{setting} names {column!r}, which is {found}. Cast it to a number.")

    def require_labels(self, column: str | None, setting: str) -> None:
        if column is not None:
            self.require([column], setting)
            if self.feature_type(column) is None:
                found = self.types[column]
                raise DataError(f"{setting} names {column!r}, which is {found}. Cast it to text or a number.")

    def require_target(self, target: Target) -> None:
        if target.holds_labels:
            self.require_labels(target.column, "target.column")
        else:
            self.require_number(target.column, "target.column")
        self.require_number(target.weight, "target.weight")
        self.require_number(target.trials, "target.trials")

    def require_features(self, features: Sequence[Binned]) -> None:
        """Fails unless the features can be read as in training. An empty column may be of any type."""
        features = raw_inputs(features)
        # The other columns' names serve only as suggestions.
        types = dict.fromkeys(self.names, "")
        for feature in features:
            if feature.name in types:
                found = self.type_of(feature.name)
                is_empty = found == NO_TYPE or not (feature.bins.reads(found) or self.holds(feature.name))
                types[feature.name] = "empty" if is_empty else found
        require_readable(features, types)
        for feature in features:
            name = feature.name
            fitted = feature.bins.reading
            if types[name] == "text" and feature.bins.type == "timestamp":
                require_zone_in_text(name, fitted, self.local_zone(name), partial(self.holds, name))
            elif types[name] in TIME_TYPES and self.reading(name).zoned != fitted.zoned:
                zone = self.local_zone(name)
                if not is_utc(zone) and self.holds(name):
                    require_utc(name, fitted, zone)


class Source(Table):
    """A user's own table, which can also be handed back, with more columns, as the kind of frame it came as.

    Its columns have the types that it stores. Parsers change those for scans only.
    """

    # The rows as the user's kind of frame. A file that was read in this process gives a pandas DataFrame.
    frame: Any
    # The version that was read, if it is a Delta table.
    version: int | None = None
    parsers: Mapping[str, Parser]
    # How a reader of text parsed the columns that it has already typed.
    text_readings: Mapping[str, Reading] = {}

    @property
    def unparsed(self) -> Sequence[str]:
        """The columns whose type no reader of text has chosen."""
        return [name for name in dict.fromkeys(self.names) if name not in self.text_readings]

    @property
    def underived(self) -> "Source":
        """The engine's own table, without the derived columns that only scans see."""
        return self.storing(())

    def storing(self, columns: Collection[str]) -> "Source":
        """Returns the engine's own table, to which those of these columns that are derived are added."""
        return self

    @abstractmethod
    def with_parsers(self: _Source, parsers: Mapping[str, Parser]) -> _Source:
        """The same rows, with these columns parsed whenever they are scanned."""

    @abstractmethod
    def head(self, columns: Sequence[str], rows: int) -> Batch:
        """At most so many rows, as they are stored."""

    @abstractmethod
    def scored(self, scoring: Scoring) -> Any:
        """A frame with the columns that stay, and then those that the rules add."""

    @abstractmethod
    def samples(self, rule: Split | Folds) -> Sequence["Source"]:
        """The rows of each of the rule's samples."""

    @abstractmethod
    def concatenate(self, frames: Sequence[Any]) -> Any:
        """One frame from several of this source's kind."""

    def encode(self, model: BinnedModel, levels: Mapping[str, Any], settings: TransformSettings) -> Any:
        """A frame with each feature encoded. `levels` has the features' stored levels."""
        return self.scored(Scoring.of_model(model, levels, settings))

    def score(self, card: Card, settings: ScoreSettings, model_hash: str = "") -> Any:
        """A frame with the card's outputs. `model_hash` fills the column that `settings` may ask for."""
        return self.scored(Scoring.of_card(card, settings, model_hash))

    def parsing(self, scan: Scan) -> Scan:
        """The scan, with a first step for the parsers of the columns that it reads."""
        parse = self.parse_step(scan.columns)
        return replace(scan, steps=(parse, *scan.steps)) if parse.parsers else scan

    def parse_step(self, columns: Iterable[str]) -> Parse:
        """Returns the step that turns the stored values of these columns into those that a scan finds."""
        return Parse({name: self.parsers[name] for name in columns if name in self.parsers})

    def readings_without(self, dropped: Collection[str]) -> dict[str, Any]:
        """Returns the fields that say how columns are read, for a copy that lacks some columns."""
        return {
            "parsers": {name: one for name, one in self.parsers.items() if name not in dropped},
            "text_readings": {name: one for name, one in self.text_readings.items() if name not in dropped},
            "numbers_with_words": self.numbers_with_words.difference(dropped),
        }


@dataclass(frozen=True)
class SteppedTable(Table):
    """A table with steps that every scan takes first."""

    base: Table
    steps: tuple[Step, ...]

    @cached_property
    def types(self) -> Mapping[str, str]:
        added = {name: kind for step in self.steps for name, kind in step.adds.items()}
        return {**self.base.types, **added}

    @property
    def numbers_with_words(self) -> frozenset[str]:  # type: ignore[override]
        return self.base.numbers_with_words.difference(self.derivations)

    @cached_property
    def derivations(self) -> dict[str, Derivation]:
        """The definitions of the derived columns that its steps add."""
        return {step.name: step.derivation for step in self.steps if isinstance(step, Derive)}

    def type_of(self, column: str) -> str:
        added = (step.adds[column] for step in reversed(self.steps) if column in step.adds)
        return next(added, None) or self.base.type_of(column)

    def holds(self, column: str, pattern: str | None = None) -> bool:
        return column in self.derivations or self.base.holds(column, pattern)

    def can_hash(self, column: str) -> bool:
        """A derived column cannot, so that defining one moves no row to another sample."""
        return column not in self.derivations and self.base.can_hash(column)

    def changing_columns(self, columns: Sequence[str]) -> list[str]:
        return self.base.changing_columns([name for name in columns if name not in self.derivations])

    def period_length(self, column: str) -> str | None:
        return None if column in self.derivations else self.base.period_length(column)

    def reading(self, column: str) -> Reading:
        if column in self.derivations:
            return Reading(derivation=self.derivations[column])
        return self.base.reading(column)

    def local_zone(self, column: str) -> str:
        return "UTC" if column in self.derivations else self.base.local_zone(column)

    def rescanned(self, later_columns: Sequence[str]) -> AbstractContextManager[None]:
        return self.base.rescanned(later_columns)

    def run(self, scan: Scan) -> dict[str | None, list[Any]]:
        return self.base.run(self._with_steps(scan))

    def cache(self, scan: Scan) -> Cached:
        return self.base.cache(self._with_steps(scan))

    def sum_levels(self, scan: Scan, request: LevelRequest) -> LevelSummary:
        return self.base.sum_levels(self._with_steps(scan), request)

    def _with_steps(self, scan: Scan) -> Scan:
        return replace(scan, steps=(*self.steps, *scan.steps))
