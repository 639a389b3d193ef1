"""The files that go with the report, and the HTML that is put in after Quarto has finished."""

import base64
import hashlib
import io
import mimetypes
import re
from collections.abc import Callable
from pathlib import Path

from ledgerbook.report.parts import raw

FOLDER = "_stitched"
_PICTURES = {"PNG": ".png", "JPEG": ".jpg", "GIF": ".gif", "WEBP": ".webp"}
_INSERT = re.compile(rf"<!-- insert ({FOLDER}/[\w-]+\.html) -->")
# What the extension's filter leaves in place of a cell's code.
_CODE = re.compile(r'<span id="[\w-]+"><a [^<>]*></a>(stitched_code_\w{40})</span>')
_SOURCE = re.compile(rf' src="({FOLDER}/[\w.-]+)"')


class Assets:
    """A file is named after its content, so the names say all that there is to say of them."""

    def __init__(self) -> None:
        self.files: dict[str, Callable[[], bytes]] = {}

    def add_later(self, identity: bytes, suffix: str, make: Callable[[], bytes]) -> str:
        """Add a file that is costly, and that `check` does not need."""
        name = f"{FOLDER}/{hashlib.sha256(identity).hexdigest()[:16]}{suffix}"
        self.files[name] = make
        return name

    def add(self, content: bytes, suffix: str) -> str:
        return self.add_later(content, suffix, lambda: content)

    def add_picture(self, content: bytes) -> str:
        """Add the picture in a format that both a browser and Typst read, whatever its file was
        called.
        """
        from PIL import Image

        if re.match(rb"(?s)\W*<.*?(?<=<)svg\b", content):
            return self.add(content, ".svg")
        try:
            picture = Image.open(io.BytesIO(content))
            if picture.format in _PICTURES:
                return self.add(content, _PICTURES[picture.format])
            picture.convert("RGBA").save(converted := io.BytesIO(), "PNG")
        except OSError:
            raise ValueError("is no picture that can be read. Save it as PNG or SVG.") from None
        return self.add(converted.getvalue(), ".png")

    def insert(self, html: str) -> str:
        """Return Markdown that stands for this HTML, which Quarto then neither reads
        nor changes.
        """
        return inserting(self.add(html.encode(errors="replace"), ".html"))

    def write(self, folder: Path, source: bytes) -> None:
        """Write the files that the source names, itself or through an insert."""
        (folder / FOLDER).mkdir(parents=True, exist_ok=True)
        for name in set(re.findall(rf"{FOLDER}/\w+\.\w+", source.decode(errors="ignore"))):
            if name in self.files and not (folder / name).exists():
                (folder / name).write_bytes(content := self.files[name]())
                if name.endswith(".html"):
                    self.write(folder, content)


def inserting(name: str) -> str:
    return raw(f"<!-- insert {name} -->", "html")


def complete(page: Path) -> None:
    """Put the inserts and the pictures into the page that Quarto has written."""

    def embedded(found: re.Match[str]) -> str:
        if not (path := page.parent / found[1]).is_file():
            return found[0]
        kind = mimetypes.guess_type(path)[0] or f"image/{path.suffix[1:]}"
        return f' src="data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"'

    def content(name: str) -> str:
        return (page.parent / name).read_text(encoding="utf-8")

    html = _CODE.sub(lambda found: content(f"{FOLDER}/{found[1]}.html"), content(page.name))
    html = _INSERT.sub(lambda found: content(found[1]), html)
    page.write_text(_SOURCE.sub(embedded, html), encoding="utf-8")
