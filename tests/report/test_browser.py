"""The reports as headless Chromium shows them."""

import pytest

from tests.api.test_card_decisions import COMPARING, DECIDING, book, run

# The width of A4 within the margins, in CSS pixels.
PAPER = {"width": 688, "height": 1_000}

CHARTS = """charts => charts.map(chart => {
    const frame = chart.getBoundingClientRect();
    const texts = [...chart.querySelectorAll("text")];
    const outside = text => {
        const box = text.getBoundingClientRect();
        return box.left < frame.left - 2 || box.right > frame.right + 2
            || box.top < frame.top - 2 || box.bottom > frame.bottom + 2;
    };
    return {
        area: frame.width * frame.height,
        shapes: [...chart.querySelectorAll("path[clip-path]")].filter(path => path.getTotalLength()).length,
        texts: texts.length,
        clipped: texts.filter(outside).map(text => text.textContent),
    };
})"""


@pytest.mark.parametrize("kind", ["fit", "run", "evaluate", "monitor"])
def test_a_report_opens_offline_with_its_charts_and_links(browser, pages, kind, tmp_path):
    file = tmp_path / "report.html"
    file.write_text(pages[kind].source, encoding="utf-8")
    tab, requests, complaints = browser.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        tab.on(event, lambda complaint: complaints.append(str(complaint)))
    tab.goto(file.as_uri())

    charts = tab.eval_on_selector_all("svg", CHARTS)
    assert len(charts) == len(pages[kind].charts) >= 5
    for chart in charts:
        assert chart["area"] > 40_000 and chart["shapes"] and chart["texts"] and not chart["clipped"], chart

    ids = tab.eval_on_selector_all("[id]", "all => all.map(one => one.id)")
    assert len(ids) == len(set(ids))
    links = tab.eval_on_selector_all("a", "all => all.map(one => [one.hash, one.textContent])")
    assert {target for target, _ in links} <= {f"#{name}" for name in ids}
    for target, text in dict(links).items():
        tab.locator(f'a[href="{target}"]').first.dispatch_event("click")
        assert tab.evaluate("document.querySelector(':target').id") == target[1:]
        if target.startswith("#feature-") and text != "(score)":
            assert tab.text_content(":target h3").startswith(text)

    tab.emulate_media(media="print")
    tab.set_viewport_size(PAPER)
    assert tab.evaluate("document.documentElement.scrollWidth") <= PAPER["width"]
    assert requests == [file.as_uri()] and complaints == []


def test_three_samples_with_every_decision_fit_the_paper(browser, tmp_path):
    split = {"keys": "id", "date": "on", "holdout_from": "2024-04-01"}
    result = run(book(), split=split, evaluate=COMPARING, **DECIDING)
    result.save_report(file := tmp_path / "report.html")
    tab = browser.new_page(viewport=PAPER)
    tab.emulate_media(media="print")
    tab.goto(file.as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") <= PAPER["width"]
