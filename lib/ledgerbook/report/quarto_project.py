"""The private Quarto project in which one format is rendered: the user's, with our extension."""

import copy
import os
import shutil
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.project.settings import parse_yaml
from ledgerbook.project.suite import quarto_settings
from ledgerbook.report import bibliography
from ledgerbook.report.bibliography import as_list
from ledgerbook.report.manuscript.settings import manuscript_settings
from ledgerbook.report.pandoc import EXTENSION
from ledgerbook.report.parts import SOURCE

# A blank project has these as its title, its author and their affiliation.
PLACEHOLDERS = ("The title of your paper", "Your name", "Your institution")
_OURS = "_ledgerbook"
# Jupyter reads a backslash as text, and a name in brackets as no link.
READER = "markdown-raw_tex-latex_macros-implicit_header_references"


@lru_cache(maxsize=1)
def _parsed(text: str) -> dict[str, Any]:
    parse_yaml(text, "_quarto.yml")  # Says what is wrong with it, and where.
    # Read and written by one library, every scalar goes back as it came.
    if not isinstance(settings := yaml.safe_load(text) or {}, dict):
        raise InputError("_quarto.yml holds no settings. Write each as `name: value`.")
    return settings


def read_settings(root: Path) -> dict[str, Any]:
    # Each render asks many times, and may change what it gets.
    return copy.deepcopy(_parsed(read_text(quarto_settings(root))))


def texts_in(setting: object) -> Iterator[str]:
    """Yield each text in a setting, however deep it lies."""
    if isinstance(setting, dict | list):
        for each in setting.values() if isinstance(setting, dict) else setting:
            yield from texts_in(each)
    elif isinstance(setting, str):
        yield setting


def files_under_report(root: Path) -> list[Path]:
    """Return the prose, themes and filters, relative to the root."""
    found = (path.relative_to(root) for path in (root / "report").rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part[0] in "_." for part in path.parts))


def support_files(root: Path) -> list[Path]:
    """Return the files under report/ and any others that _quarto.yml names, as it names them."""
    settings = read_settings(root)
    settings.pop("project", None)
    named = {Path(text) for text in texts_in(settings) if os.path.isfile(root / text)}  # noqa: PTH113
    return sorted(named.union(files_under_report(root)))


def _layers(listed: Any, ours: str) -> list[Any]:
    """Return our file, and then the project's."""
    return [f"{_OURS}/{ours}", *as_list(listed)]


def _theme(theme: object) -> object:
    if isinstance(theme, dict):  # A light one and a dark one.
        return {name: _theme(each) for name, each in theme.items()}
    ours, *theirs = _layers(theme or "default", "theme.scss")
    built_in = [name for name in theirs if "." not in name]
    return [*built_in, ours, *(name for name in theirs if name not in built_in)]


def _extended(root: Path, name: str) -> dict[str, Any]:
    settings = read_settings(root)
    formats = settings.get("format")
    own = formats.get(name) if isinstance(formats, dict) else None
    own = own if isinstance(own, dict) else {}
    copied = bibliography.plain_names(settings, name == "latex")
    for level in (level for level in (settings, own) if "bibliography" in level):
        level["bibliography"] = [copied[str(file)] for file in as_list(level["bibliography"])]
    listed = [*(settings.pop("filters", None) or ()), *(own.pop("filters", None) or ())]
    filters = [{"at": "pre-ast", "path": f"{_OURS}/notebook.lua"}]
    if name in ("docx", "latex"):
        filters.append({"at": "pre-ast", "path": f"{_OURS}/manuscript.lua"})
    filters += _layers(listed, "filter.lua")
    if name == "html":
        own["theme"] = _theme(own.get("theme"))
        own["include-after-body"] = _layers(own.get("include-after-body"), "reader.html")
    elif name in ("docx", "latex"):
        own = manuscript_settings(name, settings, own, _OURS)
        of_latex = ("latex-floats.lua", "latex-references.lua") if name == "latex" else ()
        for last in ("wide-tables.lua", "manuscript-tables.lua", *of_latex):
            filters.append({"at": "post-quarto", "path": f"{_OURS}/{last}"})
    else:
        themes = _layers(own.get("include-in-header"), "theme.typ")
        own |= {"include-in-header": [f"{_OURS}/fit.typ", *themes], "keep-typ": True}
        for last in ("wide-tables.lua", "typst-text.lua"):
            filters.append({"at": "post-quarto", "path": f"{_OURS}/{last}"})
    filters.append({"at": "post-render", "path": f"{_OURS}/aligned-lines.lua"})
    return (
        {"from": READER}
        | settings
        | {
            "project": {"type": "default", "render": [SOURCE]},
            "execute": {"enabled": False},
            "filters": filters,
            "format": {name: own},
        }
    )


def lay_out(root: Path, folder: Path, name: str) -> None:
    """Write all but the notebook, for the format that Quarto knows by `name`."""
    shutil.copytree(EXTENSION, folder / _OURS, dirs_exist_ok=True)
    inside = (x for x in support_files(root) if not (x.is_absolute() or ".." in x.parts))
    files = {path.as_posix(): (root / path).read_bytes() for path in inside}
    files |= bibliography.copies(root, read_settings(root), name == "latex")
    for file, content in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(content)
    text = yaml.safe_dump(_extended(root, name), sort_keys=False)
    (folder / "_quarto.yml").write_text(text, encoding="utf-8")
