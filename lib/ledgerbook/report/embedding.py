"""Moves a notebook's figure or table to where a file under report/ embeds it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from ledgerbook.errors import suggest
from ledgerbook.report.document import Document
from ledgerbook.report.parts import Part
from ledgerbook.report.prose.anchors import labels_in
from ledgerbook.report.prose.citations import REFERENCE
from ledgerbook.report.prose.markup import Masked, without_comments

_SHORTCODE = re.compile(r"(?<!\{)\{\{<\s*embed\b\s*([^{}]*?)\s*>\}\}")
# As the document writes a quotation.
_QUOTATION = re.compile(r'\[((?:[^\]\\]|\\.)*)\]\{\.ledger-value \w+="value-([^"]+)"')


def embedded_labels(texts: Iterable[str]) -> set[str]:
    """Return the labels that the texts embed, outside their code and their comments."""
    return {x for text in texts for x in _SHORTCODE.findall(Masked(without_comments(text)).text)}


class _Embedding:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._floats: dict[str, list[Part]] = {}
        for part in document.parts:
            if part.shows:
                self._floats.setdefault(part.shows, []).append(part)
        # By label, the file that embeds it.
        self.placed: dict[str, str] = {}

    def _float(self, label: str, where: str) -> list[Part]:
        if label in self.placed:
            trouble = (
                f"{self.placed[label]} has embedded it already. Write @{label} to refer to it."
            )
        elif label not in self._floats:
            trouble = f"no cell's figure or table has that label. {suggest(label, self._floats)}"
        else:
            self.placed[label] = where
            return self._floats[label]
        self._document.problem(where, f"{label or 'nothing'} cannot be embedded: {trouble}")
        return []

    def filled(self, part: Part) -> Iterator[Part]:
        """Yield the part, cut at each of its shortcodes, with the float between the pieces."""
        if not (part.where.startswith("report/") and _SHORTCODE.search(part.text)):
            yield part
            return
        for number, piece in enumerate(_SHORTCODE.split(part.text)):
            yield from self._float(piece, part.where) if number % 2 else [Part(part.where, piece)]


def _forget(document: Document, parts: list[Part]) -> None:
    """Take back the quotations, labels and references of parts that the report does not show."""
    text = "\n\n".join(part.text for part in parts if part.only != "pdf")
    quotes = Counter((key, re.sub(r"\\(.)", r"\1", x)) for x, key in _QUOTATION.findall(text))
    document.quotes = list((Counter(document.quotes) - quotes).elements())
    gone = {(name, part.where) for part in parts for name in REFERENCE.findall(part.text)}
    document.references = [each for each in document.references if each not in gone]
    for label in labels_in(text):
        document.labels.pop(label, None)
        for where in (where for name, where in document.references if name == label):
            fix = f"Place it with {{{{< embed {label} >}}}}."
            document.problem(where, f"@{label} is in a chapter that the suite leaves out. {fix}")
        document.references = [each for each in document.references if each[0] != label]
    document.left_out += parts


def embed(document: Document, unshown: slice) -> None:
    """Put each embedded float in its place. Of the `unshown` parts, no others stay."""
    embedding = _Embedding(document)
    filled = [list(embedding.filled(part)) for part in document.parts]
    hidden = range(len(filled))[unshown]
    _forget(document, [x for x in document.parts[unshown] if x.shows not in embedding.placed])
    parts: list[Part] = []
    pointed: set[str] = set()
    for at, part in enumerate(document.parts):
        if at in hidden:
            continue
        if part.shows not in embedding.placed:
            parts += filled[at]
        elif part.shows in document.labels.keys() - pointed:
            pointed.add(part.shows)
            parts.append(Part(part.where, f"[This is @{part.shows}.]{{.left-out}}", only="html"))
    document.parts = parts
