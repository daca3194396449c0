"""Opens the files that jobs start from: models, cards and counts."""

from woe_spark.binning.fit import Fit
from woe_spark.binning.model import BinnedModel
from woe_spark.locations import PathLike, for_people, locate
from woe_spark.scorecard.continuous.table import AnyCard
from woe_spark.storage.files import read_bytes
from woe_spark.storage.fitted import from_bytes
from woe_spark.storage.model_file import levels_beside, require_whole


def load(path: PathLike) -> Fit | AnyCard:
    fitted = from_bytes(read_bytes(path), for_people(path))
    if isinstance(fitted, AnyCard):
        return fitted
    stored = [feature for feature in fitted.features if feature.stored]
    levels = {f.name: require_whole(levels_beside(path, f), f) for f in stored}
    return Fit(fitted, levels=levels, path=locate(path))


def bins_of(loaded: Fit | AnyCard) -> Fit:
    return Fit(loaded.model) if isinstance(loaded, AnyCard) else loaded


def stored_value(loaded: Fit | AnyCard) -> BinnedModel | AnyCard:
    """What the file holds."""
    return loaded if isinstance(loaded, AnyCard) else loaded.model
