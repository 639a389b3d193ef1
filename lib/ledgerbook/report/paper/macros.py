"""Writes ledger.tex, which defines the commands that quote a value and holds every value's text."""

import re
from collections.abc import Iterable, Iterator, Mapping

from ledgerbook.files import read_text
from ledgerbook.latex.escaping import escape
from ledgerbook.latex.exported import EXPORTED
from ledgerbook.project.ledger import Entry, format_value, marks_of
from ledgerbook.report.pandoc import EXTENSION

# TeX would round some values otherwise than the report does. So the texts are made here, and in
# enough styles that a co-author seldom needs a new export for another.
_STYLES = [".0f", ".1f", ".2f", ".3f", ".4f", "+.1f", "+.2f", "+.3f", ".0%", ".1%", ".2%", "+.1%"]
_STYLES += [".0p", ".1p", ".2p"]
_STYLES_OF_COUNTS = ["d", ","]


def style_for_latex(style: str) -> str:
    """Return the style as it is written in LaTeX, where a bare % would begin a comment."""
    return style.replace("%", r"\%")


def style_from_latex(written: str) -> str:
    """Return the format specification that is written so."""
    return written.replace(r"\%", "%")


def styled(value: object, style: str) -> str:
    """Return the value in the style. One that ends in p gives a percentage without its sign."""
    if style.endswith("p"):
        return format_value(value, f"{style[:-1]}%").removesuffix("%")
    return format_value(value, style)


def _latex(text: str) -> str:
    """Return the text for prose and for mathematics alike."""
    if re.fullmatch(r"[−+]?\d[\d,.]*%?", text):
        return escape(text).replace(",", "{,}")
    return f"\\ledgerwords{{{escape(text)}}}"


def _definition(name: str, marks: str, texts: Mapping[str, str]) -> str:
    mark = f"\\ledgermark{{{marks}}}" if marks else ""
    pairs = "".join(f"{{{style_for_latex(k)}}}{{{_latex(x)}}}" for k, x in texts.items())
    return f"\\ledger@define{{{name}}}{{{mark}}}{{{pairs}}}\n"


def _definitions(key: str, entry: Entry, asked: Iterable[str]) -> Iterator[str]:
    usual = _STYLES_OF_COUNTS if isinstance(entry.value, int) else _STYLES
    styles = [] if isinstance(entry.value, bool | str) else [*usual, *sorted(asked)]
    marks = marks_of(entry.status)
    yield _definition(key, marks, {"": entry.text} | {x: styled(entry.value, x) for x in styles})
    if bounds := entry.interval:
        texts = {
            x: f"{styled(bounds.low, x)} to {styled(bounds.high, x)}" for x in styles if x != "d"
        }
        yield _definition(f"{key} interval", marks, {"": bounds.text} | texts)


def macros(
    ledger: Mapping[str, Entry],
    styles: Iterable[tuple[str, str]] = (),
    false_claims: Iterable[str] = (),
) -> str:
    """Return the file. `styles` are pairs of a key and a valid style that some paper asks for."""
    styles = set(styles)
    lines = [EXPORTED, read_text(EXTENSION / "latex/macros.tex")]
    for key, entry in sorted(ledger.items()):
        lines += _definitions(key, entry, (style for each, style in styles if each == key))
    lines += (f"\\ledger@false{{{condition}}}\n" for condition in sorted(set(false_claims)))
    return "".join([*lines, "\\ledgerrestore\n"])
