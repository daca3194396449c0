"""Small tables as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

# An apostrophe is escaped too, so that removing one from the front always gives the text back.
_NEEDS_APOSTROPHE = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@]|['\t\r])")


def as_csv(records: Iterable[Mapping[str, Any]]) -> str:
    """Numbers at full precision, undefined figures as empty fields, and formulas defused."""
    rows = list(records)
    names = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_field, names))
    writer.writerows([_field(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _field(value: Any) -> Any:
    if isinstance(value, str) and _NEEDS_APOSTROPHE.match(value):
        return f"'{value}"
    return None if value != value else value
