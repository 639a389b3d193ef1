"""Finishes Quarto's Word file, so that it obeys its schema and its pictures fit."""

import re
import zipfile
from pathlib import Path
from typing import cast
from xml.dom.minidom import Document, Element, parseString

# The order in which ECMA-376 demands the children of these elements, each at most once.
_ORDER = {
    "w:pPr": """pStyle keepNext keepLines pageBreakBefore framePr widowControl numPr
        suppressLineNumbers pBdr shd tabs suppressAutoHyphens kinsoku wordWrap overflowPunct
        topLinePunct autoSpaceDE autoSpaceDN bidi adjustRightInd snapToGrid spacing ind
        contextualSpacing mirrorIndents suppressOverlap jc textDirection textAlignment
        textboxTightWrap outlineLvl divId cnfStyle rPr sectPr pPrChange""",
    "w:tblPr": """tblStyle tblpPr tblOverlap bidiVisual tblStyleRowBandSize tblStyleColBandSize
        tblW jc tblCellSpacing tblInd tblBorders shd tblLayout tblCellMar tblLook tblCaption
        tblDescription tblPrChange""",
    "w:tcPr": """cnfStyle tcW gridSpan hMerge vMerge tcBorders shd noWrap tcMar textDirection
        tcFitText vAlign hideMark headers cellIns cellDel cellMerge tcPrChange""",
    "m:mcPr": "count mcJc",
}
_PARTS = ("word/document.xml", "word/footnotes.xml", "word/styles.xml")
# Pages are measured in twips, of which an inch has 1,440, and pictures in EMUs.
_EMUS_PER_TWIP = 635
# A file that names no paper gets the reader's. This text area fits both Letter and A4.
_USUAL_AREA = 8400, 12960
_CAPTION_HEIGHT = 1440
_CELL_MARGINS = 216


def _children(element: Element, name: str | None = None) -> list[Element]:
    found = (child for child in element.childNodes if isinstance(child, Element))
    return [child for child in found if name in (None, child.tagName)]


def _number(element: Element, child: str, attribute: str, default: int = 0) -> int:
    given = [each.getAttribute(attribute) for each in _children(element, child)]
    return int(given[0]) if given and given[0].isdigit() else default


def _merge_properties(paragraph: Element) -> None:
    for later in _children(paragraph, "w:pPr")[1:]:
        for setting in _children(later):
            _children(paragraph, "w:pPr")[0].appendChild(setting)
        paragraph.removeChild(later)


def _put_in_order(properties: Element) -> None:
    """Sort the settings, and keep the last of any that is given twice."""
    order = [f"{properties.prefix}:{name}" for name in _ORDER[properties.tagName].split()]
    settings = {x.tagName: properties.removeChild(x) for x in _children(properties)}
    for name in sorted(settings, key=lambda name: [*order, name].index(name)):
        properties.appendChild(settings[name])


def _obey_schema(document: Document) -> None:
    for paragraph in document.getElementsByTagName("w:p"):
        _merge_properties(paragraph)
    for name in _ORDER:
        for properties in document.getElementsByTagName(name):
            _put_in_order(properties)
    for upright in document.getElementsByTagName("m:nor"):  # Text in a formula has no style.
        if isinstance(run := upright.parentNode, Element):
            for style in _children(run, "m:sty"):
                run.removeChild(style)
    for table in document.getElementsByTagName("w:tbl"):
        around, following = table.parentNode, table.nextSibling
        is_followed = isinstance(following, Element) and following.tagName == "w:tbl"
        if is_followed and isinstance(around, Element):  # Word would make one table of the two.
            around.insertBefore(document.createElement("w:p"), cast(Element, following))
        if not _children(table, "w:tblGrid"):  # As in a callout, which has one column.
            grid = document.createElement("w:tblGrid")
            column = grid.appendChild(document.createElement("w:gridCol"))
            column.setAttribute("w:w", str(_USUAL_AREA[0]))
            table.insertBefore(grid, _children(table, "w:tr")[0])


def _text_area(body: Element) -> tuple[float, float]:
    """Return the width and the height of a column of text."""
    for section in _children(body, "w:sectPr"):
        if _children(section, "w:pgSz"):
            left, right, top, bottom = (
                _number(section, "w:pgMar", f"w:{side}", 1440)
                for side in ("left", "right", "top", "bottom")
            )
            n_columns = _number(section, "w:cols", "w:num", 1)
            gaps = (n_columns - 1) * _number(section, "w:cols", "w:space", 720)
            width = _number(section, "w:pgSz", "w:w") - left - right - gaps
            return width / n_columns, _number(section, "w:pgSz", "w:h") - top - bottom
    return _USUAL_AREA


def _fit_table(table: Element, width: float, height: float) -> None:
    columns = [x for grid in _children(table, "w:tblGrid") for x in _children(grid)]
    widths = [float(column.getAttribute("w:w") or width) for column in columns]
    if sum(widths) > width:  # Pandoc takes every table to stand on a page of its usual width.
        widths = [each * width / sum(widths) for each in widths]
        for column, each in zip(columns, widths, strict=True):
            column.setAttribute("w:w", str(int(each)))
    for row in _children(table, "w:tr"):
        first = 0
        for cell in _children(row, "w:tc"):
            spans = (_number(x, "w:gridSpan", "w:val", 1) for x in _children(cell, "w:tcPr"))
            last = first + next(spans, 1)
            _fit(cell, max((sum(widths[first:last]) or width) - _CELL_MARGINS, 1), height)
            first = last


def _fit_picture(drawing: Element, width: float, height: float) -> None:
    extents = [*drawing.getElementsByTagName("wp:extent"), *drawing.getElementsByTagName("a:ext")]
    for extent in (each for each in extents if each.hasAttribute("cx")):
        across, down = (max(int(extent.getAttribute(axis)), 1) for axis in ("cx", "cy"))
        scale = min(1, width * _EMUS_PER_TWIP / across, height * _EMUS_PER_TWIP / down)
        extent.setAttribute("cx", str(int(across * scale)))
        extent.setAttribute("cy", str(int(down * scale)))


def _fit(element: Element, width: float, height: float) -> None:
    for child in _children(element):
        fit = {"w:tbl": _fit_table, "w:drawing": _fit_picture}.get(child.tagName, _fit)
        fit(child, width, height)


def _with_small_tables(styles: bytes) -> bytes:
    """Set tables in 9 points, unless the reference document gives them a size."""
    return re.sub(
        rb'(?s)(w:styleId="Table"[^>]*>(?:(?!<w:rPr|</w:style>).)*?)(?=<w:tblPr>)',
        rb'\1<w:rPr><w:sz w:val="18"/></w:rPr>',
        styles,
    )


def finish_word(path: Path) -> None:
    """Rewrite the file in place."""
    with zipfile.ZipFile(path) as file:
        parts = {name: file.read(name) for name in file.namelist()}
    parts["word/styles.xml"] = _with_small_tables(parts["word/styles.xml"])
    for name in parts.keys() & _PARTS:
        _obey_schema(document := parseString(parts[name]))
        for body in document.getElementsByTagName("w:body"):
            width, height = _text_area(body)
            _fit(body, width, height - _CAPTION_HEIGHT)
        parts[name] = document.toxml("UTF-8")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in parts.items():
            file.writestr(name, content)
