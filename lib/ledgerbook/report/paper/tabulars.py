"""Each labelled table as a tabular, which an author wraps in a float."""

from ledgerbook.latex.escaping import with_stand_ins
from ledgerbook.latex.exported import EXPORTED
from ledgerbook.project.ledger import marks_of
from ledgerbook.report.document import Document
from ledgerbook.report.pandoc import ask_pandoc
from ledgerbook.report.quarto_project import READER


def tabulars(document: Document) -> dict[str, bytes]:
    """Return the files, by their path in an export."""
    if not document.tabulars:
        return {}
    tables = [
        {
            "label": label,
            "markdown": "\n\n".join(part.markdown for part in parts),
            "marks": document.marks.get(label, ""),
        }
        for label, parts in document.tabulars.items()
    ]
    ledger = document.results.ledger
    marks = {key: words for key, entry in ledger.items() if (words := marks_of(entry.status))}
    written = ask_pandoc("tabulars.lua", {"tables": tables, "marks": marks, "reader": READER})
    # The last line's end would be a space, which pushes a centred table aside.
    return {
        f"tables/{label}.tex": f"{EXPORTED}{with_stand_ins(latex)}%\n".encode()
        for label, latex in sorted(written.items())
        if latex
    }
