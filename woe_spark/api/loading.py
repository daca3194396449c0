"""Opens a saved model or scorecard."""

from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.workflows import inputs

from .model import Model
from .scorecard import Scorecard


@redacting
def load(path: PathLike) -> Model | Scorecard:
    """The Model in a model.json, or the Scorecard in a scorecard.json. Needs no Spark."""
    loaded = inputs.load(path)
    return Scorecard(loaded) if isinstance(loaded, AnyCard) else Model(loaded)
