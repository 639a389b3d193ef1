"""Carries the pictures that Markdown or HTML names into the report."""

import base64
import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

from ledgerbook.report.assets import Assets
from ledgerbook.report.prose.markup import BRACKETED
from ledgerbook.report.prose.tags import TAG

REMOTE = re.compile(r"(?i)(https?:)?//")
_IMAGE = re.compile(
    rf"""(?<!\\)!\[(?P<alt>{BRACKETED})\]\(\s*(?P<address><[^<>\n]*>|(?:[^()\n]|\([^()\n]*\))+?)"""
    r"""(?P<title>\s+"[^"]*"|\s+'[^']*')?\s*\)"""
)
_SOURCE = re.compile(r"""(?i)(?<=\s)src\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")
_PLAYERS = ("audio", "video", "source")


def picture_in(bundle: Mapping[str, Any]) -> bytes | None:
    """Return the picture among a notebook's versions of one output or attachment."""
    kinds = sorted((x for x in bundle if x.startswith("image/")), key=lambda x: "svg" not in x)
    for text in ("".join(bundle[kind]) for kind in kinds):
        return text.encode() if text.lstrip().startswith("<") else base64.b64decode(text)
    return None


def addresses(text: str) -> list[str]:
    """Return the addresses of the pictures and the other files that the Markdown shows."""
    named = [found["address"].strip("<>") for found in _IMAGE.finditer(text)]
    named += ["".join(source) for tag in TAG.finditer(text) for source in _SOURCE.findall(tag[0])]
    named += re.findall(r"(?m)^ {0,3}\[[^\]]+\]: *(\S+)", text)
    return [each for name in named if len(name) < 250 for each in (name, unquote(name))]


@dataclass
class Pictures:
    """Those of one cell. `remote` lists the addresses that could not be carried, and `missing` says
    why each other picture could not.
    """

    assets: Assets
    folder: Path
    attachments: Mapping[str, Any] = field(default_factory=dict)
    remote: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def _content(self, address: str) -> bytes:
        if address.startswith("data:"):
            kind, _, data = address.partition(",")
            return base64.b64decode(data) if kind.endswith("base64") else unquote_to_bytes(data)
        plain = re.sub(r"\\(\W|_)", r"\1", address)
        names = [address, plain, unquote(plain), unquote(re.split("[?#]", plain)[0])]
        for name in (*names, address.replace("\\", "/")):
            if content := picture_in(self.attachments.get(name.removeprefix("attachment:"), {})):
                return content
            if (self.folder / name).is_file():
                return (self.folder / name).read_bytes()
        raise ValueError("is not a file beside it. Save it there.")

    def _carried(self, address: str, is_picture: bool = True) -> str | None:
        try:
            content = self._content(address)
            if is_picture:
                return self.assets.add_picture(content)
        except ValueError as error:
            self.missing.append(f"the image {address[:80]} {error}")
            return None
        return self.assets.add(content, Path(address).suffix.lower() or ".bin")

    def _image(self, found: re.Match[str]) -> str:
        address = found["address"].removeprefix("<").removesuffix(">")
        if REMOTE.match(address):
            self.remote.append(address)
            return f"[{found['alt'] or 'A picture from the web'}]{{.left-out}}"
        if (carried := self._carried(address)) is None:
            return f"[{found['alt'] or 'A picture that is missing'}]{{.left-out}}"
        return f"![{found['alt']}]({carried}{found['title'] or ''})"

    def _tag(self, tag: re.Match[str]) -> str:
        name = tag["name"].lower()
        if not (source := _SOURCE.search(tag[0])):
            return tag[0]
        address = html.unescape("".join(source.groups(""))).strip()
        if REMOTE.match(address) or (name not in ("img", *_PLAYERS) and address[:5] != "data:"):
            self.remote.append(address)
            note = '<span class="left-out">A picture from the web</span>'
            return note if name == "img" else tag[0].replace(source[0], "")
        if name != "img" and address.startswith("data:"):
            return tag[0]
        if (carried := self._carried(address, name == "img")) is None:
            note = '<span class="left-out">A picture that is missing</span>'
            return note if name == "img" else tag[0].replace(source[0], "")
        return tag[0].replace(source[0], f'src="{carried}"')

    def in_html(self, text: str) -> str:
        return TAG.sub(self._tag, text)

    def in_markdown(self, text: str) -> str:
        return _IMAGE.sub(self._image, self.in_html(text))
