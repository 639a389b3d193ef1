"""Joins prose, stored outputs and the ledger into the one document that Quarto renders."""

import hashlib
import json
import re
import string
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path

from ledgerbook.errors import LedgerbookError, listing
from ledgerbook.files import file_digest, folder_digests, json_digest, read_text
from ledgerbook.latex.exported import MACROS
from ledgerbook.markdown import escape
from ledgerbook.project.renumbering import renumbered
from ledgerbook.project.suite import StepSpec
from ledgerbook.report import appendices, looks, supplements
from ledgerbook.report.bibliography import citation_keys, repeated_keys
from ledgerbook.report.cells.options import Options, defaults_in
from ledgerbook.report.chapter import add_chapter, add_floats_alone, add_placeholder
from ledgerbook.report.csv_files import csv_files
from ledgerbook.report.document import Document
from ledgerbook.report.embedding import embed, embedded_labels
from ledgerbook.report.figures import PICTURE, Figures
from ledgerbook.report.manuscript.omitting import LEDGER, without_ledger
from ledgerbook.report.pandoc import EXTENSION
from ledgerbook.report.paper.macros import macros
from ledgerbook.report.parts import MANUSCRIPTS, Part, notebook, places
from ledgerbook.report.prose.descriptions import description_faults
from ledgerbook.report.prose.markup import CODE, VERBATIM, Masked, front_matter, without_comments
from ledgerbook.report.prose.scope import Scope
from ledgerbook.report.quarto_project import read_settings, support_files, texts_in
from ledgerbook.report.status import head_notices
from ledgerbook.runner.results import Results

_APPENDIX = re.compile(rf"(?P<code>{CODE.pattern})|^# Appendix(?: [A-Z])?(?=[:.])", CODE.flags)
# Quarto would take a backslash in a title for LaTeX, though in prose it is text.
_COMMAND = re.compile(rf"(?P<kept>{VERBATIM.pattern}|\\\\)|\\(?=[A-Za-z])", VERBATIM.flags)
_GENERATED = re.compile(r"\{\{<\s*(ledger|ledger\s+quoted|environment|supplements)\s*>\}\}")
_QUOTED = "{{< ledger quoted >}}"


@dataclass(frozen=True)
class Stitched:
    """Some or all of the document's parts, under the settings in `front`."""

    document: Document
    front: dict[str, object]
    parts: list[Part]
    with_ledger: bool = True
    _digests: dict[str, str] = field(default_factory=dict, init=False)

    @property
    def results(self) -> Results:
        return self.document.results

    @property
    def quotes(self) -> list[tuple[str, str]]:
        return self.document.quotes

    @property
    def exports(self) -> dict[str, str]:
        files = csv_files(self.results.ledger, self.document.tables, self.document.marks)
        return files | {MACROS: macros(self.results.ledger)}

    @cached_property
    def figures(self) -> Figures:
        return Figures(
            [*self.parts, *self.document.left_out], self.document.assets, self.document.marks
        )

    def source(self, suffix: str) -> bytes:
        """Return the notebook from which the file of that suffix is made."""
        source = notebook(self.parts, self.front, suffix)
        if suffix not in MANUSCRIPTS:
            return source
        return PICTURE.sub(lambda x: self.figures.address(x[0], suffix), source.decode()).encode()

    @cached_property
    def _surroundings(self) -> list[object]:
        root = self.results.run.project.root
        paths = [Path("_quarto.yml"), *support_files(root)]
        files = {x.as_posix(): file_digest(root / x) for x in paths}
        return [files, folder_digests(EXTENSION), places(self.parts)]

    def digest(self, suffix: str) -> str:
        """Return a digest of all that decides the file of that suffix."""
        if suffix not in self._digests:
            source = hashlib.sha256(notebook(self.parts, self.front, suffix)).hexdigest()
            self._digests[suffix] = json_digest([source, self._surroundings])
        return self._digests[suffix]


