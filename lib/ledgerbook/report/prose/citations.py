"""Finds where prose cites a work or refers to a label."""

import re
from collections.abc import Iterator

# As Pandoc reads a key: anything between braces, or words with single signs between them.
REFERENCE = re.compile(
    r"(?<![\w\\])@\{?((?<=\{)[^\s{}]+(?=\})|(?<!\{)\w(?:\w|[-:.#$%&+?<>~/](?=\w)|[:/](?=/))*)"
)
_FROM_LATEX = re.compile(
    r"(?<!\\)\\([a-zA-Z]*[cC]ite[a-zA-Z]*)\*?(?:\s*\[[^\]]*\])*\s*\{([^{}]*)\}"
)


def latex_citations(words: str) -> Iterator[str]:
    """Yield a message for each of LaTeX's citing commands, which Markdown takes for text."""
    for found in _FROM_LATEX.finditer(words):
        keys = "; ".join(f"@{key.strip()}" for key in found[2].split(","))
        cited = keys if found[1].lower() in ("citet", "textcite") else f"[{keys}]"
        yield f"{found[0]} would be printed as it is typed. Write {cited}."
