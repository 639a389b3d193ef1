"""A project on disk: its root, and the steps that params/suite.yml declares."""

import contextlib
import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ledgerbook.errors import InputError, suggest
from ledgerbook.files import json_digest, read_text
from ledgerbook.git import History
from ledgerbook.latex.reading import read_paper
from ledgerbook.project.arms import filled_in, grid_arms
from ledgerbook.project.fingerprints import code_digest, docstrings, quoted_words
from ledgerbook.project.notebooks import Notebook, read_notebook
from ledgerbook.project.observing import unobserved
from ledgerbook.project.other_machines import (
    MOUNT_VARIABLE,
    is_kaggles,
    mapped,
    maps_in,
    without_setup,
)
from ledgerbook.project.parameters import Parameter, declared_parameters, validate_all
from ledgerbook.project.settings import Strict, read_settings
from ledgerbook.store.entries import Store

# The step that reads the user's labelled texts, in a project that has them.
OWN_DATA = "corpus.rows"
SUITE = "params/suite.yml"
# This takes the place of a _quarto.yml that the project had for a purpose of its own.
OTHER_SETTINGS = "report/quarto.yml"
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
    mounts: list[str] = Field(default_factory=list)


class OnKaggle(Strict):
    """What a study's notebook on Kaggle attaches and installs, and the `files` that it carries."""

    competitions: list[str] = Field(default_factory=list)
    datasets: list[str] = Field(default_factory=list)
    models: list[str] = Field(default_factory=list)
    pip: list[str] = Field(default_factory=list)
    files: list[str] = Field(default_factory=list)


class _StepEntry(Strict):
    notebook: str | None = None
    adopted: str | None = None
    arm: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    needs: list[str] = Field(default_factory=list)
    data: list[str] = Field(default_factory=list)
    models: list[str] = Field(default_factory=list)
    files: list[str] = Field(default_factory=list)
    exports: list[str] = Field(default_factory=list)
    imports: dict[str, str] = Field(default_factory=dict)
    from_store: bool = False
    alone: bool | None = None
    optional: bool = False
    executed: bool = False
    may_fail: list[str] = Field(default_factory=list)


class _Study(Strict):
    title: str
    predictor: str | None = None
    kaggle: OnKaggle = OnKaggle()
    steps: dict[_Name, _StepEntry] = Field(min_length=1)


class _Outline(Strict):
    abstract: str | None = None
    before: list[str] = Field(default_factory=list)
    after: list[str] = Field(default_factory=list)
    chapters: Literal["text", "supplement", "none"] = "text"
    papers: list[str] = Field(default_factory=list)


class _Suite(Strict):
    studies: dict[_Name, _Study]
    data: dict[_Name, Dataset] = Field(default_factory=dict)
    folders: dict[_Name, Folder] = Field(default_factory=dict)
    report: _Outline = _Outline()
    map: dict[Annotated[str, Field(pattern=r"\w")], str] = Field(default_factory=dict)
    may_fail: list[str] = Field(default_factory=list)


def _with_sound_parameters(notebook: Notebook) -> Notebook:
    """papermill lets a cell of parameters hold any code. Such a cell becomes a plain one."""
    try:
        declared_parameters(notebook, "")
    except InputError:
        cells = [
            replace(x, metadata=x.metadata | {"tags": sorted({*x.tags} - {"parameters"})})
            for x in notebook.cells
        ]
        return replace(notebook, cells=cells)
    return notebook


