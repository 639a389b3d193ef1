"""The user's own metrics, as a running step names and finds them."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ledgerbook.errors import InputError
from ledgerbook.project import own_metrics
from ledgerbook.project.own_metrics import Function
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec

if TYPE_CHECKING:
    from ledgerbook.evaluation.estimates import Scored


@dataclass(frozen=True)
class OwnMetrics:
    """A notebook that is run by hand may not be saved, so there `is_checked` is false."""

    run: Run
    step: StepSpec
    is_checked: bool

    def load(self, name: str) -> Function:
        return own_metrics.load(name, self.run, self.step)

    def name(self, function: Function, arguments: Mapping[str, Any], sample: "Scored") -> str:
        from ledgerbook.evaluation.metrics import scorer

        name = own_metrics.name_of(function, self.step)
        if not self.is_checked:
            return name
        value = scorer(function, dict(arguments))(sample)
        try:
            again = scorer(name, json.loads(json.dumps(arguments)))(sample)
            problem = None if math.isclose(value, again) else f"it gives {again:g}, not {value:g}"
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        if problem:
            raise InputError(
                f"`check` could not call the metric {function.__name__} again ({problem}). It may "
                "use only imports, parameters, constants and other such functions, and no chance. "
                "Give it all else as arguments of step.score, in JSON's types."
            )
        return name
