"""The reports as headless Chromium shows them."""

import pytest

from tests.api.test_card_decisions import COMPARING, DECIDING, book, run

# The width of A4 within the margins, in CSS pixels.
PAPER = {"width": 688, "height": 1_000}
PHONE = {"width": 390, "height": 800}

CHARTS = """charts => charts.map(chart => {
    const frame = chart.getBoundingClientRect();
    const texts = [...chart.querySelectorAll("text")].filter(text => text.getClientRects().length);
    const outside = text => {
        const box = text.getBoundingClientRect();
        return box.left < frame.left - 2 || box.right > frame.right + 2
            || box.top < frame.top - 2 || box.bottom > frame.bottom + 2;
    };
    return {
        title: chart.ariaLabel,
        shapes: [...chart.querySelectorAll("path")].filter(path => path.getTotalLength()).length,
        smallest: Math.min(...texts.map(text => text.getBoundingClientRect().height)),
        texts: texts.length,
        clipped: texts.filter(outside).map(text => text.textContent),
    };
})"""


def require_legible_charts(tab):
    charts = tab.eval_on_selector_all("figure:has(svg)", CHARTS)
    assert len(charts) >= 3
    for chart in charts:
        assert chart["shapes"] and chart["texts"] and chart["smallest"] >= 11 and not chart["clipped"], chart


@pytest.mark.parametrize("kind", ["fit", "run", "evaluate", "monitor"])
def test_a_report_opens_offline_with_its_charts_and_links(browser, pages, kind, tmp_path):
    file = tmp_path / "report.html"
    file.write_text(pages[kind].source, encoding="utf-8")
    tab, requests, complaints = browser.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        tab.on(event, lambda complaint: complaints.append(str(complaint)))
    tab.goto(file.as_uri())

    require_legible_charts(tab)

    ids = tab.eval_on_selector_all("[id]", "all => all.map(one => one.id)")
    assert len(ids) == len(set(ids))
    links = tab.eval_on_selector_all("a", "all => all.map(one => [one.hash, one.textContent])")
    assert {target for target, _ in links} <= {f"#{name}" for name in ids}
    for target, text in dict(links).items():
        tab.locator(f'a[href="{target}"]').first.dispatch_event("click")
        assert tab.evaluate("document.querySelector(':target').id") == target[1:]
        if target.startswith("#feature-") and text != "(score)":
            assert tab.text_content(":target h3").startswith(text)

    tab.set_viewport_size(PHONE)
    require_legible_charts(tab)
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    points = tab.eval_on_selector_all(
        "#card td.strong", "all => all.map(one => one.getBoundingClientRect().right)"
    )
    assert bool(points) == (kind == "run") and all(right <= PHONE["width"] for right in points)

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
