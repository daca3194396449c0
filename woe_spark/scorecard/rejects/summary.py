"""The card with and without reject inference, as metrics.json and the report give it."""

from dataclasses import dataclass

from woe_spark.binning.target import UsedRows
from woe_spark.scans.aggregation import Scannable
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.design import CardScores
from woe_spark.validation.drift.compare import compare_scores
from woe_spark.validation.drift.counter import ScoreCounter

from .bands import weights_of
from .inference import BandRow, RejectInference, assumption


@dataclass(frozen=True)
class CardFigures:
    """On the held-out accepts, by points."""

    gini: float | None
    expected_event_rate: float
    event_rate: float


@dataclass(frozen=True)
class CoefficientChange:
    feature: str
    accepts_only: float
    with_rejects: float


@dataclass(frozen=True)
class PointsChange:
    feature: str
    bin: str
    accepts_only: float | None
    with_rejects: float | None


@dataclass(frozen=True)
class RejectSummary:
    method: str
    assumption: str
    # Sums of weights, in training.
    accepts: float
    rejects: float
    accepts_event_rate: float
    rejects_event_rate: float
    # The share of the training rejects that reach the card's cut-off, if it has one.
    rejects_approved: float | None
    accepts_only: CardFigures
    with_rejects: CardFigures
    coefficients: tuple[CoefficientChange, ...]
    points: tuple[PointsChange, ...]
    bands: tuple[BandRow, ...]


def summarise(found: RejectInference, card: Card, holdout: Scannable, rejects: Scannable) -> RejectSummary:
    """`card` is the inferred one, with its cut-off."""
    before, approved = found.accepts_card, None
    if card.cutoff is not None:
        counts = rejects.derive(CardScores(card)).result_of(ScoreCounter(card.model.target))
        approved = float(weights_of(counts) @ (counts.scores >= card.cutoff) / found.rejects)
    return RejectSummary(
        found.settings.method,
        assumption(found.settings),
        found.accepts,
        found.rejects,
        found.accepts_event_rate,
        found.rejects_event_rate,
        approved,
        _figures(before, holdout),
        _figures(card, holdout),
        tuple(
            CoefficientChange(old.feature, old.coefficient, new.coefficient)
            for old, new in zip(before.coefficient_rows(), card.coefficient_rows(), strict=True)
        ),
        tuple(
            PointsChange(old.feature, old.bin, old.points, new.points)
            for old, new in zip(before.point_rows(), card.point_rows(), strict=True)
        ),
        found.bands,
    )


def _figures(card: Card, rows: Scannable) -> CardFigures:
    target = card.model.target
    assert card.score_bands is not None
    counts = rows.derive(UsedRows(target), CardScores(card)).result_of(ScoreCounter(target))
    found = compare_scores(card.score_bands, *counts).performance
    assert found is not None
    return CardFigures(found.gini, found.expected_event_rate, found.event_rate)
