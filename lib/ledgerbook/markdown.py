"""Markdown in which any text stays text."""

import re
import string
from collections.abc import Sequence

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


def escape(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split()))


def attribute(text: str) -> str:
    """Return the text as the quoted value of an attribute."""
    return (
        '"' + re.sub(r'["&\\{}|]', lambda sign: f"&#{ord(sign[0])};", " ".join(text.split())) + '"'
    )


def fenced(text: str, attributes: str = "") -> str:
    """Return a code block in which Quarto expands nothing."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f'{fence}{{{attributes} shortcodes="false"}}\n{text.rstrip()}\n{fence}'


def pipe_table(rows: Sequence[Sequence[str]], right: Sequence[bool] = ()) -> str:
    """Return a table of Markdown cells, the first row its head.

    `right` marks right-aligned columns.
    """
    rule = ["--:" if is_right else ":--" for is_right in right or [False] * len(rows[0])]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])
