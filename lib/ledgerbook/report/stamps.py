"""Writes a result's marks on a picture, which then has them wherever it is pasted."""

import io
import re

_COLOUR = "#b3261e"
_VIEW = re.compile(
    r"""viewBox=["']\s*([-\d.e]+)[ ,]+([-\d.e]+)[ ,]+([\d.e]+)[ ,]+([\d.e]+)\s*["']"""
)
_HEIGHT = re.compile(r"""(?<=\sheight=["'])[\d.]+(?![\d.]*%)""")
# The words' height, as a share of the picture's width, and that of their band as a multiple of it.
_SIZE = 0.02
_BAND = 1.6


def _stamped_drawing(svg: str, words: str) -> str:
    opening = re.search(r"<svg\b[^>]*>", svg)
    if opening is None:
        return svg
    tag, place = opening[0], 'x="4" y="14" font-size="12"'
    if (view := _VIEW.search(tag)) and float(view[4]):
        left, top, width, height = map(float, view.groups())
        size = _SIZE * max(width, height)
        band = _BAND * size
        tag = tag.replace(view[0], f'viewBox="{left:g} {top - band:g} {width:g} {height + band:g}"')
        tag = _HEIGHT.sub(lambda old: f"{float(old[0]) * (1 + band / height):g}", tag)
        place = f'x="{left + size / 2:g}" y="{top - size / 2:g}" font-size="{size:g}"'
    font = "DejaVu Sans, Arial, Libertinus Serif, sans-serif"
    text = f'<text {place} font-family="{font}" fill="{_COLOUR}">{words}</text>'
    body, end, rest = svg[opening.end() :].rpartition("</svg>")
    return "".join([svg[: opening.start()], tag, body, text, end, rest])


def _stamped_pixels(content: bytes, words: str) -> bytes:
    from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

    picture = Image.open(io.BytesIO(content))
    size = max(11, round(_SIZE * max(picture.size)))
    font = ImageFont.load_default(size)
    band = round(_BAND * size)
    width = max(picture.width, round(font.getlength(words)) + size)
    page = Image.new("RGB", (width, picture.height + band), "white")
    page.paste(layer := picture.convert("RGBA"), (0, band), layer)
    ImageDraw.Draw(page).text((size / 2, size / 4), words, _COLOUR, font)
    about = PngImagePlugin.PngInfo()
    about.add_text("Warning", words)
    kept = {name: picture.info[name] for name in ("dpi",) if name in picture.info}
    page.save(file := io.BytesIO(), picture.format, pnginfo=about, quality=95, **kept)
    return file.getvalue()


def stamped(content: bytes, suffix: str, marks: str) -> bytes:
    """Return the picture with a band above it that gives the marks, if there are any."""
    if not marks:
        return content
    words = f"[{marks}]"
    if suffix == ".svg":
        text = _stamped_drawing(content.decode(errors="surrogateescape"), words)
        return text.encode(errors="surrogateescape")
    return _stamped_pixels(content, words)
