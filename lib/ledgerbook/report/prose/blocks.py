"""Rewrites the blocks of Markdown as Jupyter reads them into forms that Pandoc reads alike."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ledgerbook.markdown import fenced
from ledgerbook.report.parts import raw

_PARSER = MarkdownIt("commonmark").enable("table").disable(["inline", "reference"])
# Under the head of one of Pandoc's own tables.
_COLUMN_RULE = re.compile(r"^ {0,3}-{3,}( +-{2,})+ *$", re.MULTILINE)
# A footnote or a definition, whose indented lines are no code to Pandoc.
_CONTINUED = re.compile(r"^(\[\^[^\]]+\]:|[:~] )", re.MULTILINE)
_ONLY_FOR_A_BROWSER = re.compile(r"\s*<(style|script)\b", re.IGNORECASE)


def _top_level(text: str) -> list[Token]:
    return [x for x in _PARSER.parse(text) if x.level == 0 and x.map and x.nesting >= 0]


def _fence(token: Token) -> str:
    info = token.info.strip()
    if info == "math":
        return f"$$\n{token.content}$$"
    if not re.fullmatch(r"\{.*\}", info):
        info = re.split(r"[^\w+#-]", info)[0]
    return f"{token.markup}{info}\n{token.content.removesuffix(chr(10))}\n{token.markup}"


def _rebuilt(lines: Sequence[str], blocks: Sequence[tuple[Token, str]]) -> str:
    """Return the text with these in place of the tokens' lines, each set apart by blank lines."""
    pieces = []
    done = 0
    for token, text in blocks:
        assert token.map
        pieces += ["\n".join(lines[done : token.map[0]]), text]
        done = token.map[1]
    pieces.append("\n".join(lines[done:]))
    return "\n\n".join(piece.strip("\n") for piece in pieces if piece.strip())


def with_code_fenced(text: str) -> str:
    """Return the text with each block of code between fences that are closed, so that it is known
    for code.
    """
    lines = text.split("\n")
    blocks = []
    for token in _top_level(text):
        if token.type == "fence":
            blocks.append((token, _fence(token)))
        elif token.type == "code_block":
            assert token.map
            before = "\n".join(lines[: token.map[0]])
            is_in_formula = before.count("$$") % 2 or before.count("\\begin") > before.count(
                "\\end"
            )
            if not (_CONTINUED.search(before) or is_in_formula or before.count("<table")):
                blocks.append((token, fenced(token.content)))
        elif token.type == "html_block" and _ONLY_FOR_A_BROWSER.match(token.content):
            blocks.append((token, raw(token.content.rstrip(), "html")))
    return _rebuilt(lines, blocks)


def _block(token: Token, own: list[str], has_table: bool) -> str | None:
    text = "\n".join(own)
    if token.type in ("hr", "heading_open") and has_table and "-" in token.markup:
        return None
    match token.type:
        case "hr":
            return "***"
        case "heading_open" if own[0].lstrip().startswith(":::"):
            return "\n".join([*own[:-1], "", "***"])
        case "heading_open" if len(own) > 1:
            return f"{'#' * int(token.tag[1])} {' '.join(line.strip() for line in own[:-1])}"
        case "heading_open":
            return text.strip()
        case "blockquote_open":
            inner = set_apart("\n".join(re.sub(r"^ {0,3}> ?", "", line) for line in own))
            quoted, fence, rest = inner.partition("\n:::")
            return re.sub(r"(?m)^", "> ", quoted) + fence + rest
        case "html_block" | "code_block" if "<pre" not in text and text.lstrip().startswith("<"):
            # Pandoc would take the indented lines for code.
            return "\n".join(line.strip() for line in own)
        case "bullet_list_open" | "ordered_list_open" | "table_open":
            return text
    return None


def set_apart(text: str) -> str:
    """Add the blank lines that Jupyter does without, before a list, a table, a heading
    or a rule.
    """
    lines = text.split("\n")
    has_table = bool(_COLUMN_RULE.search(text))
    blocks = []
    for token in _top_level(text):
        assert token.map
        if (block := _block(token, lines[slice(*token.map)], has_table)) is not None:
            blocks.append((token, block))
    return _rebuilt(lines, blocks)
