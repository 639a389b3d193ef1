"""The `upgrade` command, which makes the one-time edits to an earlier release's project."""

import ast
import json
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import file_digest, read_record, read_text, write_atomically, write_record
from ledgerbook.keeping import KEPT
from ledgerbook.project import migrate
from ledgerbook.project.fingerprints import code_digest, imported_names, parse, tree_digest
from ledgerbook.project.helpers import NOTEBOOKS, SOURCES, is_installed_module
from ledgerbook.project.notebooks import parse_notebook
from ledgerbook.project.suite import Project
from ledgerbook.scaffold.template import study_modules

_SUITE, _QUARTO = "params/suite.yml", "_quarto.yml"
_FROM_LIBRARY = re.compile(r"(?m)^([ \t]*)from ledgerbook import ([\w, ]+)$")
_FIRST_IMPORT = re.compile(
    rf"(?m)^([ \t]*)(?:from|import) (ledgerbook|{'|'.join(migrate.STUDIES)})\b"
)
# The first release gave each project a copy of these, which the library now brings itself. An
# edited copy is known by the words beside its digest.
_COPIES = {
    "report/filter.lua": ("b65c9e79f2c63c5a", "ledger-value"),
    "report/reader.html": ("7ca310e3f81d8fb5", "value-card"),
    "report/theme.typ": ("eb0eabf92ea0ce0f", "#let ledger("),
    "report/theme.scss": ("109c0db1e790fe8d", None),
}
_EMPTY_FILES = {".lua": "-- {}\n", ".html": "<!-- {} -->\n"}


@dataclass
class _Edits:
    """The new text of each file by its path, and the new digest of each rewritten piece of code."""

    texts: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    studies: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def _separate_imports(line: re.Match[str]) -> str:
    if not migrate.MOVED_IMPORT.search(line[0]):
        return line[0]
    statements = []
    for name in (name.strip() for name in line[2].split(",")):
        module = name.partition(" ")[0]
        if module == "constraints":
            name = f"parameters as {name.rpartition(' ')[2]}"
        statements.append(
            f"import {name}" if module in migrate.STUDIES else f"from ledgerbook import {name}"
        )
    return "\n".join(line[1] + statement for statement in statements)


def _rewritten(code: str) -> str:
    today = _FROM_LIBRARY.sub(_separate_imports, code)
    today = today.replace("ledgerbook.constraints", "ledgerbook.parameters")
    return migrate.MOVED_NAME.sub(r"\1", today)


def _renamed(code: str) -> str:
    return re.sub(r"\bload_strangers\b", "load_out_of_scope_texts", code)


def _digests(code: str) -> Iterator[str]:
    """Yield those by which records and keys know the code, and its functions and classes."""
    yield code_digest(code)
    for node in ast.walk(parse(code) or ast.Pass()):
        if isinstance(node, ast.ClassDef):
            yield tree_digest(node)
        elif isinstance(node, ast.FunctionDef):
            yield tree_digest(ast.Module([node], []))


def _note_code(edits: _Edits, file: str, before: str, after: str) -> None:
    pairs = zip(_digests(before), _digests(after), strict=True)
    edits.digests |= {old: new for old, new in pairs if old != new}
    if before != after:
        edits.studies |= imported_names(after).intersection(migrate.STUDIES)
    for name in migrate.removed_names(after):
        edits.notes.append(
            f"{file} imports {name}, which no longer exists, so its results stay as they are. "
            f"Before it can run again, use {migrate.REMOVED[name]} there."
        )


def _upgrade_notebook(edits: _Edits, file: str, text: str) -> None:
    displays = parse_notebook(text, file).displays()
    notebook = json.loads(text)
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    before = ["".join(cell["source"]) for cell in cells]
    after = list(map(_rewritten, before))
    if after != before:
        after = list(map(_renamed, after))
        # In JupyterLab, importing ledgerbook is what makes the studies importable.
        for place, code in enumerate(after):
            if first := _FIRST_IMPORT.search(code):
                line = "" if first[2] == "ledgerbook" else f"{first[1]}import ledgerbook\n"
                after[place] = code[: first.start()] + line + code[first.start() :]
                break
    for cell, old, new in zip(cells, before, after, strict=True):
        _note_code(edits, file, old, new)
        if new != old:
            cell["source"] = new.splitlines(keepends=True)
    if after != before:
        edits.texts[file] = json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
        today = parse_notebook(edits.texts[file], file).displays()
        edits.digests |= {x: today[cell] for cell, x in displays.items() if x != today[cell]}