def _with_tables(document: Document, part: Part) -> Iterator[Part]:
    results = document.results
    pieces = _GENERATED.split(part.text)
    for number, piece in enumerate(pieces):
        if number % 2 == 0:
            yield Part(part.where, piece)
        elif piece == "supplements":
            yield Part(part.where, supplements.PLACE)
        elif piece == "environment":
            tables = appendices.environment_tables(results)
            document.find_labels(tables, part.where)
            tables = "\n\n".join([tables, *looks.paragraphs(results, document.ties)])
            yield Part(part.where, tables)
        else:
            whole = appendices.ledger_parts(
                results.ledger, document.sections, document.cells, document.assets, part.where
            )
            if piece == "ledger":
                yield from whole
            else:
                document.prints_whole_ledger = False
                yield from (replace(each, only="html") for each in whole if each.only != "pdf")
                yield Part(part.where, _QUOTED, only="pdf")


def _fill_quoted_ledger(document: Document) -> None:
    """Fill in the printed ledger, once every quotation is known."""
    for at, part in enumerate(document.parts):
        if part.text == _QUOTED:
            quoted = dict(document.quotes)
            document.parts[at] = appendices.quoted_ledger(
                document.results.ledger, quoted, part.where
            )


def _add_file(document: Document, name: str, text: str, letters: Iterator[str]) -> None:
    folder = document.results.run.project.root / "report"
    _, text = front_matter(text)
    text = _APPENDIX.sub(lambda found: found["code"] or f"# Appendix {next(letters, '')}", text)
    document.scope = Scope(f"report/{name}", folder, [text])
    document.add_prose(text, f"report/{name}")
    document.parts += _with_tables(document, document.parts.pop())


def _add_study(document: Document, study: str, steps: list[StepSpec], defaults: Options) -> None:
    results = document.results
    project = results.run.project
    document.scope = Scope(study, project.root / "report")
    title = project.suite.studies[study].title
    document.refuse_markup(title, "params/suite.yml", f"the title of {study}")
    title = escape(title)
    title = f"[{title}]{{.literal}}" if re.search(r"\d", title) else title
    heading = f"# {title} {{#sec-{study}}}"
    if project.suite.report.chapters == "supplement":
        heading = f"{{{{< pagebreak >}}}}\n\n# Supplement: {title} {{#sec-{study} .supplementary}}"
    document.add_prose(heading, "params/suite.yml")
    for step in steps:
        if result := results.failed.get(step.name) or results.steps.get(step.name):
            add_chapter(document, result, defaults)
        else:
            add_placeholder(document, step)


