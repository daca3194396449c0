"""What a job tells the reader about the columns it will use."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from woe_spark.scans.feature_types import FeatureType

from .description import Reading


@dataclass(frozen=True)
class Needs:
    """Decides how columns of text get their types. Any column not covered here only passes through."""

    # Columns whose type a model has fixed. They are parsed as that type, whatever this file looks like.
    typed: Mapping[str, FeatureType] = field(default_factory=dict)
    # Whether the job learns from a column. Its type is then inferred, and an ambiguous value is an error.
    learns_from: Callable[[str], bool] = lambda column: False
    # The texts declared special for a column, which may stand among its numbers.
    special_words: Callable[[str], Collection[str]] = lambda column: ()
    # Target and prediction columns. Words among their numbers are classes, so they make the column text.
    labels: Collection[str] = ()
    # How a model read its features in training, which leaves this file no say.
    readings: Mapping[str, Reading] = field(default_factory=dict)
    # Whether the settings bin a column by its levels, so that text in a typed table is to stay text.
    by_level: Callable[[str], bool] = lambda column: False
    # The features among a table's columns. It takes them all, since a column's exact name beats a pattern.
    features: Callable[[Collection[str]], Collection[str]] = lambda columns: ()

    def among(self, columns: Collection[str]) -> "Needs":
        """The same needs, once the table's columns are known."""
        features = set(self.features(columns))
        return replace(self, learns_from=lambda column: column in features or self.learns_from(column))
