"""The rows around a table's data: finds its header, notices a misplaced one, and tells a row of totals."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING

from woe_spark.errors import DataError, listing
from woe_spark.values.reading import NULL_WORDS
from woe_spark.values.spellings import CURRENCIES, DATES, MISSING, NUMBERS, SPACES, kinds_of

if TYPE_CHECKING:
    from woe_spark.settings import InputSettings

Row = Sequence[str]

_log = logging.getLogger(__name__)

# How far down a misplaced header is looked for, and how many rows show what a column holds.
_SEARCHED_ROWS = 30
_TELLING_ROWS = 10
_VALUES = NUMBERS | DATES

_LABEL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|insgesamt|average|mean"
    r"|合計|総計|合计|总计)( \(.*\)| general| général|summe|ergebnis)?:?",
    re.IGNORECASE,
)
_DECORATION = re.compile(f"[{CURRENCIES}{SPACES}'%]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)
# How many rows show what the data looks like.
_TYPICAL_ROWS = 1_000
# A few small numbers may add up to another by chance. This many hardly do.
_FEW_TERMS = 3
_MANY_TERMS = 10


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    unnamed: frozenset[str]
    # The number of rows above the data, counting empty ones.
    height: int


def is_blank(row: Row) -> bool:
    return not "".join(row).strip(" \t")


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields. A tie goes to the width that comes first."""
    return Counter(len(row) for row in rows).most_common(1)[0][0]


def find_header(rows: Sequence[Row], settings: "InputSettings", source: str) -> Header | None:
    """The header of a table that starts with `rows`, or None when it has no row at all."""
    filled = {at: row for at, row in enumerate(rows) if at >= settings.skip_rows and not is_blank(row)}
    if not filled:
        return None
    if settings.columns:
        return _named(settings.columns, settings.skip_rows, "input.columns")
    top = next(iter(filled))
    # Setting skip_rows, even to 0, is the user's word for where the header is.
    if "skip_rows" not in settings.model_fields_set:
        _refuse_misplaced(filled, {*NULL_WORDS, *settings.null_values}, source)
    return _named(filled[top], top + 1, f"The header of {source}")


def _named(cells: Row, height: int, where: str) -> Header:
    names = tuple(cell.strip() or f"column_{number}" for number, cell in enumerate(cells, 1))
    # Spark does not tell names apart by their case.
    uses = Counter(name.lower() for name in names)
    if twice := dict.fromkeys(name for name in names if uses[name.lower()] > 1):
        raise DataError(
            f"{where} repeats {listing(twice)}. Rename them, or skip the header with input.skip_rows "
            "and give the names in input.columns."
        )
    unnamed = frozenset(name for name, cell in zip(names, cells, strict=True) if not cell.strip())
    return Header(names, unnamed, height)


def _refuse_misplaced(filled: dict[int, Row], null_words: set[str], source: str) -> None:
    places = list(filled)
    rows = list(filled.values())
    width = usual_width(rows)
    seen = rows[: _SEARCHED_ROWS + _TELLING_ROWS]
    found = iter(kinds_of([cell.strip() for row in seen for cell in row], null_words))
    kinds = [[next(found) for _ in row] for row in seen]
    for index in range(min(len(rows), _SEARCHED_ROWS)):
        if len(rows[index]) != width:
            continue
        below = [row for row in kinds[index + 1 : index + 1 + _TELLING_ROWS] if len(row) == width]
        valued = _columns_of_values(below)
        if index == 0 and _is_data(rows[0], kinds[0], valued):
            raise DataError(
                f"{source} seems to have no header: it starts with {listing(rows[0], 5)}. Give the names in "
                "input.columns or, if these are the names, set input.skip_rows = 0."
            )
        if index > 0 and _is_better_header(rows[index], kinds[index], rows[0], valued):
            raise DataError(
                f"{source} starts with {listing(rows[0], 5)}, but row {places[index] + 1} looks like its "
                f"header: {listing(rows[index], 5)}. Set input.skip_rows = {places[index]}. (If that row is "
                f"units, set it to {places[index] + 1} and give the names in input.columns; if data, to 0.)"
            )
        # The data has begun, unless this is a line like "Exported,2024-01-31,,".
        if index > 0 and _filled(rows[index]) > 2 and any(kinds[index][at] in _VALUES for at in valued):
            return


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _columns_of_values(kinds: Sequence[Sequence[str]]) -> list[int]:
    """The positions of the columns that hold only numbers or dates."""
    found = [set(column) - MISSING for column in zip(*kinds, strict=True)]
    return [position for position, column in enumerate(found) if column and column <= _VALUES]


def _is_data(row: Row, kinds: Sequence[str], valued: Sequence[int]) -> bool:
    if len(valued) < 2 or any(kinds[at] not in _VALUES | MISSING for at in valued):
        return False
    cells = [row[at].strip() for at in valued if kinds[at] in _VALUES]
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    # Names like 0, 1, 2 or 2022, 2023, 2024 are common.
    counts_up = len(numbers) > 2 and numbers == list(range(numbers[0], numbers[0] + len(cells)))
    return len(cells) > 1 and not counts_up


def _is_better_header(row: Row, kinds: Sequence[str], top: Row, valued: Sequence[int]) -> bool:
    if row == top or any(kind in _VALUES for kind in kinds):
        return False
    # Stray words in a row of data repeat, like "?" or "unknown". Names differ.
    words = [row[at].strip() for at in valued if kinds[at] not in MISSING]
    names_the_values = len(set(words)) > 1 and 2 * len(words) >= len(valued)
    is_full = len({cell.strip() for cell in row} - {""}) == len(row)
    under_title = len(top) < len(row) or 2 * _filled(top) < len(row)
    return names_the_values or (is_full and under_title)


def is_totals(last: Row, rows: Iterable[Row], source: str) -> bool:
    """Whether `last`, with which the data `rows` end, sums the others. Few are read unless it does.

    No one sign is enough: a customer may be called Total, a case may lack values, and a sum may be chance.
    """
    filled = (row for row in rows if len(row) == len(last) and not is_blank(row))
    above = (row for row, _ in pairwise(filled))
    first = list(islice(above, _TYPICAL_ROWS))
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
            return self.rows > _TYPICAL_ROWS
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
