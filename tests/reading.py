"""A rendered report, read back by other libraries than those that audit it."""

import shutil
from functools import cached_property

import docx
import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader

from helpers import call


def squeezed(text):
    return "".join(text.replace("\u200b", "").split())


class Report:
    """`html` is the page's text without its code. Neither that nor `pdf` has any spaces."""

    def __init__(self, root, said="", run="laptop"):
        self.root, self.said = root, said
        self.folder = root / "report/_output" / run

    @cached_property
    def page(self):
        return BeautifulSoup((self.folder / "report.html").read_text(), "html.parser")

    @cached_property
    def code(self):
        return "\n".join(block.text for block in self.page.select(".cell .sourceCode pre"))

    @cached_property
    def html(self):
        unread = {"script", "style", "annotation"}
        return squeezed(
            "".join(
                text
                for text in self.page.select_one("main").strings
                if text.parent.name not in unread and not text.find_parent("code", "python")
            )
        )

    @cached_property
    def pages(self):
        return PdfReader(self.folder / "report.pdf").pages

    @cached_property
    def pdf(self):
        return squeezed("".join(page.extract_text() for page in self.pages))

    def shows(self, text):
        """In the HTML, and in the PDF."""
        return squeezed(text) in self.html, squeezed(text) in self.pdf


def manuscript_text(root, to):
    """LaTeX is compiled first."""
    folder = root / "report/_output/laptop"
    if to == "docx":
        return "".join(docx.Document(folder / "report.docx").element.xpath("//w:t/text()"))
    if not shutil.which("latexmk"):
        pytest.skip("needs latexmk on PATH")
    call(["latexmk", "-lualatex", "-halt-on-error", "-jobname=latex", "report.tex"], folder)
    return " ".join(x.extract_text() for x in PdfReader(folder / "latex.pdf").pages)
