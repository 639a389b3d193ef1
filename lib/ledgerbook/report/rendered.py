"""The output folder of a run, and the record of what was rendered into it."""

from pathlib import Path

from pydantic import Field

from ledgerbook.files import Versioned, file_digest, read_record, write_record
from ledgerbook.gate.products import Product
from ledgerbook.project.runs import Run

# Quarto's name for the format of each file.
FORMATS = {"html": "html", "pdf": "typst", "docx": "docx", "tex": "latex"}
PRODUCTS = {"html": Product.HTML, "pdf": Product.PDF, "docx": Product.WORD, "tex": Product.LATEX}
# These are rendered unless one is named.
USUAL = ("html", "pdf")
_RECORD = "_rendered.json"


class Rendered(Versioned):
    """By file name: the digest of what it was made from, and of the file itself.

    `faults` and `font_gaps` are those that only typesetting could find. `without_ledger` has the
    suffixes of the manuscripts that were asked for so. `beside` has the digests of the other files
    that were written into the folder.
    """

    sources: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    faults: dict[str, list[str]] = Field(default_factory=dict)
    font_gaps: dict[str, list[str]] = Field(default_factory=dict)
    without_ledger: set[str] = Field(default_factory=set)
    beside: dict[str, str] = Field(default_factory=dict)

    def is_untouched(self, path: Path) -> bool:
        return path.is_file() and self.files.get(path.name) == file_digest(path)


def report_path(run: Run, suffix: str) -> Path:
    return run.output_folder / f"report.{suffix}"


def render_command(run: Run, suffix: str) -> str:
    """Return the command that makes the file of that suffix, to quote in a message."""
    if suffix in USUAL:
        return run.command("render")
    option = " --no-ledger" if suffix in read_rendered(run).without_ledger else ""
    return run.command(f"render --to {FORMATS[suffix]}{option}")


def read_rendered(run: Run) -> Rendered:
    return read_record(run.output_folder / _RECORD, Rendered) or Rendered()


def write_rendered(run: Run, record: Rendered) -> None:
    write_record(run.output_folder / _RECORD, record)
