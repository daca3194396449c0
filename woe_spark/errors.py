"""The mistakes a user can make. Every message names the cause and the remedy."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class WoeSparkError(Exception):
    """A mistake in settings or data. Commands print it without a stack trace and exit 2."""


class SettingsError(WoeSparkError):
    """A setting or argument is unknown, malformed or at odds with another."""


class DataError(WoeSparkError):
    """A table or a stored file cannot be used as it is."""


class NeedsSpark(SettingsError):
    """The local engine cannot do this, or cannot be shown to do it as Spark does. The message names what."""


class NoFeatures(DataError):
    """No feature is left to build a card on."""


class NothingSelected(NoFeatures):
    """Selection dropped every feature. `dropped` says why, by feature."""

    dropped: Mapping[str, Any]


class FailedCheck(DataError):
    """A result broke one of the `[checks]`."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}\nNothing was published. {remedy}")


class NoRows(DataError):
    """The table is empty."""

    def __init__(self, message: str = "The table has no rows. Check the input and its filter.") -> None:
        super().__init__(message)


@contextmanager
def reworded(change: Callable[[str], str]) -> Iterator[None]:
    """Changes the message of a mistake that is raised inside, as to say where it was made."""
    try:
        yield
    except WoeSparkError as error:
        if not isinstance(error, NeedsSpark):
            error.args = (change(str(error)),)
        raise


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence proposing the choice nearest to `word`, or nothing when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def listing(values: Iterable[object], limit: int = 10) -> str:
    """Values quoted for a message, cut short after `limit`."""
    shown = [repr(value) for value in values]
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more
