"""Keeps the HTML in a cell within that cell, as Jupyter does."""

import re

TAG = re.compile(
    r"""(?<!\\)<(?P<end>/?)(?P<name>[a-zA-Z][\w-]*)"""
    r"""(?:\s(?:[^<>"'\n]|"[^"]*"|'[^']*'|\n(?!\n))*)?/?>"""
)
_EMPTY = {"area", "br", "col", "embed", "hr", "img", "input", "link", "source", "track", "wbr"}
# A browser closes these by itself.
_SELF_CLOSING = {"dd", "dt", "li", "p", "tbody", "td", "tfoot", "th", "thead", "tr"}
_PAIRED = set(
    """a abbr address article aside audio b big blockquote button caption center cite code colgroup
    del details dfn div dl em figcaption figure font footer h1 h2 h3 h4 h5 h6 header i iframe ins
    kbd label mark nav object ol pre q rp rt ruby s samp script section small span strike strong
    style sub summary sup table tt u ul var video""".split()  # noqa: SIM905
)
_FOREIGN = {"svg", "math"}


def balanced(text: str) -> str:
    """With open tags closed and stray ends removed. What is no tag, such as <unk>, stays text."""
    opened: list[str] = []

    def mend(tag: re.Match[str]) -> str:
        name = tag["name"].lower()
        is_foreign = name not in _FOREIGN and _FOREIGN.intersection(opened)
        if name == "br" and tag["end"]:
            return "<br>"
        if is_foreign or name in _EMPTY | _SELF_CLOSING:
            return tag[0]
        if name not in _PAIRED | _FOREIGN:
            return "\\" + tag[0]
        if tag[0].endswith("/>"):
            return f"{tag[0][:-2]}></{name}>"
        if not tag["end"]:
            opened.append(name)
            is_bare_table = name == "table" and "class" not in tag[0]
            return tag[0][:-1] + ' class="table">' if is_bare_table else tag[0]
        ends = []
        while name in opened and name not in ends:
            ends.append(opened.pop())
        return "".join(f"</{each}>" for each in ends)

    text = TAG.sub(mend, text.replace("<!--", "\\<!--"))
    return text + "".join(f"\n</{name}>" for name in reversed(opened))