@dataclass(frozen=True)
class StepSpec:
    """A step as declared. Its notebook is read once, so a command sees one version of it.

    `sweep` is the name of the entry whose grid made it. `alone` is None if it is not given. An
    `adopted` notebook lies where its author left it, and was not written for ledgerbook. `maps`
    lead paths of other machines to folders here. An `unsaved` notebook stands in for the file.
    """

    name: str
    root: Path
    file: str
    arm: dict[str, Any]
    needs: list[str]
    data: list[str]
    models: list[str]
    files: list[str]
    exports: list[str]
    imports: dict[str, str]
    from_store: bool
    alone: bool | None
    optional: bool
    executed: bool
    may_fail: list[str]
    sweep: str | None
    adopted: bool
    maps: dict[str, str]
    unsaved: Notebook | None = None

    def answers_to(self, name: str) -> bool:
        """Return whether the name stands for this step.

        A sweep's name, or a notebook's path, stands for each of its arms.
        """
        return name in (self.name, self.sweep, self.file.removeprefix("notebooks/"))

    def is_named(self, name: str) -> bool:
        return name == self.study or self.answers_to(name)

    @property
    def study(self) -> str:
        return self.name.partition(".")[0]

    @property
    def path(self) -> Path:
        return self.root / self.file

    @cached_property
    def notebook(self) -> Notebook:
        """Return the notebook.

        In an arm's prose and `#|` lines, %NAME% stands for the value of that parameter.
        """
        with unobserved():  # A step that asks about another does not depend on its prose.
            notebook = self.unsaved or read_notebook(self.path)
        if self.adopted:
            notebook = _with_sound_parameters(notebook)
        if not self.arm:
            return notebook

        def fill_in(line: re.Match[str]) -> str:
            return filled_in(line[0], self.name, self.arm)

        cells = []
        for cell in notebook.cells:
            prose = r"(?m)^# ?\|.*" if cell.kind == "code" else "(?s).+"
            cells.append(replace(cell, source=re.sub(prose, fill_in, cell.source)))
        return replace(notebook, cells=cells)

    @property
    def needs_kernel(self) -> bool:
        return not self.executed and any(cell.runs for cell in self.notebook.cells)

    def displays(self) -> dict[str, str]:
        """Return the digests of what the cells display, by id.

        The outputs of an `executed` notebook are its result.
        """
        if not self.executed:
            return self.notebook.displays()
        cells = (cell for cell in self.notebook.cells if cell.kind == "code")
        return {cell.id: json_digest(cell.outputs) for cell in cells}

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        declared = {} if self.executed else declared_parameters(self.notebook, self.file)
        texts = [name for name, x in declared.items() if x.annotation in (str, str | None)]
        if others := {*self.models, *self.files} - set(texts):
            name = min(others)
            raise InputError(
                f"params/suite.yml: {self.name} lists '{name}', which is not a text parameter of "
                f"{self.file}. {suggest(name, texts)}"
            )
        validate_all(declared, self.arm, f"params/suite.yml: the arm {self.name}")
        return declared

    def arm_values(self) -> dict[str, Any]:
        """Return the arm's values as the notebook gets them, so that 1 is a float where one is
        declared.
        """
        return {name: self.parameters[name].validate(x, self.name) for name, x in self.arm.items()}

    def defaults(self) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in self.parameters.items()}

    def code(self) -> dict[str, str]:
        """Return the digests by cell id. Parameters count by value, so their cell is left out."""
        cells = [cell for cell in self.notebook.cells if "parameters" not in cell.tags]
        digests = {x.id: code_digest(x.source) for x in cells if x.is_executed and x.has_statements}
        if used := maps_in("\n".join(x.source for x in self.notebook.cells if x.runs), self.maps):
            digests["map"] = json_digest(used)
        return digests

    @cached_property
    def _places(self) -> dict[str, str]:
        """Return the maps, each with the path by which the notebook's code reaches its folder."""
        wanders = any(re.search(r"chdir|(?m:^\s*%?cd )", x.source) for x in self.notebook.cells)
        folders = {x: self.root / Path(to).expanduser() for x, to in self.maps.items()}
        if wanders:
            return {origin: os.path.normpath(folder) for origin, folder in folders.items()}
        return {origin: os.path.relpath(x, self.path.parent) for origin, x in folders.items()}

    def _led(self, source: str, with_kaggles: bool) -> str:
        if not self.maps:
            return source
        # Each of Kaggle's own paths is then led to itself, so that no shorter origin takes it.
        places = {
            k: k if is_kaggles(k) and not with_kaggles else x for k, x in self._places.items()
        }
        return mapped(source, places)

    def executed_code(self, source: str) -> str:
        """Return what the kernel is given in place of a cell's code."""
        source = without_setup(source)[0] if self.adopted else source
        return self._led(source, with_kaggles=MOUNT_VARIABLE not in os.environ)

    def sources(self) -> list[str]:
        """Return the code of the cells that run, but for the parameters cell.

        Its paths are mapped as on Kaggle.
        """
        cells = (x for x in self.notebook.cells if x.runs and "parameters" not in x.tags)
        return [self._led(cell.source, with_kaggles=False) for cell in cells]

    @property
    def keeps_scores(self) -> bool:
        """Return whether its calls of scikit-learn's metrics go into the ledger unasked."""
        return self.adopted or not any("ledgerbook" in source for source in self.sources())

    def docstring_digest(self) -> str:
        return json_digest([text for source in self.sources() for text in docstrings(source)])

    def quoted_words(self) -> set[str]:
        """Return the texts in its code that could name a file."""
        return {word for source in self.sources() for word in quoted_words(source)}

    def part_parameters(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.is_part]


