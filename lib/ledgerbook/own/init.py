"""The `init` command. It checks everything before it writes anything."""

import shlex
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.own.dividing import FATES, divide
from ledgerbook.own.reading import find_columns, read_labelled, read_unlabelled
from ledgerbook.own.template import ROWS, blank_files, project_files
from ledgerbook.project.notebooks import parse_notebook
from ledgerbook.project.parameters import declared_parameters

_IGNORED = """/data/ /runs/ /report/_output/ /report.qmd /report_files/ /_stitched/ /.quarto/
/.venv/ *.ledgerbook __pycache__/ .ipynb_checkpoints/"""


@dataclass(frozen=True)
class OwnData:
    file: Path
    text: str | None = None
    label: str | None = None
    test: Path | None = None
    split: str | None = None
    group: str | None = None
    out_of_scope: Path | None = None


def _set_up(data: OwnData) -> tuple[dict[str, str], dict[str, Path]]:
    """The project's files, and the user's by their place in it. The data is tried first."""
    columns = find_columns(data.file, {"text": data.text, "label": data.label})
    text = columns["text"]
    label = columns["label"]
    own: dict[str, str | None] = {"text_column": text, "label_column": label}
    own |= {"split_column": data.split, "group_column": data.group}
    copies: dict[str, Path] = {}
    given = {"file": data.file, "test_file": data.test, "out_of_scope_file": data.out_of_scope}
    for key, path in given.items():
        if path:
            place = f"data/{path.name}"
            if place in copies:
                place = f"data/{key}/{path.name}"
            own[key] = place
            copies[place] = path
    files = project_files(own)

    declared = declared_parameters(parse_notebook(files[ROWS], ROWS), ROWS)
    rule = [declared[name].default for name in ("test_share", "min_class_units", "test_seed")]
    labelled = read_labelled(data.file, text, label, data.group, data.split)
    test = read_labelled(data.test, text, label, data.group) if data.test else None
    rows = divide(labelled, test, *rule)
    if data.out_of_scope:
        read_unlabelled(data.out_of_scope, text)

    n_classes = rows["label"][rows["fate"] == "train"].nunique()
    terminal.say(f"Texts are in '{text}' and labels in '{label}': {n_classes} classes.")
    for fate, count in Counter(rows["fate"]).most_common():
        terminal.say(f"{count:9,}  {FATES[fate]}")
    spellings: dict[str, str] = {}
    for name in rows["label"].unique():
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            terminal.warn(
                f"'{other}' and '{name}' are two classes. If they are one, spell it alike."
            )
    return files, copies


def init(folder: Path, data: OwnData | None, blank: bool = False) -> None:
    if data:
        files, copies = _set_up(data)
    else:
        files = blank_files() if blank else project_files(None)
        copies = {}
    if not (folder / ".gitignore").exists():
        files[".gitignore"] = "".join(f"{line}\n" for line in _IGNORED.split())
    copies = {name: x for name, x in copies.items() if (folder / name).resolve() != x.resolve()}
    targets = [folder / name for name in (*files, *copies)]
    taken = [path for path in targets if path.exists() or path.is_symlink()]
    taken += {up for path in targets for up in path.parents if up.exists() and not up.is_dir()}
    if taken:
        raise InputError(f"{first_few(taken, 1)} would be overwritten. Give init a new folder.")
    for path in targets:
        path.parent.mkdir(parents=True, exist_ok=True)
    for name, source in copies.items():
        shutil.copyfile(source, folder / name)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    terminal.say(f"Next: cd {shlex.quote(str(folder))} && ledgerbook report", "green")
