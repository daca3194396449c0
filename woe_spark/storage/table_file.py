"""`scorecard.json` for a continuous target: an additive table, format version 2. It stands alone."""

from typing import Any

import numpy as np
from pydantic import Field

from woe_spark.errors import listing
from woe_spark.scorecard.card import Dropped
from woe_spark.scorecard.continuous.table import AdditiveTable, Link, points_of

from .card_file import DroppedEntry, EstimateEntry
from .model_file import Entry, MeanFeatureEntry, MeanModelEntry

VERSION = 2


class _TermEntry(EstimateEntry):
    feature: str
    # One for each of the feature's bins in `model`.
    points: tuple[float | None, ...]


class TableEntry(Entry):
    link: Link
    # Points are centred, so nothing else would show that a feature was cut out of the file.
    features: tuple[str, ...]
    intercept: EstimateEntry
    terms: tuple[_TermEntry, ...]
    dropped: dict[str, DroppedEntry]
    warnings: tuple[str, ...]
    prediction_bands: MeanFeatureEntry
    training_gini: float | None
    holdout_gini: float | None = None
    holdout_gini_se: float | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    model: MeanModelEntry

    @classmethod
    def of(cls, table: AdditiveTable) -> "TableEntry":
        assert table.bands is not None
        terms = zip(table.model.names, table.points, table.estimates, strict=True)
        return cls(
            link=table.link,
            features=tuple(table.model.names),
            intercept=EstimateEntry(**table.intercept._asdict()),
            terms=tuple(
                _TermEntry(feature=name, points=points, **one._asdict()) for name, points, one in terms
            ),
            dropped={name: DroppedEntry(**why._asdict()) for name, why in table.dropped.items()},
            warnings=table.warnings,
            prediction_bands=MeanFeatureEntry.of(table.bands),
            training_gini=table.training_gini,
            holdout_gini=table.holdout_gini,
            holdout_gini_se=table.holdout_gini_se,
            settings=dict(table.settings),
            model=MeanModelEntry.of(table.model),
        )

    def table(self) -> AdditiveTable:
        model, estimates = self.model.model(), tuple(term.estimate() for term in self.terms)
        if [term.feature for term in self.terms] != model.names:
            raise ValueError("its terms and its bins differ")
        if odd := sorted(set(self.features) ^ set(model.names)):
            raise ValueError(f"its features and its terms differ in {listing(odd)}")
        for term, due in zip(self.terms, points_of(model, self.link, estimates), strict=True):
            found = np.array(term.points, np.float64)
            if len(found) != len(due) or not np.allclose(found, np.array(due, np.float64), 1e-9, 1e-12, True):
                raise ValueError(f"the points of {term.feature!r} are not those of its coefficient")
        return AdditiveTable(
            model,
            self.link,
            self.intercept.estimate(),
            estimates,
            tuple(term.points for term in self.terms),
            {name: Dropped(why.step, why.figure, why.reason) for name, why in self.dropped.items()},
            self.warnings,
            self.prediction_bands.feature(),
            self.training_gini,
            self.holdout_gini,
            self.holdout_gini_se,
            self.settings,
        )
