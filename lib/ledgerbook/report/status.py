"""What a reader must know of a result's standing: in a word, in a chapter and at the head."""

from collections.abc import Iterable, Iterator

from ledgerbook.errors import suggest
from ledgerbook.gate.folders import without_folders, without_paths
from ledgerbook.markdown import escape
from ledgerbook.runner.results import Result, Results

_MARKS = {
    "generated": ("Generated data", "The numbers are no evidence about real data."),
    "reduced": ("Reduced", "It ran with less than its protocol asks for."),
    "partial": ("Partial", "The numbers cover only some of the folds."),
    "untrained": ("Untrained model", "A small one stands in for a pretrained one."),
    "executed": (
        "Not reproduced",
        "Outputs that came with a notebook are shown as it stored them.",
    ),
    "stale": ("Stale", "Some results are older than their code, settings or inputs."),
}


def notice(text: str) -> str:
    return f"::: {{.notice}}\n{text}\n:::"


def _marks(steps: Iterable[Result]) -> list[str]:
    found: set[str] = set()
    for result in steps:
        found.update(result.status)
        if result.untrained:
            found.add("untrained")
        if result.plan.step.executed:
            found.add("executed")
    return [mark for mark in _MARKS if mark in found]


def _of_study(results: Results, study: str) -> list[Result]:
    return [result for result in results.steps.values() if result.plan.step.study == study]


def standing(results: Results, study: str) -> str:
    """Return what `{{< status STUDY >}}` stands for."""
    if study not in (studies := results.run.project.suite.studies):
        raise ValueError(f"there is no study '{study}'. {suggest(study, studies)}")
    if not (steps := _of_study(results, study)):
        return "Not run"
    words = [_MARKS[mark][0] for mark in _marks(steps)]
    if results.missing(study):
        words.append("Incomplete")
    return " · ".join(words) or "Complete"


def badge(results: Results, study: str) -> str:
    words = standing(results, study)
    return f"[{words}]{{.status{' .complete' if words == 'Complete' else ''}}}"


def _cuts(result: Result, results: Results) -> Iterator[str]:
    """Yield the budgets that are cut and, beside those, the pretrained models that are swapped."""
    step, given = result.plan.step, result.manifest.recipe.parameters
    whole = results.run.protocol(step)
    cut = [x for x in given if x in whole and step.parameters[x].is_cut(given[x], whole[x])]
    swapped = [x for x in step.models if cut and x in given and given[x] != whole[x]]
    for name in [*cut, *swapped]:
        nothing = "no limit" if name in cut else "none"
        ours, theirs = (
            escape(without_paths(nothing if x is None else str(x), given))
            for x in (given[name], whole[name])
        )
        yield f"`{name}` is {ours} (in full: {theirs})"


def chapter_notice(result: Result, results: Results, named: set[tuple[str, str]]) -> str | None:
    """Return the chapter's notice.

    A reduced setting is named once in a study: `named` has those so far, and gains the new.
    """
    study = result.plan.step.study
    cuts = [cut for cut in _cuts(result, results) if (study, cut) not in named]
    named.update((study, cut) for cut in cuts)
    why = "; ".join(result.plan.why_stale) or "a step that it needs is out of date"
    words = _MARKS | {
        "stale": ("Stale", f"Since these results were made, {escape(without_folders(why))}."),
        "reduced": ("Reduced", f"Here {'; '.join(cuts)}."),
    }
    marks = [mark for mark in _marks([result]) if cuts or mark != "reduced"]
    if "generated" in marks:  # The arms of one notebook stand together.
        if (said := (result.plan.step.file, "generated")) in named:
            marks.remove("generated")
        named.add(said)
    return notice(" ".join("**{}.** {}".format(*words[x]) for x in marks)) if marks else None


def head_notices(results: Results) -> list[str]:
    paragraphs = []
    for name, study in results.run.project.suite.studies.items():
        steps = _of_study(results, name)
        missing = results.missing(name)
        sentences = ["**{}.** {}".format(*_MARKS[mark]) for mark in _marks(steps)]
        if failed := [x for x, result in results.failed.items() if result.plan.step.study == name]:
            sentences.append(f"**Failed.** See the error in {escape(', '.join(failed))}.")
        if not (steps or failed):
            sentences.append("**Not run.** It has no results, and is left out.")
        elif missing := [step for step in missing if step not in failed]:
            sentences.append(f"**Incomplete.** It lacks {escape(', '.join(missing))}.")
        if sentences:
            paragraphs.append(f"*{escape(study.title)}*: {' '.join(sentences)}")
    return [notice("\n\n".join(paragraphs))] if paragraphs else []


def last_word(results: Results) -> str | None:
    """Return the line with which `report` ends, unless every result is complete."""
    studies: dict[str, list[str]] = {}
    for study in results.studies():
        for mark in {mark for result in _of_study(results, study) for mark in result.status}:
            studies.setdefault(mark, []).append(study)
    parts = [f"{mark} in {', '.join(studies[mark])}" for mark in _MARKS if mark in studies]
    return f"Not complete: results are {'; '.join(parts)}." if parts else None
