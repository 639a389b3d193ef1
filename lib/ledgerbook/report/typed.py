"""Finds results that were typed into prose, where they should be quoted from the ledger."""

import re
from collections.abc import Iterator, Mapping

from ledgerbook.project.ledger import Entry
from ledgerbook.report.markup import SHORTCODE, VERBATIM, rewrite

_NOT_PROSE = re.compile(
    r"""\{[.#](?:[^{}"]|"[^"]*")*\} | \{[\w-]+=[^{}]*\}   # attributes
    | \]\([^)]*\) | <?\b(?:https?://|doi:|arXiv:)[^\s>]+  # addresses
    | @[\w:.-]+ | \b(?:pp?|[Cc]hap|[Vv]ol)\.\ ?[\d–-]+    # citations, and their pages
    | \b\d{4}-\d\d-\d\d\b | &\#\d+; | \b\d+(?:\.\d+){2,}
    | \b95%\ (?:(?!of\b)[\w-]+\ ){0,2}(?:intervals?|CIs?)\b""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"(?<![\w.])(?<![^\W\d]-)(?P<digits>(?:\d+(?:,\d+)*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)"
    r"(?P<percent>[ \xa0]?(?:\\?%|per ?cent))?"
)
# Not any name: "Accuracy 0.8" and "KL 1.2" look just like "Python 3.12".
_VERSIONED = re.compile(
    r"(?i)\b(?:version|release|distribution|v\.?|BY(?:-\w+)*(?-i:(?<=[A-Z]))|GPL|Apache|Python"
    r"|Keras|TensorFlow|(?:Py)?Torch|Transformers(?-i:(?<=Transformers))|timm|NumPy|SciPy|pandas"
    r"|scikit-learn|Matplotlib|Quarto|Typst|Pandoc|papermill|JupyterLab|Dask|CUDA|Ubuntu|macOS"
    r"|ledgerbook|Section|Chapter|Figure|Table|Equation|Theorem|ISO|RFC|IEEE) $"
)
_BEFORE_A_YEAR = re.compile(r"(?i)(?:\b(?:in|from|since|until|by|of|al\.)|[,(]) ?$")


def _matching(number: re.Match[str], ledger: Mapping[str, Entry]) -> Iterator[str]:
    """What could be quoted in place of the number: values that round to it, or their intervals."""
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


def typed_results(text: str, ledger: Mapping[str, Entry], step: str) -> Iterator[str]:
    """A message for each. Keys of `step`, and then of its study, are suggested first."""
    text = rewrite(SHORTCODE.sub(" ", text), "literal", lambda _: " ")
    text = _NOT_PROSE.sub(" ", VERBATIM.sub(lambda code: " " if code["fence"] else code[0], text))
    for number in _NUMBER.finditer(text):
        digits = number["digits"]
        before = text[max(number.start() - 30, 0) : number.start()]
        is_whole = digits.isdigit() and not number["percent"]
        if (is_whole and int(digits) < 100) or (
            _VERSIONED.search(before) and not number["percent"]
        ):
            continue
        matches = list(dict.fromkeys(_matching(number, ledger)))
        is_year = is_whole and 1800 <= int(digits) < 2100
        counts_something = matches and re.match(r" [a-z]", text[number.end() :])
        if is_year and (not counts_something or _BEFORE_A_YEAR.search(before)):
            continue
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
        yield f"{number[0]} is typed. {fix} If it is no result, write [{number[0]}]{{.literal}}."
