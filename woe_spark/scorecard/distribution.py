"""The distribution of a score, which metrics, cut-offs, grades and drift all read. Runs on executors.

Scores are handled as *safety*: the score, or its negative where higher is riskier. They always rise, so the
riskiest come first. A cut-off approves the rows that are at least as safe as it is.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.bins import PROBABILITY, SCORE
from woe_spark.binning.kinds.kind import EVENT, NON_EVENT, UNLABELLED, Outcomes
from woe_spark.binning.target import Labelled, Target
from woe_spark.binning.woe import ratio
from woe_spark.constants import INDETERMINATE
from woe_spark.errors import DataError
from woe_spark.results import Figure
from woe_spark.scans.aggregation import Sum, sum_by_code, sum_by_key
from woe_spark.scans.batch import Batch, Flags, Floats, Integers, arrow_feature_type, levels, numbers
from woe_spark.scans.evidence import Binomial, class_rows
from woe_spark.scans.samples import hash_words, seeds

from .auc import auc_with_error

# With fewer rows of either class, chance alone can reverse a trend or halve a Gini.
MIN_CLASS_ROWS = 10
# A score with fewer distinct values than this is counted whole in one pass.
SAMPLE_SIZE = 4_096

_Sums = TypeVar("_Sums", bound="OutcomeSums")


@dataclass(frozen=True, eq=False)
class OutcomeSums:
    """Sums for each of some groups of rows, such as bins or scores. All but the rows are weighted."""

    rows: Floats
    labelled_rows: Floats
    non_events: Floats
    events: Floats
    unlabelled: Floats
    # The sum of the probabilities of the labelled rows.
    expected: Floats
    # These have each weight squared, from which sampling errors follow.
    non_event_squares: Floats
    event_squares: Floats
    unlabelled_squares: Floats
    event_rows: Floats

    WIDTH: ClassVar[int] = 10

    @property
    def array(self) -> Floats:
        """All the sums, with a row for each field and a column for each group."""
        return np.array([getattr(self, field.name) for field in fields(self)])

    def take(self: _Sums, groups: Any) -> _Sums:
        return type(self)(*self.array[:, groups])

    def total(self: _Sums) -> _Sums:
        """Pools all the groups into one."""
        return type(self)(*self.array.sum(axis=1, keepdims=True))

    def running(self: _Sums) -> _Sums:
        """Pools each group with all those before it."""
        return type(self)(*np.cumsum(self.array, axis=1))

    def labelled(self: _Sums) -> _Sums:
        """Leaves out the rows that have no outcome."""
        none = np.zeros_like(self.rows)
        return replace(self, rows=self.labelled_rows, unlabelled=none, unlabelled_squares=none)

    def by_code(self: _Sums, codes: Integers, size: int) -> _Sums:
        """Pools the groups that share a code, into one for each code below `size`."""
        return type(self)(*sum_by_code(codes, self.array.T, size).T)

    @property
    def labelled_weights(self) -> Floats:
        return self.non_events + self.events

    @property
    def weights(self) -> Floats:
        return self.labelled_weights + self.unlabelled

    @property
    def squares(self) -> Floats:
        return self.non_event_squares + self.event_squares + self.unlabelled_squares

    @property
    def classes(self) -> Floats:
        return np.array([self.non_events, self.events])

    @property
    def class_squares(self) -> Floats:
        return np.array([self.non_event_squares, self.event_squares])

    @property
    def rows_by_class(self) -> tuple[float, float]:
        """How many of all the rows are non-events, and how many are events."""
        events = float(self.event_rows.sum())
        return float(self.labelled_rows.sum()) - events, events

    @property
    def has_both_classes(self) -> bool:
        return bool(self.non_events.any() and self.events.any())

    @property
    def has_enough_outcomes(self) -> bool:
        rows = class_rows(self.classes.sum(axis=1), self.class_squares.sum(axis=1))
        return bool(rows.min() >= MIN_CLASS_ROWS)

    def auc(self) -> tuple[Figure, Figure]:
        """Returns the AUC and its standard error, for groups of tied rows with the riskiest first."""
        return auc_with_error(self.classes, self.class_squares, self.rows_by_class)


def outcome_sums(codes: Integers, size: int, outcomes: Outcomes, chances: Floats | None = None) -> Floats:
    """Returns a row of OutcomeSums for each code below `size`. Each row of `codes` codes all the outcomes."""
    slots = (codes * 3 + outcomes.classes).ravel()
    weights = outcomes.weights

    def by_class(values: Floats | None) -> Floats:
        repeated = None if values is None else np.tile(values, len(codes))
        return np.bincount(slots, repeated, size * 3).reshape(-1, 3).astype(np.float64)

    if weights is None:
        rows = sums = squares = by_class(None)
    else:
        rows = by_class(np.sign(weights) * (1 if outcomes.repeats is None else outcomes.repeats))
        sums = by_class(weights)
        squares = by_class(outcomes.squared_weights)
    labelled = [NON_EVENT, EVENT]
    expected = np.zeros(size)
    if chances is not None:
        expected = by_class(chances if weights is None else chances * weights)[:, labelled].sum(axis=1)
    labelled_rows = rows[:, labelled].sum(axis=1)
    return np.column_stack([rows.sum(axis=1), labelled_rows, sums, expected, squares, rows[:, EVENT]])


@dataclass(frozen=True, eq=False)
class ScoreSums(OutcomeSums):
    """Adds what profits and the tests of probabilities need. All but the first are over labelled rows."""

    unlabelled_amount: Floats
    non_event_amount: Floats
    event_amount: Floats
    expected_amount: Floats
    safety: Floats
    # The two sums of Spiegelhalter's test.
    brier_excess: Floats
    brier_variance: Floats
    # The sum of (outcome - probability) squared, by weight and by squared weight.
    squared_error: Floats
    squared_error_squares: Floats

    WIDTH: ClassVar[int] = 19

    @property
    def labelled_amount(self) -> Floats:
        return self.non_event_amount + self.event_amount

    def errors_at(self, pd: Floats) -> tuple[Floats, Floats]:
        """Returns `squared_error` and `squared_error_squares` as if every row's probability were `pd`."""
        errors = np.array([pd**2, (1 - pd) ** 2])
        return (self.classes * errors).sum(axis=0), (self.class_squares * errors).sum(axis=0)

    def pooling(self, pd: Floats) -> Floats:
        """Returns what to multiply the evidence by, in a test of unequal probabilities whose mean is `pd`.

        It is 1 without sampling weights. Heavy non-events of high probability add more noise than `pd` shows.
        """
        errors, squares = self.errors_at(pd)
        factor = ratio(squares, errors) * ratio(self.squared_error, self.squared_error_squares)
        return np.where(factor > 0, factor.round(12), 1)

    def evidence(self, pd: Floats) -> list[Binomial]:
        """Returns for each group the unweighted rows that say as much about its mean probability, `pd`."""
        samples = Binomial.each(self.classes, self.class_squares)
        return list(map(Binomial.times, samples, self.pooling(pd).tolist()))


