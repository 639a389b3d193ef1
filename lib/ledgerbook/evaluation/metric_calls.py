"""Notes, inside a step's kernel, what the notebook's own code scores with scikit-learn.

Each metric there is a function inside a wrapper that checks its arguments. The note is taken
between the two, so the objects that the notebook imports and pickles stay the very same.
"""

import contextlib
import functools
import hashlib
import inspect
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from ledgerbook import importing
from ledgerbook.evaluation.calls import Call
from ledgerbook.evaluation.functions import OwnMetrics
from ledgerbook.project.observing import is_users
from ledgerbook.project.records import Look
from ledgerbook.runner import session

_METRICS = "sklearn.metrics"
_SCORES = re.compile(r".*_(score|error|loss|deviance|corrcoef|report|support)")
_TRUE = ("y_true", "y1", "labels_true")
# Of a place that calls more often than this, only the last call is kept.
MOST_IN_A_LOOP = 20
# These call the author's code on the author's behalf. A search or a trainer does not.
_BYSTANDERS = ("IPython", "pandas", "numpy", "tqdm", "decorator", *sys.stdlib_module_names)


def _copied(values: Any) -> Any:
    import numpy as np

    return values.toarray() if hasattr(values, "toarray") else np.asarray(values).copy()


def _digest(array: Any) -> str:
    is_numeric = array.dtype.kind in "biuf"
    content = (
        array.astype(float).tobytes() if is_numeric else ascii(array.ravel().tolist()).encode()
    )
    return hashlib.sha256(content).hexdigest()[:16]


def _name_of(thing: object, frame: FrameType) -> str | None:
    for names in (frame.f_globals, frame.f_locals):
        for name, held in list(names.items()):
            if held is thing and not name.startswith("_"):
                return name
    return None


def _callers() -> Iterator[FrameType]:
    """Yield the frames from the metric's caller up to the cell, the innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    while frame and frame.f_code.co_name != "run_code":
        yield frame
        frame = frame.f_back


def _is_own(frame: FrameType) -> bool:
    return is_users(frame.f_code.co_filename)


def _is_bystander(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.partition(".")[0] in _BYSTANDERS or module == "ledgerbook.runner.shell"


class CallWatch:
    def __init__(self, running_cell: Callable[[], str | None]) -> None:
        self._running_cell = running_cell
        self._wrappers: set[CodeType] = set()
        # By the place in the code from which they came, the calls with their turns.
        self._calls: dict[object, list[tuple[int, Call]]] = {}
        self._counts: Counter[object] = Counter()
        self._looks: dict[str, Look] = {}
        self._answers: dict[str, set[str]] = {}
        self._hook = contextlib.ExitStack()

    def _attach(self, _: str = _METRICS) -> None:
        for name, wrapper in vars(sys.modules[_METRICS]).items():
            if _SCORES.fullmatch(name) and hasattr(wrapper, "__wrapped__"):
                inner = inspect.unwrap(wrapper)
                if next(iter(inspect.signature(inner).parameters), "") in _TRUE:
                    self._put_between(wrapper, inner)

    def _put_between(self, wrapper: Any, inner: Callable[..., Any]) -> None:
        @functools.wraps(inner)
        def noting(*arguments: Any, **options: Any) -> Any:
            result = inner(*arguments, **options)
            with contextlib.suppress(Exception):  # No score is worth stopping the notebook for.
                self._note(inner, arguments, options, result)
            return result

        while wrapper is not inner:
            self._wrappers.add(wrapper.__code__)
            for cell in (x for x in wrapper.__closure__ or () if x.cell_contents is inner):
                cell.cell_contents = noting
            wrapper = wrapper.__wrapped__

    def _authors_frames(self) -> tuple[list[FrameType], object] | None:
        """Return the author's frames and any model whose `score` they called, if they called."""
        frames = [x for x in _callers() if x.f_code not in self._wrappers]
        first = next((at for at, frame in enumerate(frames) if _is_own(frame)), None)
        if first is None or not all(_is_own(x) or _is_bystander(x) for x in frames[first:]):
            return None
        between, own = frames[:first], list(filter(_is_own, frames))
        if not between:
            return own, None
        is_inside_a_metric = any(x.f_globals is globals() for x in between)
        if between[-1].f_code.co_name != "score" or is_inside_a_metric:
            return None
        return own, between[-1].f_locals.get("self")

    def _note(
        self, function: Callable[..., Any], arguments: Any, options: Any, result: Any
    ) -> None:
        if not ((found := self._authors_frames()) and (cell := self._running_cell())):
            return
        frames, model = found
        given = dict(inspect.signature(function).bind(*arguments, **options).arguments)
        names = [x for x in given if x.startswith(("y", "labels_", "pred_"))]
        true, predicted = (given.pop(name) for name in names)
        rows = _name_of(true, frames[0])
        scored = _name_of(predicted if model is None else model, frames[0])
        call = Call(function, _copied(true), _copied(predicted), given, result, cell, rows, scored)
        self._count_look(call)
        place = cell, *((x.f_code.co_filename, x.f_lineno, x.f_lasti) for x in frames)
        self._counts[place] += 1
        earlier = self._calls.get(place, []) if self._counts[place] <= MOST_IN_A_LOOP else []
        self._calls[place] = [*earlier, (self._counts.total(), call)]

    def _count_look(self, call: Call) -> None:
        rows = _digest(call.true)
        look = self._looks.setdefault(rows, Look(rows=rows, n_rows=len(call.true)))
        (answers := self._answers.setdefault(rows, set())).add(_digest(call.predicted))
        look.name = look.name or call.rows
        look.n_calls += 1
        look.n_predictions = len(answers)

    def begin(self) -> None:
        if _METRICS in sys.modules:
            self._attach()
        else:
            self._hook.enter_context(importing.watching(_METRICS, self._attach))

    def take_calls(self) -> list[Call]:
        """Return the calls that are kept, in their order, and count anew from here on."""
        calls = sorted((x for each in self._calls.values() for x in each), key=lambda x: x[0])
        self._calls.clear()
        self._counts.clear()
        return [call for _, call in calls]

    def finish(self) -> None:
        running = session.current
        assert running
        n_calls = self._counts.total()
        if not (calls := self.take_calls()):
            return
        from ledgerbook.evaluation.kept_scores import keep_scores

        running.cache.trace.looks = list(self._looks.values())
        running.cache.trace.n_unkept_calls = n_calls - len(calls)
        own = OwnMetrics(running.run, running.spec, is_checked=False)
        running.returned = keep_scores(calls, own, running.request.folder, running.entries)


def watch() -> None:
    """Begin to note the calls. The step's session has begun."""
    running = session.current
    assert running
    calls = CallWatch(running.cache.running_cell)
    running.before_finish.append(calls.finish)
    calls.begin()
