"""Selection for a continuous target, which judges a feature by the variance that it explains."""

from dataclasses import dataclass

from woe_spark.binning.model import MeanModel
from woe_spark.errors import SettingsError
from woe_spark.scorecard.card import Dropped
from woe_spark.scorecard.selection import Selection

MIN_VARIANCE_EXPLAINED = 0.001


@dataclass
class MeanSelection(Selection):
    model: MeanModel

    regressor = "means"
    separates = "predicts some targets of 0 or 1 perfectly"

    def __post_init__(self) -> None:
        super().__post_init__()
        if "min_iv" in self.limits.model_fields_set:
            raise SettingsError(
                "selection.min_iv does not apply to a continuous target. "
                "Use selection.min_variance_explained."
            )

    @property
    def expected_sign(self) -> int:
        return 1

    def strength(self, name: str) -> float:
        return self.model.variance_explained(self.model.feature(name))

    def weakness(self, name: str) -> Dropped | None:
        share, least = round(self.strength(name), 10), self.limits.min_variance_explained
        least = MIN_VARIANCE_EXPLAINED if least is None else least
        if share and share >= least:
            return None
        reason = f"it explains {share:.2%} of the variance" + f", below {least:.2%}" * bool(share)
        return Dropped("variance", share, reason)
