"""Tests a segmented card against the single card on the holdout, to tell whether it was worth it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from woe_spark.findings import Finding, Severity
from woe_spark.metrics.challenger import PairedTest, card_score, other_card_score, paired_test
from woe_spark.metrics.wording import p_text
from woe_spark.results import INLINE, Figure, Undefined, known, written
from woe_spark.scans.aggregation import Scannable
from woe_spark.scorecard.distribution import card_columns
from woe_spark.scorecard.passes import CardScores
from woe_spark.scorecard.segments import SegmentedCard

# With millions of rows any gain is significant, and a smaller one does not pay for several cards.
MATERIAL_GINI = 0.005


@dataclass(frozen=True)
class GiniGain:
    """The segmented card against the single one, on the holdout or on one segment of it."""

    holdout_rows: int
    gini: Figure
    single_gini: Figure
    gain: Figure
    gain_interval: tuple[float, float] | None
    p_value: Figure

    @classmethod
    def of(cls, test: PairedTest) -> "GiniGain":
        ends = test.auc_difference_interval
        return cls(
            test.rows,
            _doubled(test.auc, less=1),
            _doubled(test.champion_auc, less=1),
            _doubled(test.auc_difference),
            (2 * ends[0], 2 * ends[1]) if ends else None,
            test.p_value,
        )


def _doubled(auc: Figure, less: float = 0) -> Figure:
    return auc if isinstance(auc, Undefined) else 2 * auc - less


@dataclass(frozen=True)
class SegmentResult:
    """One segment's card. The training figures are those of the rows that it was fitted on."""

    segment: str
    train_rows: int
    train_event_rate: float
    features: Sequence[str]
    holdout: GiniGain = field(metadata=INLINE)


@dataclass(frozen=True)
class SegmentTests:
    """DeLong's paired test of the two cards, over the whole holdout and within each segment."""

    overall: GiniGain = field(metadata=INLINE)
    cards: Sequence[SegmentResult]

    @written
    def worth_it(self) -> bool:
        ends = self.overall.gain_interval
        return bool(ends and ends[0] > 0 and (known(self.overall.gain) or 0) >= MATERIAL_GINI)

    @written
    def verdict(self) -> str:
        found = self.overall
        if isinstance(found.p_value, Undefined):
            return f"Segmenting is not shown to be worth it, as there is no test: {found.p_value.reason}."
        return (
            f"Segmenting was {'worth it' if self.worth_it else 'not worth it'}: the holdout's Gini is "
            f"{found.gini:.3f}, against {found.single_gini:.3f} for a single card "
            f"({p_text(found.p_value)} by the paired DeLong test)."
        )

    def findings(self) -> Iterator[Finding]:
        if not self.worth_it:
            action = "Remove [segments], unless the segments need cards of their own for another reason."
            yield Finding("segments_not_worth_it", Severity.WARNING, self.verdict, action=action)


def compare_with_single(card: SegmentedCard, holdout: Scannable, confidence: float) -> SegmentTests:
    """Takes rows that are packed as the card's bins, and have the single card's scores as `OF_WOE_CARD`."""
    scored = holdout.derive(CardScores(card))
    columns = card_columns(card.model.target)
    own = card_score("the segmented card")
    single = other_card_score("the single card")

    def gain_on(rows: Scannable) -> GiniGain:
        return GiniGain.of(paired_test(rows, columns, single, own, (), 0, confidence))

    results = []
    for segment in card.segments:
        model = segment.card.model
        gain = gain_on(scored.derive(card.rows_of(segment)))
        results.append(SegmentResult(segment.name, model.rows.used, model.totals.mean, model.names, gain))
    return SegmentTests(gain_on(scored), results)
