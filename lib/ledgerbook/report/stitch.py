"""Joins prose, stored outputs and the ledger into the one document that Quarto renders."""

import hashlib
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from ledgerbook.files import file_digest, json_digest, read_text
from ledgerbook.markdown import escape
from ledgerbook.project.settings import parse_yaml
from ledgerbook.report import appendices
from ledgerbook.report.chapter import add_chapter, add_placeholder
from ledgerbook.report.document import ASSETS, Document
from ledgerbook.report.exports import exports
from ledgerbook.report.status import head_notices
from ledgerbook.runner.results import Results

SOURCE = "report.qmd"


@dataclass(frozen=True)
class Stitched:
    """`digest` covers all that decides the rendered files."""

    document: Document
    files: dict[str, bytes]
    digest: str

    @property
    def results(self) -> Results:
        return self.document.results

    @property
    def quotes(self) -> list[tuple[str, str]]:
        return self.document.quotes

    @property
    def exports(self) -> dict[str, str]:
        return exports(self.results.ledger, self.document.tables)

    def write(self, folder: Path) -> None:
        shutil.rmtree(folder / ASSETS, ignore_errors=True)
        (folder / ASSETS).mkdir(parents=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


def support_files(root: Path) -> list[Path]:
    """The theme, bibliography and filters, relative to the root."""
    found = (path.relative_to(root) for path in (root / "report").rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part[0] in "_." for part in path.parts))


def compose(results: Results) -> Document:
    """The whole report, not yet verified. Its first part is the abstract."""
    project = results.run.project
    document = Document(results)
    outline = project.suite.report
    folder = project.root / "report"

    def add_file(name: str) -> None:
        document.add_prose(read_text(folder / name), f"report/{name}", folder)
        for shortcode, tables in (
            ("ledger", lambda: appendices.ledger_tables(results.ledger, document.sections)),
            ("environment", lambda: appendices.environment_tables(results)),
        ):
            pieces = re.split(rf"\{{\{{<\s*{shortcode}\s*>\}}\}}", document.parts[-1])
            if len(pieces) > 1:
                expansion = tables()  # type: ignore[no-untyped-call]
                document.find_labels(expansion, f"report/{name}")
                document.parts[-1] = expansion.join(pieces)

    add_file(outline.abstract)
    document.parts[0] = "\n\n".join([document.parts[0], *head_notices(results)])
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
    return document


def bundle(document: Document, front: dict[str, object], parts: list[str]) -> Stitched:
    """Some or all of the document, as the files that Quarto reads."""
    root = document.results.run.project.root
    head = yaml.safe_dump({"engine": "markdown", **front}, width=10**6)
    files = {SOURCE: "\n\n".join([f"---\n{head}---", *parts, ""]).encode(), **document.files}
    sources = [Path("_quarto.yml"), *support_files(root)]
    digest = json_digest(
        {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        | {path.as_posix(): file_digest(root / path) for path in sources}
    )
    return Stitched(document, files, digest)


def stitch(results: Results) -> Stitched:
    document = compose(results)
    root = results.run.project.root
    bibliography = "\n".join(read_text(path) for path in root.glob("report/*.bib"))
    document.verify(set(re.findall(r"@\w+\s*\{\s*([^,\s]+)\s*,", bibliography)))
    settings = parse_yaml(read_text(root / "_quarto.yml"), "_quarto.yml") or {}
    for field in ("title", "subtitle"):
        document.plain(str(settings.get(field, "")), f"_quarto.yml, {field}")
    # In metadata, Quarto expands even an escaped shortcode. So filter.lua moves the abstract there.
    abstract = f"::: {{#abstract-text}}\n{document.parts[0]}\n:::"
    return bundle(document, {"abstract": "To be replaced"}, [abstract, *document.parts[1:]])
