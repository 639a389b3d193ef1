"""Steps through LaTeX with pylatexenc's tokeniser.

Its tree is not used, since a paper's own macros may open an environment that others close.
"""

import re
from typing import Any

_PLAIN = re.compile(r"[^\\{}%$~&\[\]]+")
# TeX looks for an argument across comments and one line's end.
_BEFORE_AN_ARGUMENT = re.compile(r"(?:[ \t]|%.*|\n(?![ \t]*\n))*")


class UnclosedError(Exception):
    """A brace, a bracket or an environment that opens at `args[0]` is never closed."""


class Tokens:
    """Those of one file, from the place `at`."""

    def __init__(self, source: str) -> None:
        from pylatexenc.latexwalker import LatexWalker
        from pylatexenc.macrospec import LatexContextDb

        self.source = source
        self.at = 0
        self._walker = LatexWalker(source, latex_context=LatexContextDb(), tolerant_parsing=True)

    @property
    def are_left(self) -> bool:
        return self.at < len(self.source)

    def take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        """Pass over the pattern, if it comes next."""
        if found := re.compile(pattern).match(self.source, self.at):
            self.at = found.end()
        return found

    def next(self) -> tuple[str, str]:
        """Return the kind and the text of the next token, or of a whole run of letters."""
        if plain := self.take(_PLAIN):
            return "char", plain[0]
        if self.take(r"\\\Z"):
            return "char", " "
        token: Any = self._walker.get_token(self.at, environments=False)
        # The space after a command or a comment may end a paragraph.
        self.at = token.pos + token.len - len(getattr(token, "post_space", ""))
        return token.tok, token.arg

    def opens(self, sign: str) -> bool:
        """Go to the next argument, if it opens with that sign."""
        gap = _BEFORE_AN_ARGUMENT.match(self.source, self.at)
        if gap and self.source.startswith(sign, gap.end()):
            self.at = gap.end()
            return True
        return False

    def argument(self, sign: str = "{") -> str | None:
        """Take the next argument, if it opens with that sign, and return it without comments."""
        if not self.opens(sign):
            return None
        opened, depth, pieces = self.at, 0, list[str]()
        self.at += 1
        while self.are_left:
            start = self.at
            kind, text = self.next()
            if not depth and (kind == "brace_close" or (sign, kind, text) == ("[", "char", "]")):
                return "".join(pieces)
            depth += (kind == "brace_open") - (kind == "brace_close")
            if kind == "comment":
                self.take(r"\n[ \t]*")
            else:
                pieces.append(self.source[start : self.at])
        raise UnclosedError(opened)

    def pass_to(self, end: str) -> None:
        """Pass over everything, even comments, to the end of that text."""
        if (found := self.source.find(end, self.at)) < 0:
            raise UnclosedError(self.at)
        self.at = found + len(end)
