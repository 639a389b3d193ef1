"""An author's Markdown as JupyterLab is to draw it: with its values, and its faults marked."""

import re
from collections.abc import Sequence
from functools import partial

from ledgerbook.lab.draft import Mark
from ledgerbook.lab.view import View
from ledgerbook.project.arms import filled_in
from ledgerbook.project.ledger import Entry
from ledgerbook.project.suite import StepSpec
from ledgerbook.report.prose.conditions import grounds, holds, keys_in
from ledgerbook.report.prose.markup import (
    CONDITION_ADVICE,
    MALFORMED_CONDITION,
    MALFORMED_SHORTCODE,
    SHORTCODE,
    SHORTCODE_ADVICE,
    Marked,
    Masked,
    rewrite,
)
from ledgerbook.report.prose.shortcodes import OURS, quote
from ledgerbook.report.status import standing


def _inert(text: str) -> str:
    # Neither Markdown nor HTML reads anything into it.
    return re.sub(r"[^A-Za-z0-9 \x80-\U0010ffff]", lambda sign: f"&#{ord(sign[0])};", text)


def _span(text: str, title: str, *kinds: str) -> str:
    classes = " ".join(f"ledgerbook-{kind}" for kind in kinds)
    return f'<span class="{classes} mathjax_ignore" title="{_inert(title)}">{_inert(text)}</span>'


def _around(marked: Marked, body: str, title: str, *kinds: str) -> str:
    given = f'class="{" ".join(f"ledgerbook-{kind}" for kind in kinds)}" title="{_inert(title)}"'
    if marked.is_block:
        return f"\n<div {given}>\n\n{body}\n\n</div>\n"
    return f"<span {given}>{body}</span>"


def _card(key: str, entry: Entry) -> list[str]:
    lines = [key, entry.description]
    if entry.interval:
        lines.append(f"{entry.interval.method} interval: {entry.interval.text}")
    return lines


def _with_malformed_marked(masked: Masked, text: str) -> str:
    """Mark what was meant for markup, in a text whose sound markup is resolved."""

    def shortcode(found: re.Match[str]) -> str:
        if found["escaped"]:
            return masked.hold(_inert(found[0][1:-1]))
        space = found[0].removesuffix(found[0].lstrip())
        return space + masked.hold(_span(found[0].lstrip(), f"Here {SHORTCODE_ADVICE}", "fault"))

    text = MALFORMED_SHORTCODE.sub(shortcode, text)
    return MALFORMED_CONDITION.sub(lambda x: _span(x[0], f"Here {CONDITION_ADVICE}", "fault"), text)


class _Prose:
    """`step` is that of the notebook, or "" for a file of prose."""

    def __init__(self, masked: Masked, view: View, step: str) -> None:
        self._masked = masked
        self._view = view
        self._results = view.shown
        self._step = step

    def _value(self, text: str, card: list[str], mark: Mark | None, status: Sequence[str]) -> str:
        run = ", ".join([f"Run {self._results.run.name}", *(x for x in status if x != "stale")])
        if mark is None:
            return _span(text, "\n".join([*card, run]), "value")
        return _span(text, "\n".join([*card, run, mark.why]), "value", mark.look)

    def _shortcode(self, is_dropped: bool, found: re.Match[str]) -> str:
        # The report does not look up a key in prose that it drops, so that is no fault.
        words = found[1].split()
        try:
            if words[:1] == ["status"]:
                text = standing(self._view.stored, " ".join(words[1:]))
                return self._value(text, [found[1]], None, ())
            quoted = quote(found[1], self._results, self._step)
        except ValueError as error:
            return _inert(found[0]) if is_dropped else _span(found[0], str(error), "fault")
        if quoted is None:
            return _inert(found[0])
        if quoted.key is None:
            step, _, name = words[1].rpartition(".")
            mark = self._view.mark_of_parameter(step or self._step, name)
            return self._value(quoted.text, [found[1]], mark, ())
        entry = self._results.ledger[quoted.key]
        card = _card(quoted.key, entry)
        return self._value(quoted.text, card, self._view.mark(quoted.key), entry.status)

    def _verdict(self, marked: Marked, kind: str) -> tuple[str, list[str]]:
        """Return the title and the looks. A verdict bears the mark of the values behind it."""
        try:
            is_true = holds(condition := marked.condition, self._results)
        except ValueError as error:
            return str(error), ["fault"]
        if is_true:
            look, words = "holds", "True"
        elif kind == "when":
            look, words = "dropped", "Left out of the report, as this is false"
        else:
            look, words = "false", "This claim is false"
        lines = [f"{words}: {condition}", *grounds(condition, self._results)]
        keys = (key for key in keys_in(condition) if key in self._results.ledger)
        marks = sorted(filter(None, map(self._view.mark, keys)))[:1]
        return "\n".join([*lines, *(x.why for x in marks)]), [look, *(x.look for x in marks)]

    def _marked(self, kind: str, is_dropped: bool, marked: Marked) -> str:
        if is_dropped:
            return self._resolved(marked.body, True)
        title, looks = self._verdict(marked, kind)
        return _around(marked, self._resolved(marked.body, "dropped" in looks), title, *looks)

    def _resolved(self, text: str, is_dropped: bool) -> str:
        for kind in ("when", "claim"):
            text = rewrite(text, kind, partial(self._marked, kind, is_dropped))
        text = rewrite(text, "literal", lambda marked: marked.body)
        return SHORTCODE.sub(partial(self._shortcode, is_dropped), text)

    def drawn(self) -> str:
        text = self._masked.text
        try:
            text = _with_malformed_marked(self._masked, self._resolved(text, False))
        except ValueError as error:
            text = SHORTCODE.sub(partial(self._shortcode, False), text)
            text += f"\n\n{_span(str(error), 'The report cannot be built', 'fault')}"
        return self._masked.restored(text)


def with_values(text: str, view: View, step: StepSpec | None, cell: str = "") -> str:
    """Return the prose with its values. It stands in that cell of the step, or in no step."""
    if step is None:
        return _Prose(Masked(text), view, "").drawn()
    masked = Masked(filled_in(text, step.name, step.arm) if step.arm else text)
    masked.text = view.shown.names.with_whole_keys(masked.text, step.name, cell)
    return _Prose(masked, view, step.name).drawn()


def with_trouble(text: str, trouble: str) -> str:
    """Return the prose of a run that cannot be read, in which each quotation says why."""
    masked = Masked(text)
    marked = SHORTCODE.sub(
        lambda x: _span(x[0], trouble, "fault") if OURS.match(x[0]) else x[0], masked.text
    )
    return masked.restored(_with_malformed_marked(masked, marked))
