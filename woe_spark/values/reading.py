"""What a model keeps of how a feature's values were read in training, and the checks of time zones.

A time with a zone is binned in UTC, and one without as written. Only in UTC are those the same.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from woe_spark.errors import DataError

from .spellings import DATE_TRAITS

if TYPE_CHECKING:
    from .expressions import Derivation

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

BLANKS = " \t\r\n"
# "None", "-" and "?" are absent on purpose: each is a real level in well-known tables.
# Stored files leave this default out, so changing it needs a new format version.
NULL_WORDS = ("", "#N/A", "<NA>", "N/A", "NA", "NULL", "NaN", "\\N", "n/a", "nan", "null")

_UTC = {"UTC", "GMT", "UCT", "Z", "ZULU", "UNIVERSAL", "+00:00"}
# Patterns to search for in a time given as text.
_ZONE = r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+][\d:]+)\s*$"
_NO_ZONE = r"^[^:]*\d[^:]*(?::\d\d){0,2}(?:\.\d+)?(?: ?[AP]M)?\s*$"


@dataclass(frozen=True)
class Reading:
    """How raw values are trimmed and parsed, so that a value's bin depends on no other row or source."""

    # What training trimmed from around a text.
    blanks: str = BLANKS
    # The texts that mean missing, once trimmed.
    missing: tuple[str, ...] = NULL_WORDS
    # Whether training had numbers or dates as text that a plain cast would not read.
    from_text: bool = False
    # What settles 1,234 and 01/02/2024. Without it they are refused.
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    # Whether training had float32 values, so that 0.699999988079071 is a widened 0.7.
    # Where that is unknown, a float32 is the double that it widens to.
    float32: bool | None = False
    # Whether training had timestamps with a zone. Where that is unknown, both kinds are taken.
    zoned: bool | None = False
    # The categories of an ordered categorical, lowest first.
    order: tuple[str, ...] = ()
    # How the values are computed from other columns. Any column of the feature's own name is then ignored.
    derivation: "Derivation | None" = None

    @property
    def settles_text_files(self) -> bool:
        """False for a model too old to have stored all this. A text file then shows how it is written."""
        return bool(self.blanks) and None not in (self.float32, self.zoned)

    def trim(self, text: str) -> str:
        return text.strip(self.blanks)

    def keeping(self, levels: Collection[str]) -> "Reading":
        """A text that training counted as a level stays one, though a CSV file would use it for a gap."""
        return replace(self, missing=tuple(word for word in self.missing if word not in levels))

    @classmethod
    def shared_by(cls, parts: Sequence["Reading"]) -> "Reading":
        """The reading for the sum of several tables' counts. What they settled differently stays open."""
        decimals = {part.decimal for part in parts if part.decimal}
        orders = {part.date_order for part in parts if part.date_order}
        rankings = {part.order for part in parts if part.order}
        return cls(
            blanks=max(part.blanks for part in parts),
            missing=tuple(sorted({word for part in parts for word in part.missing})),
            from_text=any(part.from_text for part in parts),
            decimal=decimals.pop() if len(decimals) == 1 else None,
            date_order=orders.pop() if len(orders) == 1 else None,
            float32=_in_any({part.float32 for part in parts}),
            zoned=_in_any({part.zoned for part in parts}),
            order=rankings.pop() if len(rankings) == 1 else (),
            derivation=parts[0].derivation,
        )


def _in_any(answers: set[bool | None]) -> bool | None:
    return None if answers == {None} else any(answers)


def is_utc(zone: str) -> bool:
    return zone.upper().removeprefix("ETC/") in _UTC


def require_utc(name: str, fitted: Reading, zone: str) -> None:
    """Refuses a column that has a zone where training had none, or the reverse, unless `zone` is UTC."""
    if fitted.zoned is None or is_utc(zone):
        return
    if fitted.zoned:
        remedy = f"Give it its zone; in pandas, .dt.tz_localize({zone!r})"
    else:
        remedy = "Drop it: .dt.tz_localize(None) in pandas, or a cast to timestamp_ntz in Spark"
    raise DataError(f"{_zone_differs(name, fitted)}, so in {zone} they would fall in other bins. {remedy}.")


def require_zone_in_text(name: str, fitted: Reading, zone: str, holds: Callable[[str], bool]) -> None:
    """Makes the same check of times given as text. `holds` tells whether any of them matches a pattern."""
    if fitted.zoned:
        differs = not is_utc(zone) and holds(_NO_ZONE)
    else:
        differs = fitted.zoned is False and holds(DATE_TRAITS["offset"] if is_utc(zone) else _ZONE)
    if differs:
        raise DataError(
            f"{_zone_differs(name, fitted)}, so they would fall in other bins. "
            f"Write them {'with' if fitted.zoned else 'without'} an offset such as +09:00."
        )


def _zone_differs(name: str, fitted: Reading) -> str:
    if fitted.zoned:
        return f"The times of {name!r} had a zone in training but have none here"
    return f"The times of {name!r} had no zone in training but have one here"
