"""Joins prose, stored outputs and the ledger into the one document that Quarto renders."""

import hashlib
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from ledgerbook.formats import file_digest, json_digest, read_text
from ledgerbook.markdown import escape
from ledgerbook.report import appendices
from ledgerbook.report.chapter import add_chapter, add_placeholder, notice
from ledgerbook.report.document import ASSETS, Document
from ledgerbook.runner.results import Results

SOURCE = "report.qmd"

_WARNINGS = {
    "generated": "**Generated data.** {} uses data made by a program. Its numbers show the "
    "pipeline working, and are no evidence about real data.",
    "reduced": "**Reduced.** {} ran with settings cut below its protocol.",
    "partial": "**Partial.** Some results in {} cover only a part of its folds.",
    "untrained": "**Untrained model.** In {}, a small untrained model stands in for a pretrained "
    "one. Its scores are no evidence about pretrained models.",
    "stale": "**Stale.** Some results in {} are older than their code, settings or inputs.",
}


@dataclass(frozen=True)
class Stitched:
    """`digest` covers all that decides the rendered files."""

    results: Results
    files: dict[str, bytes]
    quotes: list[tuple[str, str]]
    digest: str

    def write(self, folder: Path) -> None:
        shutil.rmtree(folder / ASSETS, ignore_errors=True)
        (folder / ASSETS).mkdir(parents=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


def support_files(root: Path) -> list[Path]:
    """The theme, bibliography and filters, relative to the root."""
    found = (path.relative_to(root) for path in (root / "report").rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part[0] in "_." for part in path.parts))


def _head_notices(results: Results) -> list[str]:
    paragraphs = []
    for name, study in results.run.project.suite.studies.items():
        title, missing = f"“{escape(study.title)}”", results.missing(name)
        steps = [result for result in results.steps.values() if result.plan.step.study == name]
        status: set[str] = {mark for result in steps for mark in result.status}
        status |= {"untrained" for result in steps if result.untrained}
        sentences = [text.format(title) for mark, text in _WARNINGS.items() if mark in status]
        if not steps:
            sentences.append(f"**Not run.** {title} has no results, and is left out.")
        elif missing:
            sentences.append(f"**Incomplete.** {title} lacks {escape(', '.join(missing))}.")
        paragraphs += [" ".join(sentences)] if sentences else []
    return [notice("\n\n".join(paragraphs))] if paragraphs else []


def stitch(results: Results) -> Stitched:
    project, document = results.run.project, Document(results)
    outline, folder = project.suite.report, project.root / "report"

    def add_file(name: str) -> None:
        document.add_prose(read_text(folder / name), f"report/{name}", folder)
        for shortcode, tables in (
            ("ledger", appendices.ledger_tables),
            ("environment", appendices.environment_tables),
        ):
            pieces = re.split(rf"\{{\{{<\s*{shortcode}\s*>\}}\}}", document.parts[-1])
            if len(pieces) > 1:
                expansion = tables(results)
                document.find_labels(expansion, f"report/{name}")
                document.parts[-1] = expansion.join(pieces)

    add_file(outline.abstract)
    abstract = "\n\n".join([*_head_notices(results), document.parts.pop()])
    for name in outline.before:
        add_file(name)
    for study in results.studies():
        heading = f"# {escape(project.suite.studies[study].title)} {{#sec-{study}}}"
        document.add_prose(heading, "params/suite.yml", folder)
        for step in project.steps.values():
            if step.study == study and step.name in results.steps:
                add_chapter(document, results.steps[step.name])
            elif step.study == study:
                add_placeholder(document, step)
    for name in outline.after:
        add_file(name)
    bibliography = "\n".join(read_text(path) for path in folder.glob("*.bib"))
    document.verify(set(re.findall(r"@\w+\s*\{\s*([^,\s]+)\s*,", bibliography)))

    front = yaml.safe_dump({"engine": "markdown", "abstract": abstract}, width=10**6)
    files = {
        SOURCE: "\n\n".join([f"---\n{front}---", *document.parts, ""]).encode(),
        **document.files,
    }
    sources = [Path("_quarto.yml"), *support_files(project.root)]
    digest = json_digest(
        {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        | {path.as_posix(): file_digest(project.root / path) for path in sources}
    )
    return Stitched(results, files, document.quotes, digest)
