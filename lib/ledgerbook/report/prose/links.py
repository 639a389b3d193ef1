"""Makes a notebook's reference links and footnotes its own, and its bare addresses links."""

import re
from collections.abc import Iterable

from ledgerbook.report.prose.markup import BRACKETED, VERBATIM
from ledgerbook.report.prose.tags import TAG

_DEFINITION = re.compile(
    r"""^ {0,3}\[(?!\^)([^\[\]]+)\]:\s*(<[^<>\n]*>|\S+)(?:[ \t]+["'(](.*)["')])?[ \t]*$""", re.M
)
_USE = re.compile(rf"(?<!\\)\[(?P<text>{BRACKETED})\](?:\[(?P<name>[^\[\]]*)\])?(?![(:{{])")
_LINK_TEXT = re.compile(rf"\[{BRACKETED}\](?=\()")
_ADDRESS = re.compile(
    rf"""\[{BRACKETED}\]\([^)]*\) | <\w+:[^>]*> | \{{[^{{}}]*\}} | <a\s.*?</a> | {TAG.pattern}
    | (?P<bare>\bhttps?://(?:[^\s<>()\[\]"\ue000]|\([^\s()]*\))*(?<![.,;:!?*_~']))""",
    re.VERBOSE,
)


def _name(label: str) -> str:
    return " ".join(label.casefold().split())


class Links:
    """Those of one notebook."""

    def __init__(self, texts: Iterable[str], prefix: str) -> None:
        whole = "\n\n".join(VERBATIM.sub("", text) for text in texts)
        self._prefix = prefix
        self._targets = self._defined_in(whole)
        self._notes = set(re.findall(r"\[\^([^\]\s]+)\](?!:)", whole))
        self._notes &= set(re.findall(r"(?m)^ {0,3}\[\^([^\]\s]+)\]:", whole))

    @staticmethod
    def _defined_in(text: str) -> dict[str, str]:
        return {
            _name(name): address + (' "{}"'.format(title.replace('"', "'")) if title else "")
            for name, address, title in reversed(_DEFINITION.findall(text))
        }

    def rewrite(self, text: str) -> str:
        """Rewrite the links of text whose code and formulas are masked."""
        targets = self._targets | self._defined_in(text)

        def inline(use: re.Match[str]) -> str:
            words = _USE.sub(inline, use["text"])
            if target := targets.get(_name(use["name"] or use["text"])):
                return f"[{words}]({target})"
            return f"[{words}]{use[0][len(use['text']) + 2 :]}"

        def footnote(found: re.Match[str]) -> str:
            if found[1] in self._notes:
                return f"[^{self._prefix}-{found[1]}]"
            return f"\\[\\^{found[1]}\\]"

        text = _DEFINITION.sub("", text)
        text = _USE.sub(inline, text) if targets else text
        # Pandoc would take "[1]: A. Author, 2020" for a link's target, and show none of it.
        text = re.sub(r"(?m)^( {0,3}\[(?!\^)[^\[\]]+\]):", r"\1\\:", text)
        text = re.sub(r"(?<!\\)\[\^([^\]\s]+)\]", footnote, text)
        text = _LINK_TEXT.sub(_without_citations, text)
        return _ADDRESS.sub(lambda x: f"<{x['bare']}>" if x["bare"] else x[0], text)


def _without_citations(words: re.Match[str]) -> str:
    # An @ in a link is a user's name. In a picture's caption it may cite.
    is_caption = words.string[words.start() - 1 : words.start()] == "!"
    return words[0] if is_caption else re.sub(r"(?<![\w\\])@", r"\\@", words[0])
