"""The report while it is put together, and the checks on its prose that Quarto does not make."""

import base64
import hashlib
import mimetypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ledgerbook.errors import LedgerbookError, suggest
from ledgerbook.markdown import attribute, escape
from ledgerbook.report.appendices import anchor
from ledgerbook.report.conditions import holds, look_up
from ledgerbook.runner.results import Results

ASSETS = "_stitched"
_SHORTCODE = re.compile(r"(?<!\{)\{\{<\s*(.*?)\s*>\}\}", re.DOTALL)
_OTHER_SHORTCODES = ("ledger", "environment", "pagebreak")
_VERBATIM = re.compile(
    r"^[ \t]*(?P<fence>```+|~~~+).*?^[ \t]*(?P=fence)|(?<!\\)(?P<ticks>`+).+?(?P=ticks)"
    r"|\$\$.+?\$\$|(?<!\\)\$(?=\S)[^$\n]+(?<=\S)\$(?!\d)",
    re.DOTALL | re.MULTILINE,
)
_COMMENT = re.compile(rf"(?P<code>{_VERBATIM.pattern})|<!--.*?-->", _VERBATIM.flags)
_ADDRESS = re.compile(r"\]\([^)]*\)|<\w+:[^>]*>")
_REFERENCE = re.compile(r"(?<![\w\\])@(\w+(?:[-:.]\w+)*)")
_LABEL = re.compile(r"(?<!\\)\{[^{}\n]*?#((?:sec|fig|tbl|eq|lst)-[\w-]+)")
_IMAGE = re.compile(r"(!\[(?:[^\[\]]|\[[^\[\]]*\])*\]\()([^)\s]+)")
_WHEN_SPAN = re.compile(r'\[((?:[^\[\]]|\[[^\[\]]*\])*)\]\{\.when +if="([^"]+)"\}')
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n|\n\s*(?:[-*+]|\d+\.) ")
_FRONT_MATTER = re.compile(r"\A\s*---\n\S.*?\n---\s*$", re.DOTALL | re.MULTILINE)


def _resolve_blocks(text: str, results: Results) -> Iterator[str]:
    """The lines that remain when false `.when` blocks, and the fences of true ones, are gone."""
    blocks: list[tuple[bool, bool]] = []
    code = [match.span() for match in _VERBATIM.finditer(text) if match["fence"]]
    for match in re.finditer(r"^.*$", text, re.MULTILINE):
        line, showing = match[0], all(shown for _, shown in blocks)
        fence = re.fullmatch(r"\s*:{3,}\s*(.*?)\s*", line)
        if fence and not any(start <= match.start() < end for start, end in code):
            if fence[1] and re.search(r"\.when\b", fence[1]):
                if not (condition := re.search(r'\bif="([^"]+)"', line)):
                    raise ValueError('a .when block needs a condition, as in if="ran(topics)".')
                blocks.append((True, showing and holds(condition[1], results)))
                line = ""
            elif fence[1]:
                blocks.append((False, True))
            elif not blocks:
                raise ValueError("a ::: closes no block. Open and close a block in one cell.")
            elif blocks.pop()[0]:
                line = ""
        if showing:
            yield line
    if blocks:
        raise ValueError("a ::: block is not closed. Open and close a block in one cell.")


def quoted_keys(text: str) -> list[str]:
    """The keys whose values the text quotes."""
    shortcodes = [found.split() for found in _SHORTCODE.findall(text)]
    return [words[1] for words in shortcodes if len(words) == 2 and words[0] == "value"]


