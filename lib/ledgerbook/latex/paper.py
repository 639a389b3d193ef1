"""Reads an author's LaTeX paper: its prose, its values and claims, and the files it inputs."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.latex import commands
from ledgerbook.latex.exported import EXPORTED, MACROS, RECORD
from ledgerbook.latex.tokens import Tokens, UnclosedError

_HEADINGS = ("section", "subsection", "subsubsection", "paragraph", "chapter")
_THANKS = re.compile(r"(?i)\*?\s*\{[^{}]*(acknowledge?ment|funding)")
_INPUTS = ("input", "include", "subfile", "InputIfFileExists")
_IMPORTS = ("import", "subimport", "inputfrom", "subinputfrom")
# These take their arguments in braces, and no \fi.
_NO_CONDITIONALS = re.compile(r"iff|ifthenelse|if(toggle|bool|def(?!ined)|cs(?!name)|str|blank).*")


class Use(NamedTuple):
    r"""One of our commands, or a \cite, at a place in its file.

    `argument` is a key, a condition or the keys that are cited.
    """

    command: str
    argument: str
    style: str
    at: int


@dataclass
class Source:
    """One file of a paper.

    Attributes:
        prose: The words that a reader meets.
        places: Where each letter of `prose` stands in `text`.
        bare: The places at which a number must stay a bare number.
    """

    path: Path
    text: str
    prose: str = ""
    places: list[int] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    bare: set[int] = field(default_factory=set)

    def where(self, at: int) -> str:
        """Return the file and the line, as an editor opens them."""
        return f"{os.path.relpath(self.path)}:{self.text.count(chr(10), 0, at) + 1}"

    def paragraph(self, at: int) -> int:
        """Return the number of the paragraph in which that place lies."""
        return len(re.findall(r"\n\s*\n", self.text[:at]))


@dataclass
class Paper:
    r"""A main file, with all that it inputs.

    Attributes:
        export: The folder from which it inputs ledger.tex, if it does.
        missing: Where it inputs a file that is not there, and which.
        exported: Where it takes a file from an export, and which.
        body: The file and the place of its \begin{document}.
    """

    main: Path
    sources: list[Source] = field(default_factory=list)
    export: Path | None = None
    missing: list[tuple[str, Path]] = field(default_factory=list)
    exported: list[tuple[str, Path]] = field(default_factory=list)
    body: tuple[Source, int] | None = None

    def uses(self, *names: str) -> Iterator[tuple[Source, Use]]:
        """Yield each use of those commands."""
        return ((x, use) for x in self.sources for use in x.uses if use.command in names)

    def as_markdown(self) -> str:
        """Return Markdown that quotes and tests the same keys."""
        values = [f"{{{{< value {x.argument} >}}}}" for _, x in self.uses("ledger")]
        values += [f"{{{{< value {x.argument} >}}}}" for _, x in self.uses("ledgerinterval")]
        claims = [f'[]{{.claim if="{x.argument}"}}' for _, x in self.uses("ledgerclaim")]
        return "\n".join([*values, *claims])


class _Reader:
    """Reads one file. `folder` is where its inputs are sought first."""

    def __init__(self, paper: Paper, path: Path, folder: Path, is_body: bool) -> None:
        self._paper = paper
        self._folder = folder
        self._source = Source(path, read_text(path))
        self._tokens = Tokens(self._source.text)
        self._words: list[str] = []
        self._is_thanks = False
        self._is_math = False
        self.is_body = is_body

    def _say(self, words: str, at: int) -> None:
        if self.is_body and not self._is_thanks:
            self._words.append(words)
            self._source.places += range(at, at + len(words))

    def _pass_over(self, signature: str) -> None:
        self._tokens.take(r"\*")
        for sign in signature:
            if self._tokens.argument(sign) is None and sign == "{":
                self._tokens.take(r"\s*\\[a-zA-Z]+")

    def _pass_over_layout(self, name: str) -> None:
        """Pass over the options and the lengths of a command that is not known."""
        tokens = self._tokens
        if commands.OF_LENGTHS.fullmatch(name):
            tokens.take(rf"\s*=?(?:{commands.LENGTH}(?:\s*(?:plus|minus){commands.LENGTH})*|-?\d+)")
        if name == "\\":
            tokens.take(rf"\*?\s*\[{commands.LENGTH}\s*\]")
        while not (self._is_math or name in commands.WITH_PRINTED_OPTION):
            if not tokens.take(rf"\*?(?:\[[^\[\]]*\]|\{{{commands.LENGTH}\s*\}})"):
                break

    def _pass_over_verbatim(self) -> None:
        if opening := self._tokens.take(r"\*?(?:\[[^\]]*\])?([^\s\\])"):
            self._tokens.pass_to("}" if opening[1] == "{" else opening[1])

    def _pass_over_false_branch(self) -> None:
        opened, depth = self._tokens.at, 0
        while self._tokens.are_left:
            kind, name = self._tokens.next()
            if kind == "macro" and not depth and name in ("fi", "else"):
                return
            if kind == "macro" and not _NO_CONDITIONALS.fullmatch(name):
                depth += name.startswith("if") - (name == "fi")
        raise UnclosedError(opened)

    def _begin(self, at: int) -> None:
        name = (self._tokens.argument() or "").strip()
        self._is_math |= self.is_body and name.removesuffix("*") in commands.OF_MATHEMATICS
        if name == "document":
            self.is_body, self._is_math = True, False
            self._paper.body = self._paper.body or (self._source, at)
        elif name in commands.WITHOUT_PROSE and self.is_body:
            self._tokens.pass_to(f"\\end{{{name}}}")
        elif name in commands.ENVIRONMENTS:
            self._pass_over(commands.ENVIRONMENTS[name])
        else:
            self._pass_over_layout(name)

    def _end(self) -> None:
        name = (self._tokens.argument() or "").strip()
        self._is_math &= name.removesuffix("*") not in commands.OF_MATHEMATICS
        if name == "document" and self.is_body:
            self._tokens.at = len(self._tokens.source)

    def _follow(self, name: str, folder: Path, at: int, is_required: bool) -> None:
        name = name.strip().strip('"')
        if "#" in name:  # It is part of a macro's definition.
            return
        files = [name] if name.endswith(".tex") else [f"{name}.tex", name]
        paths = [
            Path(os.path.normpath(x / y)) for x in (folder, self._paper.main.parent) for y in files
        ]
        path = next((path for path in paths if path.is_file()), paths[0])
        if path.name == MACROS and (not path.is_file() or _defines_ledger(path)):
            self._paper.export = path.parent
            self._paper.exported.append((self._source.where(at), path))
        elif not path.is_file():
            # The preamble's may come with TeX.
            if is_required and self.is_body:
                self._paper.missing.append((self._source.where(at), path))
        elif path.suffix == ".tex" and read_text(path).startswith(EXPORTED):
            self._paper.exported.append((self._source.where(at), path))
        elif path.suffix == ".tex" and all(path != x.path for x in self._paper.sources):
            reader = _Reader(self._paper, path, folder, self.is_body)
            reader.read()
            self.is_body |= reader.is_body

    def _input(self, command: str, at: int) -> None:
        tokens, folder = self._tokens, self._folder
        if command in _IMPORTS:
            base = folder if command.startswith("sub") else self._paper.main.parent
            folder = base / (tokens.argument() or "")
        if (name := tokens.argument()) is None:
            name = bare[1] if (bare := tokens.take(r"\s+([\w./-]+)")) else ""
        if name:
            self._follow(name, folder, at, command != "InputIfFileExists")

    def _picture(self, at: int) -> None:
        self._pass_over("[")
        path = Path(os.path.normpath(self._folder / (self._tokens.argument() or "").strip()))
        if path.parent.name == "figures" and (path.parent.parent / RECORD).is_file():
            self._paper.exported.append((self._source.where(at), path))

    def _note(self, command: str, at: int) -> None:
        tokens = self._tokens
        tokens.take(r"\*")
        options = list(iter(lambda: tokens.argument("["), None))
        argument = tokens.argument()
        if argument is not None and "#" not in argument:
            use = Use(command, re.sub(r"\s+", " ", argument), "".join(options), at)
            self._source.uses.append(use)

    def _command(self, name: str, at: int) -> None:
        tokens = self._tokens
        if name in ("ledger", "ledgerinterval", "ledgerclaim"):
            self._note(name, at)
        elif commands.CITING.fullmatch(name):
            self._note("cite", at)
        elif name in (*_INPUTS, *_IMPORTS):
            self._input(name, at)
        elif name == "begin":
            self._begin(at)
        elif name == "end":
            self._end()
        elif name == "endinput":
            tokens.at = len(tokens.source)
        elif name == "documentclass":
            self.is_body = False
        elif name == "iffalse" and self.is_body:
            self._pass_over_false_branch()
        elif name in commands.VERBATIM_COMMANDS and self.is_body:
            self._pass_over_verbatim()
        elif not self.is_body:
            return
        elif name == "includegraphics":
            self._picture(at)
        elif name in commands.COMMANDS or commands.REFERRING.fullmatch(name):
            self._pass_over(commands.COMMANDS.get(name, "{"))
        elif name in (*_HEADINGS, "appendix"):
            self._is_thanks = bool(_THANKS.match(tokens.source, tokens.at))
        else:
            self._pass_over_layout(name)
            if name in commands.OF_NUMBERS and (
                numbers := re.match(r"(\{[^{}]*\})+", tokens.source[tokens.at :])
            ):
                self._source.bare.update(range(tokens.at, tokens.at + numbers.end()))

    def _step(self) -> None:
        tokens, at = self._tokens, self._tokens.at
        is_after_digit = tokens.source[max(at - 1, 0) : at].isdigit()
        # TeX's ways to write 8,982 and 0.5 with no space after the sign.
        if is_after_digit and (inner := tokens.take(r"\{([,.])\}(?=\d)|\\(,)(?=\d{3}(?!\d))")):
            self._say(inner[1] or inner[2], at + 1)
            return
        kind, text = tokens.next()
        if kind == "char":
            # In a formula, such as [0,1], a comma parts two numbers.
            words = re.sub(r",(?!\d{3}(?!\d))", " ", text) if self._is_math else text
            self._say(words.replace("~", " "), at)
        elif kind == "macro" and text in ("%", "_"):
            self._say(text, at + 1)
        elif kind == "macro":
            self._say(f"\\{text}" if text in commands.SIGNS else " ", at)
            self._command(text, at)
        elif kind.startswith("mathmode"):
            self._is_math = not self._is_math if "$" in text else text in ("\\(", "\\[")
        elif kind == "comment":
            tokens.take(r"\n[ \t]*(?!\s)")
        elif kind == "brace_open" or not tokens.source.startswith("\\%", tokens.at):
            self._say(" ", at)

    def read(self) -> None:
        """Add the file to the paper, before those that it inputs."""
        self._paper.sources.append(self._source)
        try:
            while self._tokens.are_left:
                self._step()
        except UnclosedError as error:
            raise InputError(
                f"{self._source.where(error.args[0])}: what opens here is never closed. Close it."
            ) from None
        self._source.prose = "".join(self._words)


def _defines_ledger(path: Path) -> bool:
    """Return whether the file is ours, and not a section of the author's with the same name."""
    return "\\csname ledger:" in read_text(path)


def read_paper(main: Path) -> Paper:
    r"""Read the paper. A file with no \documentclass is taken for a part of some paper's body."""
    paper = Paper(main := Path(os.path.abspath(main)))  # noqa: PTH100
    _Reader(paper, main, main.parent, is_body=True).read()
    return paper
