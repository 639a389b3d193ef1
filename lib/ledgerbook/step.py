"""What a notebook holds while it runs: its files, its stored work and its ledger entries."""

import ast
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, overload

from IPython.core.getipython import get_ipython

from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation import derivations
from ledgerbook.evaluation.evidence import draws_of, evidence, recorded_metric
from ledgerbook.evaluation.functions import OwnMetrics
from ledgerbook.files import read_json, write_json, write_record
from ledgerbook.inputs import datasets, pretrained
from ledgerbook.inputs.pretrained import Pretrained
from ledgerbook.inputs.requirements import FoundData, file_path, find_data, find_inputs, find_model
from ledgerbook.project import migrate
from ledgerbook.project.helpers import make_importable
from ledgerbook.project.ledger import (
    KEY,
    Bounds,
    Companion,
    Entry,
    format_interval,
    format_value,
    plain_value,
    without_literal_marks,
)
from ledgerbook.project.observing import ABSENT, absolute, unobserved
from ledgerbook.project.open_notebook import arm_with, steps_of_open_notebook
from ledgerbook.project.parameters import validate_all
from ledgerbook.project.records import MANIFEST, NOTEBOOK, VALUES, Recipe, Values
from ledgerbook.project.runs import Run, open_run
from ledgerbook.project.suite import Project, StepSpec, find_root
from ledgerbook.project.variables import VARIABLES
from ledgerbook.runner import session
from ledgerbook.runner.cache import Cache
from ledgerbook.runner.dispatch import Options
from ledgerbook.store.entries import read_entry
from ledgerbook.store.progress import Progress, aside
from ledgerbook.tracking.scope import Scope

if TYPE_CHECKING:
    import pandas as pd

    from ledgerbook.evaluation.estimates import Scored
    from ledgerbook.evaluation.intervals import Interval

__all__ = ["Step", "start"]

# In JupyterLab a module may be edited after its import, and a key must cover the code that runs.
if get_ipython():
    with unobserved():
        session.watch_notebook()
        if _root := find_root(Path.cwd()):
            make_importable(_root)


