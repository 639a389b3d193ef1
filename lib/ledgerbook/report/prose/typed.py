"""Finds results that were typed into prose, where they should be quoted from the ledger."""

import contextlib
import html
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import regex

from ledgerbook.project.ledger import Entry
from ledgerbook.project.printed_numbers import Number
from ledgerbook.report.prose.citations import REFERENCE
from ledgerbook.report.prose.markup import SHORTCODE, VERBATIM, Masked, rewrite
from ledgerbook.report.prose.tags import TAG

_NOT_PROSE = re.compile(
    r"""\{[.#](?:[^{}"]|"[^"]*")*\} | \{[\w-]+=[^{}]*\}   # attributes
    | \]\([^)]*\) | <?\b(?:https?://|doi:|arXiv:?\ ?)[^\s>]+  # addresses
    | @[\w:.-]+                                           # citations, and a threshold as in AP@0.5
    | \b(?:pp?|[Cc]hap|[Vv]ol)\.\ ?[\d–-]+                # their pages
    | \\qquad\\text\{\(.*?\)\} | \\[hv]space\{.*?\} | \\\\\[.*?\]  # an equation's tag and spaces
    | \[\^[^\]]*\]                                        # a footnote's number
    # A heading's number, there or in a link to it.
    | (?: ^\#+\ + | \[(?=[^\]]*\]\(\#) )
      (?!0\.\d\d) [12]?\d(?:\.\d\d?)+ (?:\.|(?=\ +[^a-z%]))(?=\ )""",
    re.VERBOSE | re.MULTILINE,
)
_NO_RESULT = re.compile(
    r"""\b\d{4}-\d\d-\d\d\b | \b\d+(?:\.\d+){2,}
    | \b95\s?%\s(?:(?!(?:of|with|and|on|in)\b)[\w-]+\s){0,3}(?:intervals?|CIs?)\b
    | \b95\s?%\sconfidence\slevel\b
    # The customary levels of significance.
    | (?: \b[pP]\$?(?:[-\s]values?)?\s*(?:[<>≤≥]=?|\\[lg](?:eq?|t)\b|below|under|above)
      | (?:α|\\alpha)\$?\s*= )
      [\s$]*0?\.(?:0{0,3}1|0{1,2}5|10)(?!\d)
    | \b(?:(?:1|5|10)\s?%|0\.0?0[15])\s(?:significance\s)?level\b""",
    re.VERBOSE,
)
_EMPHASIS = re.compile(
    r"(\*{1,3}|~~)(?=\S)(.+?)(?<=\S)\1|(?<![^\W_])(_{1,3})(?=\S)(.+?)\3(?!\w)", re.S
)
_INLINE_TAGS = {"a", "b", "code", "del", "em", "font", "i", "mark", "s", "span", "strong", "u"}
_PERCENT = r"[ \xa0]?(?:\\?%|per ?cent)"
_NUMBER = re.compile(
    r"(?<![\w.])(?:(?<![^\W\d]-)|(?=0\.\d\d))"  # Not that of a name, as in GPT-3.5.
    r"(?P<digits>(?:\d+(?:,\d+)*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)"
    rf"(?P<percent>{_PERCENT})?"
)
# Not any name: "Accuracy 0.8" and "KL 1.2" look just like "Python 3.12".
_VERSIONED = re.compile(
    r"(?i)\b(?:version|release|distribution|v\.?|BY(?:-\w+)*(?-i:(?<=[A-Z]))|GPL|Apache|Python"
    r"|Keras|TensorFlow|(?:Py)?Torch|Transformers(?-i:(?<=Transformers))|timm|NumPy|SciPy|pandas"
    r"|scikit-learn|Matplotlib|Quarto|Typst|Pandoc|papermill|JupyterLab|Dask|CUDA|Ubuntu|macOS"
    r"|Llama|Qwen|Gemma|Gemini|Claude|GPT|ledgerbook|Section|Chapter|Figure|Table|Equation|Theorem"
    r"|Sec\.|Fig\.|Eq\.|Lemma|Exercise|ISO|RFC|IEEE) $"
)
LITERAL = "[{}]{{.literal}}"
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
# No space parts a word of these from a number.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー]")
_TABLE_TEXT = re.compile(r"(?m)^.*\|.*\n[ |:]*-[ |:-]*(?:\n.*\|.*)*|<t[dh]\b.*?</t[dh]>")
_SENTENCE_END = r"(?<=[.?!])\s+(?![a-z\d])|\n\s*(?:\n|(?=[-*+|#>]|\d+\. ))|(?<=\|)\s*\n"
_BEFORE_A_YEAR = re.compile(r"(?i)(?:\b(?:in|from|since|until|by|of|al\.)|[,(]) ?$")


