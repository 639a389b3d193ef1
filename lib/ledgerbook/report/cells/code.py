"""A notebook's code as the report shows it: folded in the HTML, and in the PDF only if asked."""

from collections.abc import Iterator

from ledgerbook.gate.folders import without_local_folders, without_paths
from ledgerbook.markdown import attribute, fenced
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.notebooks import Cell
from ledgerbook.report.cells.floats import attributes
from ledgerbook.report.cells.options import OF_CODE, Options
from ledgerbook.report.document import Document
from ledgerbook.report.parts import Part, shielded
from ledgerbook.runner.results import Result


def source_as_run(today: Cell, stored: Cell, result: Result) -> str:
    """Return the cell's source. Today's comments are shown only while the code is the same."""
    same = code_digest(today.code.strip()) == code_digest(stored.code.strip())
    source = (today if same else stored).code.strip()
    if "parameters" in stored.tags:
        for cell in result.notebook.cells:
            if "injected-parameters" in cell.tags:
                source += "\n\n" + cell.source.replace("# Parameters", "# Set for this run", 1)
    return without_paths(source, result.manifest.recipe.parameters).strip()


def has_own_look(options: Options) -> bool:
    """Return whether the code stands apart.

    If not, it shares a fold with that of the cells beside it.
    """
    return bool(options.get("echo") or {*OF_CODE, "lst-label", "lst-cap"} & options.keys())


def code_parts(
    document: Document, code: str, options: Options, where: str, name: str
) -> Iterator[Part]:
    """Return the parts that show the code. `name` is the block's id in the page."""
    if where not in document.adopted:
        document.look_for_paths(code, where)
    given = [".python", ".cell-code"]
    if label := options.get("lst-label"):
        document.label(label, where)
        caption = document.plain(str(options.get("lst-cap", "")), where)
        given = [f"#{label}", *given, f"lst-cap={attribute(caption)}"]
    elif "lst-cap" in options:
        document.fault(where, "`lst-cap` needs a label. Add `#| lst-label: lst-NAME`.")
    if overflow := options.get("code-overflow"):
        given.append(f".code-overflow-{overflow}")
    named = {x: str(options[x]) for x in ("code-summary", "filename") if x in options}
    options = options | {name: document.plain(text, where) for name, text in named.items()}
    given += attributes(options, [name for name in OF_CODE if name != "code-overflow"])
    block = fenced(shielded(without_local_folders(code)), " ".join(given))
    yield Part(
        where,
        f":::: {{#{name} .cell}}\n{block}\n::::",
        only=None if options.get("echo") or label else "html",
    )
