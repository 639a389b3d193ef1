"""The files of a new project: a blank one, the published studies, or one on the user's file."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import yaml

from ledgerbook.markdown import escape
from ledgerbook.project.fingerprints import imported_names
from ledgerbook.project.library import IS_CHECKOUT
from ledgerbook.project.notebooks import parse_notebook, without_outputs
from ledgerbook.project.observing import LIBRARY
from ledgerbook.project.parameters import declared_parameters
from ledgerbook.report.quarto_project import PLACEHOLDERS

TEXT_STUDIES = ("intents", "topics")
ROWS = "notebooks/corpus/01-rows.ipynb"
# A wheel carries the published studies. A checkout has them beside lib/.
_PUBLISHED = LIBRARY.parent.parent if IS_CHECKOUT else LIBRARY / "_template"
_SHARED = [
    f"report/{name}"
    for name in ("hook.py", "ledger.md", "references.md", "theme.scss", "theme.typ")
]
_BLANK_HEAD = """title: "{}"
author:
  - name: {}
    affiliation: {}
date: {today}
"""
_ADOPTING_LEDGER = """\
# Appendix: the value ledger {#sec-ledger .unnumbered}

These are the scores that the notebooks computed with scikit-learn, and any other value that \
they record or quote. A score that is *recomputed* was checked against its stored predictions. \
A dash under *Status* means a complete, fresh result.

{{< ledger >}}
"""
_ADOPTING_SUITE = """\
# The steps, in the order of the report. Delete one to leave its notebook out.
studies:

# Files under report/. For text of your own, add `abstract: FILE` or `before: [FILE]`.
report:
  after: [environment.md, ledger.md]
"""


def _read(root: Path, *patterns: str) -> dict[str, str]:
    """Return the text of each file that matches, by its path from the root."""
    found = (path.relative_to(root) for x in patterns for path in root.glob(x) if path.is_file())
    return {
        path.as_posix(): (root / path).read_text(encoding="utf-8")
        for path in sorted(found)
        if not any(part[0] in "_." and part != "__init__.py" for part in path.parts[1:])
    }


def _with_frame(files: Mapping[str, str], head: str) -> dict[str, str]:
    """Add the files that every report has, with the title and authors in `head`."""
    frame = _read(_PUBLISHED, "_quarto.yml", *_SHARED)
    frame["_quarto.yml"] = re.sub(
        r"(?ms)^title: .*?(?=^lang: )", lambda _: head, frame["_quarto.yml"]
    )
    return frame | dict(files)


def published_files() -> dict[str, str]:
    """Return the files of a project that has the three studies."""
    return _read(_PUBLISHED, "_quarto.yml", "notebooks/**/*", "params/*", "report/**/*")


def study_modules(study: str) -> dict[str, str]:
    """Return the Python files of one of the published studies."""
    return _read(_PUBLISHED, f"notebooks/{study}/*.py")


def blank_files() -> dict[str, str]:
    """Return the files of a project that has only a small example."""
    files = _read(Path(__file__).with_name("_blank"), "**/*")
    return _with_frame(files, _BLANK_HEAD.format(*PLACEHOLDERS, today=date.today()))


def adopting_files(title: str) -> dict[str, str]:
    """Return the files of a project around notebooks that are there already, with no step yet."""
    names = ("params/laptop.yml", "params/full.yml", "report/environment.md")
    files = _read(Path(__file__).with_name("_blank"), *names)
    files |= {"params/suite.yml": _ADOPTING_SUITE, "report/references.bib": ""}
    title = f"[{escape(title)}]{{.literal}}" if re.search(r"\d", title) else escape(title)
    head = yaml.safe_dump({"title": title}, allow_unicode=True, width=10**6)
    files = _with_frame(files, head)
    del files["report/references.md"]
    files["report/ledger.md"] = _ADOPTING_LEDGER
    return files


def _own_template() -> dict[str, str]:
    files = _read(Path(__file__).with_name("_own"), "**/*")
    return files | _read(Path(__file__).with_name("_blank"), "report/environment.md")


def default_of_rows(name: str) -> Any:
    """Return the default of a parameter of the step that reads the user's file."""
    return declared_parameters(parse_notebook(_own_template()[ROWS], ROWS), ROWS)[name].default


