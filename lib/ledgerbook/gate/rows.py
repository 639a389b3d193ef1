"""Finds the rows of a user's own data in a text, and puts their places in their stead."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable

# An entity of HTML and an escaped line break part words as a space does.
_WORD = re.compile(r"&#?\w+;|\\[nrt]|([^\W_]+)")
_NO_LETTER = re.compile(r"[\W_]+")
# Both count letters and digits. A shorter row could be any heading, and a shorter beginning of a
# row any phrase.
_SHORTEST_ROW = 12
_SHORTEST_BEGINNING = 30


def _letters(text: str) -> str:
    return _NO_LETTER.sub("", text).casefold()


class PrivateRows:
    """They are known by their letters and digits, so case, spacing and markup do not matter."""

    def __init__(self, rows: Iterable[tuple[str, str]] = (), labels: Collection[str] = ()) -> None:
        """Index the `rows`, which are pairs of a text and its place.

        The names of classes are not private.
        """
        public = set(map(_letters, labels))
        self._places: dict[str, str] = {}
        for text, place in rows:
            if len(letters := _letters(text)) >= _SHORTEST_ROW and not letters.isdigit():
                self._places.setdefault(letters, place)
        self._sorted = sorted(self._places.keys() - public)

    def __bool__(self) -> bool:
        return bool(self._sorted)

    def _row_that_begins(self, letters: str) -> str | None:
        at = bisect_left(self._sorted, letters)
        is_found = at < len(self._sorted) and self._sorted[at].startswith(letters)
        return self._sorted[at] if is_found else None

    def _longest(self, words: list[re.Match[str]], first: int) -> tuple[int, str] | None:
        """Return the last word of the row that begins at the `first`, and that row's place."""
        letters, found = "", None
        for last in range(first, len(words)):
            letters += words[last][1].casefold()
            if (row := self._row_that_begins(letters)) is None:
                break
            if row == letters or len(letters) >= _SHORTEST_BEGINNING:
                found = last, self._places[row]
        return found

    def hide(self, text: str) -> str:
        if not self:
            return text
        words = [found for found in _WORD.finditer(text) if found[1]]
        pieces, done, at = [], 0, 0
        while at < len(words):
            if found := self._longest(words, at):
                pieces += [text[done : words[at].start()], f"[{found[1]}]"]
                at = found[0]
                done = words[at].end()
            at += 1
        return "".join([*pieces, text[done:]])