@dataclass
class Document:
    """`quotes` lists what each value shortcode must print, as pairs of key and text."""

    results: Results
    parts: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    quotes: list[tuple[str, str]] = field(default_factory=list)
    _labels: dict[str, str] = field(default_factory=dict)
    _references: list[tuple[str, str]] = field(default_factory=list)
    _problems: list[str] = field(default_factory=list)

    def problem(self, where: str, text: object) -> None:
        self._problems.append(f"{where}: {text}")

    def label(self, name: str, where: str) -> None:
        if name in self._labels:
            self.problem(where, f"the label {name} is also in {self._labels[name]}. Rename one.")
        self._labels[name] = where

    def find_labels(self, text: str, where: str) -> None:
        for name in _LABEL.findall(text):
            self.label(name, where)

    def add_file(self, content: bytes, suffix: str) -> str:
        name = f"{ASSETS}/{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
        self.files[name] = content
        return name

    def add_image(self, bundle: Mapping[str, Any]) -> str | None:
        """The path for the image among a notebook's versions of one output, if it has one."""
        for kind in ("image/svg+xml", "image/png", "image/jpeg"):
            if kind in bundle:
                text = "".join(bundle[kind])
                is_markup = text.lstrip().startswith("<")
                content = text.encode() if is_markup else base64.b64decode(text)
                return self.add_file(content, mimetypes.guess_extension(kind) or "")
        return None

    def _quote(self, shortcode: str) -> tuple[str, str] | None:
        match shortcode.split():
            case ["value", key]:
                return key, look_up(key, self.results).text
            case ["value", key, "interval"]:
                if interval := look_up(key, self.results).interval:
                    return key, interval.text
                raise ValueError(f"{key} has no interval. Record one, or quote the value alone.")
            case ["value", *_] | []:
                raise ValueError("write {{< value KEY >}} or {{< value KEY interval >}}.")
            case [name, *_] if name not in _OTHER_SHORTCODES:
                known = ("value", *_OTHER_SHORTCODES)
                raise ValueError(f"there is no shortcode '{name}'. {suggest(name, known)}")
        return None

    def _check_companions(self, text: str, where: str) -> None:
        for paragraph in _PARAGRAPH_BREAK.split(text):
            shortcodes = [found.split() for found in _SHORTCODE.findall(paragraph)]
            for key in (words[1] for words in shortcodes if len(words) > 1):
                other = self.results.ledger[key].companion if key in self.results.ledger else None
                if other and other.key not in quoted_keys(paragraph):
                    self.problem(
                        where,
                        f"{key} may not be quoted without its companion. Add "
                        f"{{{{< value {other.key} >}}}} to the same paragraph.",
                    )

    def _expand(self, text: str, where: str, linked: bool) -> str:
        self._check_companions(text, where)

        # Left for Quarto to expand, each shortcode costs Pandoc a scan of the rest of the report.
        def expand(found: re.Match[str]) -> str:
            try:
                quote = self._quote(found[1])
            except ValueError as error:
                self.problem(where, error)
                return ""
            if quote is None or not linked:
                return quote[1] if quote else found[0]
            self.quotes.append(quote)
            key, shown = quote
            meaning = attribute(self.results.ledger[key].description)
            return f'[{escape(shown)}]{{.ledger-value row="{anchor(key)}" title={meaning}}}'

        return _SHORTCODE.sub(expand, text)

    def plain(self, text: str, where: str) -> str:
        """Text for an attribute, where a value can be printed but not linked."""
        return self._expand(text, where, linked=False)

    def prose(self, text: str, where: str) -> str:
        """Check an author's Markdown, and return it with its conditions and values resolved."""
        text = _COMMENT.sub(lambda found: found["code"] or "", _FRONT_MATTER.sub("", text))
        try:
            text = "\n".join(_resolve_blocks(text, self.results))
            text = _WHEN_SPAN.sub(lambda span: span[1] * holds(span[2], self.results), text)
            if re.search(r"\{[^{}]*\.when\b", _VERBATIM.sub("", text)):
                raise ValueError('a condition is malformed. Write [words]{.when if="…"}.')
        except ValueError as error:
            self.problem(where, error)
            return ""
        if any(_SHORTCODE.search(found[0]) for found in _VERBATIM.finditer(text)):
            self.problem(where, "a shortcode stands in code or mathematics. Move it outside.")
        words = _VERBATIM.sub(" ", text)
        if re.search(r"(?<!\{)\{\{\s*(<|value\b)|\{<\s*value\b", _SHORTCODE.sub("", words)):
            self.problem(where, "a shortcode is malformed. Write {{< value KEY >}}.")
        if re.search(r"@(sec|fig|tbl|eq)-[\w-]+\s+\[@", words):
            self.problem(where, "Quarto drops a citation just after a cross-reference. Part them.")
        self.find_labels(words, where)
        self._references += [(name, where) for name in _REFERENCE.findall(_ADDRESS.sub("", words))]
        return self._expand(text, where, linked=True)

    def add_prose(
        self, text: str, where: str, folder: Path, attachments: Mapping[str, Any] | None = None
    ) -> None:
        """Add Markdown whose images lie in `folder` or among a cell's attachments."""

        def embed(image: re.Match[str]) -> str:
            bundle = (attachments or {}).get(image[2].removeprefix("attachment:"))
            if bundle and (name := self.add_image(bundle)):
                return image[1] + name
            if (path := folder / image[2]).is_file():
                return image[1] + self.add_file(path.read_bytes(), path.suffix)
            self.problem(where, f"the image {image[2]} is not a file beside it. Save it there.")
            return image[0]

        self.parts.append(_IMAGE.sub(embed, self.prose(text, where)))

    def verify(self, citations: set[str]) -> None:
        known = citations | self._labels.keys()
        for name, where in self._references:
            if name not in known and name[0].lower() + name[1:] not in self._labels:
                self.problem(where, f"@{name} is no label or citation. {suggest(name, known)}")
        if self._problems:
            listed = "\n  ".join(dict.fromkeys(self._problems))
            raise LedgerbookError(f"The report cannot be built:\n  {listed}")
