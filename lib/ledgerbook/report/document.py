"""The report while it is put together, and the checks on its prose that Quarto does not make."""

import base64
import contextlib
import hashlib
import mimetypes
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ledgerbook.errors import LedgerbookError, suggest
from ledgerbook.markdown import attribute, escape
from ledgerbook.report.appendices import anchor
from ledgerbook.report.conditions import holds, keys_in, look_up
from ledgerbook.report.markup import (
    PARAGRAPH_BREAK,
    SHORTCODE,
    VERBATIM,
    Marked,
    mentioned_keys,
    quoted_keys,
    rewrite,
    without_asides,
)
from ledgerbook.report.privacy import local_path_in
from ledgerbook.report.status import badge, notice
from ledgerbook.report.typed import typed_results
from ledgerbook.runner.results import Results

ASSETS = "_stitched"
_OTHER_SHORTCODES = ("ledger", "environment", "pagebreak")
_ADDRESS = re.compile(r"\]\([^)]*\)|<\w+:[^>]*>")
REFERENCE = re.compile(r"(?<![\w\\])@(\w+(?:[-:.]\w+)*)")
_LABEL = re.compile(r"(?<!\\)\{[^{}\n]*?#((?:sec|fig|tbl|eq|lst)-[\w-]+)")
_IMAGE = re.compile(r"(!\[(?:[^\[\]]|\[[^\[\]]*\])*\]\()([^)\s]+)")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?=[A-Z@*\[{])")
_UNTRUE = "Not true of these results"


class Sentence(NamedTuple):
    """`text` has its values filled in."""

    where: str
    text: str
    keys: list[str]


class Claim(NamedTuple):
    sentence: Sentence
    condition: str
    is_true: bool


@dataclass
class Document:
    """`quotes` lists what each value shortcode must print, as pairs of key and text.

    With a problem there is no report. With `faults` there is a draft, which `check` refuses.
    `step` is the chapter being added, and `sections` has the heading under which each key arose.
    """

    results: Results
    step: str = ""
    parts: list[str] = field(default_factory=list)
    chapters: dict[str, slice] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    tables: dict[str, list[list[object]]] = field(default_factory=dict)
    quotes: list[tuple[str, str]] = field(default_factory=list)
    sentences: list[Sentence] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    sections: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    references: list[tuple[str, str]] = field(default_factory=list)
    _problems: list[str] = field(default_factory=list)

    def fault(self, where: str, text: str) -> None:
        self.faults.append(f"{where}: {text}")

    def problem(self, where: str, text: object) -> None:
        self._problems.append(f"{where}: {text}")

    def label(self, name: str, where: str) -> None:
        if name in self.labels:
            self.problem(where, f"the label {name} is also in {self.labels[name]}. Rename one.")
        self.labels[name] = where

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
                known = ("value", "status", *_OTHER_SHORTCODES)
                raise ValueError(f"there is no shortcode '{name}'. {suggest(name, known)}")
        return None

    def _sentence(self, text: str, where: str, keys: list[str]) -> Sentence:
        def fill(found: re.Match[str]) -> str:
            with contextlib.suppress(ValueError):
                return (self._quote(found[1]) or ("", ""))[1]
            return ""

        return Sentence(where, " ".join(SHORTCODE.sub(fill, text).split()), keys)

    def _check_paragraph(self, paragraph: str, where: str) -> None:
        ledger = self.results.ledger
        for key in (key for key in mentioned_keys(paragraph) if key in ledger):
            other = ledger[key].companion
            source = ledger[key].source
            if other and other.key not in quoted_keys(paragraph):
                self.problem(
                    where,
                    f"{key} may not be quoted without its companion. Add "
                    f"{{{{< value {other.key} >}}}} to the same paragraph.",
                )
            if source and source not in REFERENCE.findall(paragraph):
                self.fault(where, f"{key} is a published figure. Cite [@{source}] beside it.")
        for text in _SENTENCE_END.split(paragraph):
            if keys := mentioned_keys(text):
                self.sentences.append(self._sentence(text, where, keys))

    def _expand(self, text: str, where: str, linked: bool) -> str:
        for paragraph in PARAGRAPH_BREAK.split(text):
            self._check_paragraph(paragraph, where)

        # Left for Quarto to expand, each shortcode costs Pandoc a scan of the rest of the report.
        def expand(found: re.Match[str]) -> str:
            try:
                if found[1].split()[:1] == ["status"]:
                    return badge(self.results, found[1].removeprefix("status").strip())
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

        return SHORTCODE.sub(expand, text)

    def _find_typed(self, text: str, where: str) -> None:
        for message in typed_results(text, self.results.ledger, self.step):
            self.fault(where, message)

    def plain(self, text: str, where: str) -> str:
        """Text for an attribute, where a value can be printed but not linked."""
        self._find_typed(text, where)
        return self._expand(rewrite(text, "literal", lambda x: x.body), where, linked=False)

    def _when(self, marked: Marked) -> str:
        is_shown = holds(marked.condition, self.results)
        return rewrite(marked.body, "when", self._when) if is_shown else ""

    def _claim(self, where: str, marked: Marked) -> str:
        condition = marked.condition
        body = rewrite(marked.body, "claim", partial(self._claim, where))
        entries = {key: look_up(key, self.results) for key in keys_in(condition)}
        sentence = self._sentence(body, where, list(entries))
        is_true = holds(condition, self.results)
        self.claims.append(Claim(sentence, condition, is_true))
        if not entries:
            self.fault(where, f"the claim `{condition}` rests on no value. Give it a key to test.")
        if is_true:
            return body
        if not any("generated" in entry.status for entry in entries.values()):
            found = ", ".join(f"{key} is {entry.text}" for key, entry in entries.items())
            self.fault(
                where,
                f"the claim “{sentence.text}” is false: `{condition}` fails, as {found}. Rewrite "
                "the sentence and its condition, or quote a derived word.",
            )
        if marked.is_block:
            return notice(f"**{_UNTRUE}.**\n{body}")
        return f"[{body} **({_UNTRUE.lower()})**]{{.false-claim}}"

    def prose(self, text: str, where: str) -> str:
        """Check an author's Markdown, and return it with its conditions and values resolved."""
        text = without_asides(text)
        try:
            # In every branch, so that a typed number does not wait for the run that shows it.
            self._find_typed(text, where)
            text = rewrite(rewrite(text, "when", self._when), "claim", partial(self._claim, where))
            if found := re.search(r"\{[^{}]*(?<![\w-])\.(when|claim)\b", VERBATIM.sub("", text)):
                raise ValueError(f'a condition is malformed. Write [words]{{.{found[1]} if="…"}}.')
        except ValueError as error:
            self.problem(where, error)
            return ""
        if any(SHORTCODE.search(found[0]) for found in VERBATIM.finditer(text)):
            self.problem(where, "a shortcode stands in code or mathematics. Move it outside.")
        words = VERBATIM.sub(" ", text)
        if re.search(r"(?<!\{)\{\{\s*(<|value\b)|\{<\s*value\b", SHORTCODE.sub("", words)):
            self.problem(where, "a shortcode is malformed. Write {{< value KEY >}}.")
        if re.search(r"@(sec|fig|tbl|eq)-[\w-]+\s+\[@", words):
            self.problem(where, "Quarto drops a citation just after a cross-reference. Part them.")
        self.find_labels(words, where)
        self.references += [(name, where) for name in REFERENCE.findall(_ADDRESS.sub("", words))]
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

        self.add(_IMAGE.sub(embed, self.prose(text, where)), where)

    def add(self, part: str, where: str) -> None:
        if folder := local_path_in(part, self.results.run.project.root):
            self.fault(where, f"it shows the local path {folder}. Give a path within the project.")
        self.parts.append(part)

    def verify(self, citations: set[str]) -> None:
        known = citations | self.labels.keys()
        for key, entry in self.results.ledger.items():
            if entry.source and entry.source not in citations:
                nearest = suggest(entry.source, citations)
                self.problem(
                    entry.step, f"the source of {key} is not in the bibliography. {nearest}"
                )
        for name, where in self.references:
            if name not in known and name[0].lower() + name[1:] not in self.labels:
                self.problem(where, f"@{name} is no label or citation. {suggest(name, known)}")
        if self._problems:
            listed = "\n  ".join(dict.fromkeys(self._problems))
            raise LedgerbookError(f"The report cannot be built:\n  {listed}")