@dataclass(frozen=True, eq=False)
class ScoreDistribution:
    """Rising scores, each with the sums of the rows from that score up to the next.

    NaN, for the rows that a card refuses to score, comes last.
    """

    scores: Floats
    sums: ScoreSums

    @classmethod
    def empty(cls) -> "ScoreDistribution":
        return cls(np.empty(0), ScoreSums(*np.empty((ScoreSums.WIDTH, 0))))

    def __add__(self, other: "ScoreDistribution") -> "ScoreDistribution":
        both = np.hstack([self.sums.array, other.sums.array])
        scores, sums = sum_by_key(np.append(self.scores, other.scores), both.T)
        return ScoreDistribution(scores, ScoreSums(*sums.T))

    def take(self, positions: Any) -> "ScoreDistribution":
        return ScoreDistribution(self.scores[positions], self.sums.take(positions))

    def occupied(self) -> "ScoreDistribution":
        """Leaves out the scores that have no rows."""
        return self.take(self.sums.rows > 0)

    def scored(self) -> "ScoreDistribution":
        """Leaves out the rows that have no score."""
        return self.take(~np.isnan(self.scores))

    def labelled(self) -> "ScoreDistribution":
        """Leaves out the rows that have no outcome."""
        return ScoreDistribution(self.scores, self.sums.labelled()).occupied()

    def at_cutoffs(self, cutoffs: Any) -> "ScoreDistribution":
        """Pools the rows from each cut-off up to the next. Those below them all are left out."""
        cutoffs = np.unique(cutoffs)
        bands = np.searchsorted(cutoffs, self.scores, "right")
        return ScoreDistribution(cutoffs, self.sums.by_code(bands, len(cutoffs) + 1).take(slice(1, None)))

    def auc(self) -> tuple[Figure, Figure]:
        """Returns the AUC and its standard error, over the rows that have a score."""
        return self.scored().sums.auc()

    @property
    def mean(self) -> float:
        """The mean score, which is NaN if no row has one."""
        scored = self.scored()
        return float(ratio(scored.sums.weights @ scored.scores, scored.sums.weights.sum()))

    def approval_rate(self, cutoff: float) -> float:
        """Returns the share of all rows, with or without an outcome, that reach the cut-off."""
        return float(self.sums.weights @ (self.scores >= cutoff) / self.sums.weights.sum())

    @property
    def cutoffs(self) -> Floats:
        """The scores as cut-offs, the strictest first."""
        return self.scores[::-1]

    @cached_property
    def approved(self) -> ScoreSums:
        """The sums of the rows that each of `cutoffs` approves."""
        return self.sums.take(slice(None, None, -1)).running()

    @property
    def approval_rates(self) -> Floats:
        """The share of the rows that each of `cutoffs` approves."""
        return self.approved.weights / self.approved.weights[-1]


