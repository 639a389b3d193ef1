"""Rewrites mathematics as Jupyter's MathJax reads it into the TeX that Pandoc can set."""

import re
from collections.abc import Iterable

import regex

from ledgerbook.report.prose.markup import CODE

_GROUP = r"(?P<group>\{(?:[^{}\\]|\\.|(?&group))*\})"
_WITHIN_PARAGRAPH = r"(?:[^$\\\n`]|\\.|\n(?!\s*\n))"
_FORMULA = re.compile(
    rf"""(?P<code>{CODE.pattern}|\]\([^)\s]*\)|https?://[^\s$]+\$\S*)
    | \$\$(?P<display>(?:(?!\$\$).)+?)\$\$
    | \\\\\[(?P<bracketed>(?:(?!\n\n).)+?)\\\\\]
    | \\\\\((?P<bracketed_inline>(?:(?!\n\n).)+?)\\\\\)
    | (?P<environment>\\begin\{{(?P<name>[a-zA-Z]+\*?)\}}.*?\\end\{{(?P=name)\}})
    | \\(?:eq)?ref\{{[^{{}}]*\}} | \\.
    | \$(?P<inline>{_WITHIN_PARAGRAPH}+)\$
    | \$""",
    CODE.flags | re.VERBOSE,
)
_DEFINITION = regex.compile(
    r"\\(?:(?:re)?newcommand|providecommand|DeclareMathOperator|def)\*?\s*"
    rf"\{{?(?P<name>\\[a-zA-Z]+)\}}?\s*(?P<arguments>(?:\[[^\]]*\]|#\d)*)\s*{_GROUP}",
    regex.DOTALL,
)
_LABEL = re.compile(r"\\label\{([^{}]*)\}")
_REFERENCE = re.compile(r"\\(eq)?ref\{([^{}]*)\}")
_COMMENT = re.compile(r"(?<!\\)%.*(?=\n)")
_OF_LINES = re.compile(
    r"(?s)\s*(?:\\begin\{equation\*?\}\s*)?"
    r"\\begin\{(?P<name>(?:fl)?align|eqnarray|alignat|gather|(?P<inner>aligned|gathered|split))\*?\}"
    r"(?:(?<=at\})\{\d+\})?(?P<body>.*)\\end\{(?P=name)\*?\}\s*(?:\\end\{equation\*?\}\s*)?"
)
# Only the first of these ends a line: the others hold theirs together.
_LINE_END = regex.compile(
    rf"(?s)(?P<end>\\\\\*?(?:\[[^\]]*\])?)|{_GROUP}"
    r"|(?P<nested>\\begin\{[^{}]*\}(?:(?!\\(?:begin|end)\{).|(?&nested))*\\end\{[^{}]*\})|\\."
)
# This stands before and after the lines of one `align`, for the extension's aligned-lines.lua.
_LINES_MARK = "[]{.aligned-lines}"
_FONTS = ("rm", "bf", "it", "cal", "sf", "tt")
_SYNONYMS = {
    r"\\(?:nonumber|notag|displaystyle(?=\s*$)|[hH]uge|[lL]arge|LARGE|small|tiny|normalsize)\b": "",
    r"\\tag\*?\{([^{}]*)\}": r"\\qquad\\text{(\1)}",
    r"\\(?:begin|end)\{(?:equation|displaymath|math)\*?\}": "",
    r"\\(begin|end)\{(?:align|flalign|eqnarray)\*?\}": r"\\\1{aligned}",
    r"\\(begin|end)\{(?:gather|multline)\*?\}": r"\\\1{gathered}",
    r"\\(?:textcolor|color)\{[^{}]*\}": "",
    r"\\hbox\b": r"\\text",
    r"\\(?:cr|newline)\b": r"\\\\",
    r"\\space\b": r"\\ ",
    # Typst would space each bar as a relation.
    r"(?<!\\left)(?<!\\)\\\|((?:[^\\&]|\\[^|\\])+?)(?<!\\right)\\\|": r"\\lVert \1\\rVert ",
}
# Without brackets around it, Typst sets an array's columns with no space between them.
_BARE_ARRAY = re.compile(r"(?P<bracket>\\left\s*\S+?\s*)?\\begin\{array\}.*?\\end\{array\}")


def _without_switches(tex: str) -> str:
    r"""Rewrite one group's content: {a \over b} as \frac{a}{b}, and {\rm a} as \mathrm{a}."""
    inner: list[str] = []

    def hold(group: regex.Match[str]) -> str:
        if group["group"] is None:
            return group[0]
        inner.append(f"{{{_without_switches(group[0][1:-1])}}}")
        return f"\0{len(inner) - 1}\0"

    tex = regex.sub(rf"\\.|{_GROUP}", hold, tex)
    fonts = rf"\\({'|'.join(_FONTS)})(?![a-zA-Z])\s*((?:(?!\\\\|\\(?:over|end|right)\b)[^&])*)"
    while (changed := re.sub(fonts, r"\\math\1{\2}", tex)) != tex:
        tex = changed
    tex = re.sub(r"^(.*)\\over(?![a-zA-Z])(.*)$", r"\\frac{\1}{\2}", tex)
    return re.sub(r"\0(\d+)\0", lambda found: inner[int(found[1])], tex)


def _with_columns_apart(array: re.Match[str]) -> str:
    return array[0] if array["bracket"] else re.sub(r"(?<!\\)&", r"&\\quad ", array[0])


def _lines(tex: str) -> list[str]:
    """Return the lines of an environment's body."""
    parted = _LINE_END.sub(lambda found: "\0" if found["end"] else found[0], tex)
    return [line for line in parted.split("\0") if line.strip()]


