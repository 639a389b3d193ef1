"""Sets LaTeX, and reads the PDF back."""

import shutil

import pytest
from pypdf import PdfReader

from helpers import call


def typeset(folder, name, engine="-pdf"):
    """The text of the PDF, on one line. No reference may be undefined."""
    if not shutil.which("latexmk"):
        pytest.skip("needs latexmk on PATH")
    call(["latexmk", engine, "-halt-on-error", "-interaction=batchmode", f"{name}.tex"], folder)
    [log] = folder.glob(f"{name}*.log")
    assert "undefined" not in log.read_text(errors="replace")
    pages = PdfReader(log.with_suffix(".pdf")).pages
    return " ".join(" ".join(page.extract_text() for page in pages).split())
