"""Reads a rendered file back and compares it with the ledger."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from bs4 import BeautifulSoup, Tag
from pypdf import PdfReader
from pypdf.errors import PyPdfError

from ledgerbook.report.appendices import anchor
from ledgerbook.report.stitch import Stitched

# report/filter.lua keeps this colour for quoted values, which is how they are found in the PDF.
_VALUE_COLOUR = "#0b5394"
_UNRESOLVED = re.compile(r"\?@(?:sec|fig|tbl|eq|lst)-[\w-]+")
_LOADED = "script[src], img[src], iframe[src], video[src], link[rel=stylesheet][href]"


def _text(element: Tag | None) -> str:
    return " ".join(element.get_text().split()) if element else ""


def _misquoted(key: str, text: str, stitched: Stitched) -> str:
    places = dict.fromkeys(x.where for x in stitched.document.sentences if key in x.keys)
    return f"a quotation of {key} does not read '{text}' (it is quoted in {' and '.join(places)})"


def _unresolved(text: str, stitched: Stitched) -> Iterator[str]:
    """Quarto prints a reference that it cannot resolve as ?@name, and a citation as (name?)."""
    yield from (f"{reference[1:]} is not resolved" for reference in _UNRESOLVED.findall(text))
    cited = {name for name, _ in stitched.document.references}
    for name in sorted(cited.intersection(re.findall(r"[(;] ?([\w:.-]+)\?(?=[);,])", text))):
        yield f"the citation of {name} is not resolved"


def _audit_html(path: Path, stitched: Stitched) -> Iterator[str]:
    # Highlighted code is half of the page's elements, and holds no value or reference.
    prose = re.sub(rb'(?s)<pre class="sourceCode.*?</pre>', b"", path.read_bytes())
    page = BeautifulSoup(prose, "html.parser")
    by_id = {str(element["id"]): element for element in page.find_all(id=True)}
    shown = Counter(
        (unquote(str(link["href"])).removeprefix(f"#{anchor('')}"), _text(link))
        for link in page.select("a.ledger-value")
    )
    for key, text in Counter(stitched.quotes) - shown:
        yield _misquoted(key, text, stitched)
    for key, text in sorted(shown.keys() - set(stitched.quotes)):
        yield f"{key} is shown as '{text}', which is not what the ledger has"
    for key, entry in stitched.results.ledger.items():
        cell = by_id[anchor(key)].find_parent("td") if anchor(key) in by_id else None
        if not cell or _text(cell.find_next_sibling("td")) != entry.text:
            yield f"the ledger row of {key} is missing or does not read '{entry.text}'"
    for link in page.select('a[href^="#"]'):
        if (target := unquote(str(link["href"]))[1:]) and target not in by_id:
            yield f"the link to #{target} leads nowhere"
    yield from _unresolved(page.get_text(), stitched)
    for citation in page.select("span.citation[data-cites]"):
        for name in str(citation["data-cites"]).split():
            if f"ref-{name}" not in by_id:
                yield f"the citation of {name} has no entry in the references"
    for element in page.select(_LOADED):
        if not (address := str(element.get("src") or element["href"])).startswith("data:"):
            yield f"it loads {address}, so it is not self-contained"


def _tokens(text: str) -> list[str]:
    """Numbers, words and signs, however the lines broke."""
    text = unicodedata.normalize("NFKC", text).replace("\u200b", "")
    return re.findall(r"\w+(?:[.,]\d+)*|\S", text)


def _read_pdf(path: Path) -> tuple[str, list[str]]:
    """All the text, and the pieces of it that are in the colour of values."""
    coloured: list[str] = []
    fill = [""]

    def on_operator(operator: bytes, operands: list[Any], *_: Any) -> None:
        if operator in (b"scn", b"rg", b"g"):
            numbers = [x for x in operands if isinstance(x, int | float)]
            fill[-1] = "#" + "".join(f"{round(255 * x):02x}" for x in numbers)
        elif operator == b"q":
            fill.append(fill[-1])
        elif operator == b"Q":
            fill.pop()

    def on_text(text: str, *_: Any) -> None:
        if fill[-1] == _VALUE_COLOUR:
            coloured.append(text)

    pages = [
        page.extract_text(visitor_operand_before=on_operator, visitor_text=on_text)
        for page in PdfReader(path).pages
    ]
    return "\n".join(pages), coloured


def _dead_links(path: Path) -> Iterator[str]:
    reader = PdfReader(path)
    names = reader.named_destinations
    pages = [page.indirect_reference for page in reader.pages]
    for number, page in enumerate(reader.pages, start=1):
        for link in (each.get_object() for each in page.annotations or ()):
            if (target := link.get("/Dest", link.get("/A", {}).get("/D"))) is not None:
                target = target.get_object()
                if not (target[0] in pages if isinstance(target, list) else target in names):
                    yield f"a link on page {number} leads nowhere"


def _audit_pdf(path: Path, stitched: Stitched) -> Iterator[str]:
    try:
        text, coloured = _read_pdf(path)
    except PyPdfError as error:
        yield f"it is not a readable PDF ({error})"
        return
    shown = Counter(token for piece in coloured for token in _tokens(piece))
    wanted = Counter(token for _, quoted in stitched.quotes for token in _tokens(quoted))
    lacking = wanted - shown
    for key, quoted in stitched.quotes:
        if lacking.keys() & set(_tokens(quoted)):
            yield _misquoted(key, quoted, stitched)
    for token in sorted(shown.keys() - wanted.keys()):
        yield f"it shows '{token}' as a value, which is not what the ledger has"
    flat = "".join(_tokens(text))
    for key, entry in stitched.results.ledger.items():
        if "".join(_tokens(key + entry.text + entry.description[:1])) not in flat:
            yield f"the ledger row of {key} is missing or does not read '{entry.text}'"
    yield from _unresolved(text, stitched)
    yield from _dead_links(path)


def audit(path: Path, stitched: Stitched) -> list[str]:
    """Every way in which the file disagrees with what was stitched."""
    problems = (_audit_pdf if path.suffix == ".pdf" else _audit_html)(path, stitched)
    fix = f"Use {stitched.results.run.command('render')}, and mend the prose if that fails."
    return [f"{path.name}: {problem}. {fix}" for problem in dict.fromkeys(problems)]
