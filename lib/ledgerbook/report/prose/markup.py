"""Finds the shortcodes, conditions and claims in an author's Markdown."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import yaml

SHORTCODE = re.compile(r"(?<!\{)\{\{<\s*([^{}]*?)\s*>\}\}")
_QUOTING = r"(?:value|parameter|status)\s+[^\W\d][\w.%]*"
_STYLE_AND_END = r"(?:(?: +[^\s<>{}]+)? *(?=[>}])[>} ]*[>}])?"
# It is sought once the sound shortcodes are gone. Quarto prints {{{< this >}}} as one of them.
MALFORMED_SHORTCODE = re.compile(
    rf"(?P<escaped>\{{\{{\{{<.*?>\}}\}}\}})"
    rf"|(?<!\\)(?:[{{(\[][{{(\[ ]*<|<\{{+|\{{\{{+)\s*{_QUOTING}{_STYLE_AND_END}"
    rf"|(?<!\\)\{{\{{\s*<[^\s<>{{}}]*"
    rf"|[<{{]*\s*\b{_QUOTING}(?: +[^\s<>{{}}]+)? *>\}}+"
)
# It is sought once the sound conditions, claims and literals are resolved.
MALFORMED_CONDITION = re.compile(
    r"(?<!\\)\{[^{}\n]*(?<![\w\\-])(?:\.(?:when|claim)\b|if *= *[\"'“])[^{}\n]*\}?"
    r"|(?<=\])[(\[]?\.(?:when|claim) +if=[^{}\n]*\}?"
    r"|(?<![\]:\\])(?<!: )\{ *\.literal *\}"
)
SHORTCODE_ADVICE = "a shortcode is malformed. Write {{< value KEY >}}."
CONDITION_ADVICE = (
    'a condition or a mark is malformed. Write [words]{.claim if="…"}, [words]{.when if="…"} or '
    "[0.5]{.literal}."
)
CODE = re.compile(
    r"^[ \t]*(?P<fence>```+(?![^\n]*`)|~~~+).*?^[ \t]*(?P=fence)"
    r"|(?<![\\`])(?P<ticks>`+)(?!`)(?:(?!\n[ \t]*\n).)+?(?<!`)(?P=ticks)(?!`)",
    re.DOTALL | re.MULTILINE,
)
VERBATIM = re.compile(
    rf"{CODE.pattern}|(?<!\\)\$\$.+?\$\$|(?<!\\)\$(?=\S)(?:[^$\\\n]|\\.)+(?<=\S)\$(?!\d)",
    CODE.flags,
)
# What may stand between a pair of square brackets.
BRACKETED = r"(?:[^\[\]]|\[[^\[\]]*\])*"
PARAGRAPH_BREAK = re.compile(r"\n\s*\n|\n\s*(?:[-*+]|\d+\.) ")
_COMMENT = re.compile(rf"(?P<code>{VERBATIM.pattern})|<!--.*?-->", VERBATIM.flags)
_FRONT_MATTER = re.compile(
    r"\A\s*---[ \t]*\n([a-z][\w-]*:.*?)\n---[ \t]*$", re.DOTALL | re.MULTILINE
)
_SETTINGS = {"title", "subtitle", "author", "date", "format", "execute", "jupyter", "jupytext"}
_SETTINGS |= {"kernelspec", "engine", "bibliography", "toc", "description", "lang", "categories"}
_FENCE = re.compile(r"^[ \t]*:{3,}[ \t]*(.*?)[ \t]*$", re.MULTILINE)
_BRACKET = re.compile(r'\\.|\[|\](\{(?:[^{}"]|"[^"]*")*\})?')


class Marked(NamedTuple):
    """A block or a span of some class, and its place in the text."""

    start: int
    end: int
    attributes: str
    body: str
    is_block: bool

    @property
    def condition(self) -> str:
        if not (found := re.search(r'\bif="([^"]+)"', self.attributes)):
            raise ValueError(f'{self.attributes} needs a condition, as in if="ran(topics)".')
        return found[1]


class Masked:
    """Text with a token in place of each piece of code and each formula, which stay as they are."""

    def __init__(self, text: str) -> None:
        self._held: list[str] = []
        self.text = VERBATIM.sub(lambda found: self.hold(found[0]), text)

    def hold(self, piece: str) -> str:
        self._held.append(piece)
        return f"\ue000{len(self._held) - 1}\ue001"

    def restored(self, text: str) -> str:
        return re.sub(r"\ue000(\d+)\ue001", lambda x: self.restored(self._held[int(x[1])]), text)


def front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the settings at the head of the text, and the rest.

    Words between two rules are text.
    """
    if found := _FRONT_MATTER.match(text):
        with contextlib.suppress(yaml.YAMLError):
            if (
                isinstance(settings := yaml.safe_load(found[1]), dict)
                and _SETTINGS & settings.keys()
            ):
                return settings, text[found.end() :]
    return {}, text


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found["code"] or "", text)


