"""One notebook as a chapter: today's prose and captions, joined to stored outputs by cell id."""

import re
from collections.abc import Iterator
from typing import Any

from ledgerbook.markdown import attribute, escape, fenced
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.notebooks import ROWS, Cell
from ledgerbook.project.settings import parse_yaml
from ledgerbook.project.suite import StepSpec
from ledgerbook.report.conditions import holds
from ledgerbook.report.document import Document
from ledgerbook.report.markup import quoted_keys
from ledgerbook.report.privacy import printed, without_paths
from ledgerbook.report.status import chapter_notice, notice
from ledgerbook.runner.results import Result
from ledgerbook.store.progress import ASIDE, RECORDED

_OPTION = re.compile(r"^#\|[ ]?(.*)\n?", re.MULTILINE)
_HEADING = re.compile(r"^#+ .*\{#sec-[^}]*\}[ \t]*$", re.MULTILINE)


def _options(cell: Cell, where: str) -> dict[str, str]:
    options = parse_yaml("\n".join(_OPTION.findall(cell.source)), f"{where}, in its #| lines")
    if not isinstance(options, dict):
        return {}
    return {str(key): " ".join(str(value).split()) for key, value in options.items()}


def _outputs(document: Document, outputs: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Each output that a reader should see, with its kind: "fig", "tbl" or "text"."""
    for output in outputs:
        data = output.get("data", {})
        if output.get("metadata", {}).get(ASIDE) or output.get("name") == "stderr":
            continue
        if image := document.add_image(data):
            yield "fig", image
        elif "text/markdown" in data:
            yield "tbl", "".join(data["text/markdown"])
        elif text := printed("".join(output.get("text") or data.get("text/plain", ""))):
            yield "text", fenced(text, ".output")


def _check_companions(
    document: Document, stored: Cell, caption: str, shown: str, where: str
) -> None:
    """A cell that records a value may well show it, so it must show the companion too."""
    ledger = document.results.ledger
    for key in filter(None, (x.get("metadata", {}).get(RECORDED) for x in stored.outputs)):
        other = ledger[key].companion
        if other and other.key not in quoted_keys(caption) and escape(other.text) not in shown:
            document.problem(
                where,
                f"this cell records {key}, which may not be shown without {other.key}. Quote "
                "that in the caption, or put it in the table.",
            )


def _show(document: Document, today: Cell, stored: Cell, where: str) -> Iterator[str]:
    options = _options(today, where)
    try:
        if not holds(options.get("when", "True"), document.results):
            return
    except ValueError as error:
        document.problem(where, error)
    outputs = list(_outputs(document, stored.outputs))
    label = options.get("label", "")
    kind = label.partition("-")[0]
    if outputs:
        tables = " ".join(content for of, content in outputs if of == "tbl")
        _check_companions(document, stored, options.get(f"{kind}-cap", ""), tables, where)
    alt = attribute(document.plain(options.get("fig-alt", ""), where))

    def markdown(of: str, content: str) -> str:
        return f'![]({content}){{fig-alt={alt} width="100%"}}' if of == "fig" else content

    if kind not in ("fig", "tbl"):
        yield from (markdown(*output) for output in outputs)
        return
    document.label(label, where)
    for rows in filter(None, (x.get("metadata", {}).get(ROWS) for x in stored.outputs)):
        document.tables.setdefault(label, []).extend(rows)
    floats = [markdown(of, content) for of, content in outputs if of == kind]
    if not floats or not options.get(f"{kind}-cap"):
        call = "table(...)" if kind == "tbl" else "plt.show()"
        document.problem(where, f"{label} needs a `#| {kind}-cap:` line and the output of {call}.")
    caption = document.prose(options.get(f"{kind}-cap", ""), where)
    yield "\n\n".join([f"::: {{#{label}}}", *floats, caption, ":::"])
    # Beside a figure, plain text is only matplotlib's echo of the cell's last line.
    echo = "text" if kind == "fig" else None
    yield from (markdown(of, content) for of, content in outputs if of not in (kind, echo))


def _source(today: Cell, stored: Cell, result: Result) -> str:
    """The code as it ran. Today's comments are shown only while the code is the same."""
    same = code_digest(today.source) == code_digest(stored.source)
    source = _OPTION.sub("", (today if same else stored).source).strip()
    if "parameters" in stored.tags:
        for cell in result.notebook.cells:
            if "injected-parameters" in cell.tags:
                source += "\n\n" + cell.source.replace("# Parameters", "# Set for this run", 1)
    return without_paths(source, result.manifest.recipe.parameters)


def add_chapter(document: Document, result: Result) -> None:
    step = result.plan.step
    status = chapter_notice(result)
    executed = {cell.id: cell for cell in result.notebook.cells if cell.runs}
    code: list[str] = []
    document.step = step.name
    first = len(document.parts)

    def fold() -> None:
        if code:
            block = fenced("\n\n".join(code), ".python .cell-code")
            html_only = '::::: {.content-visible when-format="html"}'
            document.add(f"{html_only}\n:::: {{.cell}}\n{block}\n::::\n:::::", step.file)
            code.clear()

    for cell in step.notebook.cells:
        where = f"{step.file}, {cell.place}"
        if cell.kind == "markdown":
            fold()
            document.add_prose(cell.source, where, step.path.parent, cell.attachments)
            if status:
                heading, _, rest = document.parts.pop().lstrip().partition("\n")
                in_order = [heading, status] if heading.startswith("#") else [status, heading]
                document.parts.append("\n\n".join(in_order) + "\n" + rest)
                status = None
        elif stored := executed.get(cell.id):
            section = next(x for x in reversed(document.labels) if x.startswith("sec-"))
            for key in (key for key, echo in result.echoes.items() if echo[0] == cell.id):
                document.sections[key] = section
            code.append(_source(cell, stored, result))
            if shown := list(_show(document, cell, stored, where)):
                fold()
                document.add("\n\n".join(shown), where)
        elif cell.runs and (label := _options(cell, where).get("label", ""))[:4] in (
            "fig-",
            "tbl-",
        ):
            document.label(label, where)
            document.parts.append(f"::: {{#{label}}}\nThis cell has not run.\n\nNot made yet\n:::")
    fold()
    document.parts += filter(None, [status])
    document.step = ""
    document.chapters[step.name] = slice(first, len(document.parts))


def add_placeholder(document: Document, step: StepSpec) -> None:
    """Only the headings of a step that has not run, so that references to them still resolve."""
    for cell in step.notebook.cells:
        for heading in _HEADING.findall(cell.source) if cell.kind == "markdown" else ():
            document.add_prose(heading, f"{step.file}, {cell.place}", step.path.parent)
            document.parts.append(
                notice(f"**Not run.** The step {escape(step.name)} has no results.")
            )
