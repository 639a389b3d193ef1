"""Asks before long work is done again for a cause that the user may not know of."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.project.runs import Run
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.plan import Plan
from ledgerbook.runner.reads import Edit
from ledgerbook.store.progress import duration

LONG_SECONDS = 30 * 60


@dataclass
class Consent:
    """Which steps of one command may repeat long work. With `to_all`, every one may."""

    run: Run
    to_all: bool
    _given: set[str] = field(default_factory=set)
    _edited: set[str] = field(default_factory=set)

    def is_given(self, plan: Plan) -> bool:
        """Return whether the step runs at the user's word, or after their edit to it or an earlier
        one.
        """
        name = plan.step.name
        if plan.manifest is None or any(isinstance(reason, Edit) for reason in plan.reasons):
            self._edited.add(name)
        if self.to_all or name in self._given or name in self._edited:
            return True
        return bool(self._edited and self._edited & handoffs_of(self.run).upstream(name))

    def require_for_cells(self, plan: Plan, ask: Callable[[str], bool | None]) -> None:
        """Ask before long cells run again.

        How much of its stored work a step has to repeat is known only once it runs.
        """
        if not self.is_given(plan) and plan.manifest:
            seconds = plan.manifest.seconds - plan.manifest.trace.making_seconds
            if seconds > LONG_SECONDS:
                self.require(plan, f"run again, which took {duration(seconds)}", ask)

    def require(
        self, plan: Plan, work: str, ask: Callable[[str], bool | None] = terminal.ask
    ) -> None:
        name = plan.step.name
        accept = self.run.command(f'accept {name} --why "…"')
        situation = (
            f"{name} would {work} last time. The cause: {'; '.join(plan.reasons)}. If that cannot "
            f"change its results, keep them with {accept}."
        )
        if not ask(f"{situation}\nRun it?"):
            raise InputError(f"{situation} To run it, add --yes.")
        self._given.add(name)
