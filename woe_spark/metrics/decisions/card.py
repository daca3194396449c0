"""The decisions of a card, on rows packed as bin numbers."""

import math
from dataclasses import dataclass, replace

from woe_spark.metrics.figures import Figures
from woe_spark.results import Undefined
from woe_spark.scans.aggregation import Scannable, Step
from woe_spark.scans.feature_types import int_if_whole
from woe_spark.scorecard.card import Card
from woe_spark.settings import Settings, StrategySettings
from woe_spark.validation.drift.development import PdError

from .assess import Decisions, assess_decisions
from .bands import DistinctScores, ScoreSample
from .card_steps import CHANCE, OF_WOE_CARD, POINTS, TermPoints, card_columns
from .comparing import Contender
from .policy import DecisionPlan, Policy, score_bands, settle
from .strategy import no_cutoff


@dataclass(frozen=True)
class CardDecisions:
    """Assesses a card's decisions on each of its samples."""

    card: Card
    settings: Settings
    # Whether the rows have WoeCardScores, to test a joint card against.
    against_woe: bool = False

    @property
    def first_pass(self) -> DistinctScores:
        """For the caller to add to its pass. With whole points, strategy and grades need no other."""
        return DistinctScores(_plan(self.card, self.settings).scored)

    def settled(self, train: Scannable, sample: ScoreSample) -> "CardDecisions":
        """With the cut-off and the grades that the settings ask for on the card."""
        plan = _plan(self.card, self.settings)
        if not (plan.strategy and plan.strategy.rule) and not plan.grades:
            return self
        policy = settle(plan, score_bands(train, plan, sample, None))
        cutoff = None if isinstance(policy.cutoff, Undefined) else int_if_whole(policy.cutoff)
        if cutoff is not None and plan.strategy and plan.strategy.cutoff is None:
            cutoff = self.card.edge_below(cutoff)
        scale = policy.scale
        if scale and plan.grades and plan.grades.count:
            scale = replace(scale, cuts=tuple(map(self.card.edge_below, scale.cuts)))
        return replace(self, card=replace(self.card, cutoff=cutoff, grades=scale))

    def card_after(self, train: Decisions) -> Card:
        """With the training rows' share of each grade, which monitoring compares later rows with."""
        scale = self.card.grades
        if scale is None or scale.shares:
            return self.card
        return replace(self.card, grades=replace(scale, shares=_shares(train)))

    def assess(
        self, scored: Scannable, sample: ScoreSample, evaluation: Figures, train: Decisions | None
    ) -> Decisions:
        """`train` is what the training rows gave, and None for those rows themselves."""
        card, plan, steps = self.card, _plan(self.card, self.settings), list[Step]()
        if plan.evaluate.reference:
            steps.append(points := TermPoints(card))
            plan = replace(plan, points=points.by_term)
        # On the rows that both were fitted on, the card with more freedom would always win.
        if self.against_woe and train:
            theirs = (one._replace(name=OF_WOE_CARD[one.name]) for one in (POINTS, CHANCE))
            pair = Contender("the WOE card", *theirs), Contender("the joint card", POINTS, CHANCE)
            plan = replace(plan, pairs={**plan.pairs, "against_woe": pair})
        plan = replace(plan, warns_of_grades=train is not None)
        plan = replace(plan, pd_error=PdError.of(card) if train else None)
        scale = card.grades
        if plan.grades and not plan.grades.development_shares:
            shares = _shares(train)
            plan = replace(plan, grades=plan.grades.model_copy(update={"development_shares": shares}))
            scale = scale and replace(scale, shares=shares)
        cutoff = no_cutoff(plan.strategy) if card.cutoff is None else float(card.cutoff)
        return assess_decisions(
            scored.derive(*steps), plan, evaluation, sample, Policy(cutoff, scale), is_first=train is None
        )


def _shares(train: Decisions | None) -> dict[str, float]:
    return {row.grade: round(row.share, 10) for row in train.grades.table} if train and train.grades else {}


def _plan(card: Card, settings: Settings) -> DecisionPlan:
    strategy, evaluate, pairs = settings.strategy or StrategySettings(), settings.evaluate, {}
    if evaluate.challenger is not None:
        pairs["challenger"] = Contender("the card", POINTS, CHANCE), Contender.challenger(evaluate)
    scored = card_columns(card.model.target, strategy.amount)
    # Decisions are made on the population, for which the intercept was corrected.
    scored = replace(scored, event_weight=math.exp(card.correction))
    return DecisionPlan(scored, evaluate, strategy, settings.grades, pairs, scaling=card.scaling)
