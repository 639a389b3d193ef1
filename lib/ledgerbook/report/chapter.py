"""One notebook as a chapter: today's prose and options, joined to stored outputs by cell id."""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ledgerbook.errors import InputError
from ledgerbook.markdown import escape, fenced
from ledgerbook.project.ledger import marks_of
from ledgerbook.project.notebooks import Cell
from ledgerbook.project.suite import StepSpec
from ledgerbook.report.adopted import adopted_cells
from ledgerbook.report.cells.code import code_parts, has_own_look, source_as_run
from ledgerbook.report.cells.floats import Floats
from ledgerbook.report.cells.options import (
    Options,
    defaults_in,
    float_kind,
    hidden_by_tags,
    read_options,
)
from ledgerbook.report.cells.outputs import Outputs
from ledgerbook.report.cells.shown import Shown
from ledgerbook.report.document import Document
from ledgerbook.report.parts import Part, shielded
from ledgerbook.report.plain_tables import Link
from ledgerbook.report.prose.conditions import holds
from ledgerbook.report.prose.headings import as_section, title_of
from ledgerbook.report.prose.markup import VERBATIM, front_matter, quoted_keys
from ledgerbook.report.prose.scope import Scope
from ledgerbook.report.status import chapter_notice, notice
from ledgerbook.runner.results import Result

_HEADING = re.compile(r"^#+ .*\{#sec-[^}]*\}[ \t]*$", re.MULTILINE)
_UNFILLED = re.compile(r"(?<![\w/%])%([a-z_]\w*)%")


class _Code(NamedTuple):
    """That of one cell, with the keys that it recorded."""

    text: str
    where: str
    keys: list[str]


class _Chapter:
    def __init__(self, document: Document, result: Result, defaults: Options) -> None:
        self._document = document
        self._result = result
        self._defaults = defaults
        self._stored = {cell.id: cell for cell in result.notebook.cells if cell.is_executed}
        self._unrecorded: dict[str, list[str]] = {}
        for key, entry in document.results.ledger.items():
            if entry.cell and entry.step == result.plan.step.name:
                self._unrecorded.setdefault(entry.cell, []).append(key)
        self._has_prose = False
        # The code since the last output or prose.
        self._code: list[_Code] = []

    def _keys_of(self, cell: Cell) -> list[str]:
        recorded = [key for key, echo in self._result.echoes.items() if echo[0] == cell.id]
        ledger = self._document.results.ledger
        return [x for x in recorded if x in ledger] + self._unrecorded.get(cell.id, [])

    def fold(self, options: Options | None = None) -> None:
        if not self._code:
            return
        document = self._document
        name = re.sub(r"[^\w-]", "-", f"code-{document.scope.name}-{len(document.parts)}")
        first = 1
        for code in self._code:
            last = first + code.text.count("\n")
            document.cells |= dict.fromkeys(code.keys, Link(name, f"{first}-{last}"))
            first = last + 2
        text = "\n\n".join(code.text for code in self._code)
        step, options = self._result.plan.step, options or {}
        if step.arm and not self._has_prose:  # Nothing else tells such arms apart.
            options = {"code-summary": f"Code of {step.name}"} | options
        document.parts += code_parts(document, text, options, self._code[0].where, name)
        self._code.clear()

    def add_text(self, cell: Cell, where: str) -> None:
        text = cell.source
        if not self._has_prose or cell.kind == "raw":
            settings, text = front_matter(text)
            self._defaults = self._defaults | defaults_in(
                settings, partial(self._document.blemish, where)
            )
        self._has_prose = True
        if {"include", "echo"} & hidden_by_tags(cell.tags, cell.metadata).keys():
            return
        for name in _UNFILLED.findall(VERBATIM.sub("", text)) if self._result.plan.step.arm else ():
            fix = f"For another parameter, write {{{{< parameter {name} >}}}}."
            self._document.note(where, f"%{name}% is no parameter of this arm. {fix}")
        self.fold()
        language = str(cell.metadata.get("raw_mimetype") or cell.metadata.get("format") or "")
        if cell.kind == "raw" and not re.search("markdown|html|^$", language):
            self._document.parts.append(Part(where, fenced(shielded(text))))
        else:
            self._document.add_prose(text, where, cell.attachments)

    def _check_companions(
        self, cell: Cell, options: Options, shown: list[Shown], where: str
    ) -> None:
        # A cell that records a value may well show it, so it must show the companion too.
        tables = " ".join(each.table_text for each in shown).replace("\\", "")
        quoted = quoted_keys(" ".join(str(options.get(f"{x}-cap")) for x in ("fig", "tbl")))
        for key in self._keys_of(cell):
            other = self._document.results.ledger[key].companion
            if other and other.key not in quoted and other.text not in tables:
                self._document.problem(
                    where,
                    f"this cell records {key}, which may not be shown without {other.key}. Quote "
                    "that in the caption, or put it in the table.",
                )

    def _output_parts(self, stored: Cell | None, options: Options, where: str) -> list[Part]:
        document = self._document
        floats = Floats(document, options, where)
        try:
            condition = document.with_whole_keys(f'if="{options.get("when", True)}"')
            if not holds(condition.removeprefix('if="')[:-1], document.results):
                return []
        except ValueError as error:
            document.problem(where, error)
        if stored is None:
            words = "This cell has not run."
            return floats.parts([Shown("other", words, words)]) if float_kind(options) else []
        shown = list(Outputs(document, self._result, stored, options, where))
        if shown:
            self._check_companions(stored, options, shown, where)
        return floats.parts(shown)

    def _marked_outputs(self, stored: Cell | None, options: Options, where: str) -> list[Part]:
        """Return the outputs, and note for their exports how the step falls short of complete."""
        document = self._document
        n_labels = len(document.labels)
        is_shown = options.get("output") is not False
        if parts := self._output_parts(stored, options, where) if is_shown else []:
            labels = [str(options.get("label")), *list(document.labels)[n_labels:]]
            document.marks |= dict.fromkeys(labels, marks_of(self._result.status))
        return parts

    def _own_options(self, cell: Cell, where: str) -> Options:
        document = self._document
        try:
            return read_options(cell, where, partial(document.blemish, where))
        except InputError:
            if where not in document.adopted:
                raise
            document.note(where, "its #| lines are another tool's, and have no effect.")
            return {}

    def add_code(self, cell: Cell, where: str) -> None:
        document = self._document
        options = self._defaults | self._own_options(cell, where)
        stored = self._stored.get(cell.id) if cell.runs else None
        if section := document.section:
            document.sections |= dict.fromkeys(self._keys_of(cell), section)
        if options.get("include") is False:
            return
        code = source_as_run(cell, stored, self._result) if stored else cell.code.strip()
        if "parameters" in cell.tags and cell.id in self._stored:
            code = source_as_run(cell, self._stored[cell.id], self._result)
        if code and options.get("echo") is not False and (stored or not cell.runs):
            if has_own_look(options):
                self.fold()
            self._code.append(_Code(code, where, self._keys_of(cell)))
            if has_own_look(options):
                self.fold(options)
        if cell.runs and (parts := self._marked_outputs(stored, options, where)):
            self.fold()
            document.parts += parts

    def add_float(self, cell: Cell, where: str) -> None:
        """Add only the cell's figure or table, if it has a label."""
        options = self._defaults | self._own_options(cell, where) | {"supplement": False}
        is_labelled = str(options.get("label")).startswith(("fig-", "tbl-"))
        if is_labelled and options.get("include") is not False:
            self._document.parts += self._marked_outputs(self._stored.get(cell.id), options, where)


