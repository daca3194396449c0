"""What `score` or `transform` is to do to a table, whichever engine does it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from woe_spark.binning.model import BinnedModel
from woe_spark.deploy.columns import (
    PREFIX_REMEDY,
    card_rules,
    dropped_columns,
    model_rules,
    require_free,
    with_model_hash,
)
from woe_spark.deploy.rules import Rules
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.segments import SegmentedCard
from woe_spark.settings import ScoreSettings, Strategy, TransformSettings


@dataclass(frozen=True)
class Scoring:
    """The rules that add columns to a table, and the choice of its own columns that stay."""

    model: BinnedModel
    rules: Rules
    # The section of the settings that asked for it: "score" or "transform".
    section: str
    # The only input columns to keep, or None for all.
    keys: tuple[str, ...] | None = None
    # Whether the features themselves are dropped.
    replaces: bool = False
    # Each feature's stored levels, as a URI, a Spark DataFrame or an Arrow table.
    levels: Mapping[str, Any] = field(default_factory=dict)
    strategy: Strategy = "auto"
    # The card, if it has segments, since unusual rows are then counted within each.
    segmented: SegmentedCard | None = None

    @classmethod
    def of_card(cls, card: Card, settings: ScoreSettings, model_hash: str = "") -> "Scoring":
        """Scores by a card. `model_hash` fills the column that `settings` may ask for."""
        rules = with_model_hash(card_rules(card, settings), settings, model_hash)
        segmented = card if isinstance(card, SegmentedCard) else None
        return cls(card.model, rules, "score", settings.keys, segmented=segmented)

    @classmethod
    def of_model(
        cls, model: BinnedModel, levels: Mapping[str, Any], settings: TransformSettings
    ) -> "Scoring":
        """Encodes each feature by a model's bins."""
        rules = model_rules(model, settings)
        return cls(model, rules, "transform", settings.keys, settings.replace, levels, settings.strategy)

    def keeping(self, columns: Iterable[str]) -> "Scoring":
        """Adds some columns to `keys`, if those are set."""
        return self if self.keys is None else replace(self, keys=(*self.keys, *columns))

    def dropped(self, columns: Sequence[str]) -> list[str]:
        """Returns those of a table's columns that do not stay. Fails if one has the name of an added one."""
        own = [one for one in self.model.features if not one.bins.reading.derivation]
        dropped = dropped_columns(columns, own, self.keys, self.replaces, f"{self.section}.keys")
        remedy = PREFIX_REMEDY if self.section == "score" else "Drop or rename it."
        require_free(self.rules.outputs, columns, remedy)
        return dropped
