"""A card that is made of one card for each segment of the rows, and is applied as a single card."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.bins import BinNumbers, bin_column, holding_bins
from woe_spark.binning.counters import FeaturePlan
from woe_spark.binning.model import Feature
from woe_spark.errors import DataError, reworded
from woe_spark.scans.aggregation import Scannable, Step
from woe_spark.scans.batch import Batch, Flags, Floats, Integers
from woe_spark.scans.samples import SAMPLE
from woe_spark.values.columns import read_levels

from .card import ByEntry, Card, Segment
from .passes import as_packed_by
from .terms import Axis, Term, Wording

# The segment of the rows that the card of all rows scores.
OTHER = "(other)"
MAX_SEGMENTS = 60
# What parts a sample from its segment, in the name of a group of the first scan.
IN_SEGMENT = "/"
_Value = TypeVar("_Value")


def naming_segment(name: str) -> AbstractContextManager[None]:
    """Says in which segment a mistake in the data or the settings showed."""
    return reworded(lambda message: f"In the segment {name!r}: {message}")


@dataclass(frozen=True, eq=False)
class InBins:
    """The step that keeps the packed rows which are in the flagged bins of a feature."""

    feature: str
    flags: Flags
    adds: ClassVar[Mapping[str, str]] = {}

    @property
    def columns(self) -> list[str]:
        return [bin_column(self.feature)]

    def __call__(self, batch: Batch) -> Batch:
        return batch.only(self.flags.take(batch[bin_column(self.feature)].to_numpy()))


@dataclass(frozen=True)
class AlsoInSegments:
    """Repeats each row of some samples as a row of its segment there, so that one scan counts both."""

    divider: FeaturePlan
    samples: tuple[str, ...]
    adds: ClassVar[Mapping[str, str]] = {SAMPLE: "text"}

    @property
    def columns(self) -> list[str]:
        return [SAMPLE, self.divider.name]

    def __call__(self, batch: Batch) -> Batch:
        by = self.divider
        codes, texts = read_levels(batch[by.name], by.type, by.reading, by.name)
        samples = batch[SAMPLE].cast(pa.string())
        values = texts.take(codes)
        repeated = pc.and_(pc.is_in(samples, pa.array(self.samples)), values.is_valid())
        rows = np.flatnonzero(repeated.to_numpy(zero_copy_only=False))
        if len(values.take(rows).unique()) > MAX_SEGMENTS:
            raise DataError(too_many_segments(by.name))
        names = pc.binary_join_element_wise(samples.take(rows), values.take(rows), IN_SEGMENT)
        both = batch.take(np.append(np.arange(batch.size), rows))
        return both.with_columns({SAMPLE: pa.concat_arrays([samples, names])})


def too_many_segments(column: str) -> str:
    return (
        f"{column!r} has more than {MAX_SEGMENTS} values, which are too many for segments.by. "
        "Group them with segments.where."
    )


@dataclass(frozen=True)
class SegmentedCard(Card):
    """The cards of the `segments` as one, so that scoring, exports and metrics need know nothing of them.

    Its model bins each column once, by the common bins of all the segments. Its first term is the segment,
    which has that segment's intercept and no points. Every term of every segment follows, as a table with two
    halves: the term's own entries, and as many entries of 0 for the rows of the other segments.

    Bins, coefficients and the training rows of each entry are asked of each segment's own card.

    Attributes:
        by: The feature of `model` that divides the rows.
        output: The name of the added column that holds each row's segment.
    """

    by: str = ""
    output: str = "segment"

    def __post_init__(self) -> None:
        zero = 0 if self.scale.whole_points else 0.0
        points = self._laid_out((one.card.points for one in self.segments), zero)
        object.__setattr__(self, "points", points)

    def _laid_out(
        self, by_segment: Iterable[Sequence[Collection[_Value]]], zero: _Value
    ) -> tuple[tuple[_Value, ...], ...]:
        """Turns each segment's values by term and entry into this card's, with `zero` for all the rest."""
        tables = ((*values, *[zero] * len(values)) for terms in by_segment for values in terms)
        return ((zero,) * len(self.segments), *tables)

    @property
    def has_reasons(self) -> bool:
        return True

    @property
    def method(self) -> str:
        return f"{self.segments[0].card.method}, by segment"

    @property
    def divider(self) -> Feature:
        return self.model.feature(self.by)

    @cached_property
    def _segment_of_bins(self) -> Integers:
        """The segment of each bin of the dividing column. The last takes what no other lists."""
        bins = self.divider.bins
        segments = np.full(len(bins), len(self.segments) - 1)
        for position, segment in enumerate(self.segments):
            segments[[bins.listed[level] for level in segment.levels]] = position
        return segments

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        by = self.model.names.index(self.by)
        terms = [Term(self.output, (Axis(by, tuple(self._segment_of_bins.tolist())),))]
        for segment in self.segments:
            for term in segment.card.terms:
                axes = (self.halves(segment), *self._on_common_bins(segment.card, term))
                terms.append(Term(segment.title(term.name), axes, segment.name))
        return tuple(terms)

    def halves(self, segment: Segment) -> Axis:
        """Returns the axis that has a segment's rows first, and all the others second."""
        return Axis(self.model.names.index(self.by), tuple(map(int, ~self.rows_of(segment).flags)))

    def _on_common_bins(self, card: Card, term: Term) -> Iterator[Axis]:
        for axis in term.axes:
            feature = card.model.features[axis.feature]
            groups = np.take(axis.groups, holding_bins(self.model.feature(feature.name).bins, feature.bins))
            yield Axis(self.model.names.index(feature.name), tuple(groups.tolist()))

    @cached_property
    def labels(self) -> tuple[list[str], ...]:
        _, *of_terms = self._laid_out((one.card.labels for one in self.segments), "another segment")
        return ([one.name for one in self.segments], *map(list, of_terms))

    @cached_property
    def effects(self) -> tuple[ByEntry, ...]:
        _, *of_terms = self._laid_out((one.card.effects for one in self.segments), 0.0)
        return (tuple(one.card.intercept.coefficient for one in self.segments), *of_terms)

    @cached_property
    def costs(self) -> tuple[ByEntry, ...]:
        return self._laid_out((one.card.costs for one in self.segments), 0.0)

    @cached_property
    def wordings(self) -> tuple[list[Wording | None], ...]:
        return tuple(map(list, self._laid_out((one.card.wordings for one in self.segments), None)))

    @cached_property
    def own_points(self) -> list[Floats]:
        """The segment has its mean score, so that a change in the mix is not blamed on the features."""
        cards = [one.card for one in self.segments]
        centred = (list(map(np.subtract, card.own_points, card.mean_points)) for card in cards)
        _, *of_terms = self._laid_out(centred, 0.0)
        return [np.array([card.mean_points.sum() for card in cards]), *map(np.array, of_terms)]

    @property
    def mean_points(self) -> Floats:
        means = np.zeros(len(self.terms))
        by_bin = self.own_points[0][self._segment_of_bins]
        means[0] = np.average(by_bin, weights=self._population(self.baseline_model.feature(self.by)))
        return means

    def rows_of(self, segment: Segment) -> InBins:
        """Returns the step that keeps a segment's rows, among those packed as this card's bins."""
        position = [one.name for one in self.segments].index(segment.name)
        return InBins(self.by, self._segment_of_bins == position)

    def bins_of(self, segment: Segment) -> list[Step]:
        """Returns the steps that turn rows packed as this card's bins into those of a segment's card."""
        step = as_packed_by(BinNumbers.of(self.model.features), BinNumbers.of(segment.card.model.features))
        return [step] if step.bins else []

    def fitted_rows(self, segment: Segment, rows: Scannable) -> Scannable:
        """Returns the rows that a segment's card is fitted on, in its bins, from rows in this card's."""
        chosen = [self.rows_of(segment)] if segment.levels else []
        return rows.derive(*chosen, *self.bins_of(segment))
