"""An author's LaTeX paper as it was read: its prose, its values and claims, and its files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ledgerbook.files import json_digest

QUOTING = ("ledger", "ledgerinterval")
OURS = (*QUOTING, "ledgerclaim")


class Use(NamedTuple):
    r"""One of our commands, or a \cite, at a place in its file.

    `argument` is a key, a condition or the keys that are cited.
    """

    command: str
    argument: str
    style: str
    at: int


class Taken(NamedTuple):
    """A file that the paper inputs or shows, and where. It may not be there."""

    where: str
    path: Path


@dataclass
class Source:
    """One file of a paper.

    Attributes:
        prose: The words that a reader meets.
        places: Where each letter of `prose` stands in `text`.
        bare: The places at which a number must stay a bare number.
    """

    path: Path
    text: str
    prose: str = ""
    places: list[int] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    bare: set[int] = field(default_factory=set)

    def where(self, at: int) -> str:
        """Return the file and the line, as an editor opens them."""
        return f"{os.path.relpath(self.path)}:{self.text.count(chr(10), 0, at) + 1}"

    def line(self, at: int) -> str:
        """Return the line in which that place lies."""
        return self.text[self.text.rfind("\n", 0, at) + 1 :].partition("\n")[0]

    def paragraph(self, at: int) -> int:
        """Return the number of the paragraph in which that place lies."""
        return len(re.findall(r"\n\s*\n", self.text[:at]))


@dataclass
class Paper:
    r"""A main file, with all that it inputs.

    Attributes:
        export: The folder from which it inputs ledger.tex, if it does.
        missing: The inputs that are not there.
        exported: The inputs that ledgerbook wrote.
        body: The file and the place of its \begin{document}.
    """

    main: Path
    sources: list[Source] = field(default_factory=list)
    export: Path | None = None
    missing: list[Taken] = field(default_factory=list)
    exported: list[Taken] = field(default_factory=list)
    pictures: list[Taken] = field(default_factory=list)
    body: tuple[Source, int] | None = None

    @property
    def export_folder(self) -> Path:
        """Return the folder from which it inputs ledger.tex, or else its own."""
        return self.export or self.main.parent

    def uses(self, *names: str) -> Iterator[tuple[Source, Use]]:
        """Yield each use of those commands."""
        return ((x, use) for x in self.sources for use in x.uses if use.command in names)

    def as_markdown(self) -> str:
        """Return Markdown with the same keys, in lines that change when the paper's do."""
        lines = []
        for source, (command, argument, _, at) in self.uses(*OURS):
            markup = f"{{{{< value {argument} >}}}}" if command in QUOTING else f'if="{argument}"'
            lines.append(f"{markup} {json_digest(source.line(at))}")
        return "\n".join(lines)
