"""Remembers which stored work the notebooks' own defaults use, while a run has overrides."""

from pathlib import Path

from ledgerbook.files import write_record
from ledgerbook.project.journal import Journal
from ledgerbook.project.parameters import is_same
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.handoffs import handoffs_of

DEFAULTS = "_defaults"


def _file(run: Run, step: StepSpec) -> Path:
    return run.folder / DEFAULTS / f"{step.name}.json"


def _is_overridden(run: Run, step: StepSpec) -> bool:
    # An override of an earlier step may change this one's jobs too.
    if not run.record.overrides:
        return False
    plain = run.with_record(overrides={})
    sources = handoffs_of(run).sources.get(step.name, set())
    for earlier in run.project.with_needs([step.name, *sources]):
        usual = plain.parameters(earlier)
        for name, value in run.parameters(earlier).items():
            parameter = earlier.parameters[name]
            if not (parameter.is_local or parameter.is_part or is_same(value, usual[name])):
                return True
    return False


def note_work_of_defaults(run: Run, step: StepSpec) -> None:
    """Keep the step's journal, if the step is about to run under an override for the first time."""
    if not (file := _file(run, step)).exists() and _is_overridden(run, step):
        write_record(file, run.journal(step.name) or Journal())


def forget_work_of_defaults(run: Run, step: StepSpec) -> None:
    """Forget the work of the defaults.

    Once the step has run without overrides, its own journal lists that.
    """
    if (file := _file(run, step)).exists() and not _is_overridden(run, step):
        file.unlink()
