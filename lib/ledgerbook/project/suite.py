"""A project on disk: its root, and the steps that params/suite.yml declares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ledgerbook.errors import InputError, suggest
from ledgerbook.project.fingerprints import code_digest, quoted_words
from ledgerbook.project.notebooks import Notebook, read_notebook
from ledgerbook.project.parameters import Parameter, declared_parameters, validate_all
from ledgerbook.project.settings import Strict, read_settings
from ledgerbook.store.entries import Store

# The step that reads the user's labelled texts, in a project that has them.
OWN_DATA = "corpus.rows"
_Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]


class DataFile(Strict):
    url: str
    sha256: str


Dataset = dict[str, DataFile]


class Folder(Strict):
    """`files` are glob patterns. The first is the file by which the folder is recognised."""

    source: str
    files: list[str]
    parameter: str
    mounts: list[str]


class _StepEntry(Strict):
    notebook: str
    arm: dict[str, str] = Field(default_factory=dict)
    needs: list[str] = Field(default_factory=list)
    data: list[str] = Field(default_factory=list)
    models: list[str] = Field(default_factory=list)
    files: list[str] = Field(default_factory=list)
    imports: dict[str, str] = Field(default_factory=dict)
    from_store: bool = False


class _Study(Strict):
    title: str
    predictor: str | None = None
    steps: dict[_Name, _StepEntry] = Field(min_length=1)


class _Outline(Strict):
    abstract: str
    before: list[str]
    after: list[str]


class _Suite(Strict):
    studies: dict[_Name, _Study]
    data: dict[_Name, Dataset] = Field(default_factory=dict)
    folders: dict[_Name, Folder] = Field(default_factory=dict)
    report: _Outline


@dataclass(frozen=True)
class StepSpec:
    """A step as declared. Its notebook is read once, so a command sees one version of it."""

    name: str
    root: Path
    file: str
    arm: dict[str, str]
    needs: list[str]
    data: list[str]
    models: list[str]
    files: list[str]
    imports: dict[str, str]
    from_store: bool

    @property
    def study(self) -> str:
        return self.name.partition(".")[0]

    @property
    def path(self) -> Path:
        return self.root / self.file

    @cached_property
    def notebook(self) -> Notebook:
        """In an arm's prose and `#|` lines, %NAME% stands for the value of that parameter."""
        notebook = read_notebook(self.path)

        def fill_in(prose: re.Match[str]) -> str:
            text = prose[0]
            for name, value in self.arm.items():
                text = text.replace(f"%{name}%", value)
            return text

        cells = []
        for cell in notebook.cells:
            prose = r"(?m)^# ?\|.*" if cell.kind == "code" else ".+"
            cells.append(replace(cell, source=re.sub(prose, fill_in, cell.source)))
        return replace(notebook, cells=cells)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        declared = declared_parameters(self.notebook, self.file)
        texts = [name for name, x in declared.items() if x.annotation in (str, str | None)]
        if others := {*self.models, *self.files} - set(texts):
            name = min(others)
            raise InputError(
                f"params/suite.yml: {self.name} lists '{name}', which is not a text parameter of "
                f"{self.file}. {suggest(name, texts)}"
            )
        validate_all(declared, self.arm, f"params/suite.yml: the arm {self.name}")
        return declared

    def defaults(self) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    def code(self) -> dict[str, str]:
        """Digests by cell id. Parameters count by value, so their cell is left out."""
        cells = [cell for cell in self.notebook.cells if "parameters" not in cell.tags]
        return {x.id: code_digest(x.source) for x in cells if x.is_executed and x.has_statements}

    def quoted_words(self) -> set[str]:
        """The texts in its code that could name a file."""
        cells = (
            cell for cell in self.notebook.cells if cell.runs and "parameters" not in cell.tags
        )
        return {word for cell in cells for word in quoted_words(cell.source)}

    def part_parameters(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.is_part]


class Project:
    """The project that holds the folder `start`, as one command sees it."""

    def __init__(self, start: Path | None = None) -> None:
        start = (start or Path.cwd()).absolute()
        root = next((up for up in (start, *start.parents) if (up / "_quarto.yml").is_file()), None)
        if root is None:
            raise InputError(
                f"No _quarto.yml in {start} or above it. Change to a ledgerbook project's folder."
            )
        self.root = root
        self.store = Store(root / "runs" / "_store")
        self.suite = read_settings(root / "params" / "suite.yml", _Suite)
        self.steps = {
            f"{study}.{name}": StepSpec(
                f"{study}.{name}",
                root,
                f"notebooks/{entry.notebook}",
                entry.arm,
                [need if "." in need else f"{study}.{need}" for need in entry.needs],
                entry.data,
                entry.models,
                entry.files,
                entry.imports,
                entry.from_store,
            )
            for study, content in self.suite.studies.items()
            for name, entry in content.steps.items()
        }
        # The fingerprint of each supplied folder, and when it was taken. A command looks once.
        self.folders_seen: dict[Path, tuple[str, int]] = {}
        self._check_links()

    def _check_links(self) -> None:
        data = {**self.suite.data, **self.suite.folders}
        for step in self.steps.values():
            for names, known in ((step.needs, self.steps), (step.data, data)):
                if unknown := set(names) - set(known):
                    name = min(unknown)
                    raise InputError(
                        f"params/suite.yml: {step.name} asks for '{name}', which is not "
                        f"declared. {suggest(name, known)}"
                    )
        try:
            TopologicalSorter({name: step.needs for name, step in self.steps.items()}).prepare()
        except CycleError as error:
            raise InputError(
                f"params/suite.yml: steps need each other: {' → '.join(error.args[1])}. "
                "Remove one of these needs."
            ) from None

    def with_needs(self, targets: Iterable[str] = ()) -> list[StepSpec]:
        """The named studies and steps, or all of them, each after the steps that it needs."""
        ordered: dict[str, StepSpec] = {}

        def visit(step: StepSpec) -> None:
            for need in step.needs:
                if need not in ordered:
                    visit(self.steps[need])
            ordered.setdefault(step.name, step)

        for target in list(targets) or self.steps:
            matches = [step for step in self.steps.values() if target in (step.name, step.study)]
            if not matches:
                known = [*self.suite.studies, *self.steps]
                raise InputError(f"There is no study or step '{target}'. {suggest(target, known)}")
            for step in matches:
                visit(step)
        # Once more in the suite's order, so that the order does not depend on the targets.
        wanted = [step for step in self.steps.values() if step.name in ordered]
        ordered.clear()
        for step in wanted:
            visit(step)
        return list(ordered.values())
