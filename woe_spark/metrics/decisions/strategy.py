"""What each cut-off approves and earns, and the one that the settings choose."""

from dataclasses import dataclass, field

import numpy as np

from woe_spark.metrics.figures import ratio
from woe_spark.metrics.verdict import money, percent
from woe_spark.results import OPTIONAL, Figure, Undefined, written
from woe_spark.scans.arrays import Floats
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.settings import StrategySettings

from .bands import ScoreBands, first_reaching
from .cutoffs import most_profitable, within_event_rate
from .scored import OutcomeSums, ScoredColumns

_NO_COSTS = Undefined("strategy.gain and strategy.loss are not set")
_NO_PROFIT = Undefined("none makes a profit")
_NOBODY = "it approves no row"


@dataclass(frozen=True)
class CutoffRow:
    cutoff: float
    approved: float
    approval_rate: float
    events: float
    event_rate: Figure
    # Among the rows that it approves beyond those of the row above.
    marginal_event_rate: Figure
    profit: Figure
    expected_profit: float | None = field(metadata=OPTIONAL)
    approved_amount: float | None = field(metadata=OPTIONAL)
    approval_rate_by_amount: Figure | None = field(metadata=OPTIONAL)
    event_rate_by_amount: Figure | None = field(metadata=OPTIONAL)
    marginal_event_rate_by_amount: Figure | None = field(metadata=OPTIONAL)


@dataclass(frozen=True)
class StrategyTable:
    table: tuple[CutoffRow, ...]
    chosen: CutoffRow | Undefined
    rule: str | None
    best: CutoffRow | Undefined
    # Otherwise the table has a cut-off for each 1% of the rows.
    lists_every_score: bool
    higher_is_safer: bool
    gain: float | None
    loss: float | None
    amount: str | None
    break_even_event_rate: float | None
    # Where a card expects that rate.
    break_even_score: float | None = field(default=None, metadata=OPTIONAL)

    @written
    def verdict(self) -> str | None:
        """The decision in a sentence or two, where the settings ask for one."""
        if self.rule is None:
            return None
        if isinstance(self.chosen, Undefined):
            return f"No cut-off is chosen: {self.chosen.reason}."
        row, everyone = self.chosen, self.table[-1]
        side = "at least" if self.higher_is_safer else "at most"
        text = f"Approving scores of {side} {row.cutoff} approves {percent(row.approval_rate)} of the rows"
        if isinstance(row.event_rate, Undefined):
            return f"{text}."
        text += f", with an event rate of {row.event_rate:.2%} against {everyone.event_rate:.2%} for all."
        if isinstance(row.profit, Undefined) or isinstance(everyone.profit, Undefined):
            return text
        return (
            f"{text} The profit is {money(row.profit)}, against {money(everyone.profit)} for approving all."
        )


def choose_cutoff(bands: ScoreBands, settings: StrategySettings, sign: int) -> Figure:
    """As a safety."""
    bands = bands.occupied
    if settings.cutoff is not None:
        return sign * settings.cutoff + 0.0
    if settings.approval_rate is not None:
        return float(bands.cutoffs[first_reaching(bands.approval_rates, (settings.approval_rate,))[0]])
    if settings.max_event_rate is not None:
        found = within_event_rate(bands.approved.events, bands.approved.weight, settings.max_event_rate)
        return float(bands.cutoffs[found[0]]) if len(found) else no_cutoff(settings)
    return _best_cutoff(bands, settings) if settings.rule else no_cutoff(settings)


def no_cutoff(settings: StrategySettings | None) -> Undefined:
    """Why these settings chose none, given that they did not."""
    if settings is None or settings.rule is None:
        return Undefined("[strategy] has no cutoff, approval_rate, max_event_rate, or gain and loss")
    if settings.max_event_rate is not None:
        return Undefined(f"none keeps the event rate within {100 * settings.max_event_rate:g}%")
    return _NO_PROFIT


def _best_cutoff(bands: ScoreBands, settings: StrategySettings) -> Figure:
    if settings.gain is None or settings.loss is None:
        return _NO_COSTS
    gains, losses = (
        settings.gain * bands.approved.non_event_amount,
        settings.loss * bands.approved.event_amount,
    )
    # The first place is that of approving nobody.
    best = most_profitable(np.append(0, gains - losses), gains[-1] + losses[-1])
    return float(bands.cutoffs[best - 1]) if best else _NO_PROFIT


def strategy_table(
    bands: ScoreBands, every_score: bool, chosen: Figure, scored: ScoredColumns, settings: StrategySettings
) -> StrategyTable:
    """`bands` must have `chosen` among its cut-offs, and with `every_score` each distinct score."""
    occupied = bands.occupied
    best = _best_cutoff(occupied, settings)
    listed = occupied.cutoffs if every_score else occupied.cutoffs[occupied.at_percentiles()]
    named = [cutoff for cutoff in (chosen, best) if not isinstance(cutoff, Undefined)]
    bands = bands.only(np.flatnonzero(np.isin(bands.cutoffs, [*listed, *named])))
    approved, marginal = np.array(bands.approved).T, np.array(bands.sums).T
    rows = {
        cutoff: _row(cutoff, sums, added, approved[-1], scored, settings)
        for cutoff, sums, added in zip(bands.cutoffs.tolist(), approved, marginal, strict=True)
    }
    gain, loss = settings.gain, settings.loss
    return StrategyTable(
        table=tuple(rows.values()),
        chosen=chosen if isinstance(chosen, Undefined) else rows[chosen],
        rule=settings.rule,
        best=best if isinstance(best, Undefined) else rows[best],
        lists_every_score=every_score,
        higher_is_safer=scored.score.higher_is_safer,
        gain=gain,
        loss=loss,
        amount=settings.amount,
        break_even_event_rate=gain / (gain + loss) if gain and loss else None,
    )


def _row(
    cutoff: float,
    approved: Floats,
    added: Floats,
    total: Floats,
    scored: ScoredColumns,
    settings: StrategySettings,
) -> CutoffRow:
    sums, margin, everyone = (OutcomeSums(*part) for part in (approved, added, total))
    profit: Figure = _NO_COSTS
    expected_profit, by_amount = None, scored.amount is not None
    if settings.gain and settings.loss:
        profit = int_if_whole(
            float(settings.gain * sums.non_event_amount - settings.loss * sums.event_amount)
        )
        if scored.probability:
            at_stake = (settings.gain + settings.loss) * sums.expected_amount
            expected_profit = float(settings.gain * sums.amount - at_stake)

    def by_amounts(part: Floats, whole: Floats, reason: str) -> Figure | None:
        return ratio(float(part), float(whole), reason) if by_amount else None

    return CutoffRow(
        cutoff=int_if_whole(scored.score.sign * cutoff),
        approved=int_if_whole(float(sums.weight)),
        approval_rate=float(sums.weight / everyone.weight),
        events=int_if_whole(float(sums.events)),
        event_rate=ratio(float(sums.events), float(sums.weight), _NOBODY),
        marginal_event_rate=ratio(float(margin.events), float(margin.weight), "it approves no further row"),
        profit=profit,
        expected_profit=expected_profit,
        approved_amount=int_if_whole(float(sums.amount)) if by_amount else None,
        approval_rate_by_amount=by_amounts(sums.amount, everyone.amount, "all amounts are 0"),
        event_rate_by_amount=by_amounts(sums.event_amount, sums.amount, "it approves no amount"),
        marginal_event_rate_by_amount=by_amounts(
            margin.event_amount, margin.amount, "it approves no further amount"
        ),
    )
