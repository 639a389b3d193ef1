"""The fingerprint of a path. Its first word says how much of the path it covers."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ledgerbook.files import is_clutter, json_digest
from ledgerbook.inputs.digests import digests_under
from ledgerbook.project.fingerprints import code_digest, docstrings
from ledgerbook.project.observing import ABSENT, source_on_disk
from ledgerbook.supervisor import events

# With no such word, it covers the code of a Python file, and the bytes of any other.
PRESENT = "present"
BYTES = "bytes"
DOCUMENTED = "documented"  # The code, with its docstrings.
# From that which covers least.
FORMS = (PRESENT, "", DOCUMENTED, BYTES)
# People edit these all the time, so code that only asks about one is not held to its size.
_EDITED = (".ipynb", ".md", ".qmd", ".py", ".yml", ".bib")


def form_of(fingerprint: str) -> str:
    word = fingerprint.partition(" ")[0]
    return word if word in FORMS else ""


def is_look(fingerprint: str) -> bool:
    """Return whether it says only that the path exists, or that it does not."""
    return fingerprint == ABSENT or fingerprint.startswith(PRESENT)


def of_look(path: str, stamp: events.State) -> str:
    if stamp is None:
        return ABSENT
    size = "" if stamp == events.FOLDER or path.endswith(_EDITED) else f" {stamp[0]}"
    if os.path.islink(path):
        return f"{PRESENT}{size} {json_digest(os.readlink(path))[:16]}"
    return PRESENT + size


def of_code(source: str, form: str = "") -> str:
    if form == DOCUMENTED:
        return f"{DOCUMENTED} {json_digest([code_digest(source), docstrings(source)])}"
    return code_digest(source)


def names_in(names: Iterable[str], folder: str) -> list[str]:
    """Return those of a folder's names that count. Results are not among the project's own."""
    left_out = {".": ("runs", "results"), "report": ("_output",)}.get(folder, ())
    return sorted(x for x in names if x not in left_out and not is_clutter(x))


def listing(root: Path, name: str) -> list[str] | None:
    try:
        return names_in(os.listdir(root / name), name)
    except OSError:
        return None


def _of_other(root: Path, name: str) -> str:
    """Return that of something that is no regular file."""
    names = listing(root, name)
    return ABSENT if names is None else json_digest([x for x in names if x[0] != "."])


def fingerprints(root: Path, forms: Mapping[str, str]) -> dict[str, str]:
    """Return today's fingerprint of each path, in the form of the one that is given for it."""
    found = {}
    for name, old in forms.items():
        if is_look(old):
            path = name if name.startswith("/") else f"{root}/{name}"
            found[name] = of_look(path, events.stamp_of(path))
        elif name.endswith(".py") and not old.startswith(BYTES) and (root / name).is_file():
            found[name] = of_code(source_on_disk(root / name), form_of(old))
    rest = [name for name in forms if name not in found]
    digests = digests_under(root).of(rest)
    for name in rest:
        if name not in digests:
            found[name] = _of_other(root, name)
        elif forms[name].startswith(BYTES):
            found[name] = f"{BYTES} {digests[name]}"
        else:
            found[name] = digests[name]
    return found
