"""What a reader sees of a report, in a browser and in a terminal."""

import io
from html.parser import HTMLParser

from rich.console import Console

from woe_spark.report.console import as_terminal
from woe_spark.report.page import as_page


class Page(HTMLParser):
    """All the text of a page, the rows of its tables, and the texts of each chart by its title."""

    def __init__(self, source):
        super().__init__()
        self.source = source
        self.rows = []
        self.charts = {}
        self.tags = set()
        self._pieces = []
        self._chart = None
        self._in_cell = False
        self.feed(source)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "figure":
            self._chart = self.charts[dict(attributes)["aria-label"]] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        if tag == "figure":
            self._chart = None
        elif tag in ("td", "th"):
            self._in_cell = False

    def handle_data(self, data):
        self._pieces.append(data)
        if self._in_cell:
            self.rows[-1][-1] += data
        if self._chart is not None and data.strip():
            self._chart.append(data)

    def row(self, first):
        """The other cells of the first row that starts with this one."""
        return next(row[1:] for row in self.rows if row[0] == first)


def page_of(result):
    """The report.html of a result."""
    return Page(as_page(result.document()))


def printed(report, width=80):
    """The summary that a command prints."""
    text = io.StringIO()
    Console(file=text, width=width).print(as_terminal(report), crop=False)
    return text.getvalue()
