"""The files of a new project: a blank one, the published studies, or two on the user's file."""

import json
import re
from collections.abc import Mapping
from datetime import date
from importlib import resources
from pathlib import Path

import yaml

from ledgerbook.project.notebooks import without_outputs
from ledgerbook.project.suite import OWN_DATA
from ledgerbook.report.prose.markup import Marked, rewrite

_PARTS = ("_quarto.yml", "notebooks/**/*", "params/*", "report/**/*")
ROWS = "notebooks/corpus/01-rows.ipynb"
_PUBLISHED_FILE = re.compile(r"hms|unsupported\.jsonl")
_PUBLISHED_PROSE = re.compile(r"\bhms\b|== '(Reuters|BANKING77|CLINC150|generated)'")
# In a profile, what suits the generated sample alone.
_PUBLISHED_SETTING = re.compile(r"hms|generated_|n_words|small_vocabulary|batch_size|n_largest")
_SHARED = [
    f"report/{name}"
    for name in ("hook.py", "ledger.md", "references.md", "theme.scss", "theme.typ")
]
_BLANK_HEAD = """title: "The title of your paper"
author:
  - name: Your name
    affiliation: Your institution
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


def blank_files() -> dict[str, str]:
    """By path, those of a project that has only a small example."""
    root = Path(__file__).with_name("_blank")
    paths = (x for x in root.rglob("*") if x.is_file() and "__pycache__" not in x.parts)
    files = {x.relative_to(root).as_posix(): x.read_text(encoding="utf-8") for x in sorted(paths)}
    template = _template()
    head = _BLANK_HEAD.format(today=date.today())
    files["_quarto.yml"] = re.sub(r"(?m)^title: .*\nsubtitle: .*\n", head, template["_quarto.yml"])
    return {name: template[name] for name in _SHARED} | files


def _own_prose(text: str) -> str:
    """A claim about the published data may be false of other data, so it becomes a condition."""

    def prune(marked: Marked) -> str:
        if _PUBLISHED_PROSE.search(marked.condition):
            return ""
        body = rewrite(marked.body, "when", prune)
        attributes = marked.attributes
        return f"::: {attributes}{body}:::" if marked.is_block else f"[{body}]{attributes}"

    pruned = rewrite(text.replace("{.claim ", "{.when "), "when", prune)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?<=\S) +(?= |$)", "", pruned, flags=re.M))


def _own_notebook(text: str, defaults: Mapping[str, str | None]) -> str:
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            source = _own_prose(source)
        elif "parameters" in cell["metadata"].get("tags", ()):
            for name, value in defaults.items():
                literal = "None" if value is None else json.dumps(value, ensure_ascii=False)
                if line := re.search(rf"(?m)^{name}: .*? = (.*)", source):
                    source = source[: line.start(1)] + literal + source[line.end(1) :]
        cell["source"] = source.splitlines(keepends=True)
    return without_outputs(json.dumps(notebook))


def _own_suite(text: str) -> str:
    suite = yaml.safe_load(text)
    studies = {name: suite["studies"][name] for name in ("topics", "intents")}
    for study in studies.values():
        for step in study["steps"].values():
            step.pop("data", None)
        study["steps"]["data"]["needs"] = [OWN_DATA]
    study, _, step = OWN_DATA.partition(".")
    rows = {"notebook": ROWS.partition("/")[2], "files": ["file", "test_file", "out_of_scope_file"]}
    own = {"studies": {study: {"title": "The data", "steps": {step: rows}}, **studies}}
    return yaml.safe_dump(
        own | {"report": suite["report"]}, sort_keys=False, default_flow_style=None
    )


def project_files(own: Mapping[str, str | None] | None) -> dict[str, str]:
    """By path. `own` has the parameters that describe the user's files."""
    files = _template()
    if own is None:
        return {name: text for name, text in files.items() if name != ROWS}
    files = {name: text for name, text in files.items() if not _PUBLISHED_FILE.search(name)}
    for name, text in files.items():
        if name.endswith(".ipynb"):
            files[name] = _own_notebook(text, own if name == ROWS else {"fixture": None})
        elif name.endswith(".md"):
            files[name] = _own_prose(text)
        elif name == "params/suite.yml":
            files[name] = _own_suite(text)
        elif name.startswith("params/"):
            lines = [x for x in text.splitlines(keepends=True) if not _PUBLISHED_SETTING.search(x)]
            files[name] = "".join([_SMOKE, *lines[1:]] if name == "params/smoke.yml" else lines)
    files["params/quoted.yml"] = files["params/quoted.yml"].splitlines(keepends=True)[0]
    cited = set(re.findall(r"@([\w-]+)", "".join(files.values())))
    entries = re.findall(r"(?ms)^(@\w+\{([^,]+),.*?^\}\n)", files["report/references.bib"])
    files["report/references.bib"] = "\n".join(entry for entry, key in entries if key in cited)
    return files
