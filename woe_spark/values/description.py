"""What a model keeps of how a feature's values were read in training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

BLANKS = " \t\r\n"
# "None", "-" and "?" are absent on purpose: each is a real level in well-known tables.
# Stored files leave this default out, so changing it needs a new format version.
NULL_WORDS = ("", "#N/A", "<NA>", "N/A", "NA", "NULL", "NaN", "\\N", "n/a", "nan", "null")
MAX_CELL_LENGTH = 1_000_000


@dataclass(frozen=True)
class Reading:
    """With this, a value's bin depends on the value alone, and not on its source or on the other rows."""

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

    @property
    def settles_text_files(self) -> bool:
        """Otherwise a text file, whose cells are always trimmed, is left to show how it is written."""
        return bool(self.blanks) and None not in (self.float32, self.zoned)

    def trim(self, text: str) -> str:
        return text.strip(self.blanks)

    def keeping(self, levels: Collection[str]) -> "Reading":
        """A text that training counted as a level stays one, though a CSV file would use it for a gap."""
        return replace(self, missing=tuple(word for word in self.missing if word not in levels))

    @classmethod
    def shared_by(cls, parts: Sequence["Reading"]) -> "Reading":
        """For the sum of several tables' counts. What they settled differently stays open."""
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
        )


def _in_any(answers: set[bool | None]) -> bool | None:
    return None if answers == {None} else any(answers)
