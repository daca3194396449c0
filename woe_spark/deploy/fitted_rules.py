"""The rules of a model and of a card. What is added here reaches every scorer and every export."""

from collections.abc import Iterator

from woe_spark.binning.model import BinnedModel
from woe_spark.errors import SettingsError
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.continuous.table import AdditiveTable, AnyCard
from woe_spark.scorecard.fallback import fallbacks
from woe_spark.scorecard.terms import Shortfalls, Term
from woe_spark.settings import ScoreSettings, TransformSettings

from .columns import PREFIX_REMEDY, label_column, require_free
from .rules import Banding, Lookup, NthReason, Output, Ranking, Rules, Total


def model_rules(model: BinnedModel, settings: TransformSettings) -> Rules:
    outputs: list[tuple[str, Output]] = []
    for position, feature in enumerate(model.features):
        term, stored = Term.single(position, feature), feature.stored is not None
        for suffix, values in model.encodings(position).items():
            outputs.append(
                (f"{feature.name}_{suffix}", Lookup(term, tuple(values), "woe" if stored else None))
            )
        if settings.labels:
            labels = tuple(one.label for one in feature.bins.bins)
            outputs.append((label_column(feature), Lookup(term, labels, "level" if stored else None)))
    require_free((name for name, _ in outputs), model.names)
    return Rules(model.features, dict(outputs))


def _table_rules(table: AdditiveTable, settings: ScoreSettings) -> Rules:
    if settings.reasons not in (0, ScoreSettings().reasons):
        raise SettingsError("score.reasons does not apply to a continuous target. Remove it.")
    terms = (Term.single(*numbered) for numbered in enumerate(table.model.features))
    points = tuple(map(Lookup, terms, table.points))
    outputs: dict[str, Output] = {"prediction": Total(points, table.intercept.coefficient, table.link)}
    outputs |= {f"{part.term.name}_points": part for part in points if settings.points}
    outputs = {settings.prefix + name: output for name, output in outputs.items()}
    require_free(outputs, table.model.names, PREFIX_REMEDY)
    return Rules(table.model.features, outputs)


def card_rules(card: AnyCard, settings: ScoreSettings) -> Rules:
    if isinstance(card, AdditiveTable):
        return _table_rules(card, settings)
    terms = card.terms
    points = tuple(map(Lookup, terms, card.points))
    log_odds = tuple(map(Lookup, terms, card.log_odds))
    shortfalls = list(map(Shortfalls, terms, card.costs, card.wordings))
    ranking = Ranking.of(shortfalls, card.reason_rules.summed, fallbacks(card))
    outputs: list[tuple[str, Output]] = [
        ("score", Total(points)),
        ("probability", Total(log_odds, card.intercept.coefficient, "logistic")),
        *_bandings(card, settings.prefix + "score"),
        *((f"{part.term.name}_points", part) for part in points if settings.points),
        *_reasons(ranking, settings.reasons),
    ]
    outputs = [(settings.prefix + name, output) for name, output in outputs]
    require_free((name for name, _ in outputs), card.model.names, PREFIX_REMEDY)
    return Rules(card.model.features, dict(outputs), ranking)


def _bandings(card: Card, score: str) -> Iterator[tuple[str, Output]]:
    if card.cutoff is not None:
        yield "decision", Banding(score, (card.cutoff,), ("decline", "approve"))
    if card.grades is not None:
        yield "grade", Banding(score, card.grades.cuts, card.grades.names)


def _reasons(ranking: Ranking, count: int) -> list[tuple[str, Output]]:
    columns: dict[str, list[str | None]] = {"reason": [one.text for one in ranking.wordings]}
    if any(one.code is not None for one in ranking.wordings):
        columns["reason_code"] = [one.code for one in ranking.wordings]
    outputs: list[tuple[str, Output]] = []
    for name, texts in columns.items():
        for rank in range(count):
            unsaid = ranking.fallbacks if rank else 0
            values = (None,) * (1 + unsaid) + tuple(texts[unsaid:])
            outputs.append((f"{name}_{rank + 1}", NthReason(rank, values)))
    return outputs
