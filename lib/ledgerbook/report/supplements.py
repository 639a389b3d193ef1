"""Numbers the supplementary figures and tables, and gathers them in one place of the PDF."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ledgerbook.markdown import escape
from ledgerbook.report.parts import Part
from ledgerbook.report.prose.markup import Masked

SHORTCODE = re.compile(r"\{\{<\s*supplements\s*>\}\}")
# The shortcode becomes a part with this text, until every supplement is known.
PLACE = "{{< supplements >}}"
NOUNS = {"fig": "Figure", "tbl": "Table"}
_REFERENCE = re.compile(r"(?<![\w\\])(\[)?@((?i:fig|tbl)-\w+(?:[-:.]\w+)*)(?(1)\])")


class Supplement(NamedTuple):
    """`name` is such as "Table S1", and `section` is the label of the heading above its cell."""

    name: str
    caption: str
    section: str | None
    content: Sequence[Part]


@dataclass
class Supplements:
    """The report's supplements, in the order of their cells."""

    _by_label: dict[str, Supplement] = field(default_factory=dict)

    def add(self, label: str, caption: str, section: str | None, content: Sequence[Part]) -> str:
        """Keep a supplement with its content for the PDF, and return its name."""
        kind = label.partition("-")[0]
        number = 1 + sum(other.startswith(kind) for other in self._by_label)
        name = f"{NOUNS[kind]}\N{NO-BREAK SPACE}S{number}"
        self._by_label[label] = Supplement(name, caption, section, content)
        return name

    def with_references(self, part: Part) -> Part:
        """Return the part with a link in place of each reference to a supplement."""

        def link(found: re.Match[str]) -> str:
            label = found[2][0].lower() + found[2][1:]
            supplement = self._by_label.get(label)
            return f"[{supplement.name}](#{label})" if supplement else found[0]

        if "@" not in part.text:
            return part
        masked = Masked(part.text)
        return replace(part, text=masked.restored(_REFERENCE.sub(link, masked.text)))

    def _gathered(self, where: str) -> Iterator[Part]:
        """Yield the supplements for the PDF, and links to them for the HTML."""
        links = (f"- [{x.name}](#{k}): {escape(x.caption)}" for k, x in self._by_label.items())
        yield Part(where, "\n".join(links), only="html")
        for label, (name, caption, section, content) in self._by_label.items():
            origin = f" See @{section}." if section else ""
            heading = f"[{name}]{{#{label}}}: {escape(caption)}{origin}"
            opening = f'::: {{.supplement of="#{label}"}}\n::: {{.table-heading}}\n{heading}\n:::'
            parts = [Part(where, opening), *content, Part(where, ":::")]
            yield from (replace(part, only="pdf") for part in parts)

    def placed_in(self, parts: Sequence[Part]) -> Iterator[Part]:
        """Yield the parts, with the supplements where the shortcode stands."""
        for part in parts:
            yield from self._gathered(part.where) if part.text == PLACE else [part]
