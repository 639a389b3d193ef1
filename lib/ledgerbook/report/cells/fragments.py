"""The HTML that a cell displays, made fit to stand in a page with other notebooks'."""

import re
from dataclasses import dataclass
from html import unescape

_MOST_ROWS = 500
_KEPT_ROWS = 50
_ROW = re.compile(r"(?s)<tr\b.*?</tr>")
_UNSEEN = re.compile(r"(?is)<(style|script)\b.*?</\1>")
_CAPTION = re.compile(r"(?is)<caption\b[^>]*>(.*?)</caption>")
_ID = re.compile(r"""(?<=\s)id=["']([\w-]+)["']""")
_LOADS = re.compile(
    r"""(?i)(?:<link\b[^>]*\bhref=|@import\s+|\burl\(|\bimport\b[^;\n<]*?|\.src\s*=\s*|fetch\()"""
    r"""["'`]?((?:https?:)?//[^\s"'`)>]+)|\brequire(?:js)?(?:\.config)?\(\s*[\[{]"""
)


@dataclass(frozen=True)
class Fragment:
    html: str

    @property
    def is_live(self) -> bool:
        """Return whether it needs a browser.

        For a sound or a video, the filter writes its own note.
        """
        return bool(re.search(r"(?i)<(script|iframe|canvas|embed|object)\b", self.html))

    @property
    def is_table(self) -> bool:
        """Return whether it is tables, with at most a line or two around them."""
        around = re.sub(r"(?is)<table\b.*</table>|<[^>]*>", "", self.without_styles())
        is_still = not (self.is_live or re.search(r"(?i)<(audio|video)\b", self.html))
        return "<table" in self.html.lower() and is_still and len(around.split()) < 40

    def without_styles(self) -> str:
        return _UNSEEN.sub("", self.html)

    def without_caption(self) -> tuple[str, str]:
        """Return the HTML without the caption of its table, and the words of that."""
        words = " ".join(_CAPTION.findall(self.html))
        return _CAPTION.sub("", self.html), unescape(re.sub(r"<[^>]*>", "", words))

    def printed_text(self) -> str:
        """Return its lines, if it is text whose layout a style preserves, as Databricks has it."""
        is_printed = re.search(r"""white-space:\s*pre|class=["']ansiout""", self.html)
        if self.is_live or not is_printed or re.search(r"(?i)<(table|img|svg)\b", self.html):
            return ""
        text = re.sub(r"(?i)<br\s*/?>", "\n", self.without_styles())
        return unescape(re.sub(r"<[^>]*>", "", text)).strip("\n")

    def loaded(self) -> list[str]:
        """Return what its styles and scripts would fetch."""
        code = " ".join(x[0] for x in re.finditer(rf"{_UNSEEN.pattern}|<link\b[^>]*>", self.html))
        return [address or "require.js" for address in _LOADS.findall(code)]


def _shortened(body: re.Match[str]) -> str:
    rows = _ROW.findall(body[0])
    if len(rows) <= _MOST_ROWS or "<table" in body[0]:
        return body[0]
    span = len(re.findall(r"<t[dh]\b", rows[0]))
    words = f"… {len(rows) - 2 * _KEPT_ROWS:,} of {len(rows):,} rows left out …"
    mark = f'<tr><td colspan="{span}">{words}</td></tr>'
    kept = "".join([*rows[:_KEPT_ROWS], mark, *rows[-_KEPT_ROWS:]])
    return f"<tbody>{re.sub(r' rowspan=.[0-9]{3,}.', '', kept)}</tbody>"


def fragment(html: str, ids: dict[str, str], scope: str) -> Fragment:
    """Return the HTML as a fragment.

    `ids` has the notebook that first used each id, and another one's is renamed.
    """
    from bs4 import BeautifulSoup

    if "colab-df-container" in html:  # Its buttons work only in Colab.
        html = (
            "".join(re.findall(r"(?s)<table\b.*</table>(?:\s*<p>\d+ rows.*?</p>)?", html)) or html
        )
    html = re.sub(r"(?s)<tbody>.*?</tbody>", _shortened, html)
    if 'class="dataframe"' in html:  # Its style would reach every table in the page.
        html = re.sub(r"(?s)<style scoped>.*?</style>", "", html)
    if shared := [name for name in _ID.findall(html) if ids.setdefault(name, scope) != scope]:
        names = "|".join(map(re.escape, shared))
        ending = re.sub(r"\W", "-", scope)
        before = r"""(?:\b(?:id|for|aria-\w+)=["']|ById\(["']|#)"""
        html = re.sub(rf"{before}(?:{names})(?![\w-])", rf"\g<0>-{ending}", html)
    tags = re.findall(r"<(/?)(?:div|table|span|b|i|font|center|details)\b", _UNSEEN.sub("", html))
    if 2 * tags.count("/") != len(tags) or re.search(r"(?i)<(html|body)\b", html):
        page = BeautifulSoup(re.sub(r"(?i)<!doctype[^>]*>", "", html), "html.parser")
        for tag in page.find_all(["html", "head", "body"]):
            tag.unwrap()
        html = str(page)
    return Fragment(html)