def _steps_of(root: Path, name: str, entry: _StepEntry, suite: _Suite) -> Iterator[StepSpec]:
    """Yield the steps of one entry of the suite: one, or an arm for each combination of
    its grid.
    """
    if shared := entry.arm.keys() & entry.grid.keys():
        raise InputError(
            f"params/suite.yml: {name} has {min(shared)} in both its arm and its grid."
        )
    if (entry.notebook is None) == (entry.adopted is None):
        raise InputError(
            f"params/suite.yml: give {name} either a `notebook` under notebooks/, or the path of "
            "an `adopted` one."
        )
    study = name.partition(".")[0]
    for step, arm in grid_arms(name, entry.grid).items():
        yield StepSpec(
            name=step,
            root=root,
            file=os.path.normpath(entry.adopted)
            if entry.adopted
            else f"notebooks/{entry.notebook}",
            arm=entry.arm | arm,
            needs=[need if "." in need else f"{study}.{need}" for need in entry.needs],
            data=entry.data,
            models=entry.models,
            files=entry.files,
            exports=entry.exports,
            imports=entry.imports,
            from_store=entry.from_store,
            alone=entry.alone,
            optional=entry.optional,
            executed=entry.executed,
            may_fail=suite.may_fail + entry.may_fail,
            sweep=name if entry.grid else None,
            adopted=bool(entry.adopted),
            maps=suite.map,
        )


def _steps(root: Path, suite: _Suite) -> dict[str, StepSpec]:
    steps: dict[str, StepSpec] = {}
    for study, content in suite.studies.items():
        for name, entry in content.steps.items():
            for step in _steps_of(root, f"{study}.{name}", entry, suite):
                if steps.setdefault(step.name, step) is not step:
                    raise InputError(f"params/suite.yml: two steps are {step.name}. Rename one.")

    def arms_of(need: str) -> list[str]:
        return [step.name for step in steps.values() if step.answers_to(need)] or [need]

    return {
        name: replace(step, needs=[arm for need in step.needs for arm in arms_of(need)])
        for name, step in steps.items()
    }


def find_root(start: Path) -> Path | None:
    """Return the project's folder. One of its own folders may be a Quarto project too."""
    found = [up for up in (start, *start.parents) if (up / "_quarto.yml").is_file()]
    return next((up for up in found if (up / SUITE).is_file()), next(iter(found), None))


def quarto_settings(root: Path) -> Path:
    return root / (OTHER_SETTINGS if (root / OTHER_SETTINGS).is_file() else "_quarto.yml")


