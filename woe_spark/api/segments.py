"""Segments in `run`: bins and a card for each, from the two scans that the single card takes anyway."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from woe_spark.binning.bins import BinNumbers, Bins
from woe_spark.binning.common_bins import common_step
from woe_spark.binning.fit import Fit
from woe_spark.binning.target import UsedRows
from woe_spark.errors import NoFeatures, listing
from woe_spark.findings import Finding, Severity
from woe_spark.metrics.significance import SIGNIFICANCE
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.samples import HOLDOUT
from woe_spark.scorecard.card import Card, Segment, logistic, logit
from woe_spark.scorecard.fitting import Candidates, fit_card, flat_card, with_training_figures
from woe_spark.scorecard.passes import as_packed_by
from woe_spark.scorecard.segment_fit import SegmentedFit, join_segments
from woe_spark.scorecard.segments import OTHER, InBins, naming_segment
from woe_spark.settings import Settings
from woe_spark.settings.scorecard import REST
from woe_spark.validation.drift import FeatureCounter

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

    def fit(
        self, train: Scannable, packed: Packed, settings: Settings, psi: Mapping[str, float]
    ) -> SegmentedFit:
        """Fits each segment as if its rows were the whole table, and a single card for those left over.

        `train` are some or all of `packed.common`. Selection sees the `psi` of all rows for the single card,
        and that of its own rows for each segment.
        """
        step = packed.step
        single = self._single_card(train.derive(as_packed_by(step, self.single.step)), settings, psi)
        bins = step.bins[self.by]
        segments = []
        for name, own in self.candidates.items():
            in_segment = InBins(self.by, np.arange(len(bins)) == bins.listed[name])
            steps = (in_segment, as_packed_by(step, own.step))
            with naming_segment(name), suppress(NoFeatures):
                shifts = {} if packed.uneven_split else _psi(own, packed.common[HOLDOUT].derive(*steps))
                fitted = fit_card(
                    own, train.derive(*steps), self._settings_of(own, single, settings), psi=shifts
                )
                segments.append(Segment(name, (name,), fitted.card))
        if not segments:
            raise NoFeatures(
                f"No segment of {listing(self.names)} can have a card: each has too few rows of a class, or "
                "no feature that passes selection. Choose larger segments, or lower segments.min_class_rows."
            )
        with_cards = [one.name for one in segments]
        assert settings.segments is not None
        # Conditions, unlike a column, give no value beyond their names.
        if settings.segments.by or {*settings.segments.where, REST} != set(with_cards):
            segments.append(Segment(OTHER, (), single))
        divider = BinNumbers({self.by: self.bins})
        card = join_segments(segments, divider, self.output, single, train, step, settings)
        left_over = [name for name in self.names if name not in with_cards]
        card = replace(card, findings=(*_without_cards(left_over, settings), *card.findings))
        return SegmentedFit.of(card, single, self.single.binned, step)

    def _single_card(self, rows: Scannable, settings: Settings, psi: Mapping[str, float]) -> Card:
        """Features that run opposite ways in the segments may tell nothing over all the rows."""
        try:
            return fit_card(self.single, rows, settings, psi=psi).card
        except NoFeatures:
            return with_training_figures(flat_card(self.single, settings), self.single.on_bins(rows), None)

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


def _psi(own: Candidates, holdout: Scannable) -> dict[str, float]:
    counter = FeatureCounter(own.model, own.model.target)
    counts = own.on_bins(holdout).derive(UsedRows(counter.target)).result_of(counter)
    if not counts.labels.rows.used:
        return {}
    return {name: drift.psi for name, drift in counter.compare(counts, SIGNIFICANCE).items()}


def _without_cards(names: Sequence[str], settings: Settings) -> Iterator[Finding]:
    if names and settings.segments:
        text = (
            f"The card of all rows scores {listing(names)}. A segment needs "
            f"{settings.segments.min_class_rows:,} training rows of each class for a card of its own, and a "
            "feature that passes selection."
        )
        yield Finding("segment_without_card", Severity.NOTE, text)
