"""Free points, pairs and hand-set values, for the terminal."""

from rich.console import RenderableType

from woe_spark.scorecard.card import Card
from woe_spark.validation.results import Validation

from .joint_view import contribution_rows, override_rows
from .terminal import figure, lines, table

_COLUMNS = {
    "IV": ("iv", ".3f"),
    "Holdout IV": ("holdout_iv", ".3f"),
    "PSI": ("psi", ".3f"),
    "Points range": ("points_range", ".0f"),
    "Contribution": ("contribution", ".1%"),
}


def contribution_table(card: Card, validation: Validation) -> RenderableType:
    rows = contribution_rows(card, validation.columns)
    cells = (
        (row["feature"], *(figure(row.get(key), spec) for key, spec in _COLUMNS.values())) for row in rows
    )
    return table(("In the card", *_COLUMNS), cells)


def comparisons(card: Card, validation: Validation) -> list[RenderableType]:
    metrics, texts = validation.metrics(), []
    gini, plain = metrics["holdout"]["gini"], validation.comparison.woe_holdout_gini
    if gini is not None and plain is not None:
        texts.append(f"The holdout Gini is {gini:.3f}, against {plain:.3f} for the plain WOE card.")
    texts += [
        f"Set by hand for {row['feature']}, {row['bin']}: {row['change'].replace('−', '-')}. It costs "
        f"{figure(row['gini_cost'], '.4f')} of Gini in training and "
        f"{figure(row['holdout_gini_cost'], '.4f')} on the holdout."
        for row in override_rows(card, validation)
        if "change" in row
    ]
    return [*lines(texts, "metrics.json")]
