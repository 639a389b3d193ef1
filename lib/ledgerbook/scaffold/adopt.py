"""`init --adopt`: makes steps of the notebooks in a folder, where they lie and as they are."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few, listing
from ledgerbook.files import read_text, write_atomically
from ledgerbook.project.notebooks import Notebook, read_notebook
from ledgerbook.project.observing import absolute
from ledgerbook.project.other_machines import packages_of, without_setup
from ledgerbook.project.suite import OTHER_SETTINGS, SUITE, Project, find_root
from ledgerbook.report.prose.headings import title_of
from ledgerbook.scaffold import finding
from ledgerbook.scaffold.gitignore import credentials_under, ignore
from ledgerbook.scaffold.obstacles import say_what_is_in_the_way
from ledgerbook.scaffold.path_maps import parse_maps
from ledgerbook.scaffold.suite_edits import with_entry, with_maps
from ledgerbook.scaffold.template import adopting_files

_HEADING = re.compile(
    r"(?m)^#{1,2} +(.*?)[ #]*$|^(\S.*)\n={3,} *$|<h1\b[^>]*>\s*((?s:.*?))\s*</h1>"
)
# The project can do with its own file of such a name.
_MAY_EXIST = ("report/references.bib",)


def _title(root: Path) -> str:
    for path in sorted(x for x in root.glob("[Rr][Ee][Aa][Dd][Mm][Ee]*") if x.is_file()):
        text = re.sub(r"(?ms)^```.*?^```", "", path.read_text("utf-8-sig", "replace"))
        if found := _HEADING.search(text):
            title = re.sub(r"!\[[^\]]*\]\([^)]*\)|<[^>]*>|[*`]", "", "".join(found.groups("")))
            if title := " ".join(re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", title).split()):
                return title
    return title_of(root.name)


def language_of(notebook: Notebook) -> str:
    about = json.loads(notebook.text).get("metadata") or {}
    given = (about.get("kernelspec") or {}).get("language") or about.get("language_info", {}).get(
        "name"
    )
    return str(given or "python")


def entry_for(root: Path, path: Path, notebook: Notebook) -> tuple[dict[str, object], list[str]]:
    """Return the suite's entry for a notebook where it lies, and the packages that it installs."""
    entry: dict[str, object] = {"adopted": path.relative_to(root).as_posix()}
    if "python" not in language_of(notebook).lower():
        entry["executed"] = True
    lines = (line for cell in notebook.cells if cell.runs for line in without_setup(cell.source)[1])
    return entry, [package for line in lines for package in packages_of(line) or ()]


def _read(paths: Sequence[Path], left_out: dict[Path, str]) -> dict[Path, Notebook]:
    notebooks = {}
    for path in paths:
        try:
            notebook = read_notebook(path)
        except InputError as error:
            left_out[path] = str(error).replace(str(path), "it").rstrip(".")
            continue
        if any(cell.source.strip() for cell in notebook.cells):
            notebooks[path] = notebook
        else:
            left_out[path] = "it is empty"
    left_out |= finding.helpers_among(notebooks)
    return {path: notebook for path, notebook in notebooks.items() if path not in left_out}


def _with_steps(
    text: str, root: Path, notebooks: Mapping[Path, Notebook], known: Mapping[str, Path]
) -> str:
    needs = finding.needs_among(notebooks)
    paths = [path for path in finding.in_order(needs) if path not in known.values()]
    names = finding.step_names(paths, known) | {path: name for name, path in known.items()}
    for path in paths:
        entry, packages = entry_for(root, path, notebooks[path])
        entry |= {"needs": [names[need] for need in needs[path]]} if needs[path] else {}
        title = "Notebooks" if path.parent == root else title_of(path.parent.name)
        text = with_entry(text, names[path], entry, packages, title)
    return text


def _new_files(root: Path) -> dict[str, str]:
    files = adopting_files(_title(root))
    if (root / "_quarto.yml").exists():
        files[OTHER_SETTINGS] = files.pop("_quarto.yml")
    files = {k: x for k, x in files.items() if not (k in _MAY_EXIST and (root / k).is_file())}
    taken = [root / name for name in files if (root / name).exists() or (root / name).is_symlink()]
    taken += [root / x for x in ("params", "report", "runs") if (root / x).is_file()]
    if taken:
        raise InputError(f"ledgerbook needs the name {first_few(taken)}. Rename what has it now.")
    return files


def _say_steps(project: Project, left_out: Mapping[Path, str]) -> None:
    steps = [step for step in project.steps.values() if step.adopted]
    width = max((len(step.name) for step in steps), default=0)
    terminal.say(f"The notebooks stay where they are. {SUITE} lists them as steps:", "green")
    for step in steps:
        after = f", after {first_few(step.needs)}" if step.needs else ""
        stored = ", with its stored outputs, as only Python is run" if step.executed else ""
        terminal.say(f"  {step.name:{width}}  {step.file}{after}{stored}")
    if lines := [f"{x.relative_to(project.root)}: {why}." for x, why in left_out.items()]:
        terminal.say(listing("Left out, unless you use `ledgerbook add`:", lines, 20))


def adopt(folder: Path, given_maps: Sequence[str]) -> None:
    """In a folder that is a project already, this adds the maps, and any new notebooks."""
    if not (root := absolute(folder)).is_dir():
        raise InputError(f"There is no folder {folder}. Name the one that holds your notebooks.")
    maps = parse_maps(given_maps, root)
    is_project = find_root(root) == root and (root / SUITE).is_file()
    known = {x.name: x.path for x in Project(root).steps.values()} if is_project else {}
    files = list(finding.project_files(root))
    paths, left_out = finding.notebooks_among(root, files)
    notebooks = _read(paths, left_out)
    if not (notebooks or known):
        reasons = "".join(f"\n  {x.relative_to(root)}: {why}." for x, why in left_out.items())
        raise InputError(f"{folder} holds no notebook. To begin a paper, use --blank.{reasons}")
    new = {SUITE: read_text(root / SUITE)} if is_project else _new_files(root)
    # With a map, the command is repeated. A step that was deleted meanwhile is not to come back.
    if not (is_project and maps):
        new[SUITE] = _with_steps(new[SUITE], root, notebooks, known)
    new[SUITE] = with_maps(new[SUITE], maps)
    for name, text in new.items():
        write_atomically(root / name, text)
    ignore(root, credentials_under(root))

    project = Project(root)
    _say_steps(project, {k: x for k, x in left_out.items() if k not in known.values()})
    steps = [step for step in project.steps.values() if step.adopted]
    command = f"ledgerbook init {shlex.quote(str(folder))} --adopt"
    is_hindered = bool(steps) and say_what_is_in_the_way(steps, files, command)
    go_there = "" if root == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    terminal.say(f"{'Then' if is_hindered else 'Next'}: {go_there}ledgerbook report", "green")
