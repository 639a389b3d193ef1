"""What a notebook on Kaggle attaches and installs. What it could not have is refused."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from ledgerbook.errors import InputError, listing
from ledgerbook.inputs import kaggle
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import OnKaggle, StepSpec

_WORD = r"[\w.-]+"
# By kind: the flag, how a name is written, and its pattern.
_FORMS = {
    "competitions": ("--competition", "NAME", _WORD),
    "datasets": ("--dataset", "OWNER/NAME", f"{_WORD}/{_WORD}"),
    "models": ("--model", "OWNER/MODEL/FRAMEWORK/VARIATION/VERSION", rf"({_WORD}/){{4}}\d+"),
}
_ATTACH = "Attach it with --dataset OWNER/NAME, --model or --competition"


def _malformed(given: OnKaggle, where: str) -> Iterator[str]:
    for kind, (flag, form, pattern) in _FORMS.items():
        for name in getattr(given, kind):
            if not re.fullmatch(pattern, name):
                yield f"{where or flag} {name}: write it as {form}."
    for line in given.pip:
        try:
            if not (Requirement(line).url or "").startswith("file:"):
                continue
        except InvalidRequirement:
            pass
        yield f"{where or '--pip'} {line}: give one package, as NAME, NAME==VERSION or NAME @ URL."


def carried_folder(run: Run, name: str) -> Path | None:
    """Return a supplied folder that travels with the project, since it lies in it and Kaggle does
    not have it.
    """
    spec = run.project.suite.folders[name]
    given = run.given_path(spec.parameter)
    is_inside = (
        given and given.is_dir() and given.resolve().is_relative_to(run.project.root.resolve())
    )
    return given if is_inside and not kaggle.source_at(spec.source) else None


def folders_of(run: Run, steps: Sequence[StepSpec]) -> list[str]:
    names = (name for step in steps for name in step.data if name in run.project.suite.folders)
    return list(dict.fromkeys(names))


def _paths_on_kaggle(run: Run, step: StepSpec) -> Iterator[tuple[str, str]]:
    """Yield the paths that the step is given, and those in its code, each with the words that say
    so.
    """
    values = run.parameters(step)
    by_folders = {spec.parameter for spec in run.project.suite.folders.values()}
    for key, value in values.items():
        is_own = f"{step.name}.{key}" not in by_folders
        if is_own and isinstance(value, str) and kaggle.is_attached(value):
            yield value, f"{step.name} takes its {key} from {value}"
    for word in sorted(step.quoted_words() if step.needs_kernel else ()):
        if kaggle.is_attached(word) and word.isprintable():
            yield word, f"{step.file} reads {word}"


def _is_among(path: str, slugs: set[str]) -> bool:
    # Code may search all the inputs, or all of one kind.
    parts = kaggle.parts_of(path)
    if parts and parts[0] in (*kaggle.NAME_PARTS, "notebooks"):
        at = 1 if parts[0] == "competitions" else 2
        parts = parts[at:]
    return not parts or parts[0] in slugs or not re.fullmatch(_WORD, parts[0])


def sources(
    run: Run, steps: Sequence[StepSpec], given: OnKaggle, earlier: Sequence[str]
) -> OnKaggle:
    """Return the sources that were `given`, those of the studies, and those in which the steps'
    inputs lie.
    """
    suite = run.project.suite
    studies = {step.study: suite.studies[step.study].kaggle for step in steps}
    problems = list(_malformed(given, ""))
    for study, declared in studies.items():
        problems += _malformed(declared, f"params/suite.yml, under the kaggle of {study}:")
    if problems:
        raise InputError("\n".join(problems))

    found = {
        kind: {name for each in (given, *studies.values()) for name in getattr(each, kind)}
        for kind in OnKaggle.model_fields
    }
    paths = [pair for step in steps for pair in _paths_on_kaggle(run, step)]
    folders = {name: suite.folders[name] for name in folders_of(run, steps)}
    if run.profile.data == "generated":
        folders = {}
    addressed = [kaggle.source_at(spec.source) for spec in folders.values()]
    for kind, name in filter(None, [*addressed, *(kaggle.source_of(path) for path, _ in paths)]):
        found[kind].add(name)
    slugs = {kaggle.slug_of(name) for kind in _FORMS for name in found[kind]}
    slugs |= set(map(kaggle.slug_of, earlier))

    for path, words in paths:
        if not _is_among(path, slugs):
            problems.append(f"{words}, and that does not say whose it is. {_ATTACH}.")
    for name, spec in folders.items():
        mounts = (path for path in kaggle.mounts_of(spec) if kaggle.is_attached(path))
        is_there = any(_is_among(path, slugs) for path in mounts) or carried_folder(run, name)
        if not is_there:
            problems.append(
                f"The {name} data comes from {spec.source}, which Kaggle cannot attach. Give the "
                "folder's `source` as the address of a Kaggle competition or data set, or move "
                f"the folder into the project and name it with --set {spec.parameter}=FOLDER."
            )
    if problems:
        raise InputError(listing("Kaggle would lack an input:", list(dict.fromkeys(problems))))
    return OnKaggle(**{kind: sorted(names) for kind, names in found.items()})