def _upgrade_code(edits: _Edits, project: Project) -> None:
    root = project.root
    shown_only = {step.path for step in project.steps.values() if step.executed}
    for path in sorted((root / NOTEBOOKS).rglob("*.ipynb")):
        if path not in shown_only and ".ipynb_checkpoints" not in path.parts:
            _upgrade_notebook(edits, path.relative_to(root).as_posix(), read_text(path))
    for path in migrate.project_modules(root):
        file, before = path.relative_to(root).as_posix(), path.read_text("utf-8", "surrogateescape")
        if (after := _rewritten(before)) != before:
            edits.texts[file] = after = _renamed(after)
        _note_code(edits, file, before, after)
    if migrate.MOVED_NAME.search(suite := read_text(root / _SUITE)):
        edits.texts[_SUITE] = _rewritten(suite)
        edits.studies |= set(migrate.MOVED_NAME.findall(suite)).intersection(migrate.STUDIES)


def _copy_study(edits: _Edits, root: Path, study: str) -> None:
    """Add the study's modules, unless the project has them from an earlier upgrade."""
    files = study_modules(study)
    moved = [file for file in files if migrate.is_moved(f"{study}.{Path(file).stem}")]
    if all((root / file).exists() for file in moved):
        return
    if is_installed_module(study) or any(
        (root / SOURCES / x).exists() for x in (study, f"{study}.py")
    ):
        raise InputError(
            f"Another module is named '{study}', and would hide {NOTEBOOKS}/{study}/. Rename or "
            "uninstall it, and upgrade again. Nothing was changed."
        )
    there = [file for file in moved if (root / file).exists()]
    if taken := [file for file in there if read_text(root / file) != files[file]]:
        raise InputError(
            f"{first_few(taken)} has the name of a module that the study now needs there. Rename "
            "yours and its imports, and upgrade again. Nothing was changed."
        )
    edits.texts |= {file: text for file, text in files.items() if not (root / file).exists()}


def _empty_copies(edits: _Edits, root: Path) -> None:
    """Empty the copies of our filter and themes, which would act a second time."""
    for file, (digest, words) in _COPIES.items():
        if not (path := root / file).is_file():
            continue
        is_plain = file_digest(path).startswith(digest)
        if is_plain or (words and words in read_text(path)):
            comment = _EMPTY_FILES.get(path.suffix, "// {}\n")
            edits.texts[file] = comment.format("What you write here is added to ledgerbook's own.")
            if path.suffix == ".scss":
                edits.texts[file] += "/*-- scss:rules --*/\n"
            if not is_plain:
                edits.notes.append(f"You had edited {file}. Copy your own lines back into it.")


def upgrade(project: Project) -> None:
    """Decide every edit, and only then keep the old files and write the new ones."""
    root, edits = project.root, _Edits()
    _upgrade_code(edits, project)
    for study in sorted(edits.studies):
        _copy_study(edits, root, study)
    _empty_copies(edits, root)
    changed = sorted(file for file in edits.texts if (root / file).exists())
    added = sorted(edits.texts.keys() - changed)
    kept = Path(KEPT, f"{time.strftime('%Y-%m-%d-%H%M%S')}-upgrade")
    for file in changed:
        (root / kept / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(root / file, root / kept / file)
    if edits.digests:
        earlier = read_record(root / migrate.UPGRADED, migrate.Rewrites)
        digests = (earlier.digests if earlier else {}) | edits.digests
        write_record(root / migrate.UPGRADED, migrate.Rewrites(digests=digests))
    # In this order, an upgrade that was cut short still has the imports that call for another.
    for file in (*added, *changed):
        write_atomically(root / file, edits.texts[file])
    _report(changed, added, kept, edits)


def _report(changed: list[str], added: list[str], kept: Path, edits: _Edits) -> None:
    for file in changed:
        terminal.say(f"Rewrote {file}")
    for folder in sorted({Path(file).parent for file in added}):
        count = sum(Path(file).parent == folder for file in added)
        terminal.say(f"Copied {count} modules into {folder}/")
    for note in dict.fromkeys(edits.notes):
        terminal.warn(note)
    if changed:
        terminal.say(f"The files as they were are in {kept}/.")
    if edits.digests:
        terminal.say(f"Commit {migrate.UPGRADED} too, which keeps your earlier results fresh.")
    terminal.say("Upgraded." if edits.texts else "The project is up to date.", "green")