class ScoreColumn(NamedTuple):
    name: str
    higher_is_safer: bool

    @property
    def sign(self) -> int:
        """Turns a score into safety, and back."""
        return 1 if self.higher_is_safer else -1

    def safety(self, batch: Batch) -> Floats:
        scores = numbers(batch[self.name])
        if np.isinf(scores).any():
            raise DataError(f"Score {self.name!r} has an infinite value. Cap it or filter those rows out.")
        return self.sign * scores + 0.0


CARD_SCORE = ScoreColumn(SCORE, higher_is_safer=True)
CARD_PROBABILITY = ScoreColumn(PROBABILITY, higher_is_safer=False)


@dataclass(frozen=True)
class ScoredRows:
    """Some scored rows of a batch, in numpy."""

    batch: Batch
    outcomes: Outcomes
    safety: Floats
    probabilities: Floats
    amounts: Floats | float = 1.0

    @cached_property
    def is_event(self) -> Flags:
        return self.outcomes.classes == EVENT

    @cached_property
    def all_weights(self) -> Floats:
        weights = self.outcomes.weights
        return np.ones(len(self.safety)) if weights is None else weights

    @cached_property
    def all_squares(self) -> Floats:
        squares = self.outcomes.squared_weights
        return self.all_weights if squares is None else squares

    @cached_property
    def weights(self) -> Floats:
        """Each row's weight, which is 0 for a row without an outcome."""
        return self.all_weights * (self.outcomes.classes != UNLABELLED)

    @cached_property
    def squares(self) -> Floats:
        return self.all_squares * (self.outcomes.classes != UNLABELLED)

    def by_class(self, values: Floats) -> Floats:
        """Splits one value for each row into a row for the non-events and one for the events."""
        return np.array([~self.is_event, self.is_event]) * values

    def sums(self, codes: Integers, size: int) -> ScoreSums:
        """Sums the rows of each code below `size`."""
        chances = self.probabilities
        stakes = self.weights * self.amounts
        errors = self.is_event - chances
        slopes = 1 - 2 * chances
        terms = (
            self.all_weights * self.amounts - stakes,
            *self.by_class(stakes),
            stakes * chances,
            self.weights * self.safety,
            self.weights * slopes * errors,
            self.weights * slopes**2 * chances * (1 - chances),
            self.weights * errors**2,
            self.squares * errors**2,
        )
        outcomes = outcome_sums(codes[None], size, self.outcomes, chances)
        return ScoreSums(*outcomes.T, *(sum_by_code(codes, term, size) for term in terms))

    def by_score(self) -> tuple[Floats, ScoreSums]:
        """Returns the distinct scores in no order, and their sums."""
        encoded = pc.dictionary_encode(self.safety)
        scores = encoded.dictionary.to_numpy()
        return scores, self.sums(encoded.indices.to_numpy().astype(np.intp), len(scores))


