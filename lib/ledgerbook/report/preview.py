"""The `preview` command: serves a chapter on loopback, and renders it again when it is saved."""

import contextlib
import html
import re
import tempfile
import threading
import time
from collections.abc import Iterator, Set
from dataclasses import replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from mimetypes import guess_type
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError, suggest
from ledgerbook.project.runs import SETTINGS, Run, open_results
from ledgerbook.project.suite import Project
from ledgerbook.report import live_curves
from ledgerbook.report.appendices import anchor, ledger_parts
from ledgerbook.report.pandoc import EXTENSION
from ledgerbook.report.parts import Part
from ledgerbook.report.prose.citations import REFERENCE
from ledgerbook.report.quarto import get_quarto
from ledgerbook.report.quarto_project import files_under_report, support_files
from ledgerbook.report.stitch import Stitched, script_parts, stitch
from ledgerbook.report.typeset import typeset
from ledgerbook.runner.on_save import execute_quick_steps
from ledgerbook.runner.results import Results, read_results
from ledgerbook.runner.running_now import running_steps
from ledgerbook.runner.watching import Watch

_SECONDS_BETWEEN_LOOKS = 0.025
_BANNER = (
    '<pre role="alert" style="position:sticky;top:0;z-index:2000;margin:0;padding:1em;'
    'max-height:40vh;white-space:pre-wrap;background:#fde8e4;color:#7a1c0b">%s</pre>'
)
_ELSEWHERE = {"sec": "Section", "fig": "Figure", "tbl": "Table", "eq": "Equation", "lst": "Listing"}


def chapter_alone(whole: Stitched, step: str) -> Stitched:
    """Return one chapter with the ledger rows that it quotes.

    References to other chapters become plain words.
    """
    document = whole.document
    parts = document.parts[document.chapters[step]]
    text = "\n\n".join(part.text for part in parts)

    def refer(found: re.Match[str]) -> str:
        name = found[1][0].lower() + found[1][1:]
        if name in document.labels and not re.search(rf"#{name}(?![\w-])", text):
            return f"{_ELSEWHERE.get(name.partition('-')[0], 'A block')} \\[elsewhere\\]"
        return found[0]

    ledger = {k: x for k, x in document.results.ledger.items() if f'"{anchor(k)}"' in text}
    parts = [replace(part, text=REFERENCE.sub(refer, part.text)) for part in parts]
    if ledger:
        parts.append(Part("the ledger", "## Values quoted {.unnumbered}"))
        parts += ledger_parts(ledger, {}, {}, document.assets, "the ledger")
    # Embedding the styles and scripts takes longer than all the rest.
    front: dict[str, object] = {"title": step, "subtitle": "", "number-sections": False}
    front["format"] = {"html": {"embed-resources": False}}
    return Stitched(document, front, [*parts, *script_parts(document)])


def _state(run: Run) -> object:
    """Return all that a notebook holds besides its prose."""
    return [(x.code(), x.displays(), x.defaults()) for x in run.project.steps.values()]


def _prose_files(root: Path) -> Iterator[Path]:
    for path in files_under_report(root):
        yield from (root / path, root / path.parent)
    with contextlib.suppress(InputError):  # The page says what is wrong with _quarto.yml.
        yield from (root / path for path in support_files(root))


