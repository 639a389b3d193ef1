"""The report while it is put together, and the checks on its prose that Quarto does not make."""

import contextlib
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from ledgerbook.errors import first_few, suggest
from ledgerbook.gate.folders import local_path_in
from ledgerbook.markdown import attribute, escape, fenced
from ledgerbook.project.variables import names_in
from ledgerbook.report.appendices import anchor
from ledgerbook.report.assets import Assets
from ledgerbook.report.manuscript.omitting import without_references
from ledgerbook.report.parts import Output, Part, shielded
from ledgerbook.report.plain_tables import Link
from ledgerbook.report.prose.anchors import NUMBERED, Anchors, labels_in
from ledgerbook.report.prose.citations import REFERENCE, latex_citations
from ledgerbook.report.prose.conditions import grounds, holds, keys_in, look_up
from ledgerbook.report.prose.markup import (
    CODE,
    CONDITION_ADVICE,
    MALFORMED_CONDITION,
    PARAGRAPH_BREAK,
    SHORTCODE,
    SHORTCODE_ADVICE,
    VERBATIM,
    Marked,
    Masked,
    malformed_shortcodes,
    markup_in,
    mentioned_keys,
    quoted_keys,
    rewrite,
)
from ledgerbook.report.prose.pictures import Pictures
from ledgerbook.report.prose.scope import Scope
from ledgerbook.report.prose.shortcodes import OURS, Quote, quote
from ledgerbook.report.prose.tags import TAG
from ledgerbook.report.prose.ties import Tie
from ledgerbook.report.prose.typed import typed_results, without_computed_rows
from ledgerbook.report.status import badge, notice
from ledgerbook.report.supplements import Supplements
from ledgerbook.runner.results import Results

