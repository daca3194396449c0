"""Checks the answers of another implementation of a model or a card."""

from typing import Any

from woe_spark.api import needs
from woe_spark.redaction import redacting
from woe_spark.settings import Settings
from woe_spark.workflows import verify as workflow
from woe_spark.workflows.inputs import stored_value

from .model import Model
from .scorecard import Scorecard, fitted_in
from .sources import Options, source_of


@redacting
def verify(
    df: Any, model: Model | Scorecard, *, prefix: str = "", input: Options = None, **settings: Any
) -> dict[str, Any]:
    """The content of verify.json: how many rows differ from the model's own answers, and the likely cause.

    The table holds the features and some columns of `score` or `transform`, as computed elsewhere. `prefix`
    is that of `score`. Further keywords are the `[verify]` settings.

    >>> verify(card.score(loans), card)["mismatches"]
    0
    """
    parsed, loaded = Settings.parse({"verify": settings, "score": {"prefix": prefix}}), fitted_in(model)
    table, fitted = source_of(df, needs.to_apply(loaded.model), input).table, stored_value(loaded)
    return workflow.verify_document(workflow.verify(table, fitted, parsed), fitted)
