"""What a paper's commands come to on today's results."""

from ledgerbook.latex.paper import Use
from ledgerbook.project.ledger import Entry
from ledgerbook.report.paper.macros import style_from_latex, styled
from ledgerbook.report.prose.conditions import look_up
from ledgerbook.runner.results import Results


def quoted_entry(use: Use, results: Results) -> Entry:
    """Return the entry that is quoted, or raise a ValueError if LaTeX could not print it."""
    key, style = use.argument, style_from_latex(use.style)
    entry = look_up(key, results)
    is_interval = use.command == "ledgerinterval"
    if is_interval and not entry.interval:
        raise ValueError(f"{key} has no interval. Record one, or quote the value alone.")
    if style and isinstance(entry.value, bool | str):
        raise ValueError(f"{key} is no number, so it takes no style. Quote it without one.")
    try:
        styled(entry.interval.low if is_interval and entry.interval else entry.value, style)
    except ValueError:
        advice = r"Give one such as .2f or .1\%."
        raise ValueError(f"'{use.style}' is no style for {key}. {advice}") from None
    return entry
