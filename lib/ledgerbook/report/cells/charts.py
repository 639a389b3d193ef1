"""plotly's and altair's charts, with their scripts taken from installed packages."""

import json
import re
from collections.abc import Iterator, Mapping
from importlib import metadata
from typing import Any, NamedTuple

from ledgerbook.errors import LedgerbookError
from ledgerbook.report.assets import Assets, inserting

_PLOTLY = "application/vnd.plotly.v1+json"
_VEGA = re.compile(r"application/vnd\.vega(lite)?\.v\d+[.+]json")
_ALTAIR_CALL = re.compile(r"""\}\)\((?=\{")|\bvar spec = (?=\{)""")
_PLOTLY_CALL = re.compile(r"""Plotly\.newPlot\(\s*["'][^"']+["'],\s*(?=\[)""")
_PLOTLY_FRAMES = re.compile(r"""Plotly\.addFrames\(\s*["'][^"']+["'],\s*(?=\[)""")
_ON_A_MAP = re.compile(r"geo$|^choropleth|map(box)?$")
_PACKAGES = {"plotly": "plotly", "vega": "vl-convert-python"}


class Chart(NamedTuple):
    """`library` is "plotly" or "vega"."""

    library: str
    spec: dict[str, Any]


def _json_at(text: str, start: int) -> Iterator[Any]:
    """Yield the arguments of a call, as long as they are JSON."""
    while re.match(r"[\[{]", text[start : start + 1]):
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except ValueError:
            return
        yield value
        start = end + len(re.split(r"[^\s,]", text[end : end + 200])[0])


def chart_in(data: Mapping[str, Any]) -> Chart | None:
    """Return the chart from the library's own format, or from HTML that would load the library from
    the web.
    """
    for kind, spec in data.items():
        if kind == _PLOTLY or _VEGA.fullmatch(kind):
            return Chart("plotly" if kind == _PLOTLY else "vega", spec)
    html = "".join(data.get("text/html", ""))
    if len(calls := list(_PLOTLY_CALL.finditer(html))) == 1:
        spec = dict(zip(("data", "layout", "config"), _json_at(html, calls[0].end()), strict=False))
        if frames := _PLOTLY_FRAMES.search(html):
            spec["frames"] = next(_json_at(html, frames.end()), [])
        return Chart("plotly", spec) if spec else None
    if "vegaEmbed" in html and (call := _ALTAIR_CALL.search(html)):
        return next((Chart("vega", spec) for spec in _json_at(html, call.end())), None)
    return None


def only_loads_plotly(html: str) -> bool:
    """Return whether the output is what plotly sends ahead of its first chart, which
    shows nothing.
    """
    return "window.PlotlyConfig" in html[:500] and "<div" not in re.sub(r"(?s)<script.*", "", html)


def _addresses(spec: object) -> Iterator[str]:
    if isinstance(spec, dict):
        if isinstance(data := spec.get("data"), dict) and isinstance(data.get("url"), str):
            yield data["url"]
        for name in spec.keys() - {"datasets", "values"}:
            yield from _addresses(spec[name])
    elif isinstance(spec, list):
        for each in spec:
            yield from _addresses(each)


def _version(chart: Chart) -> str:
    try:
        return metadata.version(_PACKAGES[chart.library])
    except metadata.PackageNotFoundError:
        raise ValueError(
            f"its chart needs the package {_PACKAGES[chart.library]} where the report is rendered. "
            "Install ledgerbook's extra `charts`."
        ) from None


def _script(library: str) -> bytes:
    if library == "plotly":
        from plotly.offline import get_plotlyjs

        code = get_plotlyjs()
    else:
        import vl_convert

        code = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    return (
        f"<script>{re.sub(r'<(?=/script|!--)', lambda _: chr(92) + 'x3C', code)}</script>".encode()
    )


def library_script(chart: Chart, assets: Assets) -> str:
    """Return the Markdown that must stand once in the page."""
    identity = f"{chart.library} {_version(chart)}".encode()
    return inserting(assets.add_later(identity, ".html", lambda: _script(chart.library)))


def interactive(chart: Chart, assets: Assets) -> str:
    """Return the Markdown for the HTML."""
    if chart.library == "plotly":
        if any(_ON_A_MAP.search(x.get("type", "")) for x in chart.spec.get("data", ())):
            raise ValueError("its map loads outlines or tiles from the web. Show it as a picture.")
        spec = chart.spec | {"config": {"responsive": True, **chart.spec.get("config", {})}}
        call = "Plotly.newPlot(place, spec)"
    else:
        for address in _addresses(spec := chart.spec):
            raise ValueError(f"its chart loads {address}. Give the chart a data frame instead.")
        call = "vegaEmbed(place, spec, {actions: false})"
    given = json.dumps(spec).replace("<", "\\u003c")
    return assets.insert(
        f'<div class="chart"><div></div></div><script>((place, spec) => addEventListener("load", '
        f"() => {call}))(document.currentScript.previousSibling.firstChild, {given})</script>"
    )


def picture(chart: Chart, assets: Assets, where: str) -> str | None:
    """Return the file for the PDF. plotly draws none without a browser."""

    def draw() -> bytes:
        import vl_convert

        is_lite = "/vega/" not in chart.spec.get("$schema", "")
        convert = vl_convert.vegalite_to_svg if is_lite else vl_convert.vega_to_svg
        try:
            return convert(chart.spec, allowed_base_urls=[]).encode()
        except ValueError as error:
            cause = " ".join(str(error).split())[:200]
            raise LedgerbookError(f"{where}: its chart cannot be drawn: {cause}") from None

    if chart.library == "plotly":
        return None
    return assets.add_later(json.dumps([_version(chart), chart.spec]).encode(), ".svg", draw)