def _with_defaults(text: str, defaults: Mapping[str, Any]) -> str:
    """Return the notebook with these defaults for those of the parameters that it has."""
    notebook = json.loads(text)
    [cell] = (x for x in notebook["cells"] if "parameters" in x["metadata"].get("tags", ()))
    source = "".join(cell["source"])
    for name, value in defaults.items():
        literal = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
        if line := re.search(rf"(?m)^{name}: .*? = (.*)", source):
            source = source[: line.start(1)] + literal + source[line.end(1) :]
    cell["source"] = source.splitlines(keepends=True)
    return without_outputs(json.dumps(notebook))


def _modules_used(study: str, notebooks: Iterable[str]) -> dict[str, str]:
    """Return those of the study's modules that the notebooks or its predictor import."""
    available = study_modules(study)
    cells = (cell for text in notebooks for cell in parse_notebook(text, study).cells)
    waiting = [f"import {study}.predict", *(cell.source for cell in cells if cell.runs)]
    used = {}
    while waiting:
        for module in imported_names(waiting.pop()):
            top, _, name = module.partition(".")
            file = f"notebooks/{top}/{name or '__init__'}.py"
            if file in available and file not in used:
                used[file] = available[file]
                waiting.append(used[file])
    return used


def _without_study(files: Mapping[str, str], study: str) -> dict[str, str]:
    kept = {name: x for name, x in files.items() if not name.startswith(f"notebooks/{study}/")}
    for name in (name for name in kept if name.startswith("params/")):
        # In the suite a study is a block, and in a profile each of its settings is a line.
        kept[name] = re.sub(rf"(?m)^  {study}[.:].*\n(    .*\n)*", "", kept[name]).removesuffix(
            "set:\n"
        )
    if study == "intents":  # The first page of advice comes from that study.
        del kept["report/summary.md"]
        kept["params/suite.yml"] = kept["params/suite.yml"].replace("  abstract: summary.md\n", "")
        kept["params/suite.yml"] = kept["params/suite.yml"].replace("references.md, ", "")
    return kept


def _own_head(own: Mapping[str, Any], studies: Sequence[str]) -> str:
    by = f" by {escape(own['label_column'])}" if own["header"] else ""
    head = {"title": f"Sorting the texts of {escape(Path(own['file']).name)}{by}"}
    if "intents" in studies:
        head["subtitle"] = "Which model to use, when to trust it, and which labels to check"
        head["abstract-title"] = "In short"
    return yaml.safe_dump(head, sort_keys=False, allow_unicode=True)


def own_files(own: Mapping[str, Any], studies: Sequence[str]) -> dict[str, str]:
    """Return the files of a project on the user's data, which the parameters in `own` describe."""
    files = _own_template()
    for name in (name for name in files if name.endswith(".ipynb")):
        files[name] = _with_defaults(files[name], own)
    for study in TEXT_STUDIES:
        if study in studies:
            notebooks = [x for name, x in files.items() if name.startswith(f"notebooks/{study}/")]
            files |= _modules_used(study, notebooks)
        else:
            files = _without_study(files, study)
    cited = set(re.findall(r"@([\w-]+)", "".join(files.values())))
    [bibliography] = _read(_PUBLISHED, "report/references.bib").values()
    entries = re.findall(r"(?ms)^(@\w+\{([^,]+),.*?^\}\n)", bibliography)
    files["report/references.bib"] = "\n".join(entry for entry, key in entries if key in cited)
    return _with_frame(files, _own_head(own, studies))