class Step:
    """The running step of a notebook, as `start` returns it.

    Attributes:
        name: Its name in the suite, STUDY.STEP.
        parameters: The checked value of each of its parameters, by name.
        scheduler: The address of the Dask cluster that takes its jobs, or None.
    """

    def __init__(
        self,
        run: Run,
        spec: StepSpec,
        parameters: Mapping[str, Any] | None = None,
        running: session.Session | None = None,
    ) -> None:
        self.name = spec.name
        self._needs = [earlier.name for earlier in run.project.with_needs([spec.name])[:-1]]
        self._request = running.request if running else None
        self.scheduler = self._request.scheduler if self._request else None
        self._run = run
        self._spec = spec
        self.parameters = dict(parameters or {})
        self._entries: dict[str, Entry] = {}
        if running:
            self._cache = running.cache
            self._folder = running.request.folder
            running.entries = self._entries
            derivations.remember_for(self.output)
        else:
            scope = Scope(run.project.root)
            self._cache = Cache(run, spec.name, None, scope, self._missing_requirement)
            self._folder = run.project.root / "runs" / "_scratch" / run.name / spec.name
        derivations.find_metrics_with(OwnMetrics(run, spec, is_checked=bool(running)))
        self._trace = self._cache.trace
        self._folder.mkdir(parents=True, exist_ok=True)

    def __reduce__(self) -> NoReturn:
        raise TypeError("the step stays in its notebook")

    @property
    def needs(self) -> list[str]:
        """Return the steps whose files it may read.

        A step that asks runs again when they are others.
        """
        self._trace.needs = sorted(self._needs)
        return list(self._needs)

    @property
    def _last_recipe(self) -> Recipe | None:
        manifest = self._run.manifest(self.name)
        return manifest.recipe if manifest else None

    def _missing_requirement(self) -> str | None:
        # By hand, a notebook has its own parameters, so only a step that has run is judged.
        if before := self._last_recipe:
            return find_inputs(self._run, self._spec, before, "presence")[1].missing_requirement
        return None

    def _find_data(self, name: str) -> FoundData:
        if name not in self._spec.data:
            raise InputError(f"Add '{name}' to the data of {self.name} in params/suite.yml.")
        if self._request:
            return FoundData(self._request.inputs.data[name], self._request.recipe.data[name])
        found = find_data(self._run, name, self._last_recipe)
        dataset = self._run.project.suite.data.get(name)
        if dataset and not found.files and self._run.profile.data != "generated":
            if problem := datasets.download(name, dataset):
                aside(f"The {name} data is absent ({problem}).")
            found = find_data(self._run, name, self._last_recipe)
        for key, path in (found.files or {}).items():
            self._cache.known[absolute(path)] = f"{found.fingerprint} {key}"
            self._cache.scope.declared.setdefault(absolute(path), time.time_ns())
        return found

    def data(self, name: str) -> dict[str, Path] | None:
        """Return the verified files of a data set that the suite lists for this step.

        Returns:
            The paths by file name; for a data set that the user supplies, the one entry "folder".
            None if the step is to generate its data.

        >>> rows = pd.read_csv(step.data("banking77")["train.csv"])
        """
        found = self._find_data(name)
        if found.missing:
            raise InputError(f"{self.name} needs {found.missing}")
        return found.files

    def data_digest(self, name: str) -> str:
        """Return the fingerprint of a data set, even on a machine that has only merged results.

        It is "generated" if the step is to generate its data, and begins with that word if the
        folder that was supplied holds generated data.
        """
        found = self._find_data(name)
        if found.fingerprint == ABSENT and found.missing:
            raise InputError(f"{self.name} needs {found.missing}")
        return found.fingerprint

    def model(self, name: str) -> Pretrained:
        """Return the pretrained model that a parameter names. With no `path`, use an untrained one.

        >>> encoder = AutoModel.from_pretrained(step.model(encoder_name).path)
        """
        if self._request:
            self._require_listed(name, self._request.inputs.models, "models")
            return self._request.inputs.models[name]
        model, missing = find_model(self._run, self._spec, name, self._last_recipe)
        is_local = pretrained.is_local(name, self._run.project.root)
        if not (model.path or is_local or self._run.profile.data == "generated"):
            if problem := pretrained.download(name):
                aside(f"The model {name} is absent ({problem}).")
            model, missing = find_model(self._run, self._spec, name, self._last_recipe)
        if missing and (model.digest == ABSENT or not self._spec.from_store):
            raise InputError(f"{self.name} needs {missing}")
        if model.path:
            self._cache.scope.declared.setdefault(absolute(model.path), time.time_ns())
        return model

    def file(self, name: str) -> Path:
        """Return the path of the file that a parameter names, in the project or outside it.

        The step runs again when that file changes.

        >>> rows = pd.read_csv(step.file(table_file))
        """
        if self._request:
            self._require_listed(name, self._request.inputs.files, "files")
        return file_path(self._run.project.root, name)

    def _require_listed(self, name: str, listed: Mapping[str, object], field: str) -> None:
        if name not in listed:
            raise InputError(
                f"Make '{name}' the value of a parameter, and add that parameter to the {field} "
                f"of {self.name} in params/suite.yml."
            )

    @overload
    def cached(
        self,
        function: Callable[..., object],
        jobs: Iterable[Mapping[str, Any]],
        *,
        part: None = None,
        **options: Any,
    ) -> list[Path]: ...

    @overload
    def cached(
        self,
        function: Callable[..., object],
        jobs: Iterable[Mapping[str, Any]],
        *,
        part: str,
        **options: Any,
    ) -> list[Path | None]: ...

    def cached(  # type: ignore[misc]
        self,
        function: Callable[..., object],
        jobs: Iterable[Mapping[str, Any]],
        *,
        label: str | None = None,
        gpu: bool = False,
        part: str | None = None,
        only: Sequence[int] | None = None,
        parallel: bool = True,
        archive: bool = True,
        kind: str | None = None,
        keys: Sequence[str] | None = None,
        about: Mapping[str, Any] | None = None,
        prepare: Callable[[], Mapping[str, Any]] | None = None,
    ) -> list[Any]:
        """Call `function(work, **job)` for each job that the store lacks, and return the folders.

        A job's key covers its arguments, and the function with the functions, classes, constants
        and project modules that it reaches. Comments and layout do not count. The job runs on a
        copy of just that, and of what the notebook has set on those modules and on libraries.

        Args:
            function: Writes its results in `work.folder`. See `ledgerbook.cache.Work`.
            jobs: A dict of arguments for each job: JSON values, arrays, data frames, dataclasses,
                and paths, which count by what they hold. No two jobs may be equal.
            label: Names the work in the progress lines. By default, the function's name.
            gpu: Whether the jobs want a GPU. Each working one then takes a job at a time.
            part: The argument that numbers the parts which `--folds` shares out between runs.
            only: The parts to do. By default, those in the step's `Part` parameter.
            parallel: If false, jobs on a CPU run in turn in this process, with all its cores.
            archive: If false, the work stays on its machine, as features should.
            kind: The store's folder for the work. By default "folds" with `part`, else "fits".
            keys: A hexadecimal digest for each job, which then stands for its arguments.
            about: JSON data on what decides the parts. `merge` refuses runs of one study that
                differ in it, and names the field.
            prepare: Called once if any job has to run. It returns more arguments for those jobs,
                which are not part of a key.

        Returns:
            The folder of each job, in order. With `part`, None stands for a job that is left to
            another run, and the step is marked `partial`.

        >>> def train(work, images, labels, fold):
        ...     np.save(work.folder / "probabilities.npy", fit_and_predict(images, labels, fold))
        >>> jobs = [dict(images=images, labels=labels, fold=fold) for fold in range(5)]
        >>> folders = step.cached(train, jobs, part="fold", gpu=True)
        """
        if part and only is None:
            only = next(filter(None, map(self.parameters.get, self._spec.part_parameters())), None)
        options = Options(
            label=label or str(getattr(function, "__name__", "work")),
            kind=kind or ("folds" if part else "fits"),
            gpu=gpu,
            parallel=parallel,
            archive=archive,
            part=part,
            only=only,
            keys=keys,
            about=about,
            prepare=prepare,
        )
        local_names = {name for name, x in self._spec.parameters.items() if x.is_local}
        return self._cache.folders(function, list(jobs), options, local_names)

    def curves(self, folders: Path | Iterable[Path | None]) -> "pd.DataFrame":
        """Return all the rows that the jobs gave to `work.log`.

        The column `job` has the place of each row's folder among the `folders`. For jobs of this
        step, further columns have the arguments in which they differ, if those are numbers or text.

        >>> curves = step.curves(step.cached(train, jobs, part="fold"))
        >>> sns.lineplot(curves, x="epoch", y="loss", hue="fold")
        """
        import pandas as pd

        rows = []
        for place, folder in enumerate([folders] if isinstance(folders, Path) else folders):
            if folder is None:
                continue
            if not read_entry(Path(folder)):
                raise InputError(f"{folder} holds no job. Give what step.cached returned.")
            job = {"job": place, **self._cache.distinctions.get(Path(folder), {})}
            rows += [job | row for row in migrate.logged_rows(Path(folder))]
        return pd.DataFrame(rows, columns=None if rows else ["job"])

    def stored(self, kind: str) -> list[str]:
        """Return the keys of all the project's stored work of one kind, from any step or run."""
        return self._cache.store.keys(kind)

    def stored_folder(self, kind: str, key: str) -> Path | None:
        """Return the folder of that stored work, or None if it is damaged or missing."""
        return self._cache.store.find(kind, key)

    def require_space(self, n_bytes: int) -> None:
        """Raise an InputError now, unless the store's disk has room for that many bytes."""
        root = self._cache.store.root
        root.mkdir(parents=True, exist_ok=True)
        if n_bytes > (free := shutil.disk_usage(root).free):
            raise InputError(
                f"This needs {n_bytes / 1e6:,.0f} MB in {root}, and {free / 1e6:,.0f} MB are free. "
                "Make room, or link that folder to a larger disk."
            )

    def progress(self) -> Progress:
        """Return a callback for a long loop in the notebook, which works as `work.progress` does.

        >>> progress = step.progress()
        >>> for done, path in enumerate(paths):
        ...     progress("reading", done, len(paths))
        """
        return self._cache.reporter(self._cache.status_line())

    def output(self, name: str) -> Path:
        """Return the path at which to write a file that belongs to this step.

        >>> frame.to_parquet(step.output("rows.parquet"))
        """
        path = self._folder / name
        is_inside = path.resolve().is_relative_to(self._folder.resolve())
        if name in (MANIFEST, VALUES, VARIABLES, NOTEBOOK) or not is_inside:
            raise InputError(f"'{name}' is reserved or leaves the step's folder. Choose another.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def input(self, step: str, name: str) -> Path:
        """Return the path of a file that an earlier step wrote.

        This step runs again when that file changes.

        >>> frame = pd.read_parquet(step.input("digits.data", "rows.parquet"))
        """
        if step not in self._needs:
            raise InputError(f"Add {step} to the needs of {self.name} in params/suite.yml.")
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
        """Write JSON data for later steps, as NAME.json. Arrays become lists.

        >>> step.save("choice", {"units": 64})
        """
        write_json(self.output(f"{name}.json"), {"content": content})

    def load(self, step: str, name: str) -> Any:
        """Return what an earlier step saved under that name.

        >>> units = step.load("digits.tuning", "choice")["units"]
        """
        content = read_json(self.input(step, f"{name}.json"))["content"]
        return migrate.saved(self._run.project.root, name, content)

    def _whole_key(self, key: str) -> str:
        """Return the key with the step's name before it, unless it begins with the study's."""
        first, dot, _ = key.partition(".")
        is_whole = dot and first in self._run.project.suite.studies
        whole = key if is_whole else f"{self.name}.{key}"
        if not (KEY.fullmatch(whole) and whole.startswith(f"{self._spec.study}.")):
            raise InputError(
                f"'{key}' cannot be a key. Use only lower-case letters, digits, '_' and '.', and "
                f"begin with no other study's name than '{self._spec.study}.'."
            )
        return whole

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
        """Put a value in the ledger, from which the prose can quote it.

        Args:
            key: Such as "n_rows", which gets the step's name before it. One that begins with the
                study's name, as "digits.n_rows" does, stays as it is.
            value: A finite number, a flag or text.
            description: What it is, for the ledger's reader.
            style: A format specification, such as ".1%".
            split: The rows that it describes.
            n: Their number.
            interval: Its 95% interval.
            companion: The key of a value without which the report may not show this one.

        >>> step.record("n_rows", len(labels), "Labelled images")
        """
        key = self._whole_key(key)
        # By hand, a second recording is a cell that was run again.
        if self._request and key in self._entries:
            raise ValueError(f"{key} is recorded twice. Give each value its own key.")
        plain = plain_value(value, key)
        entry = Entry(
            value=plain,
            text=format_value(plain, style),
            description=without_literal_marks(description),
            step=self.name,
            split=split,
            n=n,
        )
        if interval:
            low, high = (float(plain_value(x, key)) for x in (interval.low, interval.high))
            text = format_interval(low, high, style)
            entry.interval = Bounds(low=low, high=high, text=text, method=interval.method)
            entry.interval.overlap = getattr(interval, "overlap", None)
        if companion := companion and self._whole_key(companion):
            if not (other := self._entries.get(companion)):
                raise InputError(f"Record {companion} in this step before {key}, which needs it.")
            entry.companion = Companion(
                key=companion, text=other.text, description=other.description
            )
        self._entries[key] = entry
        if not self._request:
            session.recorded_by_hand[key] = entry
        aside(f"{key} = {entry.text}", key)
        self._write_scratch()

    def score(
        self,
        key: str,
        predictions: "Scored | Sequence[Scored]",
        metric: derivations.Named,
        of: str,
        *,
        style: str | None = None,
        interval: "Interval | None" = None,
        minus: "Scored | Sequence[Scored]" = (),
        companion: str | None = None,
        **arguments: Any,
    ) -> float:
        """Compute a metric of the model that `of` describes, and record it with its evidence.

        Args:
            key: As for `record`, like `style`, `interval` and `companion`.
            predictions: The scored rows. Given a list, as over seeds, the score is their mean.
            metric: A name, or a function `metric(true, predicted)`. `arguments` are passed to it.
                For a classifier, `predicted` is the matrix of probabilities.
            of: Ends the description, as in "Accuracy of the linear model".
            minus: Predictions whose score is taken off.

        Returns:
            The score, which `check` computes again from the stored predictions.

        >>> step.score("test.accuracy", predictions, "accuracy", "the linear model")
        """
        from ledgerbook.evaluation import metrics

        ours, theirs = (x if isinstance(x, Sequence) else [x] for x in (predictions, minus))
        value = metrics.compute(metric, ours, minus=theirs, **arguments)
        recorded = recorded_metric(metric, arguments, ours[0])
        is_mean = isinstance(predictions, Sequence)
        description = f"{metrics.title_for(metric, arguments, ours[0])} of {of}"
        if is_mean:
            description += ", as a mean"
        self.record(
            key,
            value,
            description,
            style,
            split=ours[0].split,
            n=len(predictions),
            interval=interval,
            companion=companion,
        )
        entry = self._entries[self._whole_key(key)]
        entry.metric = recorded
        if is_mean:
            entry.averaged = [evidence(each, metric, self.output) for each in ours]
        else:
            entry.predictions = evidence(ours[0], metric, self.output)
        entry.minus = [evidence(each, metric, self.output) for each in theirs] or None
        if interval and entry.interval:
            entry.interval.draws = draws_of(interval, self.output)
        self._write_scratch()
        return value

    def deviation(
        self,
        key: str,
        predictions: "Sequence[Scored]",
        metric: derivations.Named,
        of: str,
        *,
        style: str | None = None,
        **arguments: Any,
    ) -> float:
        """Record the metric's standard deviation over several sets, as `score` records its mean.

        >>> step.deviation("test.accuracy.sd", by_seed, "accuracy", "the network")
        """
        from ledgerbook.evaluation import metrics

        value = metrics.standard_deviation(metric, predictions, **arguments)
        title = metrics.title_for(metric, arguments, predictions[0])
        description = f"{title} of {of}, as a standard deviation"
        self.record(key, value, description, style, split=predictions[0].split, n=len(predictions))
        entry = self._entries[self._whole_key(key)]
        entry.metric = recorded_metric(metric, arguments, predictions[0])
        entry.averaged = [evidence(each, metric, self.output) for each in predictions]
        entry.is_deviation = True
        self._write_scratch()
        return value

    def arms(self, sweep: str | Sequence[str]) -> "pd.DataFrame":
        """Return a row for each arm of a sweep, or for each of several steps, by its name.

        The columns are the arms' parameters, and the values that they recorded. A key that begins
        with the arm's name loses that beginning.

        >>> step.arms("digits.network").pivot(index="rate", columns="width", values="accuracy")
        """
        from ledgerbook.evaluation.sweeps import arms_frame

        return arms_frame(self, sweep)

    def compare(
        self,
        sweep: str | Sequence[str],
        score: str | Sequence[str],
        *,
        over: str | Sequence[str] = (),
        baseline: str | None = None,
        better: Mapping[str, str] | None = None,
        n_resamples: int = 2000,
        seed: int = 0,
        style: str | None = None,
    ) -> "pd.DataFrame":
        """Return the table that compares the arms, and record all that it shows.

        With `over` or a list of scores, it has each setting's mean ± SD, the best in bold, and a
        mark on those that cannot be told from it. Otherwise it has each arm's difference from a
        baseline. Each score is recorded as STEP.SETTING.SCORE; see docs/library.md.

        Args:
            sweep: A sweep, or several sweeps and steps.
            score: What each arm scored, under a key of its own name and this; or several.
            over: Arms that differ only in this parameter, such as "seed", repeat one setting.
            baseline: The name of a setting. By default, the first.
            better: "higher" or "lower" by score, for a metric whose direction is not known.
            n_resamples: Of the bootstrap, whose draws `seed` decides.
            style: As for `record`.

        >>> table(step.compare("digits.network", ["accuracy", "macro_f1"], over="seed"))
        """
        from ledgerbook.evaluation.ranking import Request, comparison_frame

        request = Request(
            over=[over] if isinstance(over, str) else over or (),
            baseline=baseline,
            better=better or {},
            n_resamples=n_resamples,
            seed=seed,
            style=style,
        )
        return comparison_frame(self, sweep, score, request)

    def inherited_status(self) -> list[str]:
        """Return the marks, such as "reduced", that this step takes over from those it needs."""
        needed = filter(None, map(self._run.manifest, self._needs))
        return sorted({mark for manifest in needed for mark in manifest.status})

    def mark_partial(self) -> None:
        """Say that this step covers only some folds. Its values, and later ones, are `partial`."""
        self._trace.partial = True

    def _write_scratch(self) -> None:
        if not self._request:
            write_record(self._folder / VALUES, Values(entries=self._entries))


def _injected_names(history: list[str]) -> set[str]:
    """Return the names that papermill assigned. It only warns of those that the notebook lacks."""
    cells = [source for source in history if source.startswith("# Parameters\n")]
    nodes = [node for source in cells[-1:] for node in ast.walk(ast.parse(source))]
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _steps_named(project: Project, name: str | None) -> list[StepSpec]:
    if name is not None:
        if specs := [step for step in project.steps.values() if step.answers_to(name)]:
            return specs
        raise InputError(f"params/suite.yml has no step '{name}'. {suggest(name, project.steps)}")
    if session.current:
        return [session.current.spec]
    if not ((shell := get_ipython()) and shell.history_manager):
        raise InputError('Outside a notebook, name the step, as in start("STUDY.STEP").')
    return steps_of_open_notebook(project, shell.user_ns, shell.history_manager.input_hist_raw[-1])


def start(name: str | None = None) -> Step:
    """Check the notebook's parameters, and return its step. Call it after the parameters cell.

    It needs no name. Of several arms, it returns the one that has these parameters.

    >>> step = lb.start()
    """
    running = session.current
    project = running.run.project if running else Project()
    specs = _steps_named(project, name)
    if running:
        if running.spec not in specs:
            expected = running.spec.sweep or running.spec.name
            raise InputError(f'This notebook is step {expected}. Call start("{expected}").')
        return Step(running.run, running.spec, running.request.recipe.parameters, running)
    make_importable(project.root)
    declared = specs[0].parameters
    parameters = {}
    if shell := get_ipython():
        namespace = shell.user_ns
        names = (declared.keys() | _injected_names(namespace["In"])) & namespace.keys()
        parameters = validate_all(declared, {key: namespace[key] for key in names}, specs[0].file)
    spec = arm_with(specs, parameters)
    run = open_run(project)
    return Step(run, run.project.with_needs([spec.name])[-1], parameters)
