"""The private Quarto project in which one format is rendered: the user's, with our extension."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.project.settings import parse_yaml
from ledgerbook.project.suite import quarto_settings
from ledgerbook.report.manuscript.settings import manuscript_settings
from ledgerbook.report.parts import SOURCE

EXTENSION = Path(__file__).with_name("extension")
# A blank project has these as its title, its author and their affiliation.
PLACEHOLDERS = ("The title of your paper", "Your name", "Your institution")
_OURS = "_ledgerbook"
# Jupyter reads a backslash as text, and a name in brackets as no link.
_READER = "markdown-raw_tex-latex_macros-implicit_header_references"


def support_files(root: Path) -> list[Path]:
    """Return the themes, bibliography and filters, relative to the root."""
    found = (path.relative_to(root) for path in (root / "report").rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part[0] in "_." for part in path.parts))


def read_settings(root: Path) -> dict[str, Any]:
    text = read_text(quarto_settings(root))
    parse_yaml(text, "_quarto.yml")  # Says what is wrong with it, and where.
    # Read and written by one library, every scalar goes back as it came.
    if not isinstance(settings := yaml.safe_load(text) or {}, dict):
        raise InputError("_quarto.yml holds no settings. Write each as `name: value`.")
    return settings


def _layers(listed: Any, ours: str) -> list[Any]:
    """Return our file, and then the project's."""
    theirs = listed if isinstance(listed, list) else [listed] if listed else []
    return [f"{_OURS}/{ours}", *theirs]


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
    listed = [*(settings.pop("filters", None) or ()), *(own.pop("filters", None) or ())]
    filters = [{"at": "pre-ast", "path": f"{_OURS}/notebook.lua"}]
    if name in ("docx", "latex"):
        filters.append({"at": "pre-ast", "path": f"{_OURS}/manuscript.lua"})
    filters += _layers(listed, "filter.lua")
    if name == "html":
        own["theme"] = _theme(own.get("theme"))
        own["include-after-body"] = _layers(own.get("include-after-body"), "reader.html")
    elif name in ("docx", "latex"):
        own = manuscript_settings(name, settings, own)
        for last in ("wide-tables.lua", "manuscript-tables.lua"):
            filters.append({"at": "post-quarto", "path": f"{_OURS}/{last}"})
    else:
        themes = _layers(own.get("include-in-header"), "theme.typ")
        own |= {"include-in-header": [f"{_OURS}/fit.typ", *themes], "keep-typ": True}
        for last in ("wide-tables.lua", "typst-text.lua"):
            filters.append({"at": "post-quarto", "path": f"{_OURS}/{last}"})
    return (
        {"from": _READER}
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
    for path in support_files(root):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / path, folder / path)
    text = yaml.safe_dump(_extended(root, name), sort_keys=False)
    (folder / "_quarto.yml").write_text(text, encoding="utf-8")
