"""The docs' links lead somewhere, and the example for developers runs."""

import re

import pyarrow as pa
import pytest

from tests.conftest import ROOT
from woe_spark.engines.local import FrameTable

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_example_of_an_aggregation():
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/development.md").read_text(), re.DOTALL)
    rows = pa.table({"region": ["n", "n", "s"], "income": [None, 1, 2], "age": [3, 4, None]})
    names = {"table": FrameTable(rows), "__name__": "builtins"}
    exec(code, names)
    assert names["by_region"] == {"n": [0.5, 0], "s": [0, 1]}
