"""The `init` command. It checks everything before it writes anything."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.scaffold.gitignore import credentials_under, ignore, set_attributes
from ledgerbook.scaffold.own_data import OwnData, try_data
from ledgerbook.scaffold.repository import set_up_git, sharing_files
from ledgerbook.scaffold.template import TEXT_STUDIES, blank_files, own_files, published_files


def init(
    folder: Path, data: OwnData | None, blank: bool = False, studies: Sequence[str] = ()
) -> None:
    if unknown := [name for name in studies if name not in TEXT_STUDIES]:
        raise InputError(f"There is no study '{unknown[0]}'. Give intents, topics or both.")
    if data:
        parameters, copies = try_data(data)
        files = own_files(parameters, studies or TEXT_STUDIES)
    else:
        files = blank_files() if blank else published_files()
        copies = {}
    files |= {name: x for name, x in sharing_files().items() if not (folder / name).exists()}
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
    root = folder.resolve()
    originals = (path.resolve() for path in copies.values())
    ignore(root, [*(x for x in originals if x.is_relative_to(root)), *credentials_under(root)])
    set_attributes(root)
    set_up_git(folder)
    terminal.say(f"Next: cd {shlex.quote(str(folder))} && ledgerbook report", "green")
