"""A notebook or a file of prose, whose Markdown is read as Jupyter reads it."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ledgerbook.report.prose.blocks import set_apart, with_code_fenced
from ledgerbook.report.prose.formulas import Formulas
from ledgerbook.report.prose.links import Links
from ledgerbook.report.prose.markup import Masked, without_comments
from ledgerbook.report.prose.tags import TAG, mended

# Pandoc would make a dash of the hyphens in --epochs.
_FLAG = re.compile(rf"""{TAG.pattern}|(?<![^\s("'*])--(?=[a-zA-Z])""")


class Scope:
    """`texts` is all its Markdown, since one cell may use what another defines.

    `cell` is the id of the notebook's cell that is being added.
    """

    def __init__(self, name: str, folder: Path, texts: Sequence[str] = ()) -> None:
        self.name = name
        self.folder = folder
        self.cell: str | None = None
        prefix = re.sub(r"\W", "-", name)
        texts = [without_comments(text) for text in texts]
        self._formulas = Formulas(texts, prefix)
        self._links = Links(texts, prefix)

    def for_pandoc(self, text: str, fault: Callable[[str], None]) -> str:
        text = without_comments(with_code_fenced(text.replace("\r\n", "\n")))
        masked = Masked(set_apart(self._formulas.rewrite(text)))
        while self._formulas.unknown_references:
            reference = self._formulas.unknown_references.pop()
            fault(f"{reference} names no \\label of this notebook. For another's, use @eq-NAME.")
        text = _FLAG.sub(lambda found: "\\-\\-" if found[0] == "--" else found[0], masked.text)
        return masked.restored(self._links.rewrite(mended(text)))
