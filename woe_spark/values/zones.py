"""A time with a zone is binned in UTC, and one without as written. Only in UTC are those the same."""

from collections.abc import Callable

from woe_spark.errors import DataError

from .description import Reading
from .spellings import DATE_TRAITS

_UTC = {"UTC", "GMT", "UCT", "Z", "ZULU", "UNIVERSAL", "+00:00"}

# Patterns to search for in a time given as text.
_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+][\d:]+)\s*$"
_NO_ZONE = r"^[^:]*\d[^:]*(?::\d\d){0,2}(?:\.\d+)?(?: ?[AP]M)?\s*$"


def is_utc(zone: str) -> bool:
    return zone.upper().removeprefix("ETC/") in _UTC


def require_utc(name: str, fitted: Reading, zone: str) -> None:
    """For a column that has a zone where training had none, or the reverse. `zone` is the local one."""
    if fitted.zoned is None or is_utc(zone):
        return
    had, has, remedy = (
        ("a zone", "none", f"Give it its zone; in pandas, .dt.tz_localize({zone!r})")
        if fitted.zoned
        else (
            "no zone",
            "one",
            "Drop it: .dt.tz_localize(None) in pandas, or a cast to timestamp_ntz in Spark",
        )
    )
    raise DataError(
        f"The times of {name!r} had {had} in training but have {has} here, so in {zone} "
        f"they would fall in other bins. {remedy}."
    )


def require_zone_in_text(name: str, fitted: Reading, zone: str, holds: Callable[[str], bool]) -> None:
    """The same check for times given as text. `holds` tells whether any of them matches a pattern."""
    if fitted.zoned:
        differs = not is_utc(zone) and holds(_NO_ZONE)
    else:
        differs = fitted.zoned is False and holds(DATE_TRAITS["offset"] if is_utc(zone) else _ZONE)
    if differs:
        had, has, remedy = ("a zone", "none", "with") if fitted.zoned else ("no zone", "one", "without")
        raise DataError(
            f"The times of {name!r} had {had} in training but have {has} here, so they would fall in "
            f"other bins. Write them {remedy} an offset such as +09:00."
        )
