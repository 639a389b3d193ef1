"""Keeps the HTML in a cell within that cell, as Jupyter does."""

import re

TAG = re.compile(
    r"""(?<!\\)<(?P<end>/?)(?P<name>[a-zA-Z][\w-]*)"""
    r"""(?:\s(?:[^<>"'\n]|"[^"]*"|'[^']*'|\n(?!\n))*)?/?>"""
)
_EMPTY = {"area", "br", "col", "embed", "hr", "img", "input", "link", "source", "track", "wbr"}
# A browser closes these by itself.
_SELF_CLOSING = {"dd", "dt", "li", "p"}
# So it does a table's parts, and Pandoc does not. Each ends those of its own depth or deeper.
_TABLE_DEPTHS = {"thead": 1, "tbody": 1, "tfoot": 1, "tr": 2, "td": 3, "th": 3}
_PAIRED = set(
    """a abbr address article aside audio b big blockquote button caption center cite code colgroup
    del details dfn div dl em figcaption figure font footer h1 h2 h3 h4 h5 h6 header i iframe ins
    kbd label mark nav object ol pre q rp rt ruby s samp script section small span strike strong
    style sub summary sup table tt u ul var video""".split()  # noqa: SIM905
)
_FOREIGN = {"svg", "math"}
_CAPTION = re.compile(r"(?is)(<table\b[^>]*>)\s*<caption\b[^>]*>(.*?)</caption>")
_HTML_HEADING = re.compile(
    r"(?i)(?:\A|(?<=\n\n))((?:<center>\s*)?<h([1-6])\b[^>]*>(?:(?!\n\n)[\s\S])*?</h\2>"
    r"(?:\s?</center>)?)[ \t]*(?=\n|\Z)"
)
_HEADING = re.compile(r"(?m)^(#{1,6} .*<.*?)([ \t]*\{[#.][^{}]*\})?[ \t]*$")


def _ends(opened: list[str], start: int) -> str:
    """Close the tags from `start` on."""
    ends = "".join(f"</{name}>" for name in reversed(opened[start:]))
    del opened[start:]
    return ends


def _implied_ends(opened: list[str], name: str) -> str:
    start = len(opened)
    for at in reversed(range(len(opened))):
        if opened[at] == "table":
            break
        if _TABLE_DEPTHS.get(opened[at], 0) >= _TABLE_DEPTHS[name]:
            start = at
    return _ends(opened, start)


def _balanced(text: str) -> str:
    """Return the text with open tags closed and stray ends removed.

    What is no tag, such as <unk>, stays text.
    """
    opened: list[str] = []

    def mend(tag: re.Match[str]) -> str:
        name = tag["name"].lower()
        is_foreign = name not in _FOREIGN and _FOREIGN.intersection(opened)
        if name == "br" and tag["end"]:
            return "<br>"
        if is_foreign or name in _EMPTY | _SELF_CLOSING:
            return tag[0]
        if name not in {*_PAIRED, *_FOREIGN, *_TABLE_DEPTHS}:
            return "\\" + tag[0]
        if tag[0].endswith("/>"):
            return f"{tag[0][:-2]}></{name}>"
        if not tag["end"]:
            before = _implied_ends(opened, name) if name in _TABLE_DEPTHS else ""
            opened.append(name)
            is_bare_table = name == "table" and "class" not in tag[0]
            return tag[0][:-1] + ' class="table">' if is_bare_table else before + tag[0]
        places = [at for at, each in enumerate(opened) if each == name]
        return _ends(opened, places[-1]) if places else ""

    text = TAG.sub(mend, text)
    return text + _ends(opened, 0).replace("<", "\n<")


def _as_heading(found: re.Match[str]) -> str:
    return f"{'#' * int(found[2])} {' '.join(found[1].split())}\n"


def _with_inline_tags(heading: re.Match[str]) -> str:
    # A block within a heading would end it for Pandoc.
    words = re.sub(r"(?i)<(/?)(?:center|div|p|h[1-6])\b", r"<\1span", heading[1])
    return _balanced(words).replace("\n", "") + (heading[2] or "")


def mended(text: str) -> str:
    """Return the text with its HTML in a form that Pandoc reads as a browser does."""
    text = _HEADING.sub(_with_inline_tags, _HTML_HEADING.sub(_as_heading, text))
    # Quarto would drop the caption from the PDF.
    text = _CAPTION.sub(r"\n\n\2\n\n\1", text)
    return _balanced(text.replace("<!--", "\\<!--"))
