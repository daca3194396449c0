"""A user's own table, which can also be handed back as the kind of frame that it came as."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from woe_spark.binning.models import AnyModel
from woe_spark.scans.samples import Folds, Split
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.settings import ScoreSettings, TransformSettings

from .table import Table


class Source(Protocol):
    @property
    def table(self) -> Table: ...

    @property
    def frame(self) -> Any: ...

    def encode(self, model: AnyModel, levels: Mapping[str, Any], settings: TransformSettings) -> Any:
        """`levels` has each feature's stored levels: a URI, a Spark DataFrame or an Arrow table."""

    def score(self, card: AnyCard, settings: ScoreSettings, model_hash: str = "") -> Any:
        """`model_hash` fills the column that `settings` may ask for."""

    def samples(self, rule: Split | Folds) -> Sequence["Source"]:
        """The rows of each of the rule's samples."""

    def concatenate(self, frames: Sequence[Any]) -> Any:
        """One frame from several of this source's kind."""
