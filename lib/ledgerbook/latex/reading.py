"""Reads a LaTeX paper in the order in which TeX would, through its files and its own macros."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.latex import commands, passing
from ledgerbook.latex.definitions import DEEPEST, DEFINING, Definition, Definitions
from ledgerbook.latex.exported import EXPORTED, MACROS
from ledgerbook.latex.paper import OURS, Paper, Source, Taken, Use
from ledgerbook.latex.tokens import Tokens, UnclosedError

_THANKS = re.compile(r"(?i)\*?\s*\{[^{}]*(acknowledge?ment|funding)")
_NUMBERS = re.compile(r"(?:\{[^{}]*\})+")
_INPUTS = ("input", "include", "subfile", "InputIfFileExists")
_IMPORTS = ("import", "subimport", "inputfrom", "subinputfrom")
_PICTURES = (".pdf", ".png", ".jpg", ".jpeg", ".eps")
# With these in place of its arguments, a macro's expansion shows which of them it prints.
_PROBES = [chr(0xE000 + number) for number in range(9)]


def _find(name: str, suffixes: Sequence[str], folders: Iterable[Path]) -> Path:
    """Return the file that TeX would take, or else the first that it would look for."""
    names = [name] if name.endswith(tuple(suffixes)) else [*(name + x for x in suffixes), name]
    paths = [Path(os.path.normpath(folder / each)) for folder in folders for each in names]
    return next((path for path in paths if os.path.isfile(path)), paths[0])  # noqa: PTH113


@dataclass
class _Reader:
    """Reads a file, a macro's definition, or its expansion.

    Attributes:
        folder: Where its inputs are sought first.
        prose: What takes its words, if they count.
        acts: Whether its values, claims and files count.
        used_at: For an expansion, the place in `source` at which the macro is used.
        passed: For a macro's argument that is no prose, its end by its start.
    """

    paper: Paper
    definitions: Definitions
    source: Source
    tokens: Tokens
    folder: Path
    prose: Source | None
    is_body: bool = True
    acts: bool = True
    used_at: int | None = None
    depth: int = 0
    is_thanks: bool = False
    is_math: bool = False
    passed: dict[int, int] = field(default_factory=dict)

    def _say(self, words: str, at: int) -> None:
        if self.prose and self.is_body and not self.is_thanks:
            self.prose.prose += words
            self.prose.places += range(at, at + len(words))

    def _argument(self) -> str:
        return self.definitions.spelt_out(self.tokens.argument() or "").strip().strip('"')

    def _begin(self, at: int) -> None:
        name = self._argument()
        self.is_math |= self.is_body and name.removesuffix("*") in commands.OF_MATHEMATICS
        self.is_thanks &= not name.startswith(("table", "figure"))
        if name == "document":
            self.is_body, self.is_math = True, False
            self.paper.body = self.paper.body or (self.source, at)
        elif name in commands.WITHOUT_PROSE and self.is_body:
            self.tokens.pass_to(f"\\end{{{name}}}")
        elif name in commands.ENVIRONMENTS:
            passing.pass_arguments(self.tokens, commands.ENVIRONMENTS[name])
        else:
            passing.pass_layout(self.tokens, name, self.is_math)

    def _end(self) -> None:
        name = self._argument()
        self.is_math &= name.removesuffix("*") not in commands.OF_MATHEMATICS
        if name == "document" and self.is_body:
            self.tokens.at = len(self.tokens.source)

    def _read_file(self, path: Path, folder: Path) -> None:
        if all(path != source.path for source in self.paper.sources):
            self.is_body |= _read_file(self.paper, self.definitions, path, folder, self.is_body)

    def _input(self, command: str, at: int) -> None:
        tokens, folder = self.tokens, self.folder
        if command in _IMPORTS:
            folder = (folder if "sub" in command else self.paper.main.parent) / self._argument()
        bare = None if tokens.opens("{") else tokens.take(r"\s+([\w./-]+)")
        if not ((name := bare[1] if bare else self._argument()) and self.acts):
            return
        path = _find(name, [".tex"], [folder, self.paper.main.parent])
        taken = Taken(self.source.where(at), path)
        text = read_text(path) if path.suffix == ".tex" and path.is_file() else None
        # An author may have a section of that name too.
        if path.name == MACROS and "\\" not in name and (not text or "\\csname ledger:" in text):
            self.paper.export = path.parent
            self.paper.exported.append(taken)
        elif text is not None and text.startswith(EXPORTED):
            self.paper.exported.append(taken)
        elif text is not None:
            self._read_file(path, folder)
        # The preamble's may come with TeX.
        elif not path.is_file() and self.is_body and command != "InputIfFileExists":
            self.paper.missing.append(taken)

    def _packages(self) -> None:
        """Read those of the author's own packages that use the ledger."""
        self.tokens.argument("[")
        for name in self._argument().split(","):
            path = self.paper.main.parent / f"{name.strip()}.sty"
            if self.acts and path.is_file() and b"ledger" in path.read_bytes():
                self._read_file(path, self.folder)

    def _picture(self, at: int) -> None:
        passing.pass_arguments(self.tokens, "[")
        folders = [self.folder, self.paper.main.parent, *self.definitions.folders]
        if (name := re.sub("[{}]", "", self._argument())) and self.acts:
            self.paper.pictures.append(
                Taken(self.source.where(at), _find(name, _PICTURES, folders))
            )

    def _note(self, command: str, at: int) -> None:
        self.tokens.take(r"\*")
        style = "".join(iter(lambda: self.tokens.argument("["), None))
        argument = self.tokens.argument()
        if argument is not None and "#" not in argument and self.acts:
            self.source.uses.append(Use(command, re.sub(r"\s+", " ", argument), style, at))

    def _inner(self, text: str, prose: Source | None, acts: bool, at: int) -> "_Reader":
        """Return a reader for what a macro that is used at that place stands for."""
        tokens, depth = Tokens(text), self.depth + 1
        return replace(
            self, tokens=tokens, prose=prose, acts=acts, used_at=at, depth=depth, passed={}
        )

    def _expand(self, definition: Definition, at: int) -> None:
        """Act on the macro's expansion. The arguments that it prints are read where they stand."""
        start = self.tokens.at
        arguments = definition.arguments(self.tokens)
        self.tokens.at = start
        probed = Source(self.source.path, "")
        self._inner(definition.expansion(_PROBES), probed, False, at).read()
        given = []
        for probe, (text, start, end) in zip(_PROBES, arguments, strict=False):
            given.append("" if probe in probed.prose else text)
            self.passed |= {} if probe in probed.prose or start == end else {start: end}
        self._inner(definition.expansion(given), None, self.acts, at).read()

    def _print(self, definition: Definition, at: int) -> None:
        """Read the macro's definition as prose, the first time that the body uses it."""
        source, start, end, body, *_ = definition
        is_new = (source.path, start) not in self.definitions.printed
        if is_new and not re.fullmatch(commands.LENGTH, body.strip()):
            self.definitions.printed.add((source.path, start))
            reader = self._inner(source.text[:end], source, False, at)
            reader.tokens.at = start
            reader._say("\n", start)
            reader.read()
            reader._say("\n", end)

    def _own_macro(self, name: str, at: int) -> None:
        definition = self.definitions.by_name[name]
        following = self.tokens.source[self.tokens.at : self.tokens.at + 30]
        is_factor = re.match(commands.LENGTH, f"1{following}")
        with contextlib.suppress(UnclosedError):  # Another macro may close it.
            if self.is_body and not (self.is_thanks or is_factor):
                self._print(definition, at)
            if self.definitions.acts(name):
                self._expand(definition, at)

    def _in_the_body(self, name: str, at: int) -> None:
        tokens = self.tokens
        if name == "iffalse":
            passing.pass_false_branch(tokens)
        elif name in commands.VERBATIM_COMMANDS:
            passing.pass_verbatim(tokens)
        elif name in commands.COMMANDS or commands.REFERRING.fullmatch(name):
            passing.pass_arguments(tokens, commands.COMMANDS.get(name, "{"))
        elif name in commands.DIVIDING:
            self.is_thanks = bool(_THANKS.match(tokens.source, tokens.at))
        elif not self.definitions.acts(name):
            passing.pass_layout(tokens, name, self.is_math)
            if name in commands.OF_NUMBERS and (
                numbers := _NUMBERS.match(tokens.source, tokens.at)
            ):
                (self.prose or self.source).bare.update(range(*numbers.span()))

    def _command(self, name: str, at: int) -> None:
        tokens = self.tokens
        if name in OURS:
            self._note(name, at)
        elif DEFINING.fullmatch(name):
            self.definitions.define(tokens, self.source if self.used_at is None else None)
        elif name in (*_INPUTS, *_IMPORTS):
            self._input(name, at)
        elif name in ("usepackage", "RequirePackage"):
            self._packages()
        elif name == "graphicspath":
            folders = re.findall(r"\{([^{}]*)\}", self._argument())
            self.definitions.folders = [self.paper.main.parent / folder for folder in folders]
        elif name == "includegraphics":
            self._picture(at)
        elif name == "begin":
            self._begin(at)
        elif name == "end":
            self._end()
        elif name == "endinput":
            tokens.at = len(tokens.source)
        elif name == "documentclass":
            self.is_body = False
        elif commands.CITING.fullmatch(name):
            self._note("cite", at)
        else:
            is_own = name in self.definitions.by_name and name not in commands.COMMANDS
            if is_own and self.depth < DEEPEST:
                self._own_macro(name, at)
            if self.is_body:
                self._in_the_body(name, at)

    def _step(self) -> None:
        tokens, at = self.tokens, self.tokens.at
        if at in self.passed:
            tokens.at = self.passed[at]
            return
        is_after_digit = tokens.source[max(at - 1, 0) : at].isdigit()
        # TeX's ways to write 8,982 and 0.5 with no space after the sign.
        if is_after_digit and (inner := tokens.take(r"\{([,.])\}(?=\d)|\\(,)(?=\d{3}(?!\d))")):
            self._say(inner[1] or inner[2], at + 1)
            return
        kind, text = tokens.next()
        if kind == "char":
            # In a formula, such as [0,1], a comma parts two numbers.
            words = re.sub(r",(?!\d{3}(?!\d))", " ", text) if self.is_math else text
            self._say(words.replace("~", " "), at)
        elif kind == "macro" and text in ("%", "_"):
            self._say(text, at + 1)
        elif kind == "macro":
            self._say(f"\\{text}" if text in commands.SIGNS else " ", at)
            self._command(text, at if self.used_at is None else self.used_at)
        elif kind.startswith("mathmode"):
            self.is_math = not self.is_math if "$" in text else text in ("\\(", "\\[")
        elif kind == "comment":
            tokens.take(r"\n[ \t]*(?!\s)")
        elif tokens.source.startswith(("\\%", "{\\percent}"), tokens.at) and kind == "brace_close":
            self._say("%" if tokens.take(r"\{\\percent\}") else "", at)
        else:
            self._say(" ", at)

    def read(self) -> None:
        """Read to the end."""
        while self.tokens.are_left:
            self._step()


def _read_file(paper: Paper, known: Definitions, path: Path, folder: Path, is_body: bool) -> bool:
    """Add the file to the paper, and return whether it ends in the body."""
    paper.sources.append(source := Source(path, read_text(path)))
    reader = _Reader(paper, known, source, Tokens(source.text), folder, source, is_body)
    try:
        reader.read()
    except UnclosedError as error:
        where = source.where(error.args[0])
        raise InputError(f"{where}: what opens here is never closed. Close it.") from None
    return reader.is_body


def read_paper(main: Path) -> Paper:
    r"""Read the paper. A file with no \documentclass is taken for a part of some paper's body."""
    paper = Paper(main := Path(os.path.abspath(main)))  # noqa: PTH100
    _read_file(paper, Definitions(), main, main.parent, is_body=True)
    return paper
