"""`[history.NAME]`, `[outcome]` and `[cases]`: what is built from tables of past events."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from .input import InputSettings
from .section import Scalar, Section, Share, Text, setting, several


def _span(value: Any) -> str:
    """Takes a length of time as text or as a number, and returns it as text."""
    text = str(value).strip()
    if text != "all" and not re.fullmatch(r"\d{1,5}[hdwm]|\d{1,3}y|\d+(\.\d+)?", text):
        raise ValueError(
            f"{value!r} is not a length of time. Write a whole number and h, d, w, m (months) or y, "
            'as in "3m", or a number alone where time is a number.'
        )
    return text.removesuffix(".0")


def _longer_than_zero(span: str) -> str:
    if span != "all" and not float(span.rstrip("hdwmy")):
        raise ValueError(f"a window of {span} holds no rows. Lengthen it.")
    return span


def _finite(span: str) -> str:
    if span == "all":
        raise ValueError('only the window of a feature can be "all". Give a length of time, such as "3m".')
    return span


def _gap(value: Any) -> str | bool:
    return value if value is False else _finite(_span(value))


def _paired(keys: Any) -> Any:
    """Lets a list stand for keys that have the same names in both tables."""
    return keys if isinstance(keys, Mapping) else {name: name for name in several(keys)}


Span = Annotated[str, BeforeValidator(_span), AfterValidator(_longer_than_zero)]
_Length = Annotated[str, BeforeValidator(_span), AfterValidator(_finite)]


class HistorySettings(InputSettings):
    """A card stores how its features are built, so scoring needs only the keys of `[input]` here."""

    keys: Annotated[dict[Text, Text], BeforeValidator(_paired)] = setting(
        {}, "The columns that link a row to a case: a list, or a table from the cases' names to this source's"
    )
    time: Text | None = setting(None, "This source's column with each row's date, timestamp or number")
    as_of: Text | None = setting(None, "The cases' column with the time at which each is judged")
    delay: _Length | None = setting(None, "How late rows arrive, such as `5d`. Windows end that much earlier")
    windows: Annotated[tuple[Span, ...], BeforeValidator(several), Field(min_length=1)] = setting(
        ("all",), "How far back to look: `h`, `d`, `w`, `m` (calendar months), `y`, a number or `all`"
    )
    auto: bool = setting(False, "Whether to also propose features from the columns' types")
    features: dict[str, str] = setting(
        {}, "Aggregates in SQL, by name. Each adds a column `NAME_WINDOW` for every window"
    )
    max_gap: Annotated[str | Literal[False], BeforeValidator(_gap)] | None = setting(
        None,
        "How long before the latest as-of time, less the delay, the source may end, or `false`. "
        "Unset, it follows from the windows and from how often the source has rows",
    )
    min_match: Share = setting(
        0.01, "It is an error if less than this share of either table's keys is found in the other"
    )

    @property
    def input(self) -> InputSettings:
        """The settings that say where the source is and how to read it."""
        given = self.model_fields_set & InputSettings.model_fields.keys()
        return InputSettings(**{name: getattr(self, name) for name in given})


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
    state: str | None = setting(None, "SQL for a number in each row, where higher is worse, for roll rates")


class CaseSettings(Section):
    at: Scalar = setting(
        None,
        'The as-of time of every case, or `"first"` for the time of its key\'s first row. Without `[input]`, '
        "each key with a row that has arrived by then is a case",
    )
    history: Text | None = setting(None, "The source with those keys. Unset, it is the only one")
