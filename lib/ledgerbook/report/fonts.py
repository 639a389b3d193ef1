"""Finds the characters for which this machine has no font, which the PDF shows as empty boxes."""

import re
import subprocess
import unicodedata
from pathlib import Path

from ledgerbook.errors import first_few
from ledgerbook.files import read_text
from ledgerbook.latex.escaping import STAND_INS
from ledgerbook.report.quarto import Quarto
from ledgerbook.report.quarto_project import read_settings
from ledgerbook.report.stitch import Stitched

# Typst's own fonts have Latin, Greek, Cyrillic, punctuation and the signs of mathematics.
_BEYOND_TYPST = re.compile("[^\x00-\u052f\u1e00-\u22ff\u2500-\u259f]")
# pdfLaTeX has the Latin letters, punctuation and a few signs.
_BEYOND_LATEX = re.compile("[^\x00-\u017f\u2010-\u2026\u2030\u2039\u203a€™←↑→↓]")


def _characters(stitched: Stitched) -> dict[str, str]:
    """Return the characters, with the place at which each first stands."""
    found: dict[str, str] = {}
    for part in (part for part in stitched.parts if part.only != "html"):
        texts = [part.text]
        for output in part.outputs:
            texts += output.get("text", ())
            texts += (
                x for k, lines in output.get("data", {}).items() if "png" not in k for x in lines
            )
        for character in _BEYOND_TYPST.findall(re.sub(r"(?s)<!--.*?-->", "", "".join(texts))):
            if unicodedata.category(character)[0] in "LNPS":
                found.setdefault(character, part.where)
    return found


def font_gaps(quarto: Quarto, stitched: Stitched, folder: Path) -> list[str]:
    """Find the characters that have no font.

    Asked for an archival PDF, Typst refuses each of them.
    """
    if not (characters := _characters(stitched)):
        return []
    (folder / "characters.typ").write_text("\n\n".join(characters), encoding="utf-8")
    settings = read_settings(stitched.results.run.project.root)
    paths = re.findall(r"[^'\[\], ]+", str(settings.get("font-paths", "")))
    command = [str(quarto.path), "typst", "compile", "characters.typ", "--pdf-standard", "a-2b"]
    command += ["--diagnostic-format", "short", *(f"--font-path={x}" for x in ["report", *paths])]
    said = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8").stderr
    lines = re.findall(r"characters\.typ:(\d+):.*could not be displayed", said)
    lacking: dict[str, list[str]] = {}
    for character in (list(characters)[int(line) // 2] for line in lines):
        lacking.setdefault(characters[character], []).append(character)
    return [
        f"{where}: no font on this machine has {first_few(found, 5, ' ')}, so the PDF shows empty "
        "boxes. Install one, such as Noto, or put its file in report/, and render again."
        for where, found in lacking.items()
    ]


def beyond_latex(path: Path) -> list[str]:
    text = read_text(path)
    found = dict.fromkeys(x for x in _BEYOND_LATEX.findall(text) if x not in STAND_INS)
    if not found or re.search(r"\\set(CJK)?mainfont", text):
        return []
    return [
        f"{path.name}: LaTeX's usual fonts lack {first_few(found, 5, ' ')}. Give a `mainfont` that "
        "has them under `format: latex:` in _quarto.yml, and compile it with LuaLaTeX."
    ]