_ADDRESS = re.compile(rf"\]\([^)]*\)|<\w+:[^>]*>|{TAG.pattern}")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?=[A-Z@*\[{])")
UNTRUE = "Not true of these results"


class Sentence(NamedTuple):
    """`text` has its values filled in."""

    where: str
    text: str
    keys: list[str]


class Claim(NamedTuple):
    sentence: Sentence
    condition: str
    is_true: bool


class ShownTable(NamedTuple):
    """`scores` are the numbers and intervals for which its `step` stored predictions with it."""

    rows: Sequence[Sequence[object]]
    scores: Sequence[Any] = ()
    step: str = ""


@dataclass
class Document:
    """`quotes` lists what each value shortcode must print, as pairs of key and text.

    With a problem there is no report. With `faults` there is a draft, which `check` refuses.
    `notes` only tell the author what was left out. `scope` is the notebook or the file being
    added. For each key, `sections` has the heading under which it arose, and `cells` the code.
    `scripts` must each stand once in the HTML. `shown_tables` has every table, with or
    without a label. `outputs` has what is shown of each cell, by step and cell id. `noticed` is
    what the chapters' notices have said so far. The sections of the `omitted` labels are left out.
    `marks` says, by the label of a cell's figure or table, how its step falls short of complete.
    `adopted` has the places in adopted notebooks, and `ties` their typed numbers, by step.
    There are `supplements` only if the PDF has a place for them, and otherwise their labels are
    `unnumbered`. `tabulars` has the content of each table that an author has labelled. `embedded`
    are the labels that a file under report/ places, and `left_out` the figures and tables that
    nothing shows, since the suite leaves their chapters out.
    """

    results: Results
    has_ledger: bool = True
    prints_whole_ledger: bool = True
    omitted: set[str] = field(default_factory=set)
    titles: dict[str, str] = field(default_factory=dict)
    scope: Scope = field(init=False)
    parts: list[Part] = field(default_factory=list)
    chapters: dict[str, slice] = field(default_factory=dict)
    assets: Assets = field(default_factory=Assets)
    scripts: dict[str, str] = field(default_factory=dict)
    html_ids: dict[str, str] = field(default_factory=dict)
    tables: dict[str, list[list[object]]] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)
    shown_tables: list[ShownTable] = field(default_factory=list)
    quotes: list[tuple[str, str]] = field(default_factory=list)
    sentences: list[Sentence] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    sections: dict[str, str] = field(default_factory=dict)
    cells: dict[str, Link] = field(default_factory=dict)
    outputs: dict[str, dict[str, list[Output]]] = field(default_factory=dict)
    noticed: set[tuple[str, str]] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    adopted: set[str] = field(default_factory=set)
    ties: dict[str, list[Tie]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    references: list[tuple[str, str]] = field(default_factory=list)
    supplements: Supplements | None = None
    unnumbered: set[str] = field(default_factory=set)
    tabulars: dict[str, list[Part]] = field(default_factory=dict)
    embedded: set[str] = field(default_factory=set)
    left_out: list[Part] = field(default_factory=list)
    _anchors: Anchors = field(default_factory=Anchors)
    _problems: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.scope = Scope("report", self.results.run.project.root / "report")

    @property
    def section(self) -> str | None:
        """Return the label of the last heading so far."""
        return next((x for x in reversed(self.labels) if x.startswith("sec-")), None)

    def note(self, where: str, text: str) -> None:
        self.notes.append(f"{where}: {text}")

    def fault(self, where: str, text: str) -> None:
        self.faults.append(f"{where}: {text}")

    def blemish(self, where: str, text: str) -> None:
        """Say what cannot be shown. Of an adopted notebook, no edit is asked for that."""
        (self.note if where in self.adopted else self.fault)(where, text)

    def problem(self, where: str, text: object) -> None:
        self._problems.append(f"{where}: {text}")

    def label(self, name: str, where: str) -> None:
        if name in self.labels:
            self.problem(where, f"the label {name} is also in {self.labels[name]}. Rename one.")
        self.labels[name] = where

    def find_labels(self, text: str, where: str) -> None:
        for name in labels_in(text):
            self.label(name, where)

    def tabulate(self, table: ShownTable, label: object) -> None:
        """Export a table for the rows that `table` stored."""
        self.shown_tables.append(table)
        if str(label).startswith("tbl-"):
            self.tables.setdefault(str(label), []).extend(map(list, table.rows))

    def tabulate_text(self, table: str) -> None:
        """Export the text for a table of which there is only the Markdown or the HTML."""
        self.shown_tables.append(ShownTable([[], re.split(r"\||<[^>]*>", table)]))

    def look_for_paths(self, text: str, where: str) -> None:
        if folder := local_path_in(text, self.results.run.project.root):
            self.fault(where, f"it shows the local path {folder}. Give a path within the project.")

    def _quote(self, shortcode: str) -> Quote | None:
        return quote(shortcode, self.results, self.scope.name)

    def _sentence(self, text: str, where: str, keys: list[str]) -> Sentence:
        def fill(found: re.Match[str]) -> str:
            with contextlib.suppress(ValueError):
                return (self._quote(found[1]) or ("", found[0]))[1]
            return found[0]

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
            if text.strip():
                self.sentences.append(self._sentence(text, where, mentioned_keys(text)))

    def _is_of_a_failed_step(self, shortcode: str) -> bool:
        results = self.results
        lacking = (x for x in results.run.project.steps if x not in results.steps)
        return bool(results.failed) and any(f" {name}." in shortcode for name in lacking)

    def with_whole_keys(self, text: str) -> str:
        """Return the text of the cell at hand with a key in place of each variable's name."""
        if self.scope.cell is None or not ("{{<" in text or 'if="' in text):
            return text
        masked = Masked(text)
        changed = self.results.names.with_whole_keys(masked.text, self.scope.name, self.scope.cell)
        return masked.restored(changed)

    def _expand(self, text: str, where: str, linked: bool) -> str:
        for paragraph in PARAGRAPH_BREAK.split(text):
            self._check_paragraph(paragraph, where)

        # Left for Quarto to expand, each shortcode costs Pandoc a scan of the rest of the report.
        def expand(found: re.Match[str]) -> str:
            try:
                if found[1].split()[:1] == ["status"]:
                    return badge(self.results, found[1].removeprefix("status").strip())
                quoted = self._quote(found[1])
            except ValueError as error:
                if self._is_of_a_failed_step(found[1]):
                    return "??"
                self.problem(where, error)
                return ""
            if quoted is None:
                if found[1].split()[0] == "embed" and not self.scope.name.startswith("report/"):
                    self.problem(where, f"`{found[0]}` works only in a file under report/.")
                return found[0]
            key, shown = quoted
            if key is None or not linked:
                return escape(shown) if linked else shown
            self.quotes.append((key, shown))
            meaning = attribute(self.results.ledger[key].description)
            place = "row" if self.has_ledger else "unlisted"
            return f'[{escape(shown)}]{{.ledger-value {place}="{anchor(key)}" title={meaning}}}'

        return SHORTCODE.sub(expand, text)

    def find_typed(self, text: str, where: str) -> None:
        if where in self.adopted:  # There they are tied to outputs.
            return
        for message in typed_results(text, self.results.ledger, self.scope.name):
            self.fault(where, message)

    def refuse_markup(self, text: str, where: str, what: str) -> None:
        """Note a fault if a text that is printed as it is holds markup. `what` names the text."""
        if found := markup_in(text, self.results.ledger):
            self.blemish(where, f"`{found}` would be printed as it is in {what}. Take it out.")

    def plain(self, text: str, where: str) -> str:
        """Return text for an attribute, where a value can be printed but not linked."""
        self.find_typed(text := self.with_whole_keys(text), where)
        try:
            text = self._decided(text, where, is_plain=True)
            text = rewrite(text, "literal", lambda x: x.body)
        except ValueError as error:
            self.problem(where, error)
            return ""
        return self._expand(text, where, linked=False)

    def _decided(self, text: str, where: str, is_plain: bool = False) -> str:
        """Return the text with its conditions and claims resolved, or raise a ValueError."""
        text = rewrite(text, "when", self._when)
        text = rewrite(text, "claim", partial(self._claim, where, is_plain))
        words = VERBATIM.sub(" ", text)
        if found := MALFORMED_CONDITION.search(words):
            raise ValueError(f"in `{found[0]}`, {CONDITION_ADVICE}")
        for message in latex_citations(words):
            self.blemish(where, message)
        for shortcode in malformed_shortcodes(words):
            # Without the angle, it may be a template of Jinja's in an adopted notebook.
            if "<" in shortcode or where not in self.adopted:
                raise ValueError(f"in `{shortcode}`, {SHORTCODE_ADVICE}")
        return text

    def _when(self, marked: Marked) -> str:
        is_shown = holds(marked.condition, self.results)
        return rewrite(marked.body, "when", self._when) if is_shown else ""

    def _claim(self, where: str, is_plain: bool, marked: Marked) -> str:
        condition = marked.condition
        body = rewrite(marked.body, "claim", partial(self._claim, where, is_plain))
        entries = {key: look_up(key, self.results) for key in keys_in(condition)}
        sentence = self._sentence(body, where, list(entries))
        is_true = holds(condition, self.results)
        self.claims.append(Claim(sentence, condition, is_true))
        if not entries:
            self.fault(where, f"the claim `{condition}` rests on no value. Give it a key to test.")
        if is_true:
            return body
        if not any(map(self.results.is_of_a_stand_in, entries.values())):
            found = ", ".join(grounds(condition, self.results))
            self.fault(
                where,
                f"the claim “{sentence.text}” is false: `{condition}` fails, as {found}. Rewrite "
                "the sentence and its condition, or quote a derived word.",
            )
        if is_plain:
            return f"{body} ({UNTRUE.lower()})"
        if marked.is_block:
            return notice(f"**{UNTRUE}.**\n{body}")
        return f"[{body} **({UNTRUE.lower()})**]{{.false-claim}}"

    def _check_markup(self, text: str, where: str) -> None:
        if any(OURS.search(found[0]) for found in VERBATIM.finditer(text)):
            self.problem(where, "a shortcode stands in code or mathematics. Move it outside.")
        if re.search(r"(?<!`)`\{python\} ", text):
            self.blemish(where, "inline code is not run. Record the value, and quote it.")
        if re.search(r"(?m)^```+mermaid", text):
            self.note(where, "its Mermaid diagram is shown as code. Save it as a picture.")
        words = VERBATIM.sub(" ", text)
        if re.search(r"@(sec|fig|tbl|eq)-[\w-]+\s+\[@", words):
            say = self.note if where in self.adopted else self.problem
            say(where, "Quarto drops a citation just after a cross-reference. Part them.")
        self.find_labels(words, where)
        self.references += [(name, where) for name in REFERENCE.findall(_ADDRESS.sub("", words))]

    def _linked(self, text: str, where: str, attachments: Mapping[str, Any]) -> str:
        """Return the text with its pictures carried along, and its anchors known."""
        masked = Masked(text)
        pictures = Pictures(self.assets, self.scope.folder, attachments)
        masked.text = pictures.in_markdown(masked.text)
        for trouble in pictures.missing:
            (self.note if where in self.adopted else self.problem)(where, trouble)
        if pictures.remote:
            self.blemish(
                where,
                f"it loads {first_few(pictures.remote)}, and the report must work with no "
                "network. Save the picture beside it, or make this a link.",
            )
        self._anchors.rewrite(masked, self.scope.name, self.scope.folder, where)
        return masked.restored(masked.text)

    def for_pandoc(self, text: str, where: str) -> str:
        return self.scope.for_pandoc(text, partial(self.blemish, where))

    def prose(
        self,
        text: str,
        where: str,
        attachments: Mapping[str, Any] | None = None,
        written_by: str | None = None,
        is_stored: bool = False,
    ) -> str:
        """Check Markdown, and return it for Quarto, with its conditions and values resolved.

        `written_by` is the code that wrote it, if no author did. What `is_stored` came with a
        notebook that is not run here, so nobody could mend a number in it.
        """
        written = text
        try:
            text = without_references(self.with_whole_keys(text), self.omitted)
            text = self.for_pandoc(text, where)
            # In every branch, so that a typed number does not wait for the run that shows it.
            if not is_stored:
                typed = without_computed_rows(text, written_by) if written_by else text
                self.find_typed(typed, where)
            text = self._decided(text, where)
            self._check_markup(text, where)
            text = self._linked(text, where, attachments or {})
        except ValueError as error:
            has_results = self.scope.name in self.results.steps
            if where in self.adopted and not (has_results and names_in(written)):
                self.note(where, f"it is shown as it is written, since {error}")
                return fenced(shielded(written))
            self.problem(where, error)
            return ""
        text = CODE.sub(lambda code: code[0].replace("{{<", shielded("{{<")), text)
        text = self._expand(text, where, linked=True).strip()
        self.look_for_paths(text, where)
        for label in (x for x in labels_in(VERBATIM.sub(" ", text)) if x.startswith("tbl-")):
            self.tabulars[label] = [Part(where, text)]
        return text

    def caption(self, text: str, where: str) -> str:
        """Return the caption as one paragraph, though it may begin as a list or a heading does."""
        return self.prose(re.sub(r"^(\d*|\(?\w)([-+#>.)]|\*(?= ))(?= )", r"\1\\\2", text), where)

    def add_prose(
        self, text: str, where: str, attachments: Mapping[str, Any] | None = None
    ) -> None:
        self.parts.append(Part(where, self.prose(text, where, attachments)))

    def resolve_links(self) -> None:
        """Resolve the links, once every heading is known."""
        scopes = {
            x.path.resolve(): x.name for x in reversed(self.results.run.project.steps.values())
        }
        known = {*self.labels, *map(anchor, self.results.ledger if self.has_ledger else ())}
        known |= {f"ref-{name}" for name, _ in self.references}
        for where, fault in self._anchors.dead_links(scopes, known):
            self.blemish(where, fault)
        self.parts = [
            replace(part, text=self._anchors.resolved(part.text, scopes, known))
            for part in self.parts
        ]
        if self.supplements:
            self.parts = list(map(self.supplements.with_references, self.parts))

    def _keep_signs_as_text(self, known: set[str]) -> None:
        """In an adopted notebook, an @ that names nothing of the report's is only a sign."""

        def escaped(found: re.Match[str]) -> str:
            name = found[found.re.groups]
            return f"\\{found[0]}" if name and name not in known else found[0]

        def as_text(part: Part) -> Part:
            masked = Masked(part.text)
            text = re.sub(f"{_ADDRESS.pattern}|{REFERENCE.pattern}", escaped, masked.text)
            return replace(part, text=masked.restored(text))

        unknown = {x for x in self.references if x[1] in self.adopted and x[0] not in known}
        places = {where for _, where in unknown}
        self.references = [x for x in self.references if x not in unknown]
        self.parts = [as_text(x) if x.where in places else x for x in self.parts]

    def problems(self, citations: Set[str] | None) -> list[str]:
        """Return all the faults, once every part is there. Without `citations`, any key passes."""
        if citations is None:
            names = [
                name for name, _ in self.references if not re.match(f"(?i)({NUMBERED})-", name)
            ]
            citations = {*names, *(x.source for x in self.results.ledger.values() if x.source)}
        known = {*citations, *self.labels}
        self._keep_signs_as_text(known)
        for key, entry in self.results.ledger.items():
            if entry.source and entry.source not in citations:
                nearest = suggest(entry.source, citations)
                self.problem(
                    entry.step, f"the source of {key} is not in the bibliography. {nearest}"
                )
        for name, where in self.references:
            if name in self.unnumbered:
                self.problem(
                    where,
                    f"@{name} is a supplement, which the PDF leaves out. To have them there, put "
                    "{{< supplements >}} in a file under report/.",
                )
            elif name not in known and name[0].lower() + name[1:] not in self.labels:
                self.problem(
                    where,
                    f"@{name} is no label or citation. {suggest(name, known)} For the sign "
                    "itself, write \\@.",
                )
        return list(dict.fromkeys(self._problems))
