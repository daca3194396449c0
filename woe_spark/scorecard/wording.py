"""What a declined applicant is told about each term of a card."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from woe_spark.deploy.rules import Wording

Baseline = Literal["best", "mean", "cutoff"]


@dataclass(frozen=True)
class ReasonRules:
    """What a card holds beyond each term's text. The keys are the names of terms."""

    codes: Mapping[str, str] = field(default_factory=dict)
    # By the label of the bin or cell.
    bins: Mapping[str, Mapping[str, Wording]] = field(default_factory=dict)
    never_given: tuple[str, ...] = ()
    # Where the card's baselines came from, and for `cutoff` the width of the band in points.
    baseline: Baseline = "best"
    band: float | None = None
    # Whether terms that share a text or a code give one reason. Formats 1 and 2 rank them apart.
    summed: bool = False
    # Whether a declined row without a shortfall still gets a reason. In formats 1 and 2 it gets none.
    fallback: bool = False

    def wording(self, term: str, text: str, label: str) -> Wording | None:
        if term in self.never_given:
            return None
        return self.bins.get(term, {}).get(label, Wording(text, self.codes.get(term)))
