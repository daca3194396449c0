"""What each cut-off approves and earns, and the one that the settings choose."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from woe_spark.errors import listing
from woe_spark.findings import Finding, Severity
from woe_spark.results import INLINE, OPTIONAL, Figure, Undefined, quotient
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Batch, Floats, Integers
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.distribution import (
    BandCounter,
    ScoredColumns,
    ScoreDistribution,
    ScoreSample,
    ScoreSums,
)
from woe_spark.scorecard.ranges import OverRanges, ScoreEntries, ScoreRange, sample_edges

from .significance import ROUNDING
from .wording import money, percent, short_threshold

if TYPE_CHECKING:
    from woe_spark.binning.target import Target
    from woe_spark.settings import StrategySettings

MAX_LISTED_CUTOFFS = 1_000

_PERCENTILES = tuple(step / 100 for step in range(1, 101))
_NO_COSTS = Undefined("strategy.gain and strategy.loss are not set")
_NO_PROFIT = Undefined("none makes a profit")
_NO_LIST = Undefined("strategy.capacity has room for every row, or all rows have the same score")


@dataclass(frozen=True)
class Flagged:
    """The rows that fall short of a cut-off, as a list to act on."""

    flagged: float
    flagged_share: float
    events_reached: float
    events_by_chance: float
    share_reached: Figure
    flagged_event_rate: Figure

    @classmethod
    def of(cls, approved: ScoreSums, everyone: ScoreSums) -> Flagged:
        rows = max(float(everyone.weights - approved.weights), 0.0)
        events = max(float(everyone.events - approved.events), 0.0)
        with_outcome = max(float(everyone.labelled_weights - approved.labelled_weights), 0.0)
        share = rows / float(everyone.weights)
        return cls(
            flagged=int_if_whole(rows),
            flagged_share=share,
            events_reached=int_if_whole(events),
            events_by_chance=share * float(everyone.events),
            share_reached=quotient(events, float(everyone.events), "there are no events"),
            flagged_event_rate=quotient(events, with_outcome, "it flags no row"),
        )


@dataclass(frozen=True)
class CutoffRow:
    """What one cut-off approves. The figures by amount are there only with `strategy.amount`."""

    cutoff: float
    approved: float
    approval_rate: float
    events: float
    event_rate: Figure
    # The event rate of the rows that it approves beyond those of the row above.
    marginal_event_rate: Figure
    profit: Figure = _NO_COSTS
    # The approved rows that are indeterminate, if any are. Event rates and profits leave them out.
    indeterminates: float | None = field(default=None, metadata=OPTIONAL)
    indeterminate_amount: float | None = field(default=None, metadata=OPTIONAL)
    # The profit with the probabilities in place of the events.
    expected_profit: float | None = field(default=None, metadata=OPTIONAL)
    approved_amount: float | None = field(default=None, metadata=OPTIONAL)
    approval_rate_by_amount: Figure | None = field(default=None, metadata=OPTIONAL)
    event_rate_by_amount: Figure | None = field(default=None, metadata=OPTIONAL)
    marginal_event_rate_by_amount: Figure | None = field(default=None, metadata=OPTIONAL)
    # Only with `strategy.capacity` or `strategy.labels`.
    listed: Flagged | None = field(default=None, metadata=INLINE)


@dataclass(frozen=True)
class StrategyTable:
    """A row for each cut-off of a score, the strictest first."""

    table: tuple[CutoffRow, ...]
    chosen: CutoffRow | Undefined
    # The setting that chooses it, or "profit".
    rule: str | None
    # The most profitable one.
    best: CutoffRow | Undefined
    # Otherwise it lists one for each 1% of the rows.
    lists_every_score: bool
    higher_is_safer: bool
    gain: float | None
    loss: float | None
    amount: str | None
    break_even_event_rate: float | None
    break_even_score: float | None = field(default=None, metadata=OPTIONAL)
    # The safe decision and the risky one, if rows are flagged and not approved.
    labels: tuple[str, str] | None = field(default=None, metadata=OPTIONAL)
    verdict: str | None = None


def first_reaching(approval_rates: Floats, wanted: Floats | tuple[float, ...]) -> Integers:
    """Returns for each wanted rate the strictest cut-off that approves that much, or else the last."""
    return np.searchsorted(approval_rates, np.asarray(wanted) - ROUNDING).clip(max=len(approval_rates) - 1)


def percentile_cutoffs(scores: ScoreDistribution) -> Floats:
    """Returns the first cut-off to approve each 1% of the rows, and the one that approves them all."""
    return np.append(scores.cutoffs[first_reaching(scores.approval_rates, _PERCENTILES)], scores.scores[0])


def _within_event_rate(events: Floats, approved: Floats, limit: float) -> Integers:
    """Returns the most lenient cut-off whose approved rows keep to the limit, if there is one."""
    return np.flatnonzero((approved > 0) & (events <= limit * approved * (1 + ROUNDING)))[-1:]


def _capacity_share(capacity: float, weight: float) -> float:
    """Returns `strategy.capacity` as a share of rows that have this weight in all."""
    return capacity if capacity < 1 else capacity / weight


def fill_capacity(
    scores: ScoreDistribution, capacity: float, event_weight: float = 1
) -> tuple[Figure, list[Finding]]:
    """Returns the safety that flags the most rows within the capacity. Tied rows stay together.

    Those with the riskiest score are flagged even if they are too many, as an empty list would help nobody.
    `event_weight` undoes an oversampling, so that the share is one of the population.
    """
    sums = scores.sums
    total = float(sums.weights.sum())
    weights = sums.weights + (event_weight - 1) * sums.events
    shares = np.cumsum(weights) / weights.sum()
    fitting = int(np.searchsorted(shares, _capacity_share(capacity, total) + ROUNDING, "right"))
    if max(fitting, 1) == len(shares):
        return _NO_LIST, []
    if fitting:
        return float(scores.scores[fitting]), []
    text = (
        f"The riskiest score is shared by {money(shares[0] * total)} rows ({shares[0]:.1%}), which is more "
        f"than strategy.capacity = {capacity:g}. All of them are flagged."
    )
    action = "Choose among them in any way, as they are equally risky. More features or bins give fewer ties."
    return float(scores.scores[1]), [Finding("capacity_exceeded", Severity.WARNING, text, action=action)]


def _most_profitable(profits: Floats, stakes: float) -> int:
    """Returns the strictest of the most profitable cut-offs. `stakes` is what all rows could gain or lose."""
    return int(np.argmax(profits >= profits.max() - 1e-13 * stakes))


@dataclass(frozen=True)
class CutoffSearch(OverRanges[Floats, Floats]):
    """Finds the cut-offs worth looking at, as two rows: cut-offs, the strictest first, and approval rates.

    They include those on either side of each of `approval_rates`, and any that the event rate or the
    profit could choose. A cut-off that matters to the whole table matters to the range that holds it, so each
    range offers its own.
    """

    scored: ScoredColumns
    edges: Floats
    approval_rates: tuple[float, ...]
    max_event_rate: float | None = None
    gain: float = 0
    loss: float = 0
    capacity: float | None = None

    @property
    def columns(self) -> list[str]:
        return self.scored.names

    def empty(self) -> Floats:
        return np.empty((2, 0))

    def entries(self, batch: Batch) -> ScoreEntries:
        rows = self.scored.read(batch)
        profits = rows.weights * rows.amounts * np.where(rows.is_event, -self.loss, self.gain)
        sums = [rows.all_weights, rows.weights, rows.weights * rows.is_event, profits, np.abs(profits)]
        return ScoreEntries.of(rows.safety, np.array(sums))

    def summarise_range(self, part: ScoreRange) -> Floats:
        cutoffs = part.entries.safety[::-1]
        running = part.safer + np.cumsum(part.entries.sums[:, ::-1], axis=1)
        approved, with_outcome, events, profits, _ = running
        weight, *_, stakes = part.totals[:, 0]
        rates = approved / weight
        unflagged = () if self.capacity is None else (1 - _capacity_share(self.capacity, weight),)
        reaching = first_reaching(rates, (*self.approval_rates, *unflagged))
        kept = [*reaching, *(reaching - 1).clip(min=0), len(rates) - 1, _most_profitable(profits, stakes)]
        if self.max_event_rate is not None:
            kept.extend(_within_event_rate(events, with_outcome, self.max_event_rate))
        return np.array([cutoffs, rates])[:, np.unique(kept)]

    def add(self, first: Floats, second: Floats) -> Floats:
        return np.hstack([first, second])

    def finish(self, state: Floats) -> Floats:
        return state[:, np.argsort(-state[0])]


def cutoff_distribution(
    rows: Scannable, scored: ScoredColumns, sample: ScoreSample, settings: StrategySettings, chosen: Figure
) -> ScoreDistribution:
    """Counts the rows between all the cut-offs that could matter, among them the `chosen` safety.

    That takes two passes, unless the sample has every score.
    """
    if sample.is_complete:
        return sample.distribution
    rates = (*_PERCENTILES, settings.approval_rate or 1)
    limits = settings.max_event_rate, settings.gain or 0, settings.loss or 0, settings.capacity
    cutoffs, _ = rows.result_of(CutoffSearch(scored, sample_edges(sample), rates, *limits))
    if not isinstance(chosen, Undefined):
        cutoffs = np.append(cutoffs, chosen)
    return rows.result_of(BandCounter(scored, np.unique(cutoffs))).occupied()


def given_cutoff(settings: StrategySettings, sign: int) -> Figure:
    """Returns `strategy.cutoff` as a safety."""
    return no_cutoff(settings) if settings.cutoff is None else sign * settings.cutoff + 0.0


def choose_cutoff(scores: ScoreDistribution, settings: StrategySettings, sign: int) -> Figure:
    """Returns the safety at which the settings cut."""
    if settings.capacity is not None:
        return fill_capacity(scores, settings.capacity)[0]
    if settings.approval_rate is not None:
        return float(scores.cutoffs[first_reaching(scores.approval_rates, (settings.approval_rate,))[0]])
    if settings.max_event_rate is not None:
        approved = scores.approved
        found = _within_event_rate(approved.events, approved.labelled_weights, settings.max_event_rate)
        return float(scores.cutoffs[found[0]]) if len(found) else no_cutoff(settings)
    return _best_cutoff(scores, settings) if settings.rule == "profit" else given_cutoff(settings, sign)


def no_cutoff(settings: StrategySettings) -> Undefined:
    """Says why these settings chose none, given that they did not."""
    if settings.rule is None:
        return Undefined(
            "[strategy] has no cutoff, approval_rate, max_event_rate, capacity, or gain and loss"
        )
    if settings.capacity is not None:
        return _NO_LIST
    if settings.max_event_rate is not None:
        return Undefined(f"none keeps the event rate within {100 * settings.max_event_rate:g}%")
    return _NO_PROFIT


def _best_cutoff(scores: ScoreDistribution, settings: StrategySettings) -> Figure:
    if settings.gain is None or settings.loss is None:
        return _NO_COSTS
    gains = settings.gain * scores.approved.non_event_amount
    losses = settings.loss * scores.approved.event_amount
    # The first place is that of approving nobody.
    best = _most_profitable(np.append(0, gains - losses), gains[-1] + losses[-1])
    return float(scores.cutoffs[best - 1]) if best else _NO_PROFIT


def strategy_table(
    scores: ScoreDistribution,
    has_every_score: bool,
    chosen: Figure,
    scored: ScoredColumns,
    settings: StrategySettings,
) -> StrategyTable:
    """Tabulates what `cutoff_distribution` gave for the same `chosen` safety."""
    best = _best_cutoff(scores, settings)
    lists_every_score = has_every_score and len(scores.scores) <= MAX_LISTED_CUTOFFS
    listed = scores.cutoffs if lists_every_score else percentile_cutoffs(scores)
    named = [cutoff for cutoff in (chosen, best) if not isinstance(cutoff, Undefined)]
    bands = scores.at_cutoffs([*listed, *named])
    approved = [ScoreSums(*sums) for sums in bands.approved.array.T]
    added = [ScoreSums(*sums) for sums in bands.sums.array.T[::-1]]
    rows = {
        cutoff: _cutoff_row(cutoff, sums, margin, approved[-1], scored, settings)
        for cutoff, sums, margin in zip(bands.cutoffs.tolist(), approved, added, strict=True)
    }
    table = StrategyTable(
        table=tuple(rows.values()),
        chosen=chosen if isinstance(chosen, Undefined) else rows[chosen],
        rule=settings.rule,
        best=best if isinstance(best, Undefined) else rows[best],
        lists_every_score=lists_every_score,
        higher_is_safer=scored.score.higher_is_safer,
        gain=settings.gain,
        loss=settings.loss,
        amount=settings.amount,
        break_even_event_rate=(
            settings.gain / (settings.gain + settings.loss) if settings.gain and settings.loss else None
        ),
        labels=settings.decision_labels,
    )
    return replace(table, verdict=_verdict(table, scored.target)) if settings.rule else table


def _cutoff_row(
    safety: float,
    approved: ScoreSums,
    margin: ScoreSums,
    everyone: ScoreSums,
    scored: ScoredColumns,
    settings: StrategySettings,
) -> CutoffRow:
    """Each of the sums is of a single group of rows."""

    def share(part: Floats, whole: Floats, reason: str) -> Figure:
        return quotient(float(part), float(whole), reason)

    row = CutoffRow(
        cutoff=int_if_whole(scored.score.sign * safety),
        approved=int_if_whole(float(approved.weights)),
        approval_rate=float(approved.weights / everyone.weights),
        events=int_if_whole(float(approved.events)),
        event_rate=share(approved.events, approved.labelled_weights, "it approves no row"),
        marginal_event_rate=share(margin.events, margin.labelled_weights, "it approves no further row"),
        indeterminates=int_if_whole(float(approved.unlabelled)) if everyone.unlabelled else None,
        listed=Flagged.of(approved, everyone) if settings.decision_labels else None,
    )
    if settings.gain and settings.loss:
        profit = settings.gain * approved.non_event_amount - settings.loss * approved.event_amount
        row = replace(row, profit=int_if_whole(float(profit)))
        if scored.probability:
            at_stake = (settings.gain + settings.loss) * approved.expected_amount
            row = replace(row, expected_profit=float(settings.gain * approved.labelled_amount - at_stake))
    if scored.amount is None:
        return row
    amount = approved.labelled_amount + approved.unlabelled_amount
    all_amounts = everyone.labelled_amount + everyone.unlabelled_amount
    no_further = "it approves no further amount"
    return replace(
        row,
        indeterminate_amount=int_if_whole(float(approved.unlabelled_amount)) if everyone.unlabelled else None,
        approved_amount=int_if_whole(float(amount)),
        approval_rate_by_amount=share(amount, all_amounts, "all amounts are 0"),
        event_rate_by_amount=share(approved.event_amount, approved.labelled_amount, "it approves no amount"),
        marginal_event_rate_by_amount=share(margin.event_amount, margin.labelled_amount, no_further),
    )


def _verdict(strategy: StrategyTable, target: Target) -> str:
    row = strategy.chosen
    if isinstance(row, Undefined):
        return f"No cut-off is chosen: {row.reason}."
    everyone = strategy.table[-1]
    if listed := row.listed:
        has_labels = target.event and target.holds_labels
        events = f"rows where {target.column} is {listing(target.event)}" if has_labels else "events"
        return (
            f"The list of the riskiest {money(listed.flagged)} of {money(everyone.approved)} rows reaches "
            f"{money(listed.events_reached)} of the {money(everyone.events)} {events}. "
            f"A list drawn by chance would reach {listed.events_by_chance:,.1f}."
        )
    side = "at least" if strategy.higher_is_safer else "at most"
    cutoff = short_threshold(row.cutoff, strategy.higher_is_safer)
    text = f"Approving scores of {side} {cutoff} approves {percent(row.approval_rate)} of the rows"
    if isinstance(row.event_rate, Undefined):
        return f"{text}."
    text += f", with an event rate of {row.event_rate:.2%} against {everyone.event_rate:.2%} for all."
    if isinstance(row.profit, Undefined) or isinstance(everyone.profit, Undefined):
        return text
    return f"{text} The profit is {money(row.profit)}, against {money(everyone.profit)} for approving all."
