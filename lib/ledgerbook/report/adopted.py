"""The cells of an adopted notebook as its chapter shows them. The file itself is left alone."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ledgerbook.files import read_record
from ledgerbook.gate.folders import local_path_in, without_home, without_root
from ledgerbook.markdown import escape
from ledgerbook.project.notebooks import Cell
from ledgerbook.project.other_machines import without_setup
from ledgerbook.project.printed_numbers import earlier_numbers, numbers_of
from ledgerbook.report.document import UNTRUE, Document
from ledgerbook.report.prose.headings import as_section, tidied, title_of
from ledgerbook.report.prose.markup import CODE, SHORTCODE, Masked, front_matter
from ledgerbook.report.prose.shortcodes import OURS
from ledgerbook.report.prose.ties import TIES, Tie, Tier, Ties
from ledgerbook.report.prose.typed import LITERAL, marks, with_marks
from ledgerbook.runner.results import Result, Results

# A heading that has its author's number is to get no second one.
_NUMBERED = re.compile(
    rf"(?P<code>{CODE.pattern})|^#{{3,6}} \**\d+(\.\d+)*[.)]?\** [^{{}}\n]*$", CODE.flags
)


def ties_of(result: Result, results: Results, cells: Sequence[Cell]) -> list[Tie]:
    step, run = result.plan.step, results.run
    entries = results.values_of(step.name).ledger.items()
    current = numbers_of(result.notebook, result.variables, entries)
    before = [*numbers_of(step.notebook), *earlier_numbers(run.folder, step.name)]
    tier = Tier(cells, current, [] if run.snapshot else before)
    found = [tie for cell in cells if cell.kind == "markdown" for tie in tier.ties(cell)]
    if not (run.snapshot and TIES in result.manifest.files):
        return found
    stored = read_record(run.folder / step.name / TIES, Ties) or Ties(all=[])
    known = {(x.cell, x.typed, x.sentence): x for x in stored.all}
    return [
        known.get((x.cell, x.typed, x.sentence), x).model_copy(update={"nth": x.nth}) for x in found
    ]


def _fault(tie: Tie, result: Result, prose: str) -> str:
    marked = " ".join(x.text for x in marks(prose, [tie.nth], LITERAL)) or LITERAL.format(tie.typed)
    source = result.place_of_cell(tie.source or "").rpartition(", ")[2]
    what = f"{tie.name} in {source}" if tie.name else f"the output of {source}"
    now = f"is now {tie.now}" if tie.now else "is gone"
    return (
        f"“{tie.sentence}” says {tie.typed}, but {what}, which was {tie.was}, {now}. Correct the "
        f"sentence. If it is about something else, write {marked}."
    )


def _with_ties_judged(document: Document, result: Result, cells: list[Cell]) -> list[Cell]:
    step = result.plan.step
    ties = document.ties[step.name] = ties_of(result, document.results, cells)
    marked = []
    for cell in cells:
        false = [tie for tie in ties if tie.cell == cell.id and tie.now is not None]
        for tie in false:
            document.fault(f"{step.file}, {cell.place}", _fault(tie, result, cell.source))
        mark = f"[{{}} **({UNTRUE.lower()})**]{{{{.false-claim}}}}"
        marked.append(replace(cell, source=with_marks(cell.source, [x.nth for x in false], mark)))
    return marked


def _harmless(text: str, result: Result, is_colabs: bool) -> str:
    """Return the prose with Quarto's shortcodes as text, and no folder of this machine."""
    masked = Masked(tidied(text, is_colabs))
    text = SHORTCODE.sub(lambda x: x[0] if OURS.match(x[0]) else escape(x[0]), masked.text)
    text = masked.restored(text)
    root = result.plan.step.root
    return without_home(without_root(text, root)) if local_path_in(text, root) else text


def _as_a_section(cells: list[Cell], result: Result) -> list[Cell]:
    step = result.plan.step
    prose = [cell for cell in cells if cell.kind == "markdown"]
    shown = [cell for cell in cells if cell.kind != "raw" and cell.source.strip()]
    prose = [cell for cell in prose if cell.source.strip()]
    settings = front_matter(cells[0].source)[0] if cells and cells[0].kind == "raw" else {}
    title = str(settings.get("title") or title_of(step.path.stem))
    opens = bool(shown) and shown[0].kind == "markdown" and "title" not in settings
    texts, heading = as_section([cell.source for cell in prose], opens, title, step.name)
    texts = [_NUMBERED.sub(lambda x: x["code"] or f"{x[0]} {{.unnumbered}}", y) for y in texts]
    changed = {cell.id: replace(cell, source=text) for cell, text in zip(prose, texts, strict=True)}
    cells = [changed.get(cell.id, cell) for cell in cells]
    return [Cell(0, "heading", "markdown", heading, {}, [], {}), *cells] if heading else cells


def adopted_cells(document: Document, result: Result, cells: list[Cell]) -> list[Cell]:
    step = result.plan.step
    if document.results.steps.get(step.name) is result:
        cells = _with_ties_judged(document, result, cells)
    for cell in (cell for cell in cells if cell.runs and not step.executed):
        for line in without_setup(cell.source)[1]:
            document.note(f"{step.file}, {cell.place}", f"`{line}` was skipped.")
    is_colabs = bool(re.search(r'"colab":\s*\{', step.notebook.text))
    cells = [
        replace(x, source=_harmless(x.source, result, is_colabs)) if x.kind == "markdown" else x
        for x in cells
    ]
    cells = _as_a_section(cells, result)
    document.adopted.update(f"{step.file}, {cell.place}" for cell in cells)
    return cells
