"""Passes over the parts of LaTeX that are no prose."""

import re

from ledgerbook.latex import commands
from ledgerbook.latex.tokens import Tokens, UnclosedError

# These take their arguments in braces, and no \fi.
_NO_CONDITIONALS = re.compile(r"iff|ifthenelse|if(toggle|bool|def(?!ined)|cs(?!name)|str|blank).*")


def pass_arguments(tokens: Tokens, signature: str) -> None:
    """Pass over the arguments of a command that is known."""
    tokens.take(r"\*")
    for sign in signature:
        if tokens.argument(sign) is None and sign == "{":
            tokens.take(r"\s*\\[a-zA-Z]+")


def pass_layout(tokens: Tokens, name: str, is_math: bool) -> None:
    """Pass over the options and the lengths of a command that is not known."""
    if commands.OF_LENGTHS.fullmatch(name):
        tokens.take(rf"\s*=?(?:{commands.LENGTH}(?:\s*(?:plus|minus){commands.LENGTH})*|-?\d+)")
    if name == "\\":
        tokens.take(rf"\*?\s*\[{commands.LENGTH}\s*\]")
    if not (is_math or name in commands.WITH_PRINTED_OPTION):
        tokens.take(rf"\*?(?:\[[^\[\]]*\]|\{{{commands.LENGTH}\s*\}})+")


def pass_verbatim(tokens: Tokens) -> None:
    """Pass over an argument that is read letter by letter, between braces or two equal signs."""
    if opening := tokens.take(r"\*?(?:\[[^\]]*\])?([^\s\\])"):
        tokens.pass_to("}" if opening[1] == "{" else opening[1])


def pass_false_branch(tokens: Tokens) -> None:
    r"""Pass over what follows \iffalse, to its \else or its \fi."""
    opened, depth = tokens.at, 0
    while tokens.are_left:
        kind, name = tokens.next()
        if kind == "macro" and not depth and name in ("fi", "else"):
            return
        if kind == "macro" and not _NO_CONDITIONALS.fullmatch(name):
            depth += name.startswith("if") - (name == "fi")
    raise UnclosedError(opened)
