"""`[outcome]` and `[cases]`: the target and the cases, where both come from a source of history."""

from typing import Annotated

from pydantic import AfterValidator

from .features import Span
from .section import Scalar, Section, Text, setting


def _finite(window: str) -> str:
    if window == "all":
        raise ValueError('a window without an end never matures. Give a length of time, such as "12m".')
    return window


class OutcomeSettings(Section):
    """A card stores the definition of its outcome, so monitoring needs at most `until` here."""

    history: Text | None = setting(None, "The source that holds the outcome. Unset, it is the only one")
    window: Annotated[Span, AfterValidator(_finite)] | None = setting(
        None, "How long after its as-of time a case is watched, such as `12m`"
    )
    event: str | None = setting(None, "A condition on aggregates of that window, such as `max(dpd) >= 90`")
    indeterminate: str | None = setting(
        None, "A condition for the cases that are no events, but too doubtful to count as non-events"
    )
    until: Scalar = setting(None, "The last time that the source covers. Unset, it is that of its latest row")
    state: str | None = setting(None, "A number of each row, where higher is worse, for roll rates")


class CaseSettings(Section):
    at: Scalar = setting(
        None,
        'Fills the as-of column with this time, or with `"first"`, that of each key\'s first row. '
        "Without `[input]` there is one case for each key that has a row by then",
    )
    history: Text | None = setting(None, "The source with those keys. Unset, it is the only one")
