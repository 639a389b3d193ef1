"""The files of a new project: a blank one, the published studies, or two on the user's file."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from ledgerbook.markdown import escape
from ledgerbook.project.notebooks import parse_notebook, without_outputs
from ledgerbook.project.parameters import declared_parameters
from ledgerbook.project.suite import OWN_DATA
from ledgerbook.report.prose.markup import Marked, rewrite
from ledgerbook.report.quarto_project import PLACEHOLDERS

_PARTS = ("_quarto.yml", "notebooks/**/*", "params/*", "report/**/*")
TEXT_STUDIES = ("intents", "topics")
ROWS = "notebooks/corpus/01-rows.ipynb"
_REQUESTS = "notebooks/intents/01-data.ipynb"
_SUMMARY = "report/summary.md"
_PUBLISHED_PROSE = "== '(Reuters|BANKING77|CLINC150|generated)'"
# In a profile, what suits the generated sample alone.
_PUBLISHED_SETTING = "generated_|n_words|small_vocabulary|batch_size|n_largest"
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
_SMOKE = "# A quick trial: every notebook with its settings cut, and with untrained encoders.\n"


def _template() -> dict[str, str]:
    library = Path(str(resources.files("ledgerbook")))
    # A wheel carries them. An editable installation has them beside lib/.
    root = library / "_template" if (library / "_template").is_dir() else library.parent.parent
    found = (path.relative_to(root) for x in _PARTS for path in root.glob(x) if path.is_file())
    return {
        path.as_posix(): (root / path).read_text(encoding="utf-8")
        for path in sorted(found)
        if not any(part[0] in "_." for part in path.parts[1:])
    }


def _with_head(settings: str, head: str) -> str:
    return re.sub(r"(?ms)^title: .*?(?=^lang: )", lambda _: head, settings)


def published_files() -> dict[str, str]:
    """By path, those of a project that has the three studies."""
    return {name: text for name, text in _template().items() if name not in (ROWS, _SUMMARY)}


def blank_files() -> dict[str, str]:
    """By path, those of a project that has only a small example."""
    root = Path(__file__).with_name("_blank")
    paths = (x for x in root.rglob("*") if x.is_file() and "__pycache__" not in x.parts)
    files = {x.relative_to(root).as_posix(): x.read_text(encoding="utf-8") for x in sorted(paths)}
    template = _template()
    head = _BLANK_HEAD.format(*PLACEHOLDERS, today=date.today())
    files["_quarto.yml"] = _with_head(template["_quarto.yml"], head)
    return {name: template[name] for name in _SHARED} | files


def _own_prose(text: str, absent: str) -> str:
    """A claim about the published data may be false of other data, so it becomes a condition."""

    def prune(marked: Marked) -> str:
        if re.search(rf"\b({absent})\b|{_PUBLISHED_PROSE}", marked.condition):
            return ""
        body = rewrite(marked.body, "when", prune)
        attributes = marked.attributes
        return f"::: {attributes}{body}:::" if marked.is_block else f"[{body}]{attributes}"

    pruned = rewrite(text.replace("{.claim ", "{.when "), "when", prune)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?<=\S) +(?= |$)", "", pruned, flags=re.M))


def _own_notebook(text: str, defaults: Mapping[str, Any], absent: str) -> str:
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            source = _own_prose(source, absent)
        elif "parameters" in cell["metadata"].get("tags", ()):
            for name, value in defaults.items():
                literal = (
                    json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
                )
                if line := re.search(rf"(?m)^{name}: .*? = (.*)", source):
                    source = source[: line.start(1)] + literal + source[line.end(1) :]
        cell["source"] = source.splitlines(keepends=True)
    return without_outputs(json.dumps(notebook))


def _own_suite(text: str, names: Sequence[str]) -> str:
    suite = yaml.safe_load(text)
    studies = {name: suite["studies"][name] for name in TEXT_STUDIES if name in names}
    for study in studies.values():
        for step in study["steps"].values():
            step.pop("data", None)
        study["steps"]["data"]["needs"] = [OWN_DATA]
    study, _, step = OWN_DATA.partition(".")
    rows = {
        "notebook": ROWS.partition("/")[2],
        "files": ["file", "test_file", "out_of_scope_file"],
    }
    own = {"studies": {study: {"title": "The data", "steps": {step: rows}}, **studies}}
    opening: dict[str, object] = {"abstract": Path(_SUMMARY).name} if "intents" in names else {}
    # The first page is the advice, so no step's figure stands there.
    opening["before"] = [name for name in suite["report"]["before"] if name.endswith(".md")]
    return yaml.safe_dump(
        own | {"report": suite["report"] | opening}, sort_keys=False, default_flow_style=None
    )


def _own_head(own: Mapping[str, Any], studies: Sequence[str]) -> str:
    by = f" by {escape(own['label_column'])}" if own["header"] else ""
    head = {"title": f"Sorting the texts of {escape(Path(own['file']).name)}{by}"}
    if "intents" in studies:
        head["subtitle"] = "Which model to use, when to trust it, and which labels to check"
        head["abstract-title"] = "In short"
    return yaml.safe_dump(head, sort_keys=False, allow_unicode=True)


def default_of_rows(name: str) -> Any:
    """Of a parameter of the step that reads the user's file."""
    return declared_parameters(parse_notebook(_template()[ROWS], ROWS), ROWS)[name].default


def own_files(own: Mapping[str, Any], studies: Sequence[str]) -> dict[str, str]:
    """By path, those of a project on the user's files, which the parameters in `own` describe."""
    absent = "|".join(["hms", *(name for name in TEXT_STUDIES if name not in studies)])
    unused = "report/abstract.md" if "intents" in studies else _SUMMARY
    files = {
        name: text
        for name, text in _template().items()
        if not re.search(rf"{absent}|unsupported\.jsonl|{unused}", name)
    }
    defaults = {ROWS: own, _REQUESTS: {**own, "fixture": None}}
    for name, text in files.items():
        if name.endswith(".ipynb"):
            files[name] = _own_notebook(text, defaults.get(name, {}), absent)
        elif name.endswith(".md"):
            files[name] = _own_prose(text, absent)
        elif name == "params/suite.yml":
            files[name] = _own_suite(text, studies)
        elif name.startswith("params/"):
            lines = text.splitlines(keepends=True)
            lines = [x for x in lines if not re.search(f"{absent}|{_PUBLISHED_SETTING}", x)]
            kept = "".join([_SMOKE, *lines[1:]] if name == "params/smoke.yml" else lines)
            files[name] = kept.removesuffix("set:\n")
    files["_quarto.yml"] = _with_head(files["_quarto.yml"], _own_head(own, studies))
    files["params/quoted.yml"] = files["params/quoted.yml"].splitlines(keepends=True)[0]
    cited = set(re.findall(r"@([\w-]+)", "".join(files.values())))
    entries = re.findall(r"(?ms)^(@\w+\{([^,]+),.*?^\}\n)", files["report/references.bib"])
    files["report/references.bib"] = "\n".join(entry for entry, key in entries if key in cited)
    return files
