"""How a manuscript looks, unless the project says otherwise."""

import re
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_LATEX = {
    "documentclass": "article",
    "geometry": ["margin=2.4cm"],
    "colorlinks": True,
    "linkcolor": "black",
    "citecolor": "black",
    # A figure that floats can push a long table off its page.
    "fig-pos": "H",
    "cite-method": "citeproc",
}
# Signs that pdfLaTeX refuses, and that the other engines' usual font lacks.
_SIGNS = {
    "−": "-",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∼": r"\sim",  # noqa: RUF001
    "∞": r"\infty",
    "∈": r"\in",
    "√": r"\surd",
    "∑": r"\sum",
    "↔": r"\leftrightarrow",
    "⇒": r"\Rightarrow",
    "′": "{}'",  # noqa: RUF001
    "✓": r"\checkmark",
    "\u200b": r"\allowbreak",
    "\u2009": r"\,",
    "\u202f": r"\,",
}
_GREEK = [*map(chr, range(0x3B1, 0x3CA)), *"ΓΔΘΛΞΠΣΦΨΩ"]
_PREAMBLE = r"""% Each takes a key of the ledger, and the text of its value.
\DeclareRobustCommand{\ledgervalue}[2]{#2}
\DeclareRobustCommand{\ledgerrow}[2]{{\def\_{\textunderscore\allowbreak}#2}}
\usepackage{etoolbox,float,fvextra,newunicodechar}
\fvset{breaklines,breakanywhere,breaksymbolleft={},fontsize=\footnotesize}
\RecustomVerbatimEnvironment{verbatim}{Verbatim}{}
\AtBeginEnvironment{longtable}{\footnotesize\setlength{\tabcolsep}{4pt}}"""


def _greek() -> Iterator[tuple[str, str]]:
    for letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        command = name.capitalize() if letter.isupper() else name
        yield letter, "o" if name == "omicron" else f"\\{command}"


STAND_INS = _SIGNS | dict(_greek())


def preamble(source: str) -> str:
    signs = (f"\\newunicodechar{{{k}}}{{\\ensuremath{{{x}}}}}" for k, x in STAND_INS.items())
    used = (line for sign, line in zip(STAND_INS, signs, strict=True) if sign in f"{source}−")
    return "\n".join([_PREAMBLE, *used, ""])


def shrink_tables(path: Path) -> None:
    """Set a Word file's tables in 9 points, unless its reference document gives them a size."""
    with zipfile.ZipFile(path) as file:
        parts = {name: file.read(name) for name in file.namelist()}
    parts["word/styles.xml"] = re.sub(
        rb'(?s)(w:styleId="Table"[^>]*>(?:(?!<w:rPr|</w:style>).)*?)(?=<w:tblPr>)',
        rb'\1<w:rPr><w:sz w:val="18"/></w:rPr>',
        parts["word/styles.xml"],
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in parts.items():
            file.writestr(name, content)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _with_affiliation(author: Any) -> Any:
    # Quarto's templates for these formats print only the name.
    if not (isinstance(author, dict) and isinstance(author.get("name"), str)):
        return author
    places = _listed(author.get("affiliation") or author.get("affiliations"))
    names = [str(x.get("name", "")) if isinstance(x, dict) else str(x) for x in places]
    where = f" ({'; '.join(names)})" if any(names) else ""
    return author | {"name": {"literal": author["name"] + where}}


def manuscript_settings(name: str, settings: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Return the format's settings.

    `own` is what `settings` give for the format `name`, and its `author` is changed in place.
    """
    if "author" in settings and not {"template", "template-partials"} & own.keys():
        settings["author"] = list(map(_with_affiliation, _listed(settings["author"])))
    if name == "docx":
        return {"toc": False} | own
    headers = ["preamble.tex", *_listed(own.get("include-in-header"))]
    return {"toc": False, **_LATEX} | own | {"include-in-header": headers}
