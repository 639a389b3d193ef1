"""Chooses, among the versions of each output, one for the HTML and one for the PDF."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ledgerbook.gate.outputs import joined_streams
from ledgerbook.markdown import escape
from ledgerbook.project.notebooks import ROWS, SCORES, Cell
from ledgerbook.report.cells import charts
from ledgerbook.report.cells.echoes import is_echo
from ledgerbook.report.cells.fragments import Fragment, fragment
from ledgerbook.report.cells.options import Options, float_kind
from ledgerbook.report.cells.printed import printed
from ledgerbook.report.cells.shown import (
    WITHHELD,
    Shown,
    as_shown,
    is_asked_for,
    short_table,
    steady_svg,
    withheld,
)
from ledgerbook.report.document import Document, ShownTable
from ledgerbook.report.parts import Output, raw, shielded
from ledgerbook.report.plain_tables import PlainTable
from ledgerbook.report.prose.pictures import Pictures, picture_in
from ledgerbook.runner.results import Result
from ledgerbook.store.progress import ASIDE

_PICTURES = ("image/svg+xml", "image/png", "image/jpeg")
# What Python prints of an object that has nothing to say as text.
_PLACEHOLDER = re.compile(r"<[^\n]*>|alt\.\w+\(\.\.\.\)|")
_PROGRESS_BAR = re.compile(r"\d%\||\[\d\d:\d\d.*(/s|s/\w+)\]|(Int|Float)Progress\(")
_WIDGET = "application/vnd.jupyter.widget-view+json"


def _is_empty(content: object) -> bool:
    if isinstance(content, dict):
        return all(map(_is_empty, content.values()))
    return all(map(_is_empty, content)) if isinstance(content, list) else content in ("", None)


def _left_out(words: str) -> str:
    return f"[{words}]{{.left-out}}"


def _display(kind: str, content: object, metadata: Mapping[str, Any] | None = None) -> Output:
    # Quarto needs a list of lines.
    data = {kind: content if isinstance(content, list) else [content]}
    return {"output_type": "display_data", "data": data, "metadata": metadata or {}}


def _raw_html(html: str) -> str:
    return raw(html.replace("{{<", "{{&lt;"), "html")


def _for_quarto(html: str) -> Output:
    # As text/html, it would have Quarto fetch jQuery and require.js.
    return _display("text/markdown", _raw_html(html))


@dataclass
class Outputs:
    """Those of one stored cell."""

    document: Document
    result: Result
    cell: Cell
    options: Options
    where: str

    def _text(self, text: str, name: str = "stdout") -> Output:
        return {"output_type": "stream", "name": name, "text": [shielded(printed(text)) + "\n"]}

    def _printed(self, text: str, name: str = "stdout") -> Iterator[Shown]:
        if (output := self._text(text, name))["text"][0].strip():
            yield Shown("text", output, output)

    def _fault(self, text: str) -> None:
        # Only a note, if the notebook is not run here and so nobody can mend its outputs.
        say = self.document.note if self.result.plan.step.executed else self.document.blemish
        say(self.where, text)

    def _withheld(self, what: str) -> None:
        if "warning" not in self.options:
            self.document.note(
                self.where,
                f"{what} is left out. Write `#| warning: true` to show it, or `false` to say so.",
            )

    def _markdown(self, text: str) -> Shown:
        is_table = bool(re.search(r"(?m)^[ |:]*-[ |:-]*\|[ |:-]*$", text))
        if is_table:
            self.document.tabulate_text(text)
        is_stored = self.result.plan.step.executed
        text = self.document.prose(text, self.where, None, self.cell.code, is_stored)
        return Shown("tbl" if is_table else "other", text, text, text)

    def _own_table(self, text: str) -> Shown:
        self.document.look_for_paths(text := short_table(text), self.where)
        text, _, note = text.partition("\n\n")
        if "tbl-colwidths" in self.options:
            return Shown("tbl", text, text, text, note=note)
        table = PlainTable.of_markdown(text)
        page = self.document.assets.insert(table.html())
        return Shown("tbl", page, table.typst(), text, text, note)

    def _picture(self, output: Output) -> str | Output | None:
        data = output["data"]
        for kind in (kind for kind in _PICTURES if kind in data):
            size = output.get("metadata", {}).get(kind, {})
            picture = steady_svg("".join(data[kind])) if "svg" in kind else "".join(data[kind])
            return _display(kind, picture, {kind: size} if size else None)
        content = picture_in(data)
        return f"![]({self.document.assets.add_picture(content)})" if content else None

    def _formula(self, text: str) -> str:
        # IPython and SymPy mark a displayed formula in this way.
        text = re.sub(r"(?s)\A\$\\displaystyle\s*([^$]*)\$\Z", r"$$\1$$", text.strip())
        text = re.sub(r"(?s)(?<!\\)\\\[(.*?)(?<!\\)\\\]", r"$$\1$$", text)
        return self.document.for_pandoc(text.replace("@", "\\@"), self.where)

    def _chart(self, chart: charts.Chart, picture: str | Output | None) -> Shown:
        assets = self.document.assets
        try:
            html = charts.interactive(chart, assets)
            self.document.scripts[charts.library_script(chart, assets)] = self.where
        except ValueError:
            if picture:
                return Shown("fig", picture, picture)
            raise
        if not picture and (file := charts.picture(chart, assets, self.where)):
            picture = f"![]({file})"
        note = _left_out("This chart is interactive, and is in the HTML version of the report.")
        return Shown("fig", html, picture or note)

    def _fragment(self, html: str) -> Fragment:
        scope = self.document.scope
        pictures = Pictures(self.document.assets, scope.folder)
        # What looks like a tag inside a script is none.
        pieces = re.split(r"(?is)(<script\b(?![^>]*\bsrc=).*?</script>)", html)
        pieces[::2] = map(pictures.in_html, pieces[::2])
        found = fragment("".join(pieces), self.document.html_ids, scope.name)
        for trouble in pictures.missing:
            raise ValueError(trouble)
        for address in [*pictures.remote, *found.loaded()]:
            raise ValueError(
                f"its output loads {address}, and the report must work with no network. Show a "
                "picture of it, or HTML that holds all that it needs."
            )
        self.document.look_for_paths(found.without_styles(), self.where)
        return found

    def _html(self, data: Mapping[str, Any], picture: str | Output | None) -> Shown:
        try:
            found = self._fragment("".join(data["text/html"]))
        except ValueError:
            if picture:
                return Shown("fig", picture, picture)
            raise
        if found.is_table:
            self.document.tabulate_text(found.without_styles())
            # Beside the cell's caption, Quarto would number the table's own as well.
            table, own = found.without_caption() if float_kind(self.options) else (found.html, "")
            return Shown("tbl", _for_quarto(table), _for_quarto(table), table, note=escape(own))
        block = f'<div class="cell-output cell-output-display">{found.html}</div>'
        html = self.document.assets.insert(f"<!-- output -->{block}<!-- end of output -->")
        text = "".join(data.get("text/plain", "")).strip()
        if picture:
            return Shown("fig", html, picture)
        if "text/markdown" in data:
            return Shown(
                "other", html, self.document.for_pandoc("".join(data["text/markdown"]), self.where)
            )
        if not _PLACEHOLDER.fullmatch(text) or (text := found.printed_text()):
            return Shown("other", html, self._text(text))
        still = _raw_html(found.without_styles())
        note = _left_out("This output is interactive, and is in the HTML version of the report.")
        return Shown("other", html, f"{still}\n\n{note}" if found.is_live else still)

    def _rich(self, output: Output) -> Iterator[Shown]:
        """Return the output's best version, in the order in which JupyterLab prefers
        the versions.
        """
        data = output["data"]
        text = "".join(data.get("text/plain", ""))
        picture = self._picture(output)
        others = data.keys() - {"text/plain"}
        if _is_empty(data):
            return
        if rows := output.get("metadata", {}).get(ROWS):
            scores = [cell["shown"] for cell in output["metadata"].get(SCORES, ())]
            shown = ShownTable(rows, scores, self.result.plan.step.name)
            self.document.tabulate(shown, self.options.get("label"))
            yield self._own_table("".join(data["text/markdown"]))
        elif chart := charts.chart_in(data):
            yield self._chart(chart, picture)
        elif "text/html" in data:
            if not charts.only_loads_plotly("".join(data["text/html"])):
                yield self._html(data, picture)
        elif "text/markdown" in data:
            yield self._markdown("".join(data["text/markdown"]))
        elif "text/latex" in data:
            formula = self._formula("".join(data["text/latex"]))
            yield Shown("other", formula, formula)
        elif picture:
            yield Shown("fig", picture, picture)
        elif "application/json" in data:
            yield from self._printed(
                json.dumps(data["application/json"], indent=1, ensure_ascii=False)
            )
        elif _WIDGET in data and _PROGRESS_BAR.search(text):
            if self.options.get("warning"):
                yield from self._printed(f"[a progress bar] {text.partition('0%')[0]}")
            self._withheld("its progress bar")
        elif _WIDGET in data:
            raise ValueError("a widget needs a running kernel. Show its result as a plain output.")
        elif others and (_PLACEHOLDER.fullmatch(text.strip()) or "javascript" in " ".join(others)):
            raise ValueError(f"{min(others)} cannot be shown. Display a picture, HTML or text.")
        elif not is_echo(output, self.cell, self.options, self.result, self.document.results):
            yield from self._printed(text)

    def _why_lacking(self) -> str:
        run = self.document.results.run
        if run.snapshot:
            return (
                "the snapshot lacks an output that the report did not show when it was taken. "
                "Take a new one where the run is."
            )
        again = run.command(f"run {self.result.plan.step.name} --force")
        return f"its archive lacks an output that was hidden when it was packed. Use {again}."

    def _frames(self, error: Output) -> list[str]:
        """Of a notebook that failed, only the author's own frames are shown."""
        frames: list[str] = error.get("traceback") or []
        theirs = re.compile(
            r"File .*((site|dist)-packages|lib/python3|ledgerbook/)|File \S+\.px[id]"
        )
        return [x for x in frames if not (self.result.failure and theirs.match(printed(x)))]

    def _one(self, output: Output) -> Iterator[Shown]:
        if option := output.get("metadata", {}).get(WITHHELD):
            if is_asked_for(option, self.options):
                raise ValueError(self._why_lacking())
        elif output["output_type"] == "error":
            if not (self.options.get("error") or self.cell.may_fail or self.result.failure):
                self._fault("it shows an error. Mend it, or `#| error: true`.")
            summary = f"{output['ename']}: {output['evalue']}"
            # A path is found only once its colour is off.
            frames = (self.document.results.gate.clean(printed(x)) for x in self._frames(output))
            yield from self._printed("\n".join(frames) or summary, "stderr")
        elif output["output_type"] != "stream":
            yield from self._rich(output)
        elif output["name"] == "stderr":
            if self.options.get("warning"):
                yield from self._printed(output["text"], "stderr")
            elif output["text"].strip():
                start = textwrap.shorten(self._text(output["text"])["text"][0], 90)
                self._withheld(f"what it wrote to standard error, “{start}”,")
        elif self.options.get("output") == "asis":
            yield self._markdown(output["text"])
        elif self.options.get("stdout", True):
            yield from self._printed(output["text"])

    def __iter__(self) -> Iterator[Shown]:
        own = [x for x in self.cell.outputs if not x.get("metadata", {}).get(ASIDE)]
        kept = self.document.outputs.setdefault(self.result.plan.step.name, {})
        kept[self.cell.id] = []
        for output in joined_streams(own):
            try:
                shown = list(self._one(output))
                kept[self.cell.id] += as_shown(output, shown, self.options)
            except ValueError as error:
                self._fault(f"{error} Or write `#| output: false`.")
                note = _left_out("An output could not be shown.")
                shown = [Shown("other", note, note)]
                kept[self.cell.id].append(withheld("output"))
            yield from shown
