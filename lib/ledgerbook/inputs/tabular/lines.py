"""Streams the lines of a text file, in the encodings in which spreadsheets save."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import count

from ledgerbook.errors import InputError

LONGEST = 1_000_000
_UNDECODED = re.compile("[\udc80-\udcff]")
# Western text has an accent here and there. Another alphabet, misread, is nothing else.
_NOT_WESTERN = re.compile("[\xc0-\xff]{4}|[^\0-\x7f]{8}|\ufffd")


def _western(line: str) -> str | None:
    """The line's bytes as Windows-1252, unless they look like UTF-8 or another encoding."""
    n_undecoded = len(_UNDECODED.findall(line))
    if sum(letter > "\x7f" for letter in line) > 2 * n_undecoded:
        return None
    text = line.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
    return None if _NOT_WESTERN.search(text) else text


def read_lines(binary: io.BufferedReader, where: str) -> Iterator[str]:
    """UTF-16 after its mark. Otherwise the first accent decides between UTF-8 and Windows-1252."""
    head = binary.peek(3)
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    is_western = False if is_wide or head.startswith(codecs.BOM_UTF8) else None
    # Bad bytes are carried as far as their line, so that the message can name it.
    file = io.TextIOWrapper(binary, "utf-16" if is_wide else "utf-8-sig", "surrogateescape")
    for number in count(1):
        line: str | None
        try:
            line = file.readline(LONGEST + 1)
        except UnicodeError:
            line = None
        if line and not line.isascii():
            is_broken = bool(_UNDECODED.search(line))
            is_western = is_broken if is_western is None else is_western
            line = _western(line) if is_western else None if is_broken else line
        if line and "\0" in line:
            raise InputError(
                f"{where}, line {number}: a NUL byte, as in a binary file or in UTF-16 without a "
                "byte-order mark. Save the file as UTF-8."
            )
        if line is None:
            raise InputError(
                f"{where}, line {number}: not UTF-8, UTF-16 or Windows-1252 text, or a mix of "
                "them. Save the file as UTF-8."
            )
        if len(line) > LONGEST:
            raise InputError(f"{where}, line {number}: over {LONGEST:,} characters. Shorten it.")
        if not line:
            return
        yield line
