"""Segments in `run`: bins and a card for each, from the two scans that the single card takes anyway."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from woe_spark.binning.bins import BinNumbers, Bins, common_step
from woe_spark.binning.fit import Fit
from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.errors import NoFeatures, listing
from woe_spark.findings import Finding, Severity
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.samples import HOLDOUT
from woe_spark.scorecard.card import Card, Dropped, Estimate, Segment, logistic, logit
from woe_spark.scorecard.carried import to_store
from woe_spark.scorecard.figures import recounted, with_segment_cards
from woe_spark.scorecard.fitter import on_one_scale
from woe_spark.scorecard.fitting import Candidates, CardFit, fit_card
from woe_spark.scorecard.passes import as_packed_by
from woe_spark.scorecard.reasons import with_wording
from woe_spark.scorecard.segments import OTHER, InBins, SegmentedCard, naming_segment
from woe_spark.settings import Settings
from woe_spark.settings.scorecard import REST
from woe_spark.validation.drift import holdout_psi

from .samples import Counted, Packed, Samples


@dataclass(frozen=True)
class SegmentBins:
    """The segments of some training rows, before their cards are fitted.

    Attributes:
        single: The features as they are binned on all these rows.
        by: The column that divides the rows.
        bins: Its bins, of which each segment has one.
        candidates: By segment that is large enough, the features as it bins them.
        names: Every segment that the training rows have.
        output: The name of the column that is to hold each row's segment.
    """

    single: Candidates
    by: str
    bins: Bins
    candidates: Mapping[str, Candidates]
    names: Sequence[str]
    output: str

    @classmethod
    def of(
        cls, samples: Samples, counted: Counted, whole: Fit, single: Candidates, sample: str
    ) -> "SegmentBins":
        """Bins each segment of the training rows, or of those outside the fold `sample`. It reads no rows."""
        divider = samples.divider
        assert divider is not None
        by_segment = counted.by_segment[sample]
        candidates = {}
        for name, counts in by_segment.items():
            if counts is not None and name not in ("", OTHER):
                with naming_segment(name), suppress(NoFeatures):
                    _, candidates[name] = samples.bin(counts, part_of=whole)
        # A segment without a card has a bin too, which tells its rows from those of an unseen value.
        groups = tuple((name,) for name in by_segment if name not in ("", OTHER))
        bins = Bins(divider.type, groups=groups, reading=divider.reading.keeping(by_segment))
        is_taken = "segment" in map(str.lower, samples.table.names)
        output = "card_segment" if is_taken else "segment"
        return cls(single, divider.name, bins, candidates, list(by_segment), output)

    @property
    def step(self) -> BinNumbers:
        """The step that packs rows finely enough for every segment."""
        return common_step(
            [BinNumbers({self.by: self.bins}), *(one.step for one in self.candidates.values())]
        )

    def fit(self, train: Scannable, packed: Packed, settings: Settings, psi: Mapping[str, float]) -> CardFit:
        """Fits each segment as if its rows were the whole table, and a single card for those left over.

        `train` are some or all of `packed.common`. Selection sees the `psi` of all rows for the single card,
        and that of its own rows for each segment.
        """
        assert settings.segments is not None
        step = packed.step
        rows = as_packed_by(step, self.single.step).applied_to(train)
        single = fit_card(self.single, rows, settings, psi=psi, or_empty=True).card
        if single.is_empty:
            # That is no fault, as features that run opposite ways in the segments tell nothing overall.
            single = replace(single, findings=())
        segments = list(self._segments(train, packed, settings, single))
        if not segments:
            raise NoFeatures(
                f"No segment of {listing(self.names)} can have a card: each has too few rows of a class, or "
                "no feature that passes selection. Choose larger segments, or lower segments.min_class_rows."
            )
        with_cards = [one.name for one in segments]
        # Conditions, unlike a column, give no value beyond their names.
        if settings.segments.by or {*settings.segments.where, REST} != set(with_cards):
            segments.append(Segment(OTHER, (), single))
        card = self._joined(segments, single, train, step, settings)
        if left_over := [name for name in self.names if name not in with_cards]:
            text = (
                f"The card of all rows scores {listing(left_over)}. A segment needs "
                f"{settings.segments.min_class_rows:,} training rows of each class for a card of its own, "
                "and a feature that passes selection."
            )
            finding = Finding("segment_without_card", Severity.NOTE, text)
            card = replace(card, findings=(finding, *card.findings))
        return CardFit(card, self.single.binned, step, rival=single)

    def _segments(
        self, train: Scannable, packed: Packed, settings: Settings, single: Card
    ) -> Iterator[Segment]:
        """Yields the segments in which some feature passes selection."""
        bins = packed.step.bins[self.by]
        for name, own in self.candidates.items():
            in_segment = InBins(self.by, np.arange(len(bins)) == bins.listed[name])
            steps = (in_segment, as_packed_by(packed.step, own.step))
            holdout = own.on_bins(packed.common[HOLDOUT].derive(*steps))
            own_settings = self._settings_of(own, single, settings)
            with naming_segment(name):
                psi = {} if packed.uneven_split else holdout_psi(holdout, own.model)
                try:
                    card = fit_card(own, train.derive(*steps), own_settings, psi=psi).card
                except NoFeatures:
                    continue
            if not card.is_empty:
                yield Segment(name, (name,), card)

    def _joined(
        self, segments: Sequence[Segment], single: Card, rows: Scannable, step: BinNumbers, settings: Settings
    ) -> Card:
        """Returns the segments as one card, which lacks only its cut-off and grades."""
        of_cards = (BinNumbers.of(one.card.model.features) for one in segments)
        common = common_step([BinNumbers({self.by: self.bins}), *of_cards])
        rows = rows.derive(as_packed_by(step, common))
        uncounted = tuple(_uncounted(name, bins) for name, bins in common.bins.items())
        model = recounted(replace(single.model, features=uncounted), rows, single.model.target)
        scaled = on_one_scale([one.card for one in segments])
        cards = [with_wording(card, settings.scorecard) for card in scaled]
        whole = SegmentedCard(
            replace(single.model, features=model.features),
            single.link,
            single.scaling,
            Estimate(0.0, None, None),
            estimates=(),
            correction=single.correction,
            reason_rules=replace(cards[0].reason_rules, codes={}, bins={}, never_given=()),
            dropped=_dropped_by_all(segments, model),
            settings=to_store(settings),
            segments=tuple(segments),
            by=self.by,
            output=self.output,
        )
        return with_segment_cards(whole, cards, rows)

    def _settings_of(self, own: Candidates, single: Card, settings: Settings) -> Settings:
        """Events were oversampled in the whole table, so every segment's log-odds shift alike."""
        scorecard = settings.scorecard
        if scorecard.population_event_rate:
            rate = logistic(np.array(logit(own.model.totals.mean) + single.correction))
            scorecard = scorecard.model_copy(update={"population_event_rate": float(rate)})
        keep = tuple(name for name in settings.selection.keep if name != self.by)
        selection = settings.selection.model_copy(update={"keep": keep})
        return settings.model_copy(update={"scorecard": scorecard, "selection": selection})


def bin_segments(
    samples: Samples, counted: Counted, whole: Fit, singles: Mapping[str, Candidates]
) -> dict[str, SegmentBins]:
    """Returns the segments of the training rows and of each fold, or nothing for a run without segments."""
    return {name: SegmentBins.of(samples, counted, whole, singles[name], name) for name in counted.by_segment}


def _uncounted(name: str, bins: Bins) -> Feature:
    blank: dict[str, Any] = {"rows": (), "weights": (), "values": (), "missing_share": 0, "special_share": 0}
    return Feature(name, Binary, "common", bins, ordered=bins.cuts is not None, **blank)


def _dropped_by_all(segments: Sequence[Segment], model: BinnedModel) -> dict[str, Dropped]:
    """Gives each feature that no segment uses the reason of the largest segment that dropped it."""
    dropped = {}
    for segment in sorted(segments, key=lambda one: one.card.model.rows.used * bool(one.levels)):
        for name, why in segment.card.dropped.items():
            dropped[name] = Dropped(why.step, why.figure, f"{why.reason}, in the segment {segment.name!r}")
    return {name: why for name, why in dropped.items() if name not in model.names}