def compose(results: Results, with_ledger: bool = True, by_chapter: bool = False) -> Document:
    """Return the whole report, not yet verified.

    `by_chapter` keeps each chapter whole, whatever the suite leaves out or a file embeds.
    """
    project = results.run.project
    document = Document(results)
    outline = project.suite.report
    listed = [outline.abstract, *outline.before, *outline.after]
    files = [name for name in listed if name and name not in project.steps]
    hide = results.gate.secrets.hide_in_code
    texts = {name: hide(read_text(project.root / "report" / name)) for name in files}
    for name in () if with_ledger else files:
        texts[name], labels = without_ledger(texts[name])
        document.omitted |= labels
    document.has_ledger = any(LEDGER.search(without_comments(text)) for text in texts.values())
    if any(supplements.SHORTCODE.search(Masked(without_comments(x)).text) for x in texts.values()):
        document.supplements = supplements.Supplements()
    document.embedded = embedded_labels(texts.values())
    letters = iter(string.ascii_uppercase)
    settings = read_settings(project.root)
    defaults = defaults_in(settings, partial(document.fault, "_quarto.yml"))
    for name in sorted({"title", "subtitle"} & settings.keys()):
        title = _COMMAND.sub(lambda found: found["kept"] or "\\\\", str(settings[name]))
        document.titles[name] = document.plain(title, f"_quarto.yml, {name}")
    for name in sorted(settings.keys() - document.titles.keys()):
        for text in texts_in(settings[name]):
            document.refuse_markup(text, "_quarto.yml", f"`{name}`")

    def add_listed(name: str) -> None:
        if name in files:
            _add_file(document, name, texts[name], letters)
        elif name in results.steps:  # The notices at the head speak for it.
            add_chapter(document, results.steps[name], defaults, has_notice=False)

    # In metadata, Quarto expands even an escaped shortcode. So filter.lua moves the abstract there.
    if outline.abstract:
        abstract = f"report/{outline.abstract}"
        document.parts.append(Part(abstract, ":::::: {#abstract-text}"))
        _add_file(document, outline.abstract, texts[outline.abstract], letters)
        document.parts.append(Part(abstract, "\n\n".join([*head_notices(results), "::::::"])))
    else:
        document.parts += [Part("params/suite.yml", text) for text in head_notices(results)]
    for name in outline.before:
        add_listed(name)
    # As a supplement, the chapters stand before the first appendix that is made of their results.
    after = outline.after if outline.chapters == "supplement" else []
    n_ahead = len(list(takewhile(lambda x: not _GENERATED.search(texts.get(x, "")), after)))
    for name in after[:n_ahead]:
        add_listed(name)
    first = len(document.parts)
    shows_chapters = outline.chapters != "none" or by_chapter
    for study in results.studies():
        steps = [x for x in project.steps.values() if x.study == study and x.name not in listed]
        if shows_chapters:
            _add_study(document, study, steps, defaults)
        else:
            for step in (step for step in steps if step.name in results.steps):
                add_floats_alone(document, results.steps[step.name], defaults)
    unshown = slice(first, first if shows_chapters else len(document.parts))
    for name in outline.after[n_ahead:]:
        add_listed(name)
    if not by_chapter:
        embed(document, unshown)
    _fill_quoted_ledger(document)
    document.resolve_links()
    return document


def script_parts(document: Document) -> list[Part]:
    return [Part(where, text, only="html") for text, where in document.scripts.items()]


def _downloads(document: Document) -> Part:
    """Return the CSV files, for a reader who was sent the page alone."""
    unshown = {part.shows for part in document.left_out}
    tables = {label: rows for label, rows in document.tables.items() if label not in unshown}
    files = csv_files(document.results.ledger, tables, document.marks)
    if not document.has_ledger:
        del files["ledger.csv"]
    content = json.dumps(files).replace("<", "\\u003c")
    script = f'<script type="application/json" id="downloads">{content}</script>'
    return Part("the downloads", document.assets.insert(script), only="html")


def verified(document: Document, citations: Set[str] | None = None) -> Document:
    """Return the document, or raise all its problems.

    Citations are checked only if their keys are given, since reading those takes Quarto.
    """
    if problems := document.problems(citations):
        raise LedgerbookError(listing("The report cannot be built:", problems, 200))
    return document


def stitch(results: Results, with_ledger: bool = True, by_chapter: bool = False) -> Stitched:
    root = results.run.project.root
    citations = citation_keys(root, read_settings(root))
    document = verified(compose(results, with_ledger, by_chapter), citations.keys())
    # Without a title here, Quarto would take the first heading for one.
    front: dict[str, object] = {"title": ""}
    if results.run.project.suite.report.abstract:
        front["abstract"] = "To be replaced"
    front |= document.titles
    document.faults += repeated_keys(citations)
    document.faults += description_faults(results)
    for step in results.steps:
        document.faults += dict(renumbered(results.run.project, results.run.folder, step)).values()
    parts = [*document.parts, *script_parts(document), _downloads(document)]
    if document.supplements:
        parts = list(document.supplements.placed_in(parts))
    return Stitched(document, front, parts, with_ledger)
