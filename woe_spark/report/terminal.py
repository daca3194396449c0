# TEMPORARY: delete this file.
"""What the terminal summaries share. Every cell is a Text, so that users' names are never read as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from .formats import UNDEFINED, show

MAX_ROWS = 30


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]], words: Sequence[int] = (0,)) -> Table:
    """Numbers go to the right, and the columns at the positions `words` to the left."""
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        drawn.add_column(Text(header), justify="left" if position in words else "right", overflow="fold")
    listed = list(rows)
    for row in listed[:MAX_ROWS]:
        drawn.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    if len(listed) > MAX_ROWS:
        drawn.add_row(f"and {len(listed) - MAX_ROWS:,} more", style="dim")
    return drawn


def figure(value: float | None, spec: str = "count") -> str:
    """As a report shows it, but in ASCII for logs and `grep`."""
    return show(value, spec).replace("−", "-").replace(UNDEFINED, "-")


def lines(texts: Sequence[str], rest: str, style: str = "") -> list[Text]:
    """One block of lines, if there are any. `rest` says where those beyond MAX_ROWS are."""
    more = [f"... and {len(texts) - MAX_ROWS:,} more in {rest}."] if len(texts) > MAX_ROWS else []
    return [Text("\n".join([*texts[:MAX_ROWS], *more]), style)] if texts else []


def spaced(blocks: Iterable[RenderableType]) -> Group:
    return Group(*(part for block in blocks for part in (Text(), block)))
