"""LaTeX in which any text stays text."""

import unicodedata
from collections.abc import Iterator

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


def _greek() -> Iterator[tuple[str, str]]:
    for letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        command = name.capitalize() if letter.isupper() else name
        yield letter, "o" if name == "omicron" else f"\\{command}"


STAND_INS = _SIGNS | dict(_greek())
_MATHEMATICAL = {
    ord(sign): f"\\ensuremath{{{command}}}"
    for sign, command in (STAND_INS | {"±": r"\pm", "×": r"\times"}).items()
}
_ESCAPED = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    # In braces, these make no ligature and begin no optional argument.
    | {sign: f"{{{sign}}}" for sign in "-'[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"`": r"\textasciigrave{}", '"': r"\symbol{34}"}
)


def with_stand_ins(latex: str) -> str:
    """Return the LaTeX with a command in place of each sign that pdfLaTeX would refuse."""
    return latex.translate(_MATHEMATICAL)


def escape(text: str) -> str:
    """Return LaTeX that prints the text."""
    return with_stand_ins(text.translate(_ESCAPED))
