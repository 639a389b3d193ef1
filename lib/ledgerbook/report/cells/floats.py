"""Arranges a cell's outputs as Quarto's figures and tables, with their captions and layout."""

import html
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ledgerbook.markdown import attribute
from ledgerbook.report.cells.options import OF_FLOAT, OF_LAYOUT, OF_PICTURE, Options, float_kind
from ledgerbook.report.cells.shown import Shown
from ledgerbook.report.document import Document
from ledgerbook.report.parts import Output, Part, raw
from ledgerbook.report.prose.pictures import picture_in
from ledgerbook.report.supplements import NOUNS

# A figure or a table, after whatever the cell showed between it and the one before.
_Panel = list[Shown]


def attributes(options: Options, names: Sequence[str]) -> list[str]:
    """Return these options, as Pandoc's attributes."""
    values = {name: options[name] for name in names if name in options}
    texts = {k: x if isinstance(x, str) else json.dumps(x) for k, x in values.items()}
    return [f"{name}={attribute(text)}" for name, text in texts.items()]


def _texts(value: object) -> list[str]:
    return [" ".join(str(x).split()) for x in (value if isinstance(value, list) else [value or ""])]


def _panels(shown: list[Shown], names: dict[int, str]) -> dict[str, list[_Panel]]:
    """Return the panels by kind.

    `names` has the kind of float to which an output belongs, by the output's id.
    """
    panels: dict[str, list[_Panel]] = {}
    between: list[Shown] = []
    for each in shown:
        if name := names.get(id(each)):
            panel = [*between, each] if name in panels else [each]
            panels.setdefault(name, []).append(panel)
            between = []
        else:
            between.append(each)
    return panels