class Project:
    """The project that holds the folder `start`, as one command sees it."""

    def __init__(self, start: Path | None = None) -> None:
        start = (start or Path.cwd()).absolute()
        root = find_root(start)
        if root is None:
            raise InputError(
                f"No _quarto.yml in {start} or above it. Change to a ledgerbook project's folder, "
                "or make one of this with `ledgerbook init . --adopt`."
            )
        self.root = root
        self.store = Store(root / "runs" / "_store")
        self.suite = read_settings(root / SUITE, _Suite)
        self.steps = _steps(root, self.suite)
        # The fingerprint of each supplied folder, and when it was taken. A command looks once.
        self.folders_seen: dict[Path, tuple[str, int]] = {}
        # What runner/handoffs.py has worked out for each run, until a step of it is committed.
        self.handoffs_seen: dict[object, Any] = {}
        self.is_in_git = History(root)
        self._check_links()
        self._whole = self
        self._views: dict[str, Project] = {}

    def _named(self, name: str, where: str) -> list[str]:
        if not (found := [x.name for x in self.steps.values() if x.answers_to(name)]):
            raise InputError(f"{where}: there is no step '{name}'. {suggest(name, self.steps)}")
        return found

    def _view(
        self, include: Sequence[str], needs: Mapping[str, Sequence[str]], where: str
    ) -> "Project":
        included = {step for name in include for step in self._named(name, where)}
        kept = {name: x for name, x in self.steps.items() if not x.optional or name in included}
        added: dict[str, list[str]] = {name: [] for name in self.steps}
        for name, others in needs.items():
            for needy in self._named(name, where):
                added[needy] += [need for other in others for need in self._named(other, where)]
        view = copy.copy(self)
        view.steps = {}
        for name, step in kept.items():
            needed = [need for need in dict.fromkeys(step.needs + added[name]) if need in kept]
            view.steps[name] = step if needed == step.needs else replace(step, needs=needed)
        view._check_links()
        return view

    def for_profile(
        self, include: Sequence[str], needs: Mapping[str, Sequence[str]], where: str
    ) -> "Project":
        """Return the project with only the optional steps that the profile includes, and with the
        needs it adds.
        """
        key = json_digest([include, needs])
        if key not in self._views:
            self._views[key] = self._whole._view(include, needs, where)
        return self._views[key]

    def other_prose(self) -> Iterator[str]:
        """Yield the texts outside the notebooks that may quote a value."""
        outline = self.suite.report
        for name in filter(None, [outline.abstract, *outline.before, *outline.after]):
            if (path := self.root / "report" / name).is_file():
                yield read_text(path)
        yield read_text(quarto_settings(self.root))
        for path in self.papers():
            with contextlib.suppress(InputError):  # `check` says what is wrong with it.
                yield read_paper(path).as_markdown()

    def papers(self) -> list[Path]:
        """Return the main file of each paper that the suite lists."""
        return [Path(os.path.normpath(self.root / name)) for name in self.suite.report.papers]

    def left_out(self, name: str) -> bool:
        """Return whether the suite has a step of that name, which the profile does not include."""
        steps = self._whole.steps.values()
        return any(step.answers_to(name) and step.name not in self.steps for step in steps)

    def left_out_step_of(self, notebook: Path) -> str | None:
        """Return a step of that notebook which the profile does not include, if there is one."""
        steps = self._whole.steps.values()
        return next(
            (x.name for x in steps if x.path == notebook and x.name not in self.steps), None
        )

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
        """Return the named studies and steps, or all of them, each after the steps that
        it needs.
        """
        ordered: dict[str, StepSpec] = {}

        def visit(step: StepSpec) -> None:
            for need in step.needs:
                if need not in ordered:
                    visit(self.steps[need])
            ordered.setdefault(step.name, step)

        for target in list(targets) or self.steps:
            matches = [step for step in self.steps.values() if step.is_named(target)]
            if not matches and self.left_out(target):
                raise InputError(
                    f"{target} is optional, and this run's profile leaves it out. Add "
                    f"`include: [{target}]` to the profile."
                )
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
