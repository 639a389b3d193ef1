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
# A reading leads clearly if chardet's confidence in it is this much higher than in any other. One
# accented word is weak evidence, so the lead is divided by the number of such words, up to a limit.
_LEAD = 0.06
_MOST_WORDS = 6
_MOST_LINES = 5000
_warn_once = cache(terminal.warn)


def _first_difference(text: str, other: str) -> str:
    pairs = zip(text.split(), other.split(), strict=False)
    return next((word for word, theirs in pairs if word != theirs), text)[:30]


def find_encoding(binary: io.BufferedReader, where: str) -> str:
    """Ask chardet about the lines that are not plain ASCII. Of a pipe, it sees the beginning."""
    lines = iter(partial(binary.readline, 2**16), b"") if binary.seekable() else [binary.peek()]
    sample = b"".join(islice((x for x in lines if not x.isascii() or b"\0" in x), _MOST_LINES))
    if binary.seekable():
        binary.seek(0)
    if not sample:
        return "utf-8"
    import chardet

    found = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CANDIDATES.split())
    n_words = len({word for word in sample.split() if not word.isascii()})
    lowest = found[0]["confidence"] - _LEAD / min(max(n_words, 1), _MOST_WORDS)
    close = [(x["encoding"] or "utf-8").lower() for x in found if x["confidence"] > lowest]
    close += ["windows-1252"] if lowest < 0 else []  # chardet lists none that it has no faith in.
    # Of the encodings that read it alike, the commonest is named.
    readings: dict[str, str] = {}
    for encoding in sorted(close, key=lambda name: name != "windows-1252"):
        readings.setdefault(sample.decode(encoding, "replace"), encoding)
    first, *others = readings
    if others:
        words = [_first_difference(first, others[0])]
        words += [_first_difference(text, first) for text in others]
        listed = (f"{name} reads “{x}”" for name, x in zip(readings.values(), words, strict=True))
        raise InputError(
            f"The encoding of {where} is not clear: {first_few(listed, 6)}. Name the right one "
            "with --encoding, or in that parameter, or save the file as UTF-8."
        )
    return readings[first]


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
