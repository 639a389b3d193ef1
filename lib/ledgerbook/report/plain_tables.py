"""Our own tables, which hold only text, written for each format.

Quarto would take longer over their thousands of cells than over all the rest of a report.
"""

import html
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ledgerbook.report.parts import raw


def _typst_text(text: str) -> str:
    """Return the text with places at which a long word may break, since it would print over the
    next column.
    """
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

    By the text of a row's first cell, `ids` makes it a key, and `links` makes it a link. `bold` has
    the row and the column of each cell in bold type.
    """

    rows: Sequence[Sequence[str]]
    aligns: Sequence[str]
    widths: Sequence[int] = ()
    ids: dict[str, str] = field(default_factory=dict)
    links: Mapping[str, Link] = field(default_factory=dict)
    bold: Set[tuple[int, int]] = frozenset()

    @classmethod
    def of_markdown(cls, text: str) -> Self:
        """Make a table from what `table` displayed, in which every sign of the text is escaped."""
        lines = [re.findall(r"((?:[^\\|]|\\.)*)\|", line[1:]) for line in text.split("\n")]
        rule = [cell.strip() for cell in lines.pop(1)]
        written = [[cell.strip() for cell in line] for line in lines]
        bold = {(n, at) for n, x in enumerate(written) for at, c in enumerate(x) if c[:2] == "**"}
        rows = [[re.sub(r"\\(.)|\*\*", r"\1", cell) for cell in row] for row in written]
        rows = [row + [""] * (len(rule) - len(row)) for row in rows]
        return cls(rows, ["right" if x.endswith(":") else "left" for x in rule], bold=bold)

    def _with_bold(self, number: int, cells: Iterable[str], form: str) -> list[str]:
        return [form.format(x) if (number, at) in self.bold else x for at, x in enumerate(cells)]

    def _html_row(self, number: int, tag: str) -> str:
        row = self.rows[number]
        plain = (html.escape(cell, quote=False) for cell in row)
        cells = self._with_bold(number, plain, "<strong>{}</strong>")
        if row[0] in self.links:
            cells[0] = self.links[row[0]].html(cells[0])
        if row[0] in self.ids:
            cells[0] = f'<span id="{self.ids[row[0]]}" class="ledger-key">{cells[0]}</span>'
        aligned = zip(cells, self.aligns, strict=True)
        return "\n".join(f'<{tag} style="text-align: {x};">{cell}</{tag}>' for cell, x in aligned)

    def html(self) -> str:
        columns = "".join(f'<col style="width: {width}%">' for width in self.widths)
        head = f"<thead><tr>{self._html_row(0, 'th')}</tr></thead>"
        body = "\n".join(f"<tr>{self._html_row(n, 'td')}</tr>" for n in range(1, len(self.rows)))
        return f'<table class="table">{columns}{head}\n<tbody>{body}</tbody></table>'

    def typst(self) -> str:
        """Return the table as a raw block of Markdown."""
        columns = "".join(f"{width}%, " for width in self.widths) or "auto, " * len(self.aligns)
        lines = [f"#table(columns: ({columns}), align: ({', '.join(self.aligns)},),"]
        lines.append(f"table.header({', '.join(map(_typst_text, self.rows[0]))}), table.hline(),")
        for number, row in enumerate(self.rows[1:], start=1):
            cells = self._with_bold(number, map(_typst_text, row), "strong({})")
            if row[0] in self.ids:
                cells[0] = f"[#{cells[0]}<{self.ids[row[0]]}>]"
            lines.append(", ".join(cells) + ",")
        return raw("\n".join([*lines, ")"]), "typst")
