"""What `verify` found, for the terminal."""

from rich.console import RenderableType
from rich.text import Text

from woe_spark.deploy.mismatches import Mismatches

from .terminal import figure, lines, spaced, table


def verify_summary(found: Mismatches) -> RenderableType:
    verdict = found.differences() or f"All {found.rows:,} rows agree."
    counts = table(
        ("Column", "Rows that differ"), [(name, figure(n, ",")) for name, n in found.columns.items()]
    )
    notes = [f"Suspect: {suspect}" for suspect in found.suspects]
    if found.not_compared:
        notes.append(f"Not compared, as the table lacks them: {', '.join(found.not_compared)}.")
    return spaced([Text(verdict), counts, *lines(notes, "verify.json", "yellow")])
