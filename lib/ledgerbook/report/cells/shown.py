"""What the report shows of an output, and the part of the output that this takes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ledgerbook.project.notebooks import ROWS
from ledgerbook.report.cells.options import Options
from ledgerbook.report.parts import Output

# In a snapshot, an output with this in its metadata stands for one that the report did not show.
WITHHELD = "ledgerbook_withheld"
_MOST_TABLE_LINES = 1000
_SHOWABLE = re.compile(r"text/(html|markdown|latex)|image/.*|application/vnd\.(plotly|vega).*")
# Matplotlib draws these ids of clipping paths, markers and pictures anew each time.
_RANDOM_ID = re.compile(r'(?<=["#])(?:[phm]|image|C\d+_\d+_|Im_image)[0-9a-f]{10}(?=[")])')


class Shown(NamedTuple):
    """`kind` is "fig", "tbl", "text" or "other". A version is Markdown, or a notebook's output.

    A table's `note` stands after the table and its caption.
    """

    kind: str
    html: str | Output
    pdf: str | Output
    table_text: str = ""
    manuscript: str | None = None
    note: str = ""


def steady_svg(svg: str) -> str:
    """Return the drawing without what differs each time that Matplotlib draws it."""
    if "Matplotlib" not in svg:
        return svg
    ids: dict[str, str] = {}
    svg = re.sub(r"\s*<dc:date>[^<]*</dc:date>", "", svg)
    return _RANDOM_ID.sub(lambda found: ids.setdefault(found[0], f"drawn{len(ids)}"), svg)


def short_table(text: str) -> str:
    table, gap, note = text.partition("\n\n")
    lines = table.split("\n")
    if len(lines) <= _MOST_TABLE_LINES:
        return text
    mark = f"| … {len(lines) - 102:,} of {len(lines) - 2:,} rows left out … |"
    return "\n".join([*lines[:52], mark, *lines[-50:]]) + gap + note


def withheld(option: str) -> Output:
    """Return what is said of an output that is left out.

    `option` is the cell option that would bring it in.
    """
    return {"output_type": "display_data", "data": {}, "metadata": {WITHHELD: option}}


def is_asked_for(option: str, options: Options) -> bool:
    match option:
        case "warning":
            return bool(options.get("warning"))
        case "stdout":
            return bool(options.get("stdout", True))
        case "label":
            return str(options.get("label")).startswith("tbl-")
    return True


def _printed_text(version: str | Output) -> str | None:
    if isinstance(version, str) or version["output_type"] != "stream":
        return None
    return "".join(version["text"]).replace("\ue004", "").removesuffix("\n")


def _table_as_shown(output: Output, options: Options) -> list[Output]:
    """Return the table as the report shows it. A labelled one is exported whole."""
    text = "".join(output["data"]["text/markdown"])
    kept = output | {"data": {"text/markdown": short_table(text)}}
    if text == short_table(text) or is_asked_for("label", options):
        return [kept]
    rows = output["metadata"][ROWS]
    metadata = output["metadata"] | {ROWS: [*rows[:51], *rows[-50:]]}
    return [kept | {"metadata": metadata}, withheld("label")]


def without_unused_versions(output: Output) -> Output:
    data = output.get("data", {})
    if not any(map(_SHOWABLE.fullmatch, data)):
        return output
    used = {
        kind: x for kind, x in data.items() if kind == "text/plain" or _SHOWABLE.fullmatch(kind)
    }
    return output | {"data": used}


def as_shown(output: Output, shown: Sequence[Shown], options: Options) -> list[Output]:
    """Return the outputs that make the same report, and hold no more."""
    kind = output["output_type"]
    if not shown:
        if output.get("name") == "stderr" or "widget" in " ".join(output.get("data", ())):
            return [withheld("warning")]
        return [withheld("stdout")] if kind == "stream" and output["text"].strip() else []
    if output.get("metadata", {}).get(ROWS):
        return _table_as_shown(output, options)
    text = _printed_text(shown[0].pdf)
    if kind == "stream":
        return [output if text is None else output | {"text": text}]
    if kind == "error":
        return [output | {"evalue": "", "traceback": [text]}]
    data = {name: x for name, x in output["data"].items() if _SHOWABLE.fullmatch(name)}
    return [output | {"data": data if text is None else data | {"text/plain": text}}]