def _is_money(tex: str, after: str) -> bool:
    """Return whether what stands between two dollar signs is only the words between two prices."""
    if after.isdigit():
        return not re.match(r"\s*\\[a-zA-Z]|[-+=<>~]\Z|[^\d\s.].*[\\^_=]|\S+[\\^_]\S+\Z", tex)
    if tex == tex.strip():
        return False
    is_prose = re.search(r"[^\W\d]{2,}\s|\s[^\W\d]{2,}", tex) and not re.search(r"[\\^_={]", tex)
    return bool(is_prose or re.fullmatch(r"\d[\d,.]*\w?\s*\|.*", tex, re.S))


class Formulas:
    """Those of one notebook, whose macros and equation labels are its own."""

    def __init__(self, texts: Iterable[str], prefix: str) -> None:
        self._macros: dict[str, str] = {}
        self._labels: dict[str, str] = {}
        self.unknown_references: list[str] = []
        for text in texts:
            for found in _DEFINITION.finditer(CODE.sub("", text)):
                self._define(found)
            for formula in _FORMULA.finditer(text):
                names = [] if formula["code"] else _LABEL.findall(_COMMENT.sub("", formula[0]))
                for name in names:
                    self._labels.setdefault(name, f"eq-{prefix}-{len(self._labels) + 1}")

    def _define(self, found: regex.Match[str]) -> None:
        body = " ".join(found["group"].split())
        if "DeclareMathOperator" in found[0]:
            body = f"{{\\operatorname{body}}}"
        arguments = f"[{n}]" if (n := found["arguments"].count("#")) else found["arguments"]
        self._macros[found["name"]] = f"\\newcommand{{{found['name']}}}{arguments}{body}"

    def _tex(self, tex: str) -> str:
        tex = " ".join(_LABEL.sub("", _COMMENT.sub("", tex)).split())
        for old, new in _SYNONYMS.items():
            tex = re.sub(old, new, tex)
        tex = re.sub(r"(?<!\\)\\$", "", tex.strip()).strip()
        if "\\\\" in tex and "\\begin" not in tex and "\\substack" not in tex:
            kind = "aligned" if "&" in tex else "gathered"
            tex = f"\\begin{{{kind}}} {tex} \\end{{{kind}}}"
        tex = _BARE_ARRAY.sub(_with_columns_apart, tex)
        used: dict[str, str] = {}
        pending = re.findall(r"\\[a-zA-Z]+", tex)
        while pending:
            if (name := pending.pop()) in self._macros and name not in used:
                used[name] = self._macros[name]
                pending += re.findall(r"\\[a-zA-Z]+", used[name])
        return _without_switches("".join(used.values())) + _without_switches(tex)

    def _reference(self, found: re.Match[str]) -> str:
        if found[2] not in self._labels:
            self.unknown_references.append(found[0])
            return f"`{found[0]}`"
        number = f"[-@{self._labels[found[2]]}]"
        return f"({number})" if found[1] else number

    def _displayed(self, written: str) -> str:
        names = _LABEL.findall(_COMMENT.sub("", written))
        labels = [self._labels[name] for name in names if name in self._labels]
        return f"$${self._tex(written)}$$" + "".join(f" {{#{label}}}" for label in labels[:1])

    def _line_by_line(self, written: str) -> str | None:
        """Return a formula for each line, if the lines have labels of their own."""
        if not (found := _OF_LINES.fullmatch(_COMMENT.sub("", written))):
            return None
        lines = _lines(found["body"])
        n_labelled = sum(bool(_LABEL.search(line)) for line in lines)
        # An inner environment has one number for all its lines.
        if len(lines) < 2 or n_labelled < (2 if found["inner"] else 1):
            return None
        if found["name"].startswith("gather"):
            return " ".join(map(self._displayed, lines))
        aligned = (self._displayed(f"\\begin{{aligned}}{line}\\end{{aligned}}") for line in lines)
        return " ".join([_LINES_MARK, *aligned, _LINES_MARK])

    def _rewritten(self, found: re.Match[str]) -> str:
        inline = found["inline"] or found["bracketed_inline"]
        display = found["display"] or found["bracketed"] or found["environment"]
        if not (written := inline or display):
            if reference := _REFERENCE.fullmatch(found[0]):
                return self._reference(reference)
            return "\\$" if found[0] == "$" else found[0]
        if reference := _REFERENCE.fullmatch(written.strip()):
            return self._reference(reference)
        if not (tex := self._tex(written)):
            return ""
        if inline:
            return f"${tex}$"
        return self._line_by_line(written) or self._displayed(written)

    def rewrite(self, text: str) -> str:
        """Return the text with each formula on one line between dollars, and every other dollar
        escaped.
        """
        text = regex.sub(
            rf"(?P<code>{CODE.pattern})|{_DEFINITION.pattern}",
            lambda found: found["code"] or " ",
            text,
            flags=regex.DOTALL | regex.MULTILINE,
        )
        pieces = []
        done = 0
        while found := _FORMULA.search(text, done):
            pieces.append(text[done : found.start()])
            after = text[found.end() : found.end() + 1]
            if (inline := found["inline"]) and inline.strip() and _is_money(inline, after):
                pieces.append("\\$")
                done = found.start() + 1
            else:
                # Pandoc ends no formula just before a digit.
                joiner = "\u2060" if inline and after.isdigit() else ""
                pieces.append(self._rewritten(found) + joiner)
                done = found.end()
        return "".join([*pieces, text[done:]])
