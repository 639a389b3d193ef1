"""The `strip` command."""

import json

from ledgerbook import terminal
from ledgerbook.errors import LedgerbookError
from ledgerbook.files import write_atomically
from ledgerbook.project.notebooks import read_notebook, without_outputs
from ledgerbook.project.suite import Project
from ledgerbook.scaffold.output_copies import COPIES, keep_outputs


def strip(project: Project, only_check: bool) -> None:
    root = project.root
    spared = {step.path for step in project.steps.values() if step.executed or step.adopted}
    found, copies = [], []
    for path in sorted(root.glob("notebooks/**/*.ipynb")):
        if ".ipynb_checkpoints" in path.parts or path in spared:
            continue
        text = read_notebook(path).text
        if json.loads(clean := without_outputs(text)) != json.loads(text):
            found.append(path.relative_to(root).as_posix())
            if not only_check:
                copies.append(keep_outputs(root, path, text))
                write_atomically(path, clean)
    if found and only_check:
        raise LedgerbookError(f"Saved with outputs: {', '.join(found)}. Use `ledgerbook strip`.")
    terminal.say(f"Stripped {', '.join(found)}." if found else "No notebook has outputs.")
    if any(copies):
        terminal.say(f"Copies with the outputs are in {root / COPIES}")