def matching(number: re.Match[str], ledger: Mapping[str, Entry]) -> Iterator[str]:
    """Yield what could be quoted in place of the number: values that round to it, or their
    intervals.
    """
    digits = number["digits"].replace(",", "")
    places = len(digits.partition(".")[2])
    scale = 100 if number["percent"] else 1
    slack = 0 if "e" in digits.lower() else 0.5001 / 10**places
    for key, entry in ledger.items():
        ends = [entry.interval.low, entry.interval.high] if entry.interval else []
        for what, value in [(key, entry.value), *((f"{key} interval", end) for end in ends)]:
            is_number = not isinstance(value, str | bool)
            if is_number and abs(abs(float(value)) * scale - float(digits)) <= slack:
                yield what


def _as_read(text: str) -> str:
    """Return the words as a reader meets them, without the markup that might hide a number."""
    text = rewrite(SHORTCODE.sub(" ", text), "literal", lambda _: " ")
    masked = Masked(VERBATIM.sub(lambda code: " " if code["fence"] else code[0], text))
    text = TAG.sub(lambda tag: "" if tag["name"] in _INLINE_TAGS else " ", masked.text)
    text = re.sub(r"(?<!\\)\[([^\[\]]*)\]\{[^{}]*\}", r"\1", text)
    while (plainer := _EMPHASIS.sub(lambda found: found[2] or found[4], text)) != text:
        text = plainer
    text = _NOT_PROSE.sub(" ", REFERENCE.sub("@x", masked.restored(text)))
    text = re.sub(r"\\(?=[^\w\s])|[\u200b-\u200d\u2060\xad]", "", html.unescape(text))
    text = _UNSPACED.sub(" ", text.translate(_FULL_WIDTH))
    return re.sub(r"(?<=\d)\{([.,])\}", r"\1", text)


def without_computed_rows(text: str, code: str) -> str:
    """Drop the computed rows of Markdown that `code` wrote.

    In its tables, a number is typed only if the code has it.
    """

    def if_typed(number: re.Match[str]) -> str:
        return number[0] if re.search(rf"(?<![\w.]){re.escape(number[0])}(?!\d)", code) else ""

    return _TABLE_TEXT.sub(lambda table: _NUMBER.sub(if_typed, table[0]), text)


def _numbers(markdown: str) -> Iterator[tuple[re.Match[str], bool]]:
    return numbers_in(_as_read(markdown) if re.search(r"\d", markdown) else "")


def numbers_in(words: str) -> Iterator[tuple[re.Match[str], bool]]:
    """Yield each number that may be a result, and whether it may just as well be a year.

    The words have no markup left.
    """
    text = _NO_RESULT.sub(lambda found: " " * len(found[0]), words)
    for number in _NUMBER.finditer(text):
        digits = number["digits"]
        before = text[max(number.start() - 30, 0) : number.start()]
        is_whole = digits.isdigit() and not number["percent"]
        if (is_whole and int(digits) < 100) or (
            _VERSIONED.search(before) and not number["percent"]
        ):
            continue
        is_year = is_whole and 1800 <= int(digits) < 2100
        may_count = re.match(r" [a-z]", text[number.end() :]) and not _BEFORE_A_YEAR.search(before)
        if may_count or not is_year:
            yield number, is_year


def _typed(text: str, ledger: Mapping[str, Entry]) -> Iterator[tuple[re.Match[str], list[str]]]:
    """Yield each typed number, and what could be quoted in its place."""
    for number, may_be_year in _numbers(text):
        matches = list(dict.fromkeys(matching(number, ledger)))
        if matches or not may_be_year:
            yield number, matches


