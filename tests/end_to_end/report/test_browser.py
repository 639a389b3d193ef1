"""The smoke report, as a reader meets it in Chromium."""

import pytest

from helpers import values

KEY = "topics.strong.test.accuracy"
QUOTED = f'.abstract a[href$="#value-{KEY}"]'


@pytest.fixture
def page(browser, smoke_report):
    address = (smoke_report[0] / "report/_output/smoke/report.html").as_uri()
    page = browser.new_context(offline=True, viewport={"width": 1366, "height": 768}).new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.goto(address, wait_until="networkidle")
    yield page
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [address]
    assert errors == []


def test_a_number_leads_to_its_meaning_its_row_and_its_section(page, smoke_report):
    entry = values(smoke_report[0], KEY, "--run", "smoke")[KEY]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    badges = page.locator(".abstract .status").all()
    assert [badge.bounding_box()["y"] < 700 for badge in badges] == [True] * 3
    for reach in (page.hover, page.focus):
        reach(QUOTED)
        card = page.inner_text("#value-card")
        told = entry["description"], entry["interval"]["text"], "n = 120", "generated, reduced"
        assert all(text in card for text in told)
        page.keyboard.press("Escape")
        assert page.is_hidden("#value-card")

    page.fill("#ledger-filter", "Intents  latency.p50")
    keys = page.locator(".ledger tbody tr:visible .ledger-key").all_inner_texts()
    assert len(keys) == 6
    assert all(key.endswith("latency.p50") for key in keys)

    page.click(QUOTED)
    assert page.inner_text(":target") == KEY
    assert page.is_visible(":target")
    page.click(":target a")
    assert page.get_attribute(":target", "id") == "sec-topics-strong"


def test_nothing_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.focus(QUOTED)
    card = page.locator("#value-card").bounding_box()
    assert 0 <= card["x"] < card["x"] + card["width"] <= 390
    page.evaluate("document.querySelectorAll('details').forEach(code => code.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
