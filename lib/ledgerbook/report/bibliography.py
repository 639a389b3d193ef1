"""The bibliographies that _quarto.yml names, as Pandoc reads them."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError, first_few
from ledgerbook.files import Versioned, file_digest, read_record, read_text, write_record
from ledgerbook.inputs.datasets import cache_folder
from ledgerbook.report.pandoc import ask_pandoc

_BIBTEX = (".bib", ".bibtex")


class _Keys(Versioned):
    """Those of one file, each as often as it is defined."""

    all: list[str]


def as_list(setting: Any) -> list[Any]:
    """Return a setting of Quarto's that may be one value, several or none."""
    return setting if isinstance(setting, list) else [setting] if setting else []


def named_bibliographies(settings: Mapping[str, Any]) -> list[str]:
    """Return the files that the settings name, for all formats or for one."""
    formats = settings.get("format")
    levels = [settings, *(formats.values() if isinstance(formats, dict) else ())]
    named = (as_list(level.get("bibliography")) for level in levels if isinstance(level, dict))
    return list(dict.fromkeys(str(name) for names in named for name in names))


def plain_names(settings: Mapping[str, Any], for_latex: bool) -> dict[str, str]:
    """Return the name under which each bibliography is copied, which is one that BibTeX takes."""
    names: dict[str, str] = {}
    for name in named_bibliographies(settings):
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", Path(name).stem)
        suffix = ".bib" if for_latex else Path(name).suffix
        while f"report/{stem}{suffix}" in names.values():
            stem += "-2"
        names[name] = f"report/{stem}{suffix}"
    return names


def _refusal(path: Path, name: str, error: str) -> InputError:
    cause = " ".join(error.replace(str(path), name).split())
    place = re.search(r"\(line (\d+), column \d+\): (.*)", cause)
    if not (place and path.suffix.lower() in _BIBTEX):
        return InputError(
            f"Pandoc cannot read {name}. {cause.rstrip('.')}. Export it again as BibTeX (.bib), "
            "CSL JSON (.json), CSL YAML (.yaml) or RIS (.ris), in UTF-8."
        )
    above = "\n".join(read_text(path).split("\n")[: int(place[1])])
    entry = [name, *re.findall(r"(?m)^[ \t]*(@[^,=\n]*)", above)][-1].strip()
    if "unexpected '('" in cause:
        fix = "Put this entry, and any like it, between braces in place of round brackets."
    else:
        fix = (
            "Close its braces, put one comma after its key and after each field, and begin a line "
            "of comment with %."
        )
    return InputError(f"{name}, line {place[1]}: Pandoc stops at `{entry}` ({place[2]}). {fix}")


def _read(root: Path, name: str, as_bibtex: bool = False) -> Any:
    path = root / name
    answer = ask_pandoc("bibliography.lua", {"path": str(path), "as_bibtex": as_bibtex})
    if "error" in answer:
        raise _refusal(path, name, answer["error"])
    return answer


def copies(root: Path, settings: Mapping[str, Any], for_latex: bool) -> dict[str, bytes]:
    """Return the bibliographies by their plain names. LaTeX gets each as BibTeX."""
    return {
        plain: _read(root, name, as_bibtex=True)["bibtex"].encode()
        if for_latex and Path(name).suffix.lower() not in _BIBTEX
        else (root / name).read_bytes()
        for name, plain in plain_names(settings, for_latex).items()
    }


def _keys(root: Path, name: str) -> list[str]:
    if not (path := root / name).is_file():
        raise InputError(
            f"_quarto.yml names the bibliography {name}, which is no file. Give the path of one, "
            "from the project's folder."
        )
    if not read_text(path).strip():
        return []
    # Starting Pandoc takes longer than all the rest of a check.
    cached = cache_folder() / "bibliographies" / f"{file_digest(path)}{path.suffix}.json"
    if not (keys := read_record(cached, _Keys)):
        keys = _Keys(all=_read(root, name)["keys"])
        with contextlib.suppress(OSError):
            write_record(cached, keys)
    return keys.all


def citation_keys(root: Path, settings: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return, by key, the file of each entry that defines it."""
    files: dict[str, list[str]] = {}
    for name in named_bibliographies(settings):
        for key in _keys(root, name):
            files.setdefault(key, []).append(name)
    for entry in as_list(settings.get("references")):
        if isinstance(entry, dict) and "id" in entry:
            files.setdefault(str(entry["id"]), []).append("_quarto.yml")
    return files


def repeated_keys(keys: Mapping[str, list[str]]) -> Iterator[str]:
    """Yield a fault for each key that leaves open which work it cites."""
    for key, files in keys.items():
        if len(files) > 1:
            times = "twice" if len(files) == 2 else f"{len(files)} times"
            yield (
                f"{first_few(dict.fromkeys(files), separator=' and ')}: the key {key} is defined "
                f"{times}, so it may cite the wrong work. Rename or delete all but one."
            )
