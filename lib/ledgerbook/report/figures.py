"""The report's pictures as files that are named after their labels, in the forms journals take."""

import io
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ledgerbook.errors import LedgerbookError, listing
from ledgerbook.report.assets import FOLDER, Assets
from ledgerbook.report.parts import Part
from ledgerbook.report.quarto import get_quarto
from ledgerbook.report.stamps import stamped

PICTURE = re.compile(rf"{FOLDER}/\w+\.(?:svg|png|jpg|gif|webp)\b")
_PLACE = re.compile(
    rf"(?m)^ *:{{3,}} *(?P<fence>.*)"
    rf"|(?P<picture>{PICTURE.pattern})(?:[^()\n]*\)(?P<attributes>\{{[^{{}}]*\}}))?"
)
_LABEL = re.compile(r"#(fig-[\w-]+)")
# In the HTML, a supplement stands between these tags.
_SUPPLEMENT = re.compile(r'<details id="(fig-[\w-]+)" class="supplement">|</details>')
_DOTS_PER_INCH = 300
# PDFium writes the time and a random id into each file. Others of the same length keep its offsets.
_MOMENT = re.compile(rb"(?<=/CreationDate\(D:)\d+|(?<=/ID\[)<[0-9A-F]+><[0-9A-F]+>")


def _labelled(parts: Sequence[Part]) -> Iterator[tuple[str | None, str]]:
    """Yield each picture, after the label that is nearest around it."""
    blocks: list[str] = []
    supplement = None
    for part in parts:
        text = part.manuscript or part.text
        if part.only == "html":
            if tag := _SUPPLEMENT.search(text):
                supplement = tag[1]
            yield from ((supplement, picture) for picture in PICTURE.findall(text) if supplement)
            continue
        for found in _PLACE.finditer(text):
            if found["picture"]:
                labels = _LABEL.findall(" ".join([*blocks, found["attributes"] or ""]))
                yield labels[-1] if labels else None, found["picture"]
            elif found["fence"]:
                blocks.append(found["fence"])
            elif blocks:
                blocks.pop()


def _as_pdfs(pictures: Mapping[str, bytes]) -> Iterator[bytes]:
    """Convert the pictures.

    Typst sets each on a page of its own size, and keeps a drawing's lines as lines.
    """
    import pypdfium2

    with tempfile.TemporaryDirectory() as scratch:
        for name, content in pictures.items():
            Path(scratch, name).write_bytes(content)
        pages = [f'#page(width: auto, height: auto, margin: 0pt, image("{x}"))' for x in pictures]
        Path(scratch, "all.typ").write_text("\n".join(pages), encoding="utf-8")
        command = [str(get_quarto().path), "typst", "compile", "all.typ"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, encoding="utf-8")
        if done.returncode:
            said = done.stderr.splitlines()
            raise LedgerbookError(listing("A picture cannot be converted. Save it anew:", said))
        whole = pypdfium2.PdfDocument(Path(scratch, "all.pdf").read_bytes())
    for number in range(len(pictures)):
        single = pypdfium2.PdfDocument.new()
        single.import_pages(whole, [number])
        single.save(file := io.BytesIO(), version=15)  # The newest that pdfLaTeX expects.
        yield _MOMENT.sub(lambda found: re.sub(rb"[0-9A-F]", b"1", found[0]), file.getvalue())


class Figures:
    """`named` has each picture's asset, by its label. Several under one label are numbered."""

    def __init__(self, parts: Sequence[Part], assets: Assets, marks: Mapping[str, str]) -> None:
        self._assets = assets
        self._marks = marks
        grouped: dict[str | None, dict[str, None]] = {}
        for label, asset in _labelled(parts):
            if asset in assets.files:
                grouped.setdefault(label, {})[asset] = None
        self.named = {f"picture-{Path(x).stem}": x for x in grouped.pop(None, {})}
        for label, members in grouped.items():
            for number, asset in enumerate(members, start=1):
                self.named[f"{label}.{number}" if len(members) > 1 else f"{label}"] = asset

    def _marked(self, name: str) -> bytes:
        asset = self.named[name]
        marks = self._marks.get(name.partition(".")[0], "")
        return stamped(self._assets.files[asset](), Path(asset).suffix, marks)

    @cached_property
    def as_drawn(self) -> dict[str, bytes]:
        """Return the labelled pictures, by their path beside the report."""
        return {
            f"figures/{name}{Path(asset).suffix}": self._marked(name)
            for name, asset in self.named.items()
            if name.startswith("fig-")
        }

    @cached_property
    def pdfs(self) -> dict[str, bytes]:
        """Return all the pictures as PDFs, by their path beside the report."""
        pictures = {k + Path(x).suffix: self._marked(k) for k, x in self.named.items()}
        paths = [f"figures/{name}.pdf" for name in self.named]
        return dict(zip(paths, _as_pdfs(pictures), strict=True)) if paths else {}

    def _as_png(self, name: str) -> bytes:
        import pypdfium2

        page = pypdfium2.PdfDocument(self.pdfs[f"figures/{name}.pdf"])[0]
        picture = page.render(scale=_DOTS_PER_INCH / 72).to_pil()
        picture.save(file := io.BytesIO(), "PNG", dpi=(_DOTS_PER_INCH, _DOTS_PER_INCH))
        return file.getvalue()

    def address(self, asset: str, suffix: str) -> str:
        """Return the address of the picture in a form that the manuscript of that
        suffix can show.
        """
        name = next((name for name, each in self.named.items() if each == asset), None)
        if name is None or (suffix == "docx" and asset.endswith((".png", ".jpg"))):
            return asset
        if suffix == "tex":
            return f"figures/{name}.pdf"
        return self._assets.add_later(self._marked(name), ".png", lambda: self._as_png(name))
