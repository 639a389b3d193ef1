"""The macros that a paper defines for itself."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ledgerbook.latex.paper import Source
from ledgerbook.latex.tokens import Tokens

DEFINING = re.compile(r"(re)?newcommand|providecommand|DeclareRobustCommand|[egx]?def")
_COMMAND = re.compile(r"\\([a-zA-Z]+)(?:\{\}| *)")
# A macro that holds one of these bears on what is checked.
_ACTING = re.compile(r"ledger.*|input|include|subfile|(sub)?import|includegraphics")
# Macros may define each other in a circle.
DEEPEST = 8


class Definition(NamedTuple):
    """`default` is that of an optional first argument. `body` lies between `start` and `end`."""

    source: Source
    start: int
    end: int
    body: str
    n_arguments: int
    default: str | None

    def arguments(self, tokens: Tokens) -> list[tuple[str, int, int]]:
        """Take the arguments of a use, and return each with the places between which it stands."""
        taken = []
        for number in range(self.n_arguments):
            is_optional = number == 0 and self.default is not None
            tokens.opens(sign := "[" if is_optional else "{")
            start, text = tokens.at, tokens.argument(sign)
            absent = self.default if is_optional else ""
            taken.append(((absent or "") if text is None else text, start, tokens.at))
        return taken

    def expansion(self, arguments: Sequence[str]) -> str:
        """Return the body with the arguments in their places."""
        given = {f"#{number}": text for number, text in enumerate(arguments, start=1)}
        return re.sub(r"#\d", lambda found: given.get(found[0], ""), self.body)


class Definitions:
    r"""Those so far, by name. `folders` are those of \graphicspath."""

    def __init__(self) -> None:
        self.by_name: dict[str, Definition] = {}
        self.folders: list[Path] = []
        # These have been read as prose.
        self.printed: set[tuple[Path, int]] = set()

    def define(self, tokens: Tokens, source: Source | None) -> None:
        """Take a definition, from after its command. One that lies in no source is not kept."""
        if not (name := tokens.take(r"\*?\s*(\{)?\s*\\([a-zA-Z@]+)(?(1)\s*\})((?:#\d)*)")):
            return
        count, default = tokens.argument("[") or "", tokens.argument("[")
        n_arguments = int(count) if count.isdigit() else name[3].count("#")
        if tokens.opens("{"):
            start, body = tokens.at + 1, tokens.argument() or ""
            if source:
                definition = Definition(source, start, tokens.at - 1, body, n_arguments, default)
                self.by_name[name[2]] = definition

    def acts(self, name: str, depth: int = 0) -> bool:
        """Return whether the macro quotes a value or takes a file, itself or through another."""
        inner = _COMMAND.findall(self.by_name[name].body) if name in self.by_name else []
        return depth < DEEPEST and any(
            _ACTING.fullmatch(x) or self.acts(x, depth + 1) for x in inner
        )

    def spelt_out(self, text: str) -> str:
        """Return a path or a key, with each macro that has no arguments expanded."""

        def body(found: re.Match[str]) -> str:
            definition = self.by_name.get(found[1])
            return definition.body if definition and not definition.n_arguments else found[0]

        for _ in range(DEEPEST):
            text = _COMMAND.sub(body, text)
        return text