class Typed(NamedTuple):
    """`text` is the number as it is read, and `digits` is that without a sign of percent."""

    text: str
    digits: str
    sentence: str
    may_be_year: bool
    is_negative: bool

    @property
    def number(self) -> Number:
        has_decimal_comma = re.fullmatch(r"0,\d+|\d+,(\d\d?|\d{4,})", self.digits)
        digits = self.digits.replace(",", "." if has_decimal_comma else "")
        return Number("-" * self.is_negative + digits + "%" * (self.text != self.digits), "")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _sentence_of(number: re.Match[str]) -> str:
    before = re.split(rf"{_SENTENCE_END}|(?m:^#.*\n)", number.string[: number.start()])[-1]
    after = re.split(_SENTENCE_END, number.string[number.end() :])[0]
    return " ".join(f"{before[-150:]}{number[0]}{after[:150]}".split()).lstrip("*+->#| ")


def follows_a_minus(words: str, at: int) -> bool:
    """Return whether a minus stands before that place, and not a hyphen or the dash of a range."""
    return bool(re.search(r"(?<![\w%)-])[-−]$", words[max(at - 2, 0) : at]))


def typed_in(text: str) -> list[Typed]:
    """Return the numbers of some Markdown. One whose markup is unsound has none."""
    found = []
    with contextlib.suppress(ValueError):
        for number, is_year in _numbers(text):
            is_negative = follows_a_minus(number.string, number.start())
            sentence = _sentence_of(number)
            found.append(Typed(number[0], number["digits"], sentence, is_year, is_negative))
    return found


def place_of(text: str, nth: int) -> tuple[int, int] | None:
    """Return the span of that one of the `typed_in` the Markdown, if it is written in one piece."""
    typed = typed_in(text)
    digits = typed[nth].digits
    for found in re.finditer(rf"(?<![\d.])({re.escape(digits)})(?!\d)(?:{_PERCENT})?", text):
        # It is the one that reads otherwise once this one's last digit is changed.
        at = found.end(1) - 1
        others = typed_in(f"{text[:at]}{'2' if text[at] == '1' else '1'}{text[at + 1 :]}")
        if len(others) == len(typed) and others[nth].digits != digits:
            return found.span()
    return None


def _with_its_unit(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the span widened to what a mark must not part from it: code, a formula or a sign."""
    for verbatim in VERBATIM.finditer(text):
        if verbatim.start() <= start < verbatim.end():
            return verbatim.span()
    sign = re.search(r"\\?\$$", text[max(start - 2, 0) : start])
    unit = re.match(r"[^\W\d_]*", text[end:], re.ASCII)
    return start - len(sign[0] if sign else ""), end + len(unit[0] if unit else "")


def marks(text: str, places: Iterable[int], mark: str) -> list[Edit]:
    """Return the edits that put each of those numbers into the `mark`, as `str.format` does."""
    found = filter(None, (place_of(text, nth) for nth in places))
    edits = []
    for start, end in sorted({_with_its_unit(text, *span) for span in found}):
        opening, closing = mark.format("\0").split("\0")
        # Each edit stays within a line, which is a string of its own in a notebook's file.
        if "\n" in text[start:end]:
            edits.append(Edit(start, start + 1, opening + text[start]))
            edits.append(Edit(end - 1, end, text[end - 1] + closing))
        else:
            edits.append(Edit(start, end, opening + text[start:end] + closing))
    return edits


def with_marks(text: str, places: Iterable[int], mark: str) -> str:
    return edited(text, marks(text, places, mark))


def typed_numbers(text: str) -> list[str]:
    """Return the numbers typed in plain text, which may only mark a number as literal."""
    return [number[0] for number, _ in _typed(text.replace(":::", ""), {})]


def typed_results(text: str, ledger: Mapping[str, Entry], step: str) -> Iterator[str]:
    """Return a message for each typed result.

    Keys of `step`, and then of its study, are suggested first.
    """
    for number, matches in _typed(text, ledger):
        matches.sort(
            key=lambda what: (
                (entry := ledger[what.split()[0]]).text != number[0],
                " " in what,
                entry.step != step,
                not what.startswith(step.partition(".")[0]),
            )
        )
        offered = " or ".join(f"{{{{< value {what} >}}}}" for what in matches[:3])
        fix = f"Quote {offered}." if matches else "Record it, or cite it in params/quoted.yml."
        whole = number.string[slice(*_with_its_unit(number.string, *number.span()))]
        yield f"{number[0]} is typed. {fix} If it is no result, write [{whole}]{{.literal}}."