@dataclass
class Floats:
    """Those of one cell."""

    document: Document
    options: Options
    where: str
    _pictures: int = 0
    _note_parts: list[Part] = field(default_factory=list)

    def _markdown(self, text: str) -> Part:
        return Part(self.where, text)

    def _picture_options(self) -> Options:
        options = {x: self.options[x] for x in OF_PICTURE if x in self.options}
        alts = _texts(options.get("fig-alt"))
        alt = self.document.plain(alts[min(self._pictures, len(alts) - 1)], self.where)
        self._pictures += 1
        given = options | {"fig-alt": alt}
        return {name: attribute(str(value))[1:-1] for name, value in given.items() if value}

    def _version(self, version: str | Output, options: Options, only: str | None) -> Part:
        width = self.options.get("out-width")
        if isinstance(version, str):
            if version.startswith("![](") and width:
                version += f"{{width={attribute(str(width))}}}"
            return Part(self.where, version, only=only)
        kind = next(iter(version.get("data", ())), "")
        if kind.startswith("image/") and width:
            version = version | {"metadata": {kind: {"width": width}}}
        manuscript = self._as_markdown(version, options) if kind.startswith("image/") else None
        return Part(self.where, "", [version], options, only, manuscript)

    def _as_markdown(self, output: Output, options: Options) -> str:
        """Return a picture that is a file of ours, which can then be converted and exported."""
        [(kind, content)] = output["data"].items()
        suffix = {"image/svg+xml": ".svg", "image/png": ".png", "image/jpeg": ".jpg"}[kind]
        file = self.document.assets.add(picture_in({kind: content}) or b"", suffix)
        width = output["metadata"].get(kind, {}).get("width")
        given = [f'fig-alt="{options["fig-alt"]}"'] if "fig-alt" in options else []
        given += [f"width={attribute(str(width))}"] if width else []
        return f"![]({file}){{{' '.join(given)}}}" if given else f"![]({file})"

    def _parts(self, shown: Shown, is_bare: bool) -> list[Part]:
        # A bare output has no block of its own around it.
        options = self._picture_options() if shown.kind == "fig" else {}
        if is_bare and shown.kind in ("fig", "tbl"):
            options["output"] = "asis"
        if shown.html == shown.pdf:
            parts = [self._version(shown.html, options, None)]
        else:
            versions = {"html": shown.html, "pdf": shown.pdf}
            parts = [self._version(version, options, only) for only, version in versions.items()]
        if shown.manuscript:
            parts[-1] = replace(parts[-1], manuscript=shown.manuscript)
        side = options.get("fig-align")
        if side not in ("left", "right") or attributes(self.options, OF_LAYOUT):
            return parts
        # Quarto aligns a picture in the HTML alone.
        ends = (raw(x, "typst") for x in (f"#block(width: 100%, align({side})[", "])"))
        first, last = (Part(self.where, end, only="pdf") for end in ends)
        return [first, *parts, last]

    def _panel(self, panel: _Panel) -> list[Part]:
        parts = [part for shown in panel for part in self._parts(shown, True)]
        if len(panel) == 1:
            return parts
        return [self._markdown("::: {.with-text}"), *parts, self._markdown(":::")]

    def _keep_for_export(self, label: str, content: list[Part]) -> None:
        """Keep a table for an author's own paper, if the author has given it its label."""
        if label.startswith("tbl-") and label.startswith(str(self.options.get("label"))):
            self.document.tabulars[label] = [*content, *self._note_parts]

    def _float(self, label: str, content: list[Part], caption: str, *more: str) -> list[Part]:
        self.document.label(label, self.where)
        self._keep_for_export(label, content)
        given = " ".join([f"#{label}", *attributes(self.options, OF_FLOAT), *more])
        # Quarto takes the last paragraph for the caption.
        words = self.document.caption(caption, self.where) or "&#8203;"
        return [self._markdown(f"::: {{{given}}}"), *content, self._markdown(f"{words}\n\n:::")]

    def _laid_out(self, content: list[Part]) -> list[Part]:
        if layout := attributes(self.options, OF_LAYOUT):
            return [self._markdown(f"::: {{{' '.join(layout)}}}"), *content, self._markdown(":::")]
        return content

    def _several(self, label: str, members: list[_Panel], captions: list[str]) -> list[Part]:
        if len(captions) != len(members):
            self.document.fault(
                self.where,
                f"it has {len(captions)} captions for {len(members)} outputs. Give one to each.",
            )
        captions = [*captions, *[""] * len(members)]
        return [
            part
            for number, member in enumerate(members)
            for part in self._float(f"{label}-{number + 1}", self._panel(member), captions[number])
        ]

    def _own_label(self, kind: str) -> str | None:
        label = str(self.options.get("label"))
        return label if label.startswith(f"{kind}-") else None

    def _label(self, kind: str) -> str:
        scope = re.sub(r"\W", "-", self.document.scope.name)
        return self._own_label(kind) or f"{kind}-{scope}-cell-{len(self.document.labels)}"

    def _floats(self, kind: str, members: list[_Panel]) -> list[Part]:
        label = self._label(kind)
        captions = _texts(self.options.get(f"{kind}-cap"))
        if len(captions) > 1:
            return self._laid_out(self._several(label, members, captions))
        if subcaptions := self.options.get(f"{kind}-subcap"):
            texts = [""] * len(members) if subcaptions is True else _texts(subcaptions)
            content = self._several(label, members, texts)
        else:
            content = [part for member in members for part in self._panel(member)]
        return self._float(label, content, captions[0], *attributes(self.options, OF_LAYOUT))

    def _arranged(self, shown: list[Shown]) -> list[Part]:
        if not (kind := float_kind(self.options)):
            is_bare = bool(attributes(self.options, OF_LAYOUT))
            return self._laid_out([part for x in shown for part in self._parts(x, is_bare)])
        # The other kind of caption is for the other kind of output.
        second = "tbl" if kind == "fig" else "fig"
        groups = {kind: [x for x in shown if x.kind == kind]}
        if f"{second}-cap" in self.options:
            groups[second] = [x for x in shown if x.kind == second]
        elif not groups[kind]:
            groups[kind] = [x for x in shown if x.kind != "text"] or shown * (kind == "tbl")
        for name in (name for name, members in groups.items() if not members):
            call = "table(...)" if name == "tbl" else "plt.show()"
            self.document.problem(
                self.where,
                f"{self.options.get('label', 'its caption')} needs the output of {call}, or of "
                "another call that displays one.",
            )
        names = {id(each): name for name, members in groups.items() for each in members}
        panels = _panels(shown, names)
        placed = {id(each) for group in panels.values() for panel in group for each in panel}
        parts = []
        for each in shown:
            if id(each) not in placed:
                parts += self._parts(each, False)
            elif (name := names.get(id(each), "")) and each is groups[name][0]:
                shows = self._own_label(name)
                parts += (replace(x, shows=shows) for x in self._floats(name, panels[name]))
        return parts

    def _notes(self, shown: list[Shown]) -> list[Part]:
        notes = dict.fromkeys(each.note for each in shown if each.note)
        label = self._own_label("tbl")
        given = f".table-note of={attribute(label)}" if label else ".table-note"
        return [Part(self.where, f"::: {{{given}}}\n{note}\n:::", shows=label) for note in notes]

    def _supplement(self, shown: list[Shown]) -> list[Part]:
        """Return the supplement, folded under its caption. It has a number if the PDF has it."""
        document, kind = self.document, float_kind(self.options) or "fig"
        caption = document.plain(_texts(self.options.get(f"{kind}-cap"))[0], self.where)
        content = [part for each in shown for part in self._parts(each, True)]
        self._keep_for_export(str(self.options.get("label")), content)
        content += self._note_parts
        name, label = NOUNS[kind], self.options.get("label")
        if document.supplements:
            label = self._label(kind)
            document.label(label, self.where)
            printed = [part for part in content if part.only != "html"]
            name = document.supplements.add(label, caption, document.section, printed)
        elif label:
            document.unnumbered.add(label)
        anchor = f' id="{html.escape(label)}"' if label else ""
        words = f"{name}: {html.escape(caption)}"
        opening = f'<details{anchor} class="supplement"><summary>{words}</summary>'
        first, last = (self._markdown(raw(x, "html")) for x in (opening, "</details>"))
        return [replace(x, only="html") for x in (first, *content, last) if x.only != "pdf"]

    def parts(self, shown: list[Shown]) -> list[Part]:
        self._note_parts = self._notes(shown)
        if (
            self.options.get("supplement")
            and self.options.get("label") not in self.document.embedded
        ):
            return self._supplement(shown) if shown else []
        parts = self._arranged(shown) + self._note_parts
        columns = (self.options.get(x) for x in ("column", "fig-column", "tbl-column"))
        classes = [f"column-{x}" for x in columns if x]
        classes += " ".join(_texts(self.options.get("classes"))).split()
        if not (parts and classes):
            return parts
        given = " ".join(f".{name.lstrip('.')}" for name in classes)
        # For one thing in its margin, Quarto would narrow every page of the PDF.
        first, last = (Part(self.where, x, only="html") for x in (f"::: {{{given}}}", ":::"))
        return [first, *parts, last]
