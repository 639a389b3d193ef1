"""What a notebook holds while it runs: its files, its stored work and its ledger entries."""

import ast
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython

from ledgerbook import datasets, handover, pretrained
from ledgerbook.errors import InputError, suggest
from ledgerbook.formats import FORMAT, file_digest, refuse_newer, write_atomically, write_record
from ledgerbook.handover import Order, Receipt
from ledgerbook.inputs import ABSENT, find_data, find_inputs, find_model
from ledgerbook.ledger import (
    KEY,
    Bounds,
    Companion,
    Entry,
    Evidence,
    Metric,
    format_interval,
    format_value,
    plain_value,
)
from ledgerbook.parameters import validate_all
from ledgerbook.pretrained import Pretrained
from ledgerbook.progress import Ticker, aside
from ledgerbook.project import OWN_DATA, Project, StepSpec
from ledgerbook.runs import MANIFEST, NOTEBOOK, VALUES, Recipe, Run, Trace, Values, open_run
from ledgerbook.store import environment
from ledgerbook.workshop import Workshop

if TYPE_CHECKING:
    from ledgerbook.evaluation.intervals import Interval
    from ledgerbook.evaluation.predictions import Predictions

__all__ = ["Step", "start"]

_current: "Step | None" = None


class Step:
    """Made by `start`."""

    def __init__(self, run: Run, spec: StepSpec, order: Order | None = None) -> None:
        self._run, self._spec, self._order = run, spec, order
        self._entries: dict[str, Entry] = {}
        self._trace = Trace()
        self._work = Workshop(run, order, self._trace, self._obstacle)
        self._store = run.project.store
        scratch = run.project.root / "runs" / "_scratch" / run.name / spec.name
        self._folder = order.folder if order else scratch
        self._folder.mkdir(parents=True, exist_ok=True)

    @property
    def _before(self) -> Recipe | None:
        manifest = self._run.manifest(self._spec.name)
        return manifest.recipe if manifest else None

    def _obstacle(self) -> str | None:
        if self._order:
            return self._order.obstacle
        # By hand, a notebook has its own parameters, so only a step that has run is judged.
        before = self._before
        return find_inputs(self._run, self._spec, before)[1].obstacle if before else None

    def data(self, name: str) -> dict[str, Path] | None:
        """The verified files of a data set by name, or None if the step is to generate its data.

        A data set that the user supplies has one entry, "folder".
        """
        if name not in self._spec.data:
            raise InputError(f"Add '{name}' to the data of {self._spec.name} in params/suite.yml.")
        if self._order:
            return self._order.data[name]
        files, _, lack = find_data(self._run, name, self._before)
        dataset = self._run.project.suite.data.get(name)
        if dataset and not files and self._run.profile.data != "generated":
            if problem := datasets.download(name, dataset):
                aside(f"The {name} data is absent ({problem}).")
            files, _, lack = find_data(self._run, name, self._before)
        if lack:
            raise InputError(f"{self._spec.name} needs {lack}")
        return files

    def model(self, name: str) -> Pretrained:
        """The pretrained model that a parameter names. With no `path`, use an untrained one."""
        if self._order:
            self._require_listed(name, self._order.models, "models")
            return self._order.models[name]
        model, lack = find_model(self._run, name, self._before)
        is_local = pretrained.is_local(name, self._run.project.root)
        if not (model.path or is_local or self._run.profile.data == "generated"):
            if problem := pretrained.download(name):
                aside(f"The model {name} is absent ({problem}).")
            model, lack = find_model(self._run, name, self._before)
        if lack and (model.digest == ABSENT or not self._spec.from_store):
            raise InputError(f"{self._spec.name} needs {lack}")
        return model

    def file(self, name: str) -> Path:
        """The file that a parameter names. This step runs again when that file changes."""
        if self._order:
            self._require_listed(name, self._order.files, "files")
        return self._run.project.root / Path(name).expanduser()

    def _require_listed(self, name: str, listed: Mapping[str, object], field: str) -> None:
        if name not in listed:
            raise InputError(
                f"Make '{name}' the value of a parameter, and add that parameter to the {field} "
                f"of {self._spec.name} in params/suite.yml."
            )

    def output(self, name: str) -> Path:
        """Where to write a file that belongs to this step."""
        path = self._folder / name
        if name in (MANIFEST, VALUES, NOTEBOOK) or not path.resolve().is_relative_to(
            self._folder.resolve()
        ):
            raise InputError(f"'{name}' is reserved or leaves the step's folder. Choose another.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def input(self, step: str, name: str) -> Path:
        """A file that an earlier step wrote. This step runs again when that file changes."""
        earlier = [spec.name for spec in self._run.project.with_needs([self._spec.name])[:-1]]
        if step not in earlier:
            raise InputError(f"Add {step} to the needs of {self._spec.name} in params/suite.yml.")
        manifest = self._run.manifest(step)
        if manifest is None:
            raise InputError(
                f"{step} has not run in '{self._run.name}'. Run {self._run.command(f'run {step}')} "
                "first, or set LEDGERBOOK_RUN to another run."
            )
        if name not in manifest.files:
            raise InputError(f"{step} wrote no '{name}'. {suggest(name, manifest.files)}")
        self._trace.inputs.setdefault(step, {})[name] = manifest.files[name]
        return self._run.folder / step / name

    def save(self, name: str, content: object) -> None:
        """Write JSON data for later steps, as NAME.json."""
        text = json.dumps({"format": FORMAT, "content": content}, default=lambda x: x.tolist())
        write_atomically(self.output(f"{name}.json"), text)

    def load(self, step: str, name: str) -> Any:
        """Read what an earlier step saved."""
        path = self.input(step, f"{name}.json")
        stored = json.loads(path.read_bytes())
        refuse_newer(path, stored["format"])
        return stored["content"]

    def _own(self, name: str) -> Any:
        """What was saved from the project's own file, or None in a project without one."""
        return self.load(OWN_DATA, name) if OWN_DATA in self._run.project.steps else None

    def record(
        self,
        key: str,
        value: object,
        description: str,
        style: str | None = None,
        *,
        split: str | None = None,
        n: int | None = None,
        interval: "Interval | None" = None,
        companion: str | None = None,
    ) -> None:
        """Put a value in the ledger. `style` is a format specification, such as ".1%".

        `companion` is the key of a value without which the report may not show this one.
        """
        study = self._spec.study
        if not (KEY.fullmatch(key) and key.startswith(f"{study}.")):
            raise InputError(
                f"'{key}' cannot be a key. Start with '{study}.', and use only lower-case "
                "letters, digits, '_' and '.'."
            )
        # By hand, a second recording is a cell that was run again.
        if self._order and key in self._entries:
            raise ValueError(f"{key} is recorded twice. Give each value its own key.")
        plain = plain_value(value, key)
        entry = Entry(
            value=plain,
            text=format_value(plain, style),
            description=description,
            step=self._spec.name,
            split=split,
            n=n,
        )
        if interval:
            low, high = (float(plain_value(x, key)) for x in (interval.low, interval.high))
            text = format_interval(low, high, style)
            entry.interval = Bounds(low=low, high=high, text=text, method=interval.method)
        if companion:
            if not (other := self._entries.get(companion)):
                raise InputError(f"Record {companion} in this step before {key}, which needs it.")
            entry.companion = Companion(
                key=companion, text=other.text, description=other.description
            )
        self._entries[key] = entry
        aside(f"{key} = {entry.text}", key)
        self._write_scratch()

    def score(
        self,
        key: str,
        predictions: "Predictions | Sequence[Predictions]",
        metric: str,
        of: str,
        *,
        style: str | None = None,
        interval: "Interval | None" = None,
        minus: "Predictions | Sequence[Predictions]" = (),
        companion: str | None = None,
        **arguments: Any,
    ) -> float:
        """Compute a metric of the model that `of` describes, and record it with its evidence.

        Given several predictions, as over seeds, it is their mean. That of `minus` is taken off.
        """
        from ledgerbook.evaluation import metrics

        def mean(sets: "Sequence[Predictions]") -> float:
            return sum(metrics.compute(metric, each, **arguments) for each in sets) / len(sets)

        ours, theirs = (x if isinstance(x, Sequence) else [x] for x in (predictions, minus))
        value = mean(ours) - (mean(theirs) if theirs else 0)
        is_mean = isinstance(predictions, Sequence)
        description = f"{metrics.title(metric, **arguments)} of {of}{', as a mean' * is_mean}"
        split, n = ours[0].split, len(predictions)
        self.record(
            key, value, description, style, split=split, n=n, interval=interval, companion=companion
        )
        entry, evidence = self._entries[key], list(map(self._evidence, ours))
        entry.metric = Metric(name=metric, arguments=arguments)
        entry.predictions, entry.averaged = (None, evidence) if is_mean else (evidence[0], None)
        entry.minus = list(map(self._evidence, theirs)) or None
        self._write_scratch()
        return value

    def _evidence(self, predictions: "Predictions") -> Evidence:
        file = f"predictions/{predictions.digest[:16]}.parquet"
        if not self.output(file).exists():
            predictions.save(self.output(file))
        return Evidence(file=file, sha256=file_digest(self.output(file)))

    def mark_partial(self) -> None:
        """Say that this step covers only some folds. Its values, and later ones, are `partial`."""
        self._trace.partial = True

    def _write_scratch(self) -> None:
        if not self._order:
            write_record(self._folder / VALUES, Values(entries=self._entries))

    def _ticker(self) -> Ticker:
        return Ticker(self._work.progress_line())


def _injected_names(history: list[str]) -> set[str]:
    """The names that papermill assigned. It only warns of those that the notebook lacks."""
    cells = [source for source in history if source.startswith("# Parameters\n")]
    nodes = [node for source in cells[-1:] for node in ast.walk(ast.parse(source))]
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def start(name: str) -> Step:
    """Check the notebook's parameters and begin the step. Call it after the parameters cell."""
    global _current
    given = os.environ.get(handover.VARIABLE)
    order = Order.model_validate_json(given) if given else None
    project = Project(order.root if order else None)
    if name not in project.steps:
        raise InputError(f"params/suite.yml has no step '{name}'. {suggest(name, project.steps)}")
    if order and order.step != name:
        raise InputError(f'This notebook is step {order.step}. Call start("{order.step}").')
    spec = project.steps[name]
    if not order and (shell := get_ipython()):
        namespace = shell.user_ns
        names = (spec.parameters.keys() | _injected_names(namespace["In"])) & namespace.keys()
        validate_all(spec.parameters, {key: namespace[key] for key in names}, spec.file)
    _current = Step(open_run(project, name=order.run if order else None), spec, order)
    return _current


def _finish() -> None:
    """Run by the runner after the notebook's last cell."""
    if _current is None:
        raise InputError('The notebook never called start(). Add `step = start("STUDY.STEP")`.')
    _current._work.note_environment(environment())
    _current._work.write_journal(is_final=True)
    receipt = Receipt(values=Values(entries=_current._entries), trace=_current._trace)
    write_record(_current._folder / handover.RECEIPT, receipt)