@dataclass(frozen=True)
class ScoredColumns:
    """The columns of a scored table. A row is in use if it has a class, a weight and a score.

    The indeterminates of `[outcome]` are approved or declined like any other case, so they are in use too,
    as rows without an outcome.
    """

    target: Target
    score: ScoreColumn
    # The probability of the event or, where higher is safer, of the non-event.
    probability: ScoreColumn | None = None
    amount: str | None = None
    # Rows with a null in one of these are not used either.
    required: tuple[str, ...] = ()
    # Multiplies the weight of each event, to undo an oversampling.
    event_weight: float = 1

    @property
    def names(self) -> list[str]:
        optional = (self.probability.name if self.probability else None, self.amount)
        given = [name for name in optional if name is not None]
        return [*self.target.columns, self.score.name, *given, *self.required]

    def read(self, batch: Batch) -> ScoredRows:
        """Returns the rows of a batch that are in use."""
        return batch.shared(self, lambda: self._read(batch))

    def _read(self, batch: Batch) -> ScoredRows:
        labelled = Labelled.read(batch, self.target)
        outcomes = labelled.outcomes
        safety = self.score.safety(batch)
        used = outcomes.used
        if self.target.non_event == ("non_event",):
            by_label = np.array([label == INDETERMINATE for label in labelled.labels.to_pylist()])
            has_weight = True if outcomes.weights is None else outcomes.weights > 0
            used = used | (by_label[labelled.codes] & has_weight)
        used = used & ~np.isnan(safety)
        for name in self.required:
            used &= _is_present(batch[name])
        batch = batch.only(used)
        outcomes = outcomes.only(used)
        if self.event_weight != 1:
            factors = np.where(outcomes.classes == EVENT, self.event_weight, 1.0)
            weights = factors if outcomes.weights is None else factors * outcomes.weights
            outcomes = replace(outcomes, weights=weights)
        amounts: Floats | float = 1.0
        if self.amount is not None:
            amounts = _within(batch, self.amount, np.inf, "Amounts must be finite and not negative")
        return ScoredRows(batch, outcomes, safety[used], self._probabilities(batch), amounts)

    def _probabilities(self, batch: Batch) -> Floats:
        if self.probability is None:
            return np.zeros(batch.size)
        given = _within(batch, self.probability.name, 1, "Probabilities must be from 0 to 1")
        return 1 - given if self.probability.higher_is_safer else given


def card_columns(target: Target, amount: str | None = None) -> ScoredColumns:
    """Returns the columns of rows that a card has scored."""
    return ScoredColumns(target, CARD_SCORE, CARD_PROBABILITY, amount)


def _is_present(column: pa.Array) -> Flags:
    if arrow_feature_type(column.type) == "number":
        return ~np.isnan(numbers(column))
    codes, texts = levels(column)
    return texts.is_valid().to_numpy(zero_copy_only=False)[codes]


