"""What the appendix says of the scores and the typed numbers that nobody recorded."""

from collections.abc import Iterator, Mapping, Sequence

from ledgerbook.errors import first_few
from ledgerbook.markdown import escape
from ledgerbook.project.records import Look
from ledgerbook.report.prose.ties import Tie
from ledgerbook.runner.results import Results

_MOST_LISTED = 12


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _of_rows(looks: Mapping[str, Look]) -> str:
    name = next(filter(None, (look.name for look in looks.values())), None)
    n_rows = next(iter(looks.values())).n_rows
    n_calls = sum(look.n_calls for look in looks.values())
    n_sets = sum(look.n_predictions for look in looks.values())
    rows = f"The {n_rows:,} rows of {escape(name)}" if name else f"One set of {n_rows:,} rows"
    sets = "one set" if n_sets == 1 else f"{n_sets:,} sets"
    return f"- {rows}: {_times(n_calls)}, for {sets} of predictions, in {escape(first_few(looks))}."


def _looks(results: Results) -> Iterator[str]:
    by_rows: dict[str, dict[str, Look]] = {}
    for name, result in results.steps.items():
        for look in result.manifest.trace.looks:
            by_rows.setdefault(look.rows, {})[name] = look
    if not by_rows:
        return
    yield (
        "Each look at a test set flatters it, and the intervals allow for no choice among these "
        "scores. This is how often the notebooks' own code scored the same rows, as told by their "
        "true values:"
    )
    ranked = sorted(by_rows.values(), key=lambda x: -sum(look.n_calls for look in x.values()))
    lines = list(map(_of_rows, ranked[:_MOST_LISTED]))
    if others := ranked[_MOST_LISTED:]:
        lines.append(f"- {len(others):,} other sets of rows, none of them more often.")
    yield "\n".join(lines)
    if n_unkept := sum(x.manifest.trace.n_unkept_calls for x in results.steps.values()):
        yield f"Of a long loop only the last score is in the ledger, which leaves out {n_unkept:,}."


def count_ties(ties: Mapping[str, Sequence[Tie]]) -> str | None:
    """Return a sentence on the typed numbers, if there are any."""
    found = [tie for each in ties.values() for tie in each]
    n_unchecked = sum(tie.source is None for tie in found)
    n_false = sum(tie.now is not None for tie in found)
    false = f", {n_false} no longer do" if n_false else ""
    n_true = len(found) - n_unchecked - n_false
    words = f"{n_true} typed numbers match the results that they repeat{false}"
    return f"{words}, and {n_unchecked} match nothing and are unchecked." if found else None


def paragraphs(results: Results, ties: Mapping[str, Sequence[Tie]]) -> Iterator[str]:
    yield from _looks(results)
    if counted := count_ties(ties):
        unchecked = {k: [x.typed for x in each if x.source is None] for k, each in ties.items()}
        listed = [f"{first_few(dict.fromkeys(x), 20)} in {k}" for k, x in unchecked.items() if x]
        yield f"In the adopted notebooks, {counted}" + (
            f" Those are {escape('; '.join(listed))}." if listed else ""
        )
