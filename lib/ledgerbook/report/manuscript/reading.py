"""Reads the values, the links and the references back from a manuscript."""

import hashlib
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from ledgerbook.files import read_text

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# As manuscript.lua names the bookmark around a quoted value, or around that of a ledger row.
_BOOKMARK = re.compile(r"(value|row)_([0-9a-f]{16})_\d+")
_GROUP = r"\{((?:[^{}\\]|\\.|\{[^{}]*\})*)\}"
_NAMED_SIGNS = {
    "backslash": "\\",
    "asciitilde": "~",
    "asciicircum": "^",
    "less": "<",
    "greater": ">",
    "bar": "|",
    "quotesingle": "'",
    "quotedbl": '"',
    "asciigrave": "`",
}


@dataclass
class Manuscript:
    """`quoted` and `rows` are pairs of key and text. Each of the `links` should be an anchor."""

    quoted: list[tuple[str, str]] = field(default_factory=list)
    rows: list[tuple[str, str]] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    anchors: set[str] = field(default_factory=set)
    pictures: list[str] = field(default_factory=list)


def _read_word_part(root: ElementTree.Element, keys: dict[str, str], found: Manuscript) -> None:
    # By a bookmark's id, its name and its text so far.
    opened: dict[str | None, tuple[re.Match[str], list[str]]] = {}
    for element in root.iter():
        name = element.get(f"{_WORD}name", "")
        match element.tag.removeprefix(_WORD):
            case "bookmarkStart":
                found.anchors.add(name)
                if ours := _BOOKMARK.fullmatch(name):
                    opened[element.get(f"{_WORD}id")] = ours, []
            case "t":
                for _, pieces in opened.values():
                    pieces.append(element.text or "")
            case "bookmarkEnd" if element.get(f"{_WORD}id") in opened:
                mark, pieces = opened.pop(element.get(f"{_WORD}id"))
                pairs = found.quoted if mark[1] == "value" else found.rows
                pairs.append((keys.get(mark[2], "an unknown key"), "".join(pieces)))
            case "hyperlink" if anchor := element.get(f"{_WORD}anchor"):
                found.links.append(anchor)


def read_word(path: Path, keys: Iterable[str]) -> Manuscript:
    """Read a Word file.

    A bookmark's name is too short for a key, so it has the digest of one of the `keys`.
    """
    by_digest = {hashlib.sha1(key.encode()).hexdigest()[:16]: key for key in keys}
    found = Manuscript()
    try:
        with zipfile.ZipFile(path) as file:
            for name in {"word/document.xml", "word/footnotes.xml"}.intersection(file.namelist()):
                _read_word_part(ElementTree.fromstring(file.read(name)), by_digest, found)
    except (zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ValueError(f"it cannot be read as a Word file ({error})") from None
    return found


def _plain(latex: str) -> str:
    return re.sub(
        r"\\text(\w+)\{\}|\\(\W|_)|[{}]",
        lambda x: _NAMED_SIGNS.get(x[1], x[1] or x[2] or ""),
        latex,
    )


def read_latex(path: Path) -> Manuscript:
    body = read_text(path).partition("\\begin{document}")[2]
    body = re.sub(r"(?s)\\begin\{(verbatim|Highlighting)\}.*?\\end\{\1\}", "", body)
    body = re.sub(r"(\\.)|%.*", lambda found: found[1] or "", body)

    def pairs(command: str) -> list[tuple[str, str]]:
        return [(key, _plain(x)) for key, x in re.findall(rf"\\{command}{_GROUP}{_GROUP}", body)]

    links = re.findall(
        r"\\(?:ref|eqref|citeproc|hyperlink)\{([^}]*)\}|\\hyperref\[([^\]]*)\]", body
    )
    return Manuscript(
        quoted=pairs("ledgervalue"),
        rows=pairs("ledgerrow"),
        links=list(map("".join, links)),
        anchors=set(re.findall(r"\\(?:label|hypertarget|bibitem\[[^\]]*\])\{([^}]*)\}", body)),
        pictures=re.findall(r"\{(figures/[^{}]+\.pdf)\}", body),
    )
