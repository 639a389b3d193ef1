"""The output folder of a run, and the record of what was rendered into it."""

from pathlib import Path

from pydantic import Field

from ledgerbook.files import Versioned, file_digest, read_record, write_record
from ledgerbook.project.runs import Run

# Quarto's name for the format of each file.
FORMATS = {"html": "html", "pdf": "typst"}
_RECORD = "_rendered.json"


class Rendered(Versioned):
    """By file name: the digest of what it was made from, and of the file itself.

    `faults` and `font_gaps` are those that only typesetting could find.
    """

    sources: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    faults: dict[str, list[str]] = Field(default_factory=dict)
    font_gaps: dict[str, list[str]] = Field(default_factory=dict)

    def is_untouched(self, path: Path) -> bool:
        return path.is_file() and self.files.get(path.name) == file_digest(path)


def output_folder(run: Run) -> Path:
    return run.project.root / "report" / "_output" / run.name


def report_path(run: Run, suffix: str) -> Path:
    return output_folder(run) / f"report.{suffix}"


def read_rendered(run: Run) -> Rendered:
    return read_record(output_folder(run) / _RECORD, Rendered) or Rendered()


def write_rendered(run: Run, record: Rendered) -> None:
    write_record(output_folder(run) / _RECORD, record)