def _within(batch: Batch, name: str, most: float, rule: str) -> Floats:
    values = numbers(batch[name])
    bad = values[~(np.isfinite(values) & (values >= 0) & (values <= most))]
    if len(bad):
        value = "a null or NaN" if np.isnan(bad[0]) else f"{bad[0]:g}"
        raise DataError(f"Column {name!r} holds {value}. {rule}: correct those rows or filter them out.")
    return values


@dataclass(frozen=True)
class ScoreCounter(Sum[ScoreDistribution]):
    """Counts a card's scores on all rows. They are floored to a tenth of a point, to bound their number.

    It makes only the `OutcomeSums`, and leaves the others at 0. For those, use `ScoreSampler`.
    """

    target: Target

    @property
    def columns(self) -> list[str]:
        return [*self.target.columns, SCORE, PROBABILITY]

    def empty(self) -> ScoreDistribution:
        return ScoreDistribution.empty()

    def summarise(self, batch: Batch) -> ScoreDistribution:
        tenths = pc.dictionary_encode(np.floor(numbers(batch[SCORE]) * 10 + 1e-6) / 10)
        scores = tenths.dictionary.to_numpy()
        codes = tenths.indices.to_numpy().astype(np.intp)
        outcomes = Labelled.read(batch, self.target).outcomes
        chances = np.nan_to_num(numbers(batch[PROBABILITY]))
        sums = np.zeros((ScoreSums.WIDTH, len(scores)))
        sums[: OutcomeSums.WIDTH] = outcome_sums(codes[None], len(scores), outcomes, chances).T
        # Adding puts the scores in order.
        return (self.empty() + ScoreDistribution(scores, ScoreSums(*sums))).occupied()


@dataclass(frozen=True)
class BandCounter(Sum[ScoreDistribution]):
    """Counts the rows in use between cut-offs. A band at minus infinity takes the rows below them all."""

    scored: ScoredColumns
    # Distinct safeties, rising.
    cutoffs: Floats

    @property
    def columns(self) -> list[str]:
        return self.scored.names

    def empty(self) -> ScoreDistribution:
        return ScoreDistribution.empty().at_cutoffs([-np.inf, *self.cutoffs])

    def summarise(self, batch: Batch) -> ScoreDistribution:
        rows = self.scored.read(batch)
        sums = rows.sums(np.searchsorted(self.cutoffs, rows.safety, "right"), len(self.cutoffs) + 1)
        return ScoreDistribution(np.append(-np.inf, self.cutoffs), sums)


@dataclass(frozen=True)
class ScoreSample:
    """The distinct scores of least hash: all where they are few, as points are, and else a fair sample."""

    distribution: ScoreDistribution
    # The number of rows that it was drawn from.
    rows: int

    @classmethod
    def of(cls, scores: Floats, sums: ScoreSums, rows: int) -> "ScoreSample":
        kept = np.arange(len(scores))
        if len(scores) > SAMPLE_SIZE:
            hashes = hash_words(scores.view(np.uint64), seeds(len(scores)))
            kept = np.argpartition(hashes, SAMPLE_SIZE)[:SAMPLE_SIZE]
        kept = kept[np.argsort(scores[kept])]
        return cls(ScoreDistribution(scores[kept], sums.take(kept)), rows)

    def __add__(self, other: "ScoreSample") -> "ScoreSample":
        both = self.distribution + other.distribution
        return ScoreSample.of(both.scores, both.sums, self.rows + other.rows)

    @property
    def is_complete(self) -> bool:
        return len(self.distribution.scores) < SAMPLE_SIZE


@dataclass(frozen=True)
class ScoreSampler(Sum[ScoreSample]):
    """Counts the rows in use at each distinct score, or at a sample of the scores if they are many."""

    scored: ScoredColumns

    @property
    def columns(self) -> list[str]:
        return self.scored.names

    def empty(self) -> ScoreSample:
        return ScoreSample(ScoreDistribution.empty(), 0)

    def summarise(self, batch: Batch) -> ScoreSample:
        rows = self.scored.read(batch)
        return ScoreSample.of(*rows.by_score(), len(rows.safety))
