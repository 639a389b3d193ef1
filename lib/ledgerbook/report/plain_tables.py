"""Our own tables, which hold only text, written for each format.

Quarto would take longer over their thousands of cells than over all the rest of a report.
"""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ledgerbook.report.parts import raw


def _typst_text(text: str) -> str:
    """With places at which a long word may break, since it would print over the next column."""
    text = re.sub(r"\S{21,}", lambda x: re.sub(r"[_/]|[^\W_]{20}", "\\g<0>\u200b", x[0]), text)
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("{{<", "{{\\u{3c}") + '"'


class Link(NamedTuple):
    """To an id in the page. For a block of code, `lines` are those to mark, as in "3-9"."""

    target: str
    lines: str = ""

    def html(self, text: str) -> str:
        if not self.lines:
            return f'<a href="#{self.target}" title="Go to its section">{text}</a>'
        return f'<a href="#{self.target}" data-lines="{self.lines}" title="Its code">{text}</a>'


@dataclass(frozen=True)
class PlainTable:
    """The first row is the head. `widths` are percentages.

    By the text of a row's first cell, `ids` makes it a key, and `links` makes it a link.
    """

    rows: Sequence[Sequence[str]]
    aligns: Sequence[str]
    widths: Sequence[int] = ()
    ids: dict[str, str] = field(default_factory=dict)
    links: Mapping[str, Link] = field(default_factory=dict)

    @classmethod
    def of_markdown(cls, text: str) -> Self:
        """From what `table` displayed, in which every sign of the text is escaped."""
        cells = (re.findall(r"((?:[^\\|]|\\.)*)\|", line[1:]) for line in text.split("\n"))
        head, rule, *body = ([re.sub(r"\\(.)", r"\1", x.strip()) for x in row] for row in cells)
        body = [row + [""] * (len(head) - len(row)) for row in body]
        return cls([head, *body], ["right" if x.endswith(":") else "left" for x in rule])

    def _html_row(self, row: Sequence[str], tag: str) -> str:
        cells = [html.escape(cell, quote=False) for cell in row]
        if row[0] in self.links:
            cells[0] = self.links[row[0]].html(cells[0])
        if row[0] in self.ids:
            cells[0] = f'<span id="{self.ids[row[0]]}" class="ledger-key">{cells[0]}</span>'
        aligned = zip(cells, self.aligns, strict=True)
        return "\n".join(f'<{tag} style="text-align: {x};">{cell}</{tag}>' for cell, x in aligned)

    def html(self) -> str:
        columns = "".join(f'<col style="width: {width}%">' for width in self.widths)
        head = f"<thead><tr>{self._html_row(self.rows[0], 'th')}</tr></thead>"
        body = "\n".join(f"<tr>{self._html_row(row, 'td')}</tr>" for row in self.rows[1:])
        return f'<table class="table">{columns}{head}\n<tbody>{body}</tbody></table>'

    def typst(self) -> str:
        """As a raw block of Markdown."""
        columns = "".join(f"{width}%, " for width in self.widths) or "auto, " * len(self.aligns)
        lines = [f"#table(columns: ({columns}), align: ({', '.join(self.aligns)},),"]
        lines.append(f"table.header({', '.join(map(_typst_text, self.rows[0]))}), table.hline(),")
        for row in self.rows[1:]:
            cells = [_typst_text(cell) for cell in row]
            if row[0] in self.ids:
                cells[0] = f"[#{cells[0]}<{self.ids[row[0]]}>]"
            lines.append(", ".join(cells) + ",")
        return raw("\n".join([*lines, ")"]), "typst")
