"""What Quarto's LaTeX needs around it: a preamble, and a name of its own for its PDF."""

from pathlib import Path

from ledgerbook.files import read_text
from ledgerbook.latex.escaping import STAND_INS
from ledgerbook.report.pandoc import EXTENSION

# Both take effect only in the output folder, which they know by its record.
LATEXMKRC = b"""# report.pdf is ledgerbook's own, so report.tex becomes report-latex.pdf.
$jobname = '%A-latex' if -e '_rendered.json';
"""
_GUARD = r"""% In ledgerbook's output folder, this stops a run that would overwrite its report.pdf.
\edef\thisjob{\jobname}\edef\takenjob{\detokenize{report}}
\ifx\thisjob\takenjob\IfFileExists{./_rendered.json}{\errmessage{This would overwrite
  report.pdf. Use latexmk, or add -jobname=report-latex}\csname @@end\endcsname}{}\fi
"""


def preamble(source: str) -> str:
    """Return our part of the preamble, with a command for each sign that the source has."""
    used = (sign for sign in STAND_INS if sign in f"{source}−")
    signs = (f"\\newunicodechar{{{x}}}{{\\ensuremath{{{STAND_INS[x]}}}}}\n" for x in used)
    return read_text(EXTENSION / "latex/preamble.tex") + "".join(signs)


def finish_latex(path: Path) -> None:
    """Rewrite the file in place."""
    path.write_text(_GUARD + read_text(path), encoding="utf-8")