def _with_notice(parts: list[Part], status: str, where: str) -> list[Part]:
    """Put the notice under the chapter's heading, if it begins with one."""
    if not (parts and parts[0].text.startswith("#")):
        return [Part(parts[0].where if parts else where, status), *parts]
    heading, _, rest = parts[0].text.partition("\n")
    return [replace(parts[0], text="\n\n".join([heading, status, rest])), *parts[1:]]


def add_chapter(
    document: Document, result: Result, defaults: Options, has_notice: bool = True
) -> None:
    step = result.plan.step
    hide = document.results.gate.secrets.hide_in_code
    own = (cell for cell in step.notebook.cells if "injected-parameters" not in cell.tags)
    cells = [replace(cell, source=hide(cell.source)) for cell in own]
    cells = adopted_cells(document, result, cells) if step.adopted else cells
    texts = [cell.source for cell in cells if cell.kind != "code"]
    document.scope = Scope(step.name, step.path.parent, texts)
    first = len(document.parts)
    chapter = _Chapter(document, result, defaults)
    for cell in cells:
        document.scope.cell = cell.id
        add = chapter.add_code if cell.kind == "code" else chapter.add_text
        add(cell, f"{step.file}, {cell.place}")
    chapter.fold()
    has_notice = has_notice or "stale" in result.status
    if result.failure:
        status: str | None = notice(f"**No result.** {escape(result.failure)}")
    else:
        status = chapter_notice(result, document.results, document.noticed) if has_notice else None
    if status:
        document.parts[first:] = _with_notice(document.parts[first:], status, step.file)
    document.chapters[step.name] = slice(first, len(document.parts))


def add_floats_alone(document: Document, result: Result, defaults: Options) -> None:
    """Add the labelled figures and tables of a chapter that the report leaves out."""
    step = result.plan.step
    hide = document.results.gate.secrets.hide_in_code
    texts = [cell.source for cell in step.notebook.cells if cell.kind != "code"]
    document.scope = Scope(step.name, step.path.parent, texts)
    chapter = _Chapter(document, result, defaults)
    for cell in (cell for cell in step.notebook.cells if cell.runs):
        document.scope.cell = cell.id
        where = f"{step.file}, {cell.place}"
        document.adopted.update([where] if step.adopted else [])
        chapter.add_float(replace(cell, source=hide(cell.source)), where)


def add_placeholder(document: Document, step: StepSpec) -> None:
    """Add only the headings of a step that has not run, so that references to them
    still resolve.
    """
    document.scope = Scope(step.name, step.path.parent)
    if step.adopted:
        words = f"**Not run.** The step {escape(step.name)} has no results."
        heading = as_section([], False, title_of(step.path.stem), step.name)[1]
        document.adopted.add(step.file)
        document.add_prose(f"{heading}\n\n{notice(words)}", step.file)
        return
    for cell in step.notebook.cells:
        where = f"{step.file}, {cell.place}"
        for heading in _HEADING.findall(cell.source) if cell.kind == "markdown" else ():
            document.add_prose(heading, where)
            words = f"**Not run.** The step {escape(step.name)} has no results."
            document.parts.append(Part(where, notice(words)))
