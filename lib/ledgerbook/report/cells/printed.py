"""What a cell printed, as a terminal would leave it. Only the middle of a long text is cut."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_MOST_LINES = 200
_MOST_CHARACTERS = 20_000
# Of each end.
_KEPT_LINES = 40
_KEPT_CHARACTERS = 4_000


def _overwritten(line: str) -> str:
    # A progress bar draws itself again after a carriage return.
    shown = ""
    for piece in line.split("\r")[-50:]:
        piece = _COLOUR.sub("", piece)
        if "\b" in piece:
            kept: list[str] = []
            for character in piece:
                kept[len(kept) - (character == "\b") :] = character.strip("\b")
            piece = "".join(kept)
        shown = piece if piece.strip() else shown
    return _CONTROL.sub("", shown)


def printed(text: str) -> str:
    lines = text.strip("\n").split("\n")
    if len(lines) > _MOST_LINES:
        mark = f"[… {len(lines) - 2 * _KEPT_LINES:,} of {len(lines):,} lines left out …]"
        lines = [*lines[:_KEPT_LINES], mark, *lines[-_KEPT_LINES:]]
    shown = "\n".join(map(_overwritten, lines))
    if len(shown) <= _MOST_CHARACTERS:
        return shown
    mark = f"[… {len(text) - 2 * _KEPT_CHARACTERS:,} of {len(text):,} characters left out …]"
    return "\n".join([shown[:_KEPT_CHARACTERS], mark, shown[-_KEPT_CHARACTERS:]])
