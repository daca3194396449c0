"""The step that scores each packed row by the card that was fitted without its fold. It runs on executors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from woe_spark.binning.bins import SCORE, bin_columns
from woe_spark.scans.batch import Batch, levels, numbers
from woe_spark.scans.samples import FOLD

from .card import Card
from .passes import PREDICTION, CardScores, SlicesToBins


@dataclass(frozen=True)
class FoldCard:
    """The card that was fitted on all the folds but one.

    Attributes:
        fold: The fold that it never saw.
        card: The card.
        to_bins: The steps that turn the packed rows into its bins.
        features: Those that selection chose. With none, the card gives every row the mean outcome.
    """

    fold: str
    card: Card
    to_bins: Sequence[SlicesToBins]
    features: Sequence[str]


@dataclass(frozen=True)
class OutOfFoldScores:
    """Adds the same columns as `CardScores`."""

    cards: Sequence[FoldCard]
    adds: ClassVar[Mapping[str, str]] = CardScores.adds

    @property
    def columns(self) -> list[str]:
        return [FOLD, *bin_columns(feature for one in self.cards for feature in one.card.model.features)]

    def __call__(self, batch: Batch) -> Batch:
        codes, names = levels(batch[FOLD])
        added = {name: np.full(batch.size, np.nan) for name in (SCORE, PREDICTION)}
        for one in self.cards:
            is_own = codes == names.index(one.fold).as_py()
            rows = batch.only(is_own)
            for step in one.to_bins:
                rows = step(rows)
            rows = CardScores(one.card, fails_on_refusal=True)(rows)
            for name, values in added.items():
                values[is_own] = numbers(rows[name])
        return batch.with_columns({name: pa.array(values) for name, values in added.items()})
