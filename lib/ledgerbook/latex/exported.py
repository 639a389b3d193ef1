"""How the files that `export` has written into a folder are known."""

import hashlib
from collections.abc import Set
from pathlib import Path

from pydantic import Field

from ledgerbook.files import Versioned, read_record

MACROS = "ledger.tex"
RECORD = "ledger-export.json"
# Each file of LaTeX that ledgerbook exports begins with this.
EXPORTED = "% Exported by ledgerbook. After an edit, `ledgerbook check` fails.\n"
_MADE_BY_LATEX = "pdf aux log out toc bbl blg bcf run.xml fls fdb_latexmk synctex.gz dvi xdv"


class ExportRecord(Versioned):
    """By file name, its digest. For a figure, `pictures` has that of the picture it was made of."""

    files: dict[str, str] = Field(default_factory=dict)
    pictures: dict[str, str] = Field(default_factory=dict)


def read_export_record(folder: Path) -> ExportRecord:
    """Return the folder's record, which is empty where nothing was exported."""
    return read_record(folder / RECORD, ExportRecord) or ExportRecord()


def content_digest(name: str, content: bytes) -> str:
    """Return a digest that stays the same when git or an editor changes the ends of lines."""
    if name.endswith(".tex"):
        content = content.replace(b"\r\n", b"\n").rstrip()
    return hashlib.sha256(content).hexdigest()


def files_of_papers(folder: Path, names: Set[str]) -> set[str]:
    """Return the paths of an export, and of LaTeX's styles and products, among a folder's names."""
    papers = [name.removesuffix(".tex") for name in names if name.endswith(".tex")]
    made = [f"{paper}.{ending}" for paper in papers for ending in _MADE_BY_LATEX.split()]
    # Away from a paper, a file such as labels.cls may be data.
    made += [name for name in names if papers and name.endswith((".sty", ".cls", ".bst"))]
    made += [RECORD, *read_export_record(folder).files] if RECORD in names else []
    return {str(folder / name) for name in made}
