"""Reads a PDF back: its text, the part of that which is in the colour of values, and its links."""

import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

# The extension's filter keeps this colour for quoted values.
_VALUE_COLOUR = (0x0B, 0x53, 0x94)
# PDFium's marks for a hyphen at the end of a line.
_HYPHENS = {0x02: "-", 0xFFFE: "-"}


class PdfText(NamedTuple):
    """`dead_links` has the number of the page of each link that leads nowhere."""

    text: str
    values: str
    dead_links: list[int]


def _coloured(page: Any, text: Any) -> Iterator[str]:
    colour = [ctypes.c_uint() for _ in range(4)]
    for piece in page.get_objects([raw.FPDF_PAGEOBJ_TEXT]):
        raw.FPDFPageObj_GetFillColor(piece.raw, *colour)
        if tuple(channel.value for channel in colour[:3]) == _VALUE_COLOUR:
            size = raw.FPDFTextObj_GetText(piece.raw, text.raw, None, 0)
            buffer = (ctypes.c_ushort * (size // 2))()
            raw.FPDFTextObj_GetText(piece.raw, text.raw, buffer, size)
            yield bytes(buffer)[:-2].decode("utf-16-le", errors="replace")


def _has_dead_link(document: Any, page: Any) -> bool:
    position = ctypes.c_int(0)
    link = raw.FPDF_LINK()
    while raw.FPDFLink_Enumerate(page.raw, position, ctypes.byref(link)):
        action = raw.FPDFLink_GetAction(link)
        if not action or raw.FPDFAction_GetType(action) == raw.PDFACTION_GOTO:
            target = raw.FPDFLink_GetDest(document.raw, link)
            if not target or raw.FPDFDest_GetDestPageIndex(document.raw, target) < 0:
                return True
    return False


def read_pdf(path: Path) -> PdfText:
    texts = []
    values: list[str] = []
    dead_links = []
    try:
        with pdfium.PdfDocument(path) as document:
            for number, page in enumerate(document, start=1):
                text = page.get_textpage()
                texts.append(text.get_text_range())
                values += _coloured(page, text)
                dead_links += [number] * _has_dead_link(document, page)
    except pdfium.PdfiumError as error:
        raise ValueError(f"it is not a readable PDF ({error})") from None
    whole, coloured = ("\n".join(each).translate(_HYPHENS) for each in (texts, values))
    return PdfText(whole, coloured, dead_links)
