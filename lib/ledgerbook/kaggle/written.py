"""Brings home the files that steps on Kaggle wrote into their copy of the project."""

import hashlib
import shutil
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import first_few
from ledgerbook.gate.products import Product
from ledgerbook.keeping import replacing_ours
from ledgerbook.project.runs import Run
from ledgerbook.runner.gating import gate_of
from ledgerbook.runner.originals import move_to_originals
from ledgerbook.tracking.contents import form_of, of_code

ENDING = ".written.zip"
# Kaggle saves 20 GB of output, and the archive comes first.
_MOST_BYTES = 18 * 10**9


def _written_by(run: Run, steps: Iterable[str]) -> dict[str, set[str]]:
    """Return the fingerprints with which the steps left each file of the project."""
    root = run.project.root.resolve()
    found: dict[str, set[str]] = {}
    for manifest in filter(None, map(run.manifest, steps)):
        for name, fingerprint in manifest.trace.written.items():
            if (root / name).resolve().is_relative_to(root) and not name.startswith("runs/"):
                found.setdefault(name, set()).add(fingerprint)
    return found


def pack_written(run: Run, steps: Iterable[str], target: Path) -> None:
    root = run.project.root
    gate = gate_of(run, Product.ARCHIVE)
    room = _MOST_BYTES - sum(x.stat().st_size for x in target.parent.iterdir())
    sizes = {x: (root / x).stat().st_size for x in _written_by(run, steps) if (root / x).is_file()}
    if not sizes:
        return
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for name in sorted(sizes, key=sizes.__getitem__):
            if objection := gate.objection(name, root / name):
                terminal.warn(f"{objection}, so it stays on Kaggle.")
            elif sizes[name] > room:
                terminal.warn(f"{name} does not fit into the output that Kaggle saves.")
            else:
                archive.write(root / name, name)
                room -= sizes[name]


def _is_as_recorded(archive: zipfile.ZipFile, name: str, fingerprints: set[str]) -> bool:
    with archive.open(name) as member:
        digest = hashlib.file_digest(member, "sha256").hexdigest()  # type: ignore[call-overload]
    if name.endswith(".py"):
        source = archive.read(name).decode(errors="replace")
        if any(of_code(source, form_of(each)) == each for each in fingerprints):
            return True
    return any(each.endswith(digest) for each in fingerprints)


def restore_written(run: Run, steps: Sequence[str], source: Path) -> None:
    """Put in place those that the steps' results here have on record. What lay there is kept."""
    root = run.project.root
    recorded = _written_by(run, steps)
    with zipfile.ZipFile(source) as archive:
        names = [
            x for x in archive.namelist() if _is_as_recorded(archive, x, recorded.get(x, set()))
        ]
        if any(run.project.steps[x].adopted for x in steps if x in run.project.steps):
            move_to_originals(root, names)
        for name in names:
            with replacing_ours(root, root / name) as temporary, temporary.open("wb") as file:
                shutil.copyfileobj(archive.open(name), file)
    if names:
        terminal.say(f"Fetched {first_few(names, 6)}, which the steps wrote.")
