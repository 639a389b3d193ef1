"""A cell's options, from its #| lines, its metadata and its tags."""

from collections.abc import Callable, Mapping
from typing import Any

from ledgerbook.errors import suggest
from ledgerbook.project.notebooks import Cell
from ledgerbook.project.settings import parse_yaml

Options = dict[str, Any]

# Quarto reads these from the block around a cell's outputs, from its code, and from a picture.
OF_LAYOUT = ("layout", "layout-ncol", "layout-nrow", "layout-align", "layout-valign")
OF_FLOAT = ("cap-location", "fig-cap-location", "tbl-cap-location", "tbl-colwidths", "fig-align")
OF_CODE = ("code-fold", "code-summary", "code-overflow", "code-line-numbers", "filename")
OF_PICTURE = ("fig-alt", "fig-align", "fig-link")
_SWITCHES = {
    "include": (),
    "output": ("asis",),
    "echo": ("fenced",),
    "eval": (),
    "error": (),
    "warning": (),
    "supplement": (),
    "code-fold": ("show",),
}
_KNOWN = {*OF_LAYOUT, *OF_FLOAT, *OF_CODE, *OF_PICTURE, *_SWITCHES}
_KNOWN |= {"when", "label", "tags", "classes", "column", "out-width", "lst-label", "lst-cap"}
_KNOWN |= {f"{kind}-{what}" for kind in ("fig", "tbl") for what in ("cap", "subcap", "column")}
_IN_THE_CODE = "Set that in the code that draws the figure."
_CANNOT_WORK = {
    **dict.fromkeys(("fig-width", "fig-height", "fig-dpi", "fig-format", "fig-asp"), _IN_THE_CODE),
    **dict.fromkeys(("cache", "freeze"), "Store costly work with step.cached."),
    "message": "Use `warning`, which covers all of standard error.",
}
# The option that each tag turns off, after "hide-" or "remove-".
_TAGS = {"cell": "include", "input": "echo", "code": "echo", "output": "output"}
_TAGS |= {"outputs": "output", "stderr": "warning", "warnings": "warning", "stdout": "stdout"}
_WORDS = {"yes": True, "true": True, "no": False, "false": False}


def float_kind(options: Options) -> str | None:
    """Return "fig" or "tbl", if the cell's label or its caption makes it one."""
    by_label = [x for x in ("fig", "tbl") if str(options.get("label")).startswith(f"{x}-")]
    by_caption = [x for x in ("fig", "tbl") if {f"{x}-cap", f"{x}-subcap"} & options.keys()]
    return next(iter(by_label + by_caption), None)


def hidden_by_tags(tags: list[str], metadata: Mapping[str, Any]) -> Options:
    names = [*tags, *(key.removeprefix("_kg_") for key, x in metadata.items() if x is True)]
    words = (str(name).replace("_", "-").partition("-") for name in names)
    return {_TAGS[x]: False for verb, _, x in words if verb in ("hide", "remove") and x in _TAGS}


def defaults_in(settings: Mapping[str, Any], fault: Callable[[str], None]) -> Options:
    """Return the options from the `execute` section of _quarto.yml, or of a notebook's front
    matter.
    """
    section = settings.get("execute")
    section = section if isinstance(section, dict) else {}
    for name, usual in (("eval", True), ("error", False)):
        if section.get(name, usual) != usual:
            fault(f"`execute: {name}` cannot work for all cells. Set it in each cell's #| lines.")
    return {x: section[x] for x in ("include", "output", "echo", "warning") if x in section}


def read_options(cell: Cell, where: str, fault: Callable[[str], None]) -> Options:
    written = parse_yaml(cell.option_text, f"{where}, in its #| lines") or {}
    if not isinstance(written, dict):
        fault("its #| lines are not options. Write each as `#| name: value`.")
        written = {}
    for name in written.keys() - _KNOWN:
        advice = _CANNOT_WORK.get(name) or suggest(str(name), _KNOWN)
        fault(f"the option `{name}` cannot work here. {advice}")
    options = {k: x for k, x in (cell.metadata | written).items() if k in _KNOWN}
    for name in _SWITCHES.keys() & options.keys():
        options[name] = _WORDS.get(str(options[name]).lower(), options[name])
        if not isinstance(options[name], bool) and options[name] not in _SWITCHES[name]:
            choices = " or ".join(["true", "false", *_SWITCHES[name]])
            fault(f"`{name}: {options.pop(name)}` cannot work. Write {choices}.")
    tags = written.get("tags") or []
    tags = [*cell.tags, *(tags if isinstance(tags, list) else [tags])]
    return options | hidden_by_tags(tags, cell.metadata)