def malformed_shortcodes(text: str) -> list[str]:
    """Return what was meant for a shortcode, and has the wrong brackets."""
    found = MALFORMED_SHORTCODE.finditer(SHORTCODE.sub(" ", text))
    return [each[0].strip() for each in found if not each["escaped"]]


def markup_in(text: str, known: Iterable[str]) -> str | None:
    """Return the first piece of our markup, sound or not, in a text that is printed as it is.

    A text is taken for plain text if no key that it quotes is of the same study as a `known` one.
    """
    studies = {key.partition(".")[0] for key in quoted_keys(text)}
    if studies and studies.isdisjoint(key.partition(".")[0] for key in known):
        return None
    text = VERBATIM.sub(" ", text)
    found = SHORTCODE.search(text) or MALFORMED_CONDITION.search(text)
    return found[0] if found else next(iter(malformed_shortcodes(text)), None)


def quoted_keys(text: str) -> list[str]:
    """Return the keys whose values the text quotes."""
    shortcodes = [found.split() for found in SHORTCODE.findall(text)]
    return [
        words[1]
        for words in shortcodes
        if len(words) > 1 and words[0] == "value" and words[2:] != ["interval"]
    ]


def mentioned_keys(text: str) -> list[str]:
    """Return the keys whose values or intervals the text quotes."""
    shortcodes = [found.split() for found in SHORTCODE.findall(text)]
    return [words[1] for words in shortcodes if len(words) > 1 and words[0] == "value"]


def _everything_marked(text: str) -> Iterator[Marked]:
    masked = VERBATIM.sub(lambda found: " " * len(found[0]), text)
    fences: list[re.Match[str]] = []
    for fence in _FENCE.finditer(masked):
        if fence[1]:
            fences.append(fence)
        elif not fences:
            raise ValueError("a ::: closes no block. Open and close a block in one cell.")
        else:
            first = fences.pop()
            attributes = text[slice(*first.span(1))]
            body = text[first.end() : fence.start()]
            yield Marked(first.start(), fence.end(), attributes, body, True)
    if fences:
        raise ValueError("a ::: block is not closed. Open and close a block in one cell.")
    opened: list[int] = []
    for bracket in _BRACKET.finditer(masked):
        if bracket[0] == "[":
            opened.append(bracket.start())
        elif bracket[0].startswith("]") and opened:
            start = opened.pop()
            if bracket[1]:
                attributes = text[slice(*bracket.span(1))]
                body = text[start + 1 : bracket.start()]
                yield Marked(start, bracket.end(), attributes, body, False)


def rewrite(text: str, kind: str, change: Callable[[Marked], str]) -> str:
    """Replace each outermost block or span of the class `kind`."""
    pieces = []
    done = 0
    for marked in sorted(_everything_marked(text)):
        if marked.start >= done and re.search(rf"[{{ ]\.{kind}(?![\w-])", marked.attributes):
            pieces += [text[done : marked.start], change(marked)]
            done = marked.end
    return "".join([*pieces, text[done:]])
