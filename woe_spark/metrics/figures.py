"""Former names."""  # TEMPORARY

from dataclasses import dataclass, replace
from typing import Any

from woe_spark.results import plain_data

Figures = dict[str, Any]


class _Typed(dict):
    def __or__(self, other):
        both = _Typed(dict(self) | other)
        both.typed = self.typed
        return both


def assess_beside(rows, target, settings, others=(), known=None):
    from .evaluation import evaluate_classes

    metrics, results = evaluate_classes(rows, target, settings, others, known)
    found = _Typed(plain_data(metrics))
    found.typed = metrics
    return found, results


@dataclass
class _Decided:
    decisions: Any
    metrics: Any

    @property
    def warnings(self):
        return [str(one) for one in self.decisions.findings]

    def added_to(self, evaluation):
        return plain_data(self.metrics) | {
            k: evaluation[k]
            for k in ("score", "prediction", "threshold", "threshold_unit")
            if k in evaluation
        }


@dataclass(frozen=True)
class CardDecisions:
    card: Any
    settings: Any
    against_woe: bool = False

    @property
    def first_pass(self):
        from . import cards

        return cards.ScoreSampler(cards._plan(self.card, self.settings).scored)

    def settled(self, train, sample):
        from . import cards

        return replace(
            self, card=cards._with_policy(self.card, train, cards._plan(self.card, self.settings), sample)
        )

    def card_after(self, train):
        from . import cards

        return cards._with_shares(self.card, train.decisions)

    def assess(self, scored, sample, evaluation, train):
        from . import cards

        plan = cards._plan(self.card, self.settings)
        card = self.card_after(train) if train else self.card
        if train:
            plan = cards._later_plan(plan, card, train.metrics, self.against_woe)
        decisions = cards._decide(scored, card, plan, sample, evaluation.typed)
        return _Decided(decisions, evaluation.typed.with_decisions(decisions))
