"""Reads a rendered file back and compares it with the ledger."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from ledgerbook.project.ledger import Entry
from ledgerbook.report.appendices import anchor
from ledgerbook.report.manuscript.reading import read_latex, read_word
from ledgerbook.report.rendered import render_command
from ledgerbook.report.stitch import Stitched

# These hold no value and no reference. What a cell displayed as HTML is its own affair.
_NOT_PROSE = re.compile(
    r"(?s)(<script\b[^>]*>).*?</script>|<style\b.*?</style>|<pre\b.*?</pre>|(?<=\"data:)[^\"]*"
    r"|<!-- output -->.*?<!-- end of output -->"
)
_ELEMENT = re.compile(r"""<([a-z]\w*)((?:\s+[\w:-]+(?:="[^"]*"|='[^']*'|=[^\s>]+)?)*)\s*/?>""")
_ATTRIBUTE = re.compile(r'([\w:-]+)="([^"]*)"')
# A PDF gives back Latin, Greek, Cyrillic and signs as they were written. Other scripts come back
# in the order and the shapes in which they were drawn, or as boxes where there is no font.
_UNREADABLE = re.compile("[^\x00-\u02ff\u0370-\u052f\u1e00-\u22ff]")


def _text_until(end: str, page: str, start: int) -> str:
    inner = re.sub(r"<[^>]*>", "", page[start : page.find(end, start)])
    return " ".join(html.unescape(inner).split())


def _misquoted(key: str, text: str, stitched: Stitched) -> str:
    places = dict.fromkeys(x.where for x in stitched.document.sentences if key in x.keys)
    return f"a quotation of {key} does not read '{text}' (it is quoted in {' and '.join(places)})"


def _misquotations(shown: Counter[tuple[str, str]], stitched: Stitched) -> Iterator[str]:
    for key, text in Counter(stitched.quotes) - shown:
        yield _misquoted(key, text, stitched)
    for key, text in sorted(shown.keys() - set(stitched.quotes)):
        yield f"{key} is shown as '{text}', which is not what the ledger has"


def _listed(stitched: Stitched, is_whole: bool = True) -> dict[str, Entry]:
    ledger = stitched.results.ledger if stitched.document.has_ledger else {}
    quoted = dict(stitched.quotes)
    return {key: entry for key, entry in ledger.items() if is_whole or key in quoted}


def _audit_html(path: Path, stitched: Stitched) -> Iterator[str]:
    page = path.read_text(encoding="utf-8", errors="replace")
    if re.search(r"stitched_code_\w{40}", page):
        yield "a cell's code is missing, as a filter or a setting has changed its block"
    page = _NOT_PROSE.sub(r"\1", page)
    ids: dict[str, int] = {}
    targets = []
    shown: Counter[tuple[str, str]] = Counter()
    for element in _ELEMENT.finditer(page):
        given = {name: html.unescape(value) for name, value in _ATTRIBUTE.findall(element[2])}
        classes = given.get("class", "").split()
        ids[given.get("id", "")] = element.end()
        if element[1] == "a" and (target := unquote(given.get("href", ""))).startswith("#"):
            targets.append((target[1:], f"the link to {target} leads nowhere"))
            if "ledger-value" in classes:
                key = target.removeprefix(f"#{anchor('')}")
                shown[key, _text_until("</a>", page, element.end())] += 1
        if "ledger-value" in classes and (place := given.get("data-unlisted")):
            shown[place.removeprefix(anchor("")), _text_until("</span>", page, element.end())] += 1
        for name in given.get("data-cites", "").split():
            targets.append(
                (f"ref-{name}", f"the citation of {name} has no entry in the references")
            )
        if "quarto-unresolved-ref" in classes:
            yield f"{_text_until('</', page, element.end())} is not resolved"
        address = given.get("href" if given.get("rel") == "stylesheet" else "src")
        if address and not address.startswith("data:"):
            yield f"it loads {address}, so it is not self-contained"

    yield from _misquotations(shown, stitched)
    for key, entry in _listed(stitched).items():
        next_cell = page.find("<td", ids.get(anchor(key), len(page)))
        if next_cell < 0 or _text_until("</td>", page, next_cell) != entry.text:
            yield f"the ledger row of {key} is missing or does not read '{entry.text}'"
    yield from (problem for target, problem in targets if target not in ids)


def _tokens(text: str) -> list[str]:
    """Return the numbers, words and signs, however the lines broke."""
    text = re.sub("[\u200b-\u200f\u2060\xad]", "", unicodedata.normalize("NFKC", text))
    return re.findall(r"\w+(?:[.,]\d+)*|\S", text)


def _audit_pdf(path: Path, stitched: Stitched) -> Iterator[str]:
    from ledgerbook.report.pdf_text import read_pdf

    try:
        pdf = read_pdf(path)
    except ValueError as error:
        yield str(error)
        return
    readable = [(key, text) for key, text in stitched.quotes if not _UNREADABLE.search(text)]
    unreadable = "".join(text for _, text in set(stitched.quotes) - set(readable))
    excused = set(unicodedata.normalize("NFKC", unreadable))
    shown = Counter(_tokens(pdf.values))
    wanted = Counter(token for _, text in readable for token in _tokens(text))
    lacking = wanted - shown
    for key, text in readable:
        if lacking.keys() & set(_tokens(text)):
            yield _misquoted(key, text, stitched)
    for token in sorted(shown.keys() - wanted.keys()):
        if not (excused and set(re.findall(r"[a-zA-Z0-9]", token)) <= excused):
            yield f"it shows '{token}' as a value, which is not what the ledger has"
    flat = "".join(_tokens(pdf.text))
    for key, entry in _listed(stitched, stitched.document.prints_whole_ledger).items():
        row = key + entry.text + entry.description[:1]
        if _UNREADABLE.search(entry.text + entry.description):
            row = key + entry.text * (not _UNREADABLE.search(entry.text))
        if "".join(_tokens(row)) not in flat:
            yield f"the ledger row of {key} is missing or does not read '{entry.text}'"
    yield from (f"a link on page {number} leads nowhere" for number in pdf.dead_links)


def _audit_manuscript(path: Path, stitched: Stitched) -> Iterator[str]:
    try:
        is_word = path.suffix == ".docx"
        found = read_word(path, stitched.results.ledger) if is_word else read_latex(path)
    except ValueError as error:
        yield str(error)
        return
    yield from _misquotations(Counter(found.quoted), stitched)
    rows = dict(found.rows)
    for key, entry in _listed(stitched, stitched.document.prints_whole_ledger).items():
        if rows.get(key) != entry.text:
            yield f"the ledger row of {key} is missing or does not read '{entry.text}'"
    yield from (f"the link to {x} leads nowhere" for x in found.links if x not in found.anchors)
    drawn = {f"figures/{name}.pdf" for name in stitched.figures.named}
    yield from (f"it shows {x}, which is no figure of it" for x in found.pictures if x not in drawn)


def audit(path: Path, stitched: Stitched) -> list[str]:
    """Return every way in which the file disagrees with what was stitched."""
    read_back = {".html": _audit_html, ".pdf": _audit_pdf}.get(path.suffix, _audit_manuscript)
    problems = read_back(path, stitched)
    command = render_command(stitched.results.run, path.suffix[1:])
    fix = f"Use {command}, and mend the prose if that fails."
    return [f"{path.name}: {problem}. {fix}" for problem in dict.fromkeys(problems)]
