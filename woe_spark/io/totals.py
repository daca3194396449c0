"""Tells a row of totals under a table from a last row of data."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise

from woe_spark.errors import DataError, listing
from woe_spark.values.reading import NULL_WORDS
from woe_spark.values.spellings import CURRENCIES, SPACES

from .header import Row, is_blank

_log = logging.getLogger(__name__)

_LABEL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|insgesamt|average|mean"
    r"|合計|総計|合计|总计)( \(.*\)| general| général|summe|ergebnis)?:?",
    re.IGNORECASE,
)
_DECORATION = re.compile(f"[{CURRENCIES}{SPACES}'%]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)
# How many rows show what the data looks like.
_TELLING_ROWS = 1_000
# A few small numbers may add up to another by chance. This many hardly do.
_FEW_TERMS = 3
_MANY_TERMS = 10


def is_totals(last: Row, rows: Iterable[Row], source: str) -> bool:
    """Whether `last`, with which the data `rows` end, sums the others. Few are read unless it does.

    No one sign is enough: a customer may be called Total, a case may lack values, and a sum may be chance.
    """
    filled = (row for row in rows if len(row) == len(last) and not is_blank(row))
    above = (row for row, _ in pairwise(filled))
    first = list(islice(above, _TELLING_ROWS))
    if len(first) < _FEW_TERMS:
        return False
    last = [cell.strip() for cell in last]
    columns = [{cell.strip() for cell in column} for column in zip(*first, strict=True)]
    pairs = list(zip(last, columns, strict=True))
    labels = [cell for cell, column in pairs if _LABEL.fullmatch(cell) and cell not in column]
    gaps = sum(not cell and "" not in column for cell, column in pairs)
    has_words = any(cell and cell not in labels and not _values(cell) for cell in last)
    is_bare = gaps > 0 and not has_words

    most = sum(any(_values(cell).values()) for cell in last) // 2 + 1
    terms = _terms_of_sums(last, chain(first, above), 1 if labels or is_bare else max(most, 2))
    sure = sum(count >= _MANY_TERMS for count in terms)
    if labels and is_bare:
        found = bool(terms)
    elif labels or is_bare:
        found = sure > 0 or len(terms) >= most
    else:
        found = sure >= max(most, 2)
    shown = listing(filter(None, last), 5)
    if found:
        _log.warning("The last row of %s holds the totals of the others, and is left out: %s.", source, shown)
    elif labels and is_bare and gaps > 1:
        raise DataError(
            f"{source} ends with what looks like a row of totals: {shown}. Delete it or, if it is a case, "
            "move it up."
        )
    return found


def _values(cell: str) -> dict[str, float]:
    """The number that a cell spells, by each decimal mark with which it spells one."""
    text = _DECORATION.sub("", cell.strip())
    by_mark = {".": text.replace(",", ""), ",": text.replace(".", "").replace(",", ".")}
    return {mark: float(one) for mark, one in by_mark.items() if _NUMBER.fullmatch(one)}


@dataclass
class _Sum:
    """One column's running sum, to compare with the last row's value."""

    position: int
    mark: str
    total: float
    found: float = 0
    rows: int = 0
    terms: int = 0
    has_negatives: bool = False
    has_fractions: bool = False

    def add(self, cell: str) -> None:
        value = 0.0 if cell in NULL_WORDS else _values(cell).get(self.mark, 0.0)
        self.rows += 1
        self.found += value
        self.terms += value != 0
        self.has_negatives |= value < 0
        self.has_fractions |= not value.is_integer()

    @property
    def is_reached(self) -> bool:
        """The cells may have been rounded after they were added."""
        of_total = 0.5 if self.total.is_integer() else 0
        rounding = of_total + 0.01 * self.terms**0.5 if self.has_fractions else 0
        tolerance = min(rounding + 1e-5 * abs(self.total), 1e-3 * abs(self.total))
        return self.terms >= _FEW_TERMS and abs(self.found - self.total) <= tolerance

    @property
    def is_hopeless(self) -> bool:
        """A sum that can fall, or hardly grows, is not followed through a large file."""
        if self.has_negatives or self.terms < _FEW_TERMS:
            return self.rows > _TELLING_ROWS
        return self.found > 1.01 * self.total


def _terms_of_sums(last: Sequence[str], above: Iterable[Row], fewest: int) -> list[int]:
    """For each column that `last` sums, how many numbers besides 0 it adds. It gives up below `fewest`."""
    spelled = ((at, mark, value) for at, cell in enumerate(last) for mark, value in _values(cell).items())
    sums = [_Sum(at, mark, value) for at, mark, value in spelled if value]
    for row in above:
        for one in sums:
            one.add(row[one.position])
        sums = [one for one in sums if not one.is_hopeless]
        if len({one.position for one in sums}) < fewest:
            return []
    return list({one.position: one.terms for one in sums if one.is_reached}.values())
