"""What a reader must know of a result's standing: in a word, in a chapter and at the head."""

from collections.abc import Iterable

from ledgerbook.errors import suggest
from ledgerbook.markdown import escape
from ledgerbook.runner.results import Result, Results

_MARKS = {
    "generated": ("Generated data", "The numbers are no evidence about real data."),
    "reduced": ("Reduced", "A setting is cut below the study's protocol."),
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


def badge(results: Results, study: str) -> str:
    """What `{{< status STUDY >}}` stands for."""
    if study not in (studies := results.run.project.suite.studies):
        raise ValueError(f"there is no study '{study}'. {suggest(study, studies)}")
    steps = _of_study(results, study)
    words = [_MARKS[mark][0] for mark in _marks(steps)]
    if results.missing(study):
        words.append("Incomplete")
    if not words:
        return "[Complete]{.status .complete}"
    return f"[{' · '.join(words) if steps else 'Not run'}]{{.status}}"


def chapter_notice(result: Result) -> str | None:
    why = "; ".join(result.plan.reasons) or "a step that it needs is out of date"
    stale = {"stale": ("Stale", f"Since these results were made, {escape(why)}.")}
    sentences = ["**{}.** {}".format(*(_MARKS | stale)[mark]) for mark in _marks([result])]
    return notice(" ".join(sentences)) if sentences else None


def head_notices(results: Results) -> list[str]:
    paragraphs = []
    for name, study in results.run.project.suite.studies.items():
        steps = _of_study(results, name)
        missing = results.missing(name)
        sentences = ["**{}.** {}".format(*_MARKS[mark]) for mark in _marks(steps)]
        if not steps:
            sentences.append("**Not run.** It has no results, and is left out.")
        elif missing:
            sentences.append(f"**Incomplete.** It lacks {escape(', '.join(missing))}.")
        if sentences:
            paragraphs.append(f"*{escape(study.title)}*: {' '.join(sentences)}")
    return [notice("\n\n".join(paragraphs))] if paragraphs else []
