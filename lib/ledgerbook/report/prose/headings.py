"""Makes one section of the report out of the headings of a notebook that stood alone."""

import itertools
import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt

from ledgerbook.markdown import escape
from ledgerbook.report.prose.markup import CODE, front_matter

BADGE = re.compile(
    r"""<a [^>]*>\s*<img [^>]*(colab-badge|open-in-kaggle|mybinder)[^>]*>\s*</a>"""
    r"""|\[!\[[^\]]*\]\([^)]*(colab-badge|open-in-kaggle|mybinder)[^)]*\)\]\([^)]*\)"""
)
_HTML_HEADING = re.compile(
    rf"(?P<code>{CODE.pattern})|<(?P<end>/?)[hH](?P<level>[1-6])\b", CODE.flags
)
_TIGHT_HEADING = re.compile(rf"(?P<code>{CODE.pattern})|^#{{1,6}}(?=[^#\s])", CODE.flags)
_STEP_LEVEL = 2


def tidied(text: str, is_colabs: bool) -> str:
    """Return it without badges that open it on the web. Colab needs no space in "#Title"."""
    if is_colabs:
        text = _TIGHT_HEADING.sub(lambda x: x["code"] or f"{x[0]} ", text)
    if not BADGE.search(text):
        return text
    text = BADGE.sub("", text).strip()
    return text if re.sub(r"</?(table|tbody|tr|td|p|div|center)\b[^>]*>|\s", "", text) else ""


def title_of(name: str) -> str:
    """Return a title for a file or a folder, from its name without a suffix."""
    title = re.sub(r"[-_]+", " ", re.sub(r"^\d{1,3}[-_. ]+(?=\D)", "", name)).strip()
    return title[:1].upper() + title[1:]


def _headings(text: str) -> Iterator[tuple[int, int, int, str]]:
    """Return the first line, the end, the level and the words of each heading."""
    # Words between two rules would read as a heading.
    skipped = text.count("\n") - front_matter(text)[1].count("\n")
    tokens = MarkdownIt("commonmark").parse(text)
    for token, words in itertools.pairwise(tokens):
        if (
            token.type == "heading_open"
            and token.level == 0
            and token.map
            and token.map[0] >= skipped
        ):
            yield token.map[0], token.map[1], int(token.tag[1]), " ".join(words.content.split("\n"))


def _levels(text: str) -> list[int]:
    tagged = (int(found["level"]) for found in _HTML_HEADING.finditer(text) if found["level"])
    return [*(level for _, _, level, _ in _headings(text)), *tagged]


def _shifted(text: str, by: int, above: list[int]) -> str:
    """Return a heading's new level.

    `above` has the levels of the open sections. None is skipped, as in "2.1.0.1".
    """
    lines = text.split("\n")
    headings = []
    for first, end, level, words in _headings(text):
        above[:] = [*(each for each in above if each < level + by), level + by]
        headings.append((first, end, f"{'#' * min(_STEP_LEVEL - 1 + len(above), 6)} {words}"))
    for first, end, heading in reversed(headings):
        lines[first:end] = [heading]
    return _HTML_HEADING.sub(
        lambda x: x["code"] or f"<{x['end']}h{min(int(x['level']) + by, 6)}", "\n".join(lines)
    )


def as_section(
    texts: Sequence[str], opens: bool, title: str, step: str
) -> tuple[list[str], str | None]:
    """Return the Markdown cells under one heading at a step's level, which has a label.

    `opens` says whether the first of them begins the notebook. If it does not bring that heading,
    one is returned too.
    """
    levels = [level for text in texts for level in _levels(text)]
    opening = texts[0] if texts and opens else ""
    first = next(_headings(opening), None)
    is_titled = first and first[2] == min(levels) and levels.count(first[2]) == 1
    by = _STEP_LEVEL + (not is_titled) - min(levels, default=0)
    above = [] if is_titled else [_STEP_LEVEL]
    texts = [_shifted(text, by, above) for text in texts]
    label = f"{{#sec-{re.sub('[._]', '-', step)}}}"
    if not (first and is_titled):
        return texts, f"## {front_matter(opening)[0].get('title') or escape(title)} {label}"
    if not re.search(r"\{[^{}]*#", first[3]):
        lines = texts[0].split("\n")
        start, end, _, words = next(_headings(texts[0]))
        lines[start:end] = [f"## {words} {label}"]
        texts[0] = "\n".join(lines)
    return texts, None
