"""The smoke report, as a reader meets it in Chromium."""

import io

import pandas as pd
import pytest
from pypdf import PdfReader

from helpers import chromium, values
from reading import squeezed

KEY = "topics.strong.test.accuracy"
QUOTED = f'.abstract a[href$="#value-{KEY}"]'
TO_CELL = "#value-card a:has-text('The cell that recorded it')"
OUTPUT = "report/_output/smoke"
WIDE = "#tbl-topics-strong"


@pytest.fixture(scope="module")
def browser():
    """Each test has a context of its own in it."""
    with chromium() as browser:
        yield browser


def opened(browser, root, **options):
    address = (root / OUTPUT / "report.html").as_uri()
    page = browser.new_context(offline=True, **options).new_page()
    page.set_default_timeout(10_000)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.goto(address, wait_until="load", timeout=60_000)
    yield page
    page.context.close()
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [address]
    assert errors == []


@pytest.fixture
def page(browser, smoke_report):
    yield from opened(browser, smoke_report[0], viewport={"width": 1366, "height": 768})


@pytest.fixture
def phone(browser, smoke_report):
    size = {"width": 390, "height": 844}
    yield from opened(browser, smoke_report[0], viewport=size, has_touch=True, is_mobile=True)


def is_on_screen(page, selector):
    box = page.locator(selector).first.bounding_box()
    return bool(box) and -1 <= box["y"] < page.viewport_size["height"]


def assert_at_the_cell(page):
    assert is_on_screen(page, ".recorded-here")
    lines = page.locator(".recorded-here").all_inner_texts()
    assert lines[0].startswith("rows = []")
    assert lines[-1].strip() == "lb.table(pd.DataFrame(rows))"


def assert_back_at_the_number(page):
    page.wait_for_function("x => document.activeElement.matches(x)", arg=QUOTED)
    assert is_on_screen(page, QUOTED)


def test_a_mouse_goes_from_a_number_to_its_cell_and_its_row_and_back(page, smoke_report):
    entry = values(smoke_report[0], KEY, "--run", "smoke")[KEY]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    badges = page.locator(".abstract .status").all()
    assert [badge.bounding_box()["y"] < 700 for badge in badges] == [True] * 3
    page.hover(QUOTED)
    told = entry["description"], entry["interval"]["text"], "n = 120", "generated, reduced"
    assert all(text in page.inner_text("#value-card") for text in told)
    page.click(TO_CELL)
    assert_at_the_cell(page)
    page.click(".go-back")
    assert_back_at_the_number(page)
    assert page.is_hidden(".go-back")

    page.fill("#ledger-filter", "intents")
    page.click(QUOTED)
    assert page.inner_text(":target") == KEY
    assert is_on_screen(page, ":target")
    page.click(":target a")
    assert_at_the_cell(page)
    for _ in range(2):
        page.go_back()
    assert_back_at_the_number(page)


def test_a_keyboard_makes_the_same_trip_and_keeps_its_place(page):
    page.focus(QUOTED)
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert_at_the_cell(page)
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert_back_at_the_number(page)

    page.keyboard.press("Tab")
    following = page.evaluate_handle("document.activeElement")
    assert page.is_visible("#value-card")
    page.focus(QUOTED)
    for _ in range(3):
        page.keyboard.press("Tab")
    assert page.evaluate("x => x === document.activeElement", following)
    page.keyboard.press("Escape")
    assert page.is_hidden("#value-card")


def test_a_tap_opens_the_card_and_goes_nowhere_until_asked(phone):
    phone.tap(QUOTED)
    phone.wait_for_timeout(600)
    card = phone.locator("#value-card").bounding_box()
    assert 0 <= card["x"] < card["x"] + card["width"] <= 390
    assert phone.evaluate("location.hash") == ""
    phone.tap(TO_CELL)
    assert_at_the_cell(phone)
    phone.tap(".go-back")
    assert_back_at_the_number(phone)


def test_a_phone_has_contents_tables_that_scroll_and_figures_that_enlarge(phone):
    phone.tap(".open-contents")
    phone.tap("#contents a[href$='#sec-topics-strong']")
    assert is_on_screen(phone, "#sec-topics-strong h2")
    assert phone.is_hidden("#contents")

    assert phone.is_visible(f"{WIDE} .scroll-hint")
    first, last = (phone.locator(f"{WIDE} th").nth(n) for n in (0, -1))
    before = first.bounding_box()["x"]
    assert last.bounding_box()["x"] > 390
    phone.eval_on_selector(f"{WIDE} .table-scroller", "x => x.scrollLeft = 999")
    assert first.bounding_box()["x"] == pytest.approx(before, abs=1)
    assert last.bounding_box()["x"] + last.bounding_box()["width"] <= 390

    phone.tap("#fig-topics-probe img")
    assert phone.locator("#enlarged img").bounding_box()["width"] >= 900
    phone.tap("#enlarged button")
    phone.evaluate("document.querySelectorAll('details').forEach(code => code.open = true)")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_ledger_and_every_table_download_from_the_page_alone(page, smoke_report):
    def downloaded(selector):
        with page.expect_download() as started:
            page.click(f"{selector} .download")
        return started.value.path().read_text(encoding="utf-8-sig")

    folder = smoke_report[0] / OUTPUT
    assert downloaded(".ledger-filter") == (folder / "ledger.csv").read_text()
    assert downloaded(WIDE) == (folder / "tables/tbl-topics-strong.csv").read_text()
    page.click("#tbl-topics-shares summary")
    assert downloaded("#tbl-topics-shares") == (folder / "tables/tbl-topics-shares.csv").read_text()
    written = pd.read_csv(io.StringIO(downloaded("#tbl-provenance")))
    assert list(written) == ["Method", "Source", "Computed by"]
    assert len(written) == page.locator("#tbl-provenance tbody tr").count()
    n_tables = page.locator("main table:not(.ledger table)").count()
    assert page.locator(".table-tools .download").count() == n_tables


def test_the_filter_finds_what_people_type(page, smoke_report):
    def found(words):
        page.fill("#ledger-filter", words)
        return set(page.locator(".ledger tbody tr:not([hidden]) .ledger-key").all_text_contents())

    ledger = values(smoke_report[0], "--run", "smoke")
    assert len(found("Intents  latency.p50")) == 7
    assert found("complete") == {key for key, x in ledger.items() if not x["status"]} != set()
    assert found("topics.final") >= {k for k, x in ledger.items() if x["step"] == "topics.final"}
    assert "topics.test.macro_f1" in found("macro-f1") == found("Macro_F1")
    negative = next(key for key, x in ledger.items() if x["text"].startswith("\N{MINUS SIGN}"))
    assert negative in found(f"-{ledger[negative]['text'][1:]}")
    assert "topics.final.parameters" in found(str(ledger["topics.final.parameters"]["value"]))
    assert found("no such words") == set()


def test_printing_loses_no_column_and_shows_no_dead_control(page):
    last_headings = "main table:not(.ledger table) thead th:last-child"
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.set_viewport_size({"width": 640, "height": 900})
    page.emulate_media(media="print")
    ends = page.eval_on_selector_all(
        last_headings, "x => x.map(y => y.getBoundingClientRect().right)"
    )
    assert 0 < min(ends) <= max(ends) <= 640
    assert page.locator(".reader-button:visible, .code-fold summary:visible").count() == 0

    pages = PdfReader(io.BytesIO(page.pdf(format="A4", page_ranges="1-6"))).pages
    assert "Questionthatitanswers" in squeezed("".join(x.extract_text() for x in pages))
