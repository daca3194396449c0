"""Opens a saved model or scorecard."""

import os

from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike
from woe_spark.redaction import redacting
from woe_spark.scorecard.card import Card
from woe_spark.storage.fitted import load_fitted

from .model import Model
from .scorecard import Scorecard


@redacting
def load(path: PathLike) -> Model | Scorecard:
    """Opens a saved model or scorecard, of any released format. It needs no Spark.

    Args:
        path: A model.json or a scorecard.json, on disk or at a URI.

    Returns:
        The `Model` or the `Scorecard` that the file holds.
    """
    loaded = load_fitted(path)
    return Scorecard(loaded) if isinstance(loaded, Card) else Model(loaded)


def opened(model: Model | Scorecard | PathLike) -> Model | Scorecard:
    """The model or card itself, whether a command gave its path or Python the object."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    if not isinstance(model, Model | Scorecard):
        remedy = "Pass its card." if hasattr(type(model), "card") else "Get one from fit, run or load."
        raise SettingsError(f"Expected a model or a scorecard, not {type(model).__name__}. {remedy}")
    return model
