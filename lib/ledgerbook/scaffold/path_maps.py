"""Finds the paths of other machines in some code, and proposes the folders here that they mean."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from ledgerbook.errors import InputError

_ELSEWHERE = re.compile(
    r"(/kaggle/(input|working)|/content|/home/[^/]+|/Users/[^/]+|/mnt/\w+|/dbfs|/root|\.\./input)"
    r"(/|$)|[A-Za-z]:[\\/]+\w"
)
_QUOTED = re.compile(r"""(?m)#.*|"([^"\n]*)"|'([^'\n]*)'""")
_COMMAND = re.compile(r"(?m)^\s*[!%].*")
# A notebook there runs in this folder, and writes into it.
_WORKING_FOLDERS = ("/kaggle/working", "/content")
# No origin is cut shorter than this, since the folder above holds other data sets too.
_DATA_SET = re.compile(r"(/kaggle|\.\.)/input/[^/]+(?=/)")


def parse_maps(given: Sequence[str], root: Path) -> dict[str, str]:
    """Return the maps that `--map` gives, each with its folder as the suite has it."""
    maps = {}
    for text in given:
        origin, sign, to = (part.strip() for part in text.partition("="))
        if not (sign and to and re.search(r"\w", origin) and re.search(r"[\\/]", origin)):
            raise InputError(f"--map {text}: write FROM=TO, as in /kaggle/input/titanic=data.")
        if re.search(r"""["'\\{}]""", to):
            raise InputError(
                f"--map {text}: code cannot name that folder. Rename it, or link to it."
            )
        places = [base / Path(to).expanduser() for base in (root, Path.cwd())]
        if (folder := next(filter(Path.exists, places), None)) is None:
            raise InputError(f"--map {text}: there is no {to} in {root}. Make that folder first.")
        folder = Path(os.path.normpath(folder))
        is_inside = folder.is_relative_to(root) or not Path(to).expanduser().is_absolute()
        maps[origin.rstrip("\\/")] = os.path.relpath(folder, root) if is_inside else str(folder)
    return maps


def paths_of_other_machines(code: str, folder: Path) -> Iterator[str]:
    """Yield them with forward slashes, and as far as they are written out."""
    texts = [first or second for first, second in _QUOTED.findall(code)]
    texts += [
        word for line in _COMMAND.findall(code) for word in re.sub("[\"'].*", "", line).split()
    ]
    for text in filter(_ELSEWHERE.match, texts):
        path = re.sub(r"[\\/]+", "/", re.sub(r"[^\\/]*[{*].*", "", text)).rstrip("/")
        if len(path) < 250 and not os.path.exists(folder / path):  # noqa: PTH110
            yield path


def _fitting(path: PurePosixPath, files: Sequence[Path], names: set[str]) -> list[tuple[str, Path]]:
    """Return each origin and folder with which the path would be one of the project's.

    A path may be a folder, in which the code looks for files of those `names`.
    """
    places = {x for file in files for x in (file, *file.parents) if x.name == path.name}
    if not (places or path.suffix):
        return [(str(path), x) for x in {file.parent for file in files if file.name in names}]
    data_set = _DATA_SET.match(f"{path}/" if not path.suffix else str(path))
    shortest = data_set[0] if data_set else ""
    found = []
    for place in places:
        origin = path
        while origin.name == place.name and str(origin) != shortest and len(origin.parts) > 2:
            origin, place = origin.parent, place.parent
        found.append((str(origin), place))
    return found


def proposed_maps(
    paths: Sequence[tuple[str, Path]], names: set[str], root: Path, files: Sequence[Path]
) -> dict[str, str]:
    """`paths` come with the folders of their notebooks. `names` are those of the files read."""
    votes: dict[str, Counter[Path]] = {}
    for text, _ in paths:
        is_a_mount = re.fullmatch(r"/kaggle/(input|working)|/content(/g?drive)?", text)
        for origin, place in () if is_a_mount else _fitting(PurePosixPath(text), files, names):
            place = place if place.is_relative_to(root) else root
            votes.setdefault(origin, Counter())[place] += 1
    maps = {}
    for origin, counts in votes.items():
        word = PurePosixPath(origin).name.lower()
        maps[origin] = min(
            counts, key=lambda x: (-counts[x], word not in str(x).lower(), len(x.parts))
        )
    for text, folder in paths:
        for origin in (x for x in _WORKING_FOLDERS if f"{text}/".startswith(f"{x}/")):
            is_led = any(f"{text}/".startswith(f"{x}/") for x in maps)
            if not (is_led or re.match(r"/content/g?drive", text)):
                maps[origin] = folder
    return {origin: os.path.relpath(folder, root) for origin, folder in maps.items()}
