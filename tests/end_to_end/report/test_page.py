"""A page with awkward content, as a reader prints it, reloads it and filters it in Chromium."""

import io

import pypdfium2
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from helpers import chromium, edit_cell, edit_text, ledgerbook, toy_project
from reading import squeezed

NAMES = [f"AMeasurementWithLongName{letter}" for letter in "ABCDEFG"]
WIDE = f"""#| label: tbl-wide
#| tbl-cap: Many measurements.
import pandas as pd
from ledgerbook.tables import table
first = {{"Model": ["A model whose name goes on for much longer than any phone is wide"] * 2}}
table(pd.DataFrame(first | dict.fromkeys({NAMES}, [1234.5678, 0.25])))"""
CELLS = {
    "md": "## A {#sec-a}\n\n" + "Some words to scroll past.\n\n" * 40,
    "record": 'step.record("toy.macro_f1_gap", -0.25, "Gap (the last one)")\n'
    'step.record("toy.n_rows", 1200, "Rows")\n'
    f"line = '{'word ' * 40}THE_END_OF_THE_LINE'",
    "md-quote": "It has {{< value toy.n_rows >}} rows, as in @tbl-wide.\n\n"
    + "More words.\n\n" * 40,
    "wide": WIDE,
    "unbroken": "#| label: tbl-unbroken\n#| tbl-cap: Long names.\n"
    f"table(pd.DataFrame({{'Model': ['x' * 45], **dict.fromkeys({NAMES[:3]}, [1])}}))",
    "supplement": """#| label: tbl-more
#| supplement: true
#| tbl-cap: 'There are [many]{.when if="toy.n_rows > 9"}[few]{.when if="toy.n_rows < 9"} rows.'
table(pd.DataFrame({"Rows": [3]}))""",
}
QUOTED = "p a.ledger-value"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, CELLS)})
    ledgerbook(root, "run")
    ledgerbook(root, "render", "--to", "html")
    return root


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, root):
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.goto((root / "report/_output/laptop/report.html").as_uri())
    yield page
    page.close()


def printed(page):
    """The text of each page, without what lies beyond the paper's edge."""
    pages = pypdfium2.PdfDocument(page.pdf(format="A4", margin={"left": "1cm", "right": "1cm"}))
    return "\n".join(each.get_textpage().get_text_bounded() for each in pages)


def test_print_has_whole_lines_of_code_whole_words_in_tables_and_no_card(page):
    page.evaluate("document.querySelectorAll('.code-fold').forEach(code => code.open = true)")
    page.focus(QUOTED)
    page.hover("a.quarto-xref")
    expect(page.locator(".tippy-box")).to_be_visible()
    expect(page.locator("#value-card")).to_be_visible()
    text = printed(page)
    assert "THE_END_OF_THE_LINE" in squeezed(text)
    assert squeezed(text).count("Table1:Manymeasurements") == 1
    assert "Its row in the ledger" not in text
    page.reload()
    words = printed(page).split()
    assert set(NAMES) <= set(words)
    assert words.count("1234.568") == len(NAMES)


def test_a_filtered_ledger_is_printed_whole_and_stays_filtered(page):
    page.fill("#ledger-filter", "gap")
    pages = PdfReader(io.BytesIO(page.pdf())).pages
    assert "toy.n_rows" in squeezed("".join(each.extract_text() for each in pages))
    expect(page.locator(".ledger tbody tr:visible")).to_have_count(1)


@pytest.mark.parametrize(
    "words", ["gap,", "(gap)", "“gap”.", "one)", "gap's", "(−0.250),", "`toy.macro_f1_gap`:"]
)
def test_the_filter_passes_over_the_punctuation_beside_a_word(page, words):
    page.fill("#ledger-filter", words)
    expect(page.locator(".ledger .ledger-key:visible")).to_have_text(["toy.macro_f1_gap"])


@pytest.mark.parametrize("by_keyboard", [False, True])
def test_the_place_is_kept_through_a_reload(page, by_keyboard):
    number = page.locator(QUOTED)
    number.evaluate("x => x.scrollIntoView({block: 'center', behavior: 'instant'})")
    before = number.bounding_box()["y"]
    number.press("Enter") if by_keyboard else number.click()
    page.reload()
    expect(page.locator(".go-back")).to_be_visible()
    if by_keyboard:
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
    else:
        page.go_back()
    expect(number).to_be_focused()
    assert number.bounding_box()["y"] == pytest.approx(before, abs=2)


def test_the_button_in_a_references_pop_up_downloads_its_table(page, root):
    page.hover("a.quarto-xref")
    with page.expect_download() as started:
        page.click(".tippy-box .download")
    stored = root / "report/_output/laptop/tables/tbl-wide.csv"
    assert started.value.path().read_text(encoding="utf-8-sig") == stored.read_text()


@pytest.mark.parametrize("label", ["tbl-wide", "tbl-unbroken"])
def test_on_a_phone_a_pinned_column_leaves_most_of_the_width(page, label):
    page.set_viewport_size({"width": 390, "height": 844})
    expect(page.locator(f"#{label} .scroll-hint")).to_be_visible()
    page.eval_on_selector(f"#{label} .table-scroller", "x => x.scrollLeft = 9999")
    first = page.locator(f"#{label} td").first.bounding_box()
    assert first["x"] + first["width"] < 390 / 2


def test_the_first_tab_skips_to_the_text(page):
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to the text")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_be_focused()


def test_a_supplements_caption_has_its_condition_resolved(page):
    expect(page.locator("#tbl-more summary")).to_have_text("Table: There are many rows.")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("supplement", "[many]", "[many] ", "is malformed"),
        ("supplement", "[many]{.when", "[many]{.wehn", "is malformed"),
        ("supplement", "[few]{.when", "[few]{.claim", "the claim “few” is false"),
        ("supplement", "rows.'", "{{< value toy.n_rows }}'", "shortcode is malformed"),
        ("wide", "Many", "It is [0.5] {.literal} in", "is malformed"),
        ("wide", "#| label", "#| code-summary: A {{ parameter k }}\n#| label", "is malformed"),
        ("params/suite.yml", "title: Toy", "title: A {{< value toy.n_rows >}}", "printed as it is"),
        ("params/suite.yml", "title: Toy", "title: A {{< value toy.n_rowz >}}", "printed as it is"),
        ("_quarto.yml", "name: The", 'name: A [b]{.when if="toy.n_rows"}', "printed as it is"),
    ],
)
def test_markup_that_would_be_printed_fails_the_check(root, cli, file, old, new, message):
    path = root / (file if file.endswith(".yml") else "notebooks/a.ipynb")
    before = path.read_text()
    try:
        edit_text(path, old, new) if file.endswith(".yml") else edit_cell(path, file, old, new)
        assert message in cli(root, "check", status=1)
    finally:
        path.write_text(before)
