"""An author's Markdown as JupyterLab is to draw it: with its values, and its faults marked."""

import re
from functools import partial

from ledgerbook.project.arms import filled_in
from ledgerbook.project.ledger import Entry
from ledgerbook.report.prose.conditions import holds, keys_in
from ledgerbook.report.prose.markup import SHORTCODE, Marked, Masked, rewrite
from ledgerbook.report.prose.shortcodes import OURS, quote
from ledgerbook.report.status import standing
from ledgerbook.runner.results import Results


def _inert(text: str) -> str:
    # Neither Markdown nor HTML reads anything into it.
    return re.sub(r"[^A-Za-z0-9 \x80-\U0010ffff]", lambda sign: f"&#{ord(sign[0])};", text)


def _span(text: str, title: str, *kinds: str) -> str:
    classes = " ".join(f"ledgerbook-{kind}" for kind in kinds)
    return f'<span class="{classes} mathjax_ignore" title="{_inert(title)}">{_inert(text)}</span>'


def _around(marked: Marked, body: str, kind: str, title: str) -> str:
    given = f'class="ledgerbook-{kind}" title="{_inert(title)}"'
    if marked.is_block:
        return f"\n<div {given}>\n\n{body}\n\n</div>\n"
    return f"<span {given}>{body}</span>"


def _card(key: str, entry: Entry, run: str) -> str:
    lines = [key, entry.description]
    if entry.interval:
        lines.append(f"{entry.interval.method} interval: {entry.interval.text}")
    lines.append(", ".join([f"Run {run}", *entry.status]))
    return "\n".join(lines)


class _Prose:
    """`step` is that of the notebook, or "" for a file of prose."""

    def __init__(self, text: str, results: Results, step: str) -> None:
        self._masked = Masked(text)
        self._results = results
        self._step = step

    def _shortcode(self, is_dropped: bool, found: re.Match[str]) -> str:
        # The report does not look up a key in prose that it drops, so that is no fault.
        run = self._results.run.name
        try:
            if found[1].split()[:1] == ["status"]:
                words = standing(self._results, found[1].removeprefix("status").strip())
                return _span(words, f"{found[1]}\nRun {run}", "value")
            quoted = quote(found[1], self._results, self._step)
        except ValueError as error:
            return _inert(found[0]) if is_dropped else _span(found[0], str(error), "fault")
        if quoted is None:
            return found[0]
        if quoted.key is None:
            return _span(quoted.text, f"{found[1]}\nRun {run}", "value")
        entry = self._results.ledger[quoted.key]
        kinds = ["value", "stale"] if "stale" in entry.status else ["value"]
        return _span(quoted.text, _card(quoted.key, entry, run), *kinds)

    def _verdict(self, marked: Marked, kind: str) -> tuple[str, str]:
        try:
            is_true = holds(marked.condition, self._results)
        except ValueError as error:
            return "fault", str(error)
        ledger = self._results.ledger
        found = (
            f"{key} is {ledger[key].text}" for key in keys_in(marked.condition) if key in ledger
        )
        grounds = "\n".join([marked.condition, *found])
        if is_true:
            return "holds", f"True: {grounds}"
        if kind == "when":
            return "dropped", f"Left out of the report, as this is false: {grounds}"
        return "false", f"This claim is false: {grounds}"

    def _marked(self, kind: str, is_dropped: bool, marked: Marked) -> str:
        if is_dropped:
            return self._resolved(marked.body, True)
        look, title = self._verdict(marked, kind)
        return _around(marked, self._resolved(marked.body, look == "dropped"), look, title)

    def _resolved(self, text: str, is_dropped: bool) -> str:
        for kind in ("when", "claim"):
            text = rewrite(text, kind, partial(self._marked, kind, is_dropped))
        text = rewrite(text, "literal", lambda marked: marked.body)
        return SHORTCODE.sub(partial(self._shortcode, is_dropped), text)

    def drawn(self) -> str:
        text = self._masked.text
        try:
            text = self._resolved(text, False)
        except ValueError as error:
            text = SHORTCODE.sub(partial(self._shortcode, False), text)
            text += f"\n\n{_span(str(error), 'The report cannot be built', 'fault')}"
        return self._masked.restored(text)


def with_values(text: str, results: Results, file: str) -> str:
    """Return the prose with its values.

    The notebook `file` of several arms is shown as the first of them.
    """
    step = next((x for x in results.run.project.steps.values() if x.file == file), None)
    if step and step.arm:
        text = filled_in(text, step.name, step.arm)
    if step:
        cell = next((x.id for x in step.notebook.cells if x.source == text), "")
        text = results.names.with_whole_keys(text, step.name, cell)
    return _Prose(text, results, step.name if step else "").drawn()


def with_trouble(text: str, trouble: str) -> str:
    """Return the prose of a run that cannot be read, in which each quotation says why."""
    masked = Masked(text)
    marked = SHORTCODE.sub(
        lambda x: _span(x[0], trouble, "fault") if OURS.match(x[0]) else x[0], masked.text
    )
    return masked.restored(marked)
