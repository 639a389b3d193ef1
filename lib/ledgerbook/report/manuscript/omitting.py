"""Leaves the ledger's section out of a manuscript, and what points to it intact."""

import re
from collections.abc import Set

from ledgerbook.report.prose.markup import BRACKETED, Masked, without_comments

LEDGER = re.compile(r"(?<!\{)\{\{<\s*ledger(\s+quoted)?\s*>\}\}")
_ELSEWHERE = "the file `ledger.csv`"


def without_ledger(text: str) -> tuple[str, set[str]]:
    """Return the text without the section that has the ledger, and the labels that this section
    had.
    """
    masked = Masked(without_comments(text))
    sections = re.split(r"(?m)^(?=#+ )", masked.text)
    dropped = [x for x in sections if x.startswith("#") and LEDGER.search(x)]
    kept = "".join(LEDGER.sub("", x) for x in sections if x not in dropped)
    return masked.restored(kept), set(re.findall(r"\{[^{}]*#([\w-]+)", "".join(dropped)))


def without_references(text: str, labels: Set[str]) -> str:
    for label in labels:
        text = re.sub(rf"\[({BRACKETED})\]\(#{label}\)", rf"\1, in {_ELSEWHERE}", text)
        text = re.sub(rf"(?i)(?<![\w\\])@{label}(?![\w-])", _ELSEWHERE, text)
    return text