class _Page:
    """The last page that could be built, and what is wrong with the sources now."""

    def __init__(self, run: Run, step: str | None, scratch: Path) -> None:
        self._run = run
        self._step = step
        self._first_steps = set(run.project.steps)
        self.scratch = scratch
        self._quarto = get_quarto()
        self._results: tuple[object, Results] | None = None
        self._body = "<!DOCTYPE html><body></body>"
        self._digest = ""
        self._faults: list[str] = []
        self._tried: object = None
        self._not_executed: list[str] = []
        self._drawing = threading.Lock()
        root = run.project.root
        self.watch = Watch(root, lambda: _prose_files(root))
        self.served = "", b""

    def _open(self) -> Run:
        self._run = open_results(Project(self._run.project.root), name=self._run.name)
        return self._run

    def running(self) -> str:
        return "\n".join(f"Running {each}" for each in running_steps(self._run))

    def curves(self) -> str:
        with self._drawing:
            return live_curves.panel(self._run)

    def _beyond_prose(self, changed: Set[Path | str]) -> Set[Path | str]:
        """Leave out the report's files, and the notebooks, whose code `_state` speaks for."""
        project = self._run.project
        sources = {*_prose_files(project.root), *(step.path for step in project.steps.values())}
        return (changed - sources) | (changed & self.watch.read)

    def _read(self) -> Results:
        # Verifying the stored files is slow, and after an edit to prose it is not repeated.
        run = self._open()
        steps = run.project.steps
        state = _state(run)
        if not self._results or self._results[0] != state:
            self._results = state, read_results(run)
        kept = self._results[1]
        today = {n: replace(x, plan=replace(x.plan, step=steps[n])) for n, x in kept.steps.items()}
        return replace(kept, run=run, steps=today).with_variables()

    def execute(self, changed: Set[Path | str]) -> None:
        """Execute the stale steps.

        Neither an edit to prose nor what the last attempt wrote is a reason to try again.
        """
        folder = self._run.folder
        own = {folder / SETTINGS, *map(self._run.failed_copy, self._run.project.steps)}
        causes = self._beyond_prose(changed) - self.watch.written - own
        try:
            run = self._open()
            # A file that a step wrote may have been deleted or changed by hand.
            causes |= set() if self._not_executed else self._beyond_prose(changed) - own
            state = _state(run), run.record.overrides
            if state == self._tried and not causes:
                return
            self._tried = state
            self._results = None
            # Of the steps that have never run, only one that was added meanwhile is wanted.
            wanted = [x for x in run.project.steps if run.manifest(x) or x not in self._first_steps]
            steps = run.project.with_needs([self._step] if self._step else wanted)
            self._not_executed = execute_quick_steps(run, steps)
        except LedgerbookError as error:
            self._not_executed = [str(error)]

    def refresh(self, changed: Set[Path | str]) -> None:
        began = time.monotonic()
        if self._beyond_prose(changed):
            self._results = None
        try:
            whole = stitch(self._read(), by_chapter=bool(self._step))
            if self._step and self._step not in whole.document.chapters:
                command = self._run.command(f"run {self._step}")
                raise LedgerbookError(f"{self._step} has no results yet. Use {command}.")
            stitched = chapter_alone(whole, self._step) if self._step else whole
            if stitched.digest("html") != self._digest:
                [built] = typeset(self._quarto, stitched, ["html"], self.scratch)
                if isinstance(built, LedgerbookError):
                    raise built
                self._body = built.path.read_text(encoding="utf-8")
                self._faults = built.faults
                self._digest = stitched.digest("html")
                terminal.say(f"Rendered in {time.monotonic() - began:.1f} s.")
            results = whole.results
            failed = map(results.run.failed_copy, results.run.project.steps.keys() - results.steps)
            is_behind = any(result.plan.why_stale for result in results.steps.values())
            if not (is_behind or any(path.exists() for path in failed)):
                self._not_executed = []
            troubles = [*whole.document.faults, *self._faults]
        except LedgerbookError as error:
            troubles = [str(error)]
        if trouble := "\n".join(dict.fromkeys([*self._not_executed, *troubles])):
            terminal.warn(trouble)
        version = str(time.time_ns())
        banner = _BANNER % html.escape(trouble) if trouble else ""
        script = (EXTENSION / "preview.js").read_text(encoding="utf-8")
        extras = f'{banner}<script data-version="{version}">{script}</script>'
        page = re.sub(r"<body[^>]*>", lambda tag: tag[0] + extras, self._body, count=1)
        self.served = version, page.encode()
        self.watch.follow(self._run)


def _server(page: _Page, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = urlsplit(self.path).path
            folder = (page.scratch / "html").resolve()
            file = (folder / unquote(path).lstrip("/")).resolve()
            own = {"/": ("text/html", page.served[1]), "/favicon.ico": ("image/x-icon", b"")}
            own["/version"] = "text/plain", page.served[0].encode()
            if path == "/running":
                own[path] = "text/plain", page.running().encode()
            if path == "/curves":
                own[path] = "text/html", page.curves().encode()
            # Under another name, a web page could have the browser read the report for it.
            if self.headers.get("Host", "").rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
                return self.send_error(HTTPStatus.FORBIDDEN)
            if path not in own and not (file.is_relative_to(folder) and file.is_file()):
                return self.send_error(HTTPStatus.NOT_FOUND)
            kind, content = own.get(path) or (guess_type(file)[0] or "", file.read_bytes())
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(content)
            return None

        def log_message(self, *_: object) -> None:
            pass

    try:
        return ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Leave --port out."
        ) from None


def _next_changes(watch: Watch) -> set[Path | str]:
    """Wait for a change, and then until whoever made it has finished writing."""
    changed: set[Path | str] = set()
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        latest = watch.changes()
        if changed and latest <= changed:
            return changed
        changed |= latest


def preview(run: Run, step: str | None, port: int, executes: bool) -> None:
    if step and step not in run.project.steps:
        raise InputError(f"There is no step '{step}'. {suggest(step, run.project.steps)}")
    if executes and run.snapshot:
        raise InputError(
            f"Only a snapshot of '{run.name}' is here, on which no step can be executed. Leave "
            "--execute out, or merge the run's archive."
        )
    if not (run.folder / SETTINGS).exists():  # A run that has begun may have curves to show.
        run.require_results()
    with tempfile.TemporaryDirectory() as scratch:
        page = _Page(run, step, Path(scratch))
        with _server(page, port) as server:
            page.refresh(set())
            threading.Thread(target=server.serve_forever, daemon=True).start()
            terminal.say(f"Serving http://127.0.0.1:{server.server_port}/ until Ctrl-C.", "green")
            changed = set() if executes else _next_changes(page.watch)
            while True:
                if executes:
                    page.execute(changed)
                page.refresh(changed)
                changed = _next_changes(page.watch)
