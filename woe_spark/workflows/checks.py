"""Keeps a poor card from being published, whether a command or Python saves it."""

from woe_spark.scans.samples import HOLDOUT
from woe_spark.settings import CheckSettings
from woe_spark.storage.files import read_bytes
from woe_spark.storage.fitted import to_bytes
from woe_spark.storage.publish import Staging
from woe_spark.validation.checks import check_gini

from .run import AnyRun


def check_card(staging: Staging, run: AnyRun, checks: CheckSettings) -> None:
    """Saving the same card again replaces nothing, so a retry is always safe."""
    folder = staging.folder
    has_card = folder.fs.isfile(f"{folder.path}/scorecard.json")
    replaces_card = has_card and read_bytes(f"{folder.uri}/scorecard.json") != to_bytes(run.card)
    check_gini(run.validation.samples[HOLDOUT].evaluation, checks, replaces_card)
