"""Opens a saved model or scorecard."""

from woe_spark.core.model import WoeModel
from woe_spark.core.scorecard.card import Card
from woe_spark.errors import SettingsError
from woe_spark.locations import PathLike, for_people
from woe_spark.storage.documents import digest
from woe_spark.storage.files import read_bytes
from woe_spark.storage.fitted import from_bytes, to_bytes
from woe_spark.storage.levels_file import levels_beside, require_whole

from .model import Model
from .scorecard import Scorecard


def load(path: PathLike) -> Model | Scorecard:
    """The Model in a model.json, or the Scorecard in a scorecard.json. Needs no Spark."""
    fitted = from_bytes(read_bytes(path), for_people(path))
    if isinstance(fitted, Card):
        return Scorecard(fitted)
    stored = [feature for feature in fitted.features if feature.stored]
    return Model(fitted, None, {f.name: require_whole(levels_beside(path, f), f) for f in stored})


def model_of(fitted: Model | Scorecard) -> Model:
    if not isinstance(fitted, Model | Scorecard):
        raise SettingsError(
            f"Expected a model or a scorecard, not {type(fitted).__name__}. Open a path with load."
        )
    return fitted.model if isinstance(fitted, Scorecard) else fitted


def hash_of(fitted: Model | Scorecard) -> str:
    value: WoeModel | Card = fitted._card if isinstance(fitted, Scorecard) else fitted._model
    return digest(to_bytes(value))
