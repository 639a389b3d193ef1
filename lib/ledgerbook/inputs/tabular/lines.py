"""Streams the lines of a text file, and says where they may have been misread."""

import io
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few

LONGEST = 1_000_000
# Among all that chardet knows, it takes a lone £ for the sign of some rare code page.
_CANDIDATES = """utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1250 cp1251 cp1252 cp1253 cp1254
cp1255 cp1256 cp1257 cp874 iso8859-2 koi8-r mac-roman cp932 cp949 gb18030 big5"""
# A few accents fit many encodings about equally well, and this one is by far the commonest.
_HEAD_START = {"Windows-1252": 0.015}
_warn_once = cache(terminal.warn)


def guess_encoding(binary: io.BufferedReader) -> str:
    """From the stretches that are not plain ASCII. Of a pipe, only the beginning is seen."""
    stretches = iter(partial(binary.read, 256), b"") if binary.seekable() else [binary.peek()]
    sample = b"".join(islice((x for x in stretches if not x.isascii() or b"\0" in x), 1000))
    if binary.seekable():
        binary.seek(0)
    if not sample:
        return "utf-8"
    import chardet

    found = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CANDIDATES.split())
    best = max(found, key=lambda x: x["confidence"] + _HEAD_START.get(str(x["encoding"]), 0))
    return (best["encoding"] or "utf-8").lower()


def read_lines(binary: io.BufferedReader, where: str, encoding: str) -> Iterator[str]:
    file = io.TextIOWrapper(binary, encoding, "replace")
    is_legacy = not encoding.startswith("utf")
    damaged, like_utf8, n_accented = [], [], 0
    for number, line in enumerate(iter(partial(file.readline, LONGEST + 1), ""), start=1):
        if "\0" in line:
            raise InputError(f"{where}, line {number}: a NUL byte. Save the file as UTF-8 text.")
        if len(line) > LONGEST:
            raise InputError(f"{where}, line {number}: over {LONGEST:,} characters. Shorten it.")
        if "\ufffd" in line:
            damaged.append(number)
        if is_legacy and not line.isascii():
            n_accented += 1
            if "\ufffd" not in line.encode(encoding, "replace").decode("utf-8", "replace"):
                like_utf8.append(number)
        yield line.removeprefix("\ufeff")
    if like_utf8:
        doubt = f"{where}, line {first_few(like_utf8)}: read as {encoding}, but looks like UTF-8."
        if 2 * len(like_utf8) > n_accented:
            raise InputError(f"{doubt} Give --encoding utf-8, or set that parameter.")
        _warn_once(doubt)
    if damaged:
        _warn_once(
            f"{where}, line {first_few(damaged)}: \ufffd stands for bytes that are not {encoding}. "
            "If the file has another encoding, give --encoding."
        )
