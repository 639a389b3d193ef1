"""Gives headings and anchors ids that no other notebook has, and leads each link to its own."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ledgerbook.errors import suggest
from ledgerbook.report.prose.markup import SHORTCODE, Masked
from ledgerbook.report.prose.tags import TAG

# Quarto numbers what has such an id, and any notebook may refer to it.
NUMBERED = "sec|fig|tbl|eq|lst|thm|lem|cor|prp|cnj|def|exm|exr|sol|rem|alg|tip|nte|wrn|imp|cau"
_IS_NUMBERED = re.compile(rf"({NUMBERED})-")
_HEADING = re.compile(
    r"^(#{1,6} +)(.*?)(?: +#+)?(?:[ \t]*\{((?:[#.-]|\w+=)[^{}]*)\})?[ \t]*$", re.M
)
_OWN_ID = re.compile(r"(?<![^\s{])#([\w:.-]+)")
_HTML_ID = re.compile(r"""(?<=\s)(?:id|name)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")
_ANCHOR_TAG = re.compile(r"<(a|span)\s(?![^>]*href)[^>]*\b(?:id|name)\s*=[^>]*>(.*?)</\1>")
_TARGET = re.compile(
    r"""(?:(?<=\]\()|(?<=href=")|(?<=href='))(?P<file>[^#:()"'<>\n]*\.ipynb)?"""
    r"""(?(file)(?:\#|(?=[)"']))|\#)(?P<name>(?:[^()"'\n]|\([^()\n]*\)|'(?=\w))*?)"""
    r"""(?=\)|["']|\s+")"""
)
_PENDING = re.compile(r"\ue002(\d+)\ue003")


def labels_in(text: str) -> list[str]:
    """Return the labels that the Markdown gives to what Quarto numbers."""
    return re.findall(rf"(?<!\\)\{{[^{{}}\n]*?#((?:{NUMBERED})-[\w-]+)", text)


class _Link(NamedTuple):
    where: str
    scope: str
    file: Path | None
    name: str
    written: str


def _lenient(name: str) -> str:
    # Jupyter, GitHub and Pandoc each spell a heading's id in their own way.
    return re.sub(r"[\W_]", "", html.unescape(unquote(name)).casefold())


@dataclass
class Anchors:
    """`_ids` has, by scope, the id in the report for each name that its links may use."""

    _ids: dict[str, dict[str, str]] = field(default_factory=dict)
    _taken: set[str] = field(default_factory=lambda: {"footnotes", "abstract-text", "TOC"})
    _titles: Counter[tuple[str, str]] = field(default_factory=Counter)
    _links: list[_Link] = field(default_factory=list)

    def _add(self, scope: str, name: str, given: str | None = None) -> str:
        if given is None:
            given = stem = re.sub(r"[^\w-]+", "-", name).strip("-_") or "section"
            for number in range(1, len(self._taken) + 2):
                if given in self._taken:
                    given = f"{stem}-{number}"
        self._taken.add(given)
        ids = self._ids.setdefault(scope, {})
        ids.setdefault(name, given)
        ids.setdefault(_lenient(name), given)
        return given

    def _own(self, scope: str, name: str) -> str:
        return self._add(scope, name, name if _IS_NUMBERED.match(name) else None)

    def _heading(self, scope: str, masked: Masked, found: re.Match[str]) -> str:
        hashes, words, attributes = found[1], found[2], found[3] or ""
        if words.endswith(("]", ")")) and f"{words}{{" in found[0]:  # They are a span's.
            words, attributes = f"{words}{{{attributes}}}", ""
        aliases = [
            "".join(x) for tag in _ANCHOR_TAG.finditer(words) for x in _HTML_ID.findall(tag[0])
        ]
        words = _ANCHOR_TAG.sub(r"\2", words).strip()
        title = re.sub(r"\]\([^)]*\)|\]\{[^}]*\}", "", SHORTCODE.sub("", TAG.sub("", words)))
        title = masked.restored(title)
        if own := _OWN_ID.search(attributes):
            given = self._own(scope, own[1])
        else:
            slug = "-".join(re.findall(r"\w+", title.lower()))
            is_reserved = _IS_NUMBERED.match(slug) or slug == "refs" or not slug[:1].isalpha()
            given = self._add(scope, f"section-{slug}" if is_reserved else slug)
        # GitHub counts a notebook's headings of one name in this way.
        if repeats := self._titles[scope, _lenient(title)]:
            aliases.append(f"{title}-{repeats}")
        self._titles[scope, _lenient(title)] += 1
        for name in (title, *aliases):
            self._add(scope, name, given)
        attributes = f"#{given} {_OWN_ID.sub('', attributes).strip()}".strip()
        return f"{hashes}{words} {masked.hold(f'{{{attributes}}}')}"

    def rewrite(self, masked: Masked, scope: str, folder: Path, where: str) -> None:
        def in_attributes(found: re.Match[str]) -> str:
            return _OWN_ID.sub(lambda own: f"#{self._own(scope, own[1])}", found[0])

        def in_tag(tag: re.Match[str]) -> str:
            if tag["name"].lower() not in ("a", "div", "span", "p", *(f"h{n}" for n in range(7))):
                return tag[0]
            names = ["".join(x) for x in _HTML_ID.findall(tag[0])]
            if not names:
                return tag[0]
            given = self._own(scope, names[0])
            self._add(scope, names[-1], given)
            return f'{_HTML_ID.sub("", tag[0])[:-1].rstrip()} id="{given}">'

        def pending(found: re.Match[str]) -> str:
            file = (folder / unquote(found["file"])).resolve() if found["file"] else None
            name, written = masked.restored(found["name"]), masked.restored(found[0])
            self._links.append(_Link(where, scope, file, unquote(name), written))
            return f"\ue002{len(self._links) - 1}\ue003"

        text = _HEADING.sub(lambda found: self._heading(scope, masked, found), masked.text)
        text = re.sub(r"(?:(?<=[\]):])|(?<=: ))\{#[^{}]*\}", in_attributes, text)
        masked.text = _TARGET.sub(pending, TAG.sub(in_tag, text))

    def _find(self, link: _Link, scopes: Mapping[Path, str], known: set[str]) -> str | None:
        if link.file and link.file not in scopes:
            return link.written
        ids = self._ids.get(scopes[link.file] if link.file else link.scope, {})
        if not link.name:
            return f"#{next(iter(ids.values()), '') if link.file else ''}"
        for each in (ids, {name: name for name in known}, *self._ids.values()):
            if found := each.get(link.name) or each.get(_lenient(link.name)):
                return f"#{found}"
        return None

    def resolved(self, text: str, scopes: Mapping[Path, str], known: set[str]) -> str:
        """Return the text with its links resolved.

        `scopes` is by notebook, and `known` has the ids that are made elsewhere.
        """
        return _PENDING.sub(
            lambda x: self._find(self._links[int(x[1])], scopes, known) or "#", text
        )

    def dead_links(self, scopes: Mapping[Path, str], known: set[str]) -> Iterator[tuple[str, str]]:
        for link in self._links:
            if self._find(link, scopes, known) is None:
                nearest = suggest(link.name, self._ids.get(link.scope, {}).values())
                yield link.where, f"the link to #{link.name} leads to no heading. {nearest}"
