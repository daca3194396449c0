"""Joins the cards that were fitted for the segments into one card, and counts its common bins."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.binning.bins import BinNumbers, Bins
from woe_spark.binning.common_bins import common_step
from woe_spark.binning.kinds import ROWS
from woe_spark.binning.model import BinnedModel, Feature, by_bin
from woe_spark.binning.target import UsedRows
from woe_spark.findings import Finding
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Floats
from woe_spark.settings import Settings

from .card import Card, Dropped, Estimate, Segment
from .carried import to_store
from .fitter import Fitted, on_one_scale
from .fitting import CardFit, with_segment_figures, with_training_figures
from .passes import CardScores, EntryWeights, SlicesToBins, WoeCardScores, as_packed_by
from .reasons import with_mean_baselines, with_wording
from .segments import BinTallies, SegmentedCard


@dataclass(frozen=True)
class SegmentedFit(CardFit):
    """A segmented card. Its `model` has every feature as it is binned over all the rows."""

    to_card: SlicesToBins
    _to_model: SlicesToBins
    _single: WoeCardScores

    @classmethod
    def of(cls, card: Card, single: Card, model: BinnedModel, step: BinNumbers) -> "SegmentedFit":
        """`step` is what packed the rows."""

        def to_bins(own: BinnedModel) -> SlicesToBins:
            return as_packed_by(step, BinNumbers.of(one for one in own.features if not one.stored))

        scores = WoeCardScores(single, to_bins(single.model))
        return cls(card, model, (), Fitted(card), None, None, to_bins(card.model), to_bins(model), scores)

    def on_bins(self, rows: Scannable) -> Scannable:
        """Returns packed rows as the card's bins, with the scores of the single card for a paired test."""
        return self.to_card.applied_to(rows.derive(self._single))

    def on_model(self, rows: Scannable) -> Scannable:
        return self._to_model.applied_to(rows)


def join_segments(
    segments: Sequence[Segment],
    divider: BinNumbers,
    output: str,
    single: Card,
    rows: Scannable,
    step: BinNumbers,
    settings: Settings,
) -> SegmentedCard:
    """Returns the card that lacks only its cut-off and grades.

    Args:
        segments: Each with its fitted card.
        divider: The bins of the one column that divides the rows.
        output: The name of the column that is to hold each row's segment.
        single: The card of all the training rows, which supplies the totals.
        rows: The training rows.
        step: What packed them.
        settings: Those of the run.
    """
    [by] = divider.bins
    common = common_step([divider, *(BinNumbers.of(one.card.model.features) for one in segments)])
    rows = rows.derive(as_packed_by(step, common))
    tallies = rows.result_of(BinTallies(single.model.target, common.bins))
    features = (_counted(name, bins, tallies[name], single.model) for name, bins in common.bins.items())
    model = replace(single.model, features=tuple(features))
    scaled = [with_wording(own, settings.scorecard) for own in on_one_scale([one.card for one in segments])]
    findings = []
    for one in segments:
        findings += findings_of(one, (*one.card.findings, *one.card.model.findings))
    whole = Card(
        model,
        single.link,
        scaled[0].scaling,
        Estimate(0.0, None, None),
        estimates=(),
        correction=single.correction,
        reason_rules=replace(scaled[0].reason_rules, codes={}, bins={}, never_given=()),
        dropped=_dropped_by_all(segments, model),
        findings=tuple(findings),
        settings=to_store(settings),
    )
    card = SegmentedCard.of(whole, segments, by, output)
    finished = [_finished(card, one, own, rows) for one, own in zip(segments, scaled, strict=True)]
    return with_segment_figures(replace(card, segments=tuple(finished)), rows)


def _finished(card: SegmentedCard, segment: Segment, scaled: Card, rows: Scannable) -> Segment:
    """Puts a segment's card on the shared scale, and takes off it what the whole card holds."""
    own = replace(scaled, findings=(), settings={})
    if own.scaling != segment.card.scaling:
        own = with_training_figures(own, card.fitted_rows(segment, rows), None)
    if not segment.levels:
        left_over = rows.derive(card.rows_of(segment), UsedRows(own.model.target), *card.bins_of(segment))
        own = with_mean_points(own, left_over)
    return replace(segment, card=own)


def with_mean_points(card: Card, rows: Scannable) -> Card:
    """Records each term's mean points on rows other than those behind its WOE, if there are any."""
    weights = rows.derive(CardScores(card)).result_of(EntryWeights(card))
    if not weights[0].any():
        return card
    return replace(card, recounted_points=with_mean_baselines(card, weights).baselines)


def findings_of(segment: Segment, findings: Iterable[Finding]) -> list[Finding]:
    return [replace(one, text=f"In the segment {segment.name!r}: {one.text}") for one in findings]


def _dropped_by_all(segments: Sequence[Segment], model: BinnedModel) -> dict[str, Dropped]:
    """Gives each feature that no segment uses the reason of the largest segment that dropped it."""
    dropped = {}
    for segment in sorted(segments, key=lambda one: one.card.model.rows.used * bool(one.levels)):
        for name, why in segment.card.dropped.items():
            dropped[name] = Dropped(why.step, why.figure, f"{why.reason}, in the segment {segment.name!r}")
    return {name: why for name, why in dropped.items() if name not in model.names}


def _counted(name: str, bins: Bins, tallies: Floats, model: BinnedModel) -> Feature:
    totals = model.totals
    figures = totals.figures(tallies, 0, model.sign)
    return Feature(
        name,
        model.kind,
        "common",
        bins,
        rows=tuple(tallies[:, ROWS].astype(np.int64).tolist()),
        weights=by_bin(figures.weights),
        values=by_bin(figures.values),
        squares=by_bin(totals.squares_of(tallies).T) if totals.is_sampled else None,
        missing_share=bins.share("missing", totals.weights(tallies)),
        special_share=bins.share("special", totals.weights(tallies)),
        ordered=bins.cuts is not None,
    )
