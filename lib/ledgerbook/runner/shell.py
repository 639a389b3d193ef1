"""Makes a failed shell command or script stop its notebook, which in Jupyter it does not."""

import functools
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from IPython.utils._process_common import process_handler
from IPython.utils.text import LSString, SList

from ledgerbook.errors import LedgerbookError
from ledgerbook.project.notebooks import Cell, Notebook

_ALWAYS = ["nvidia-smi"]
_BETWEEN_COMMANDS = re.compile(r"&&|\|\||[;\n]")


def _makes_existing_folders(command: str) -> bool:
    try:
        program, *words = shlex.split(command)
    except ValueError:
        return False
    folders = [Path(os.path.expandvars(x)).expanduser() for x in words if not x.startswith("-")]
    return program == "mkdir" and bool(folders) and all(map(Path.is_dir, folders))


def allowances(command: str, listed: Sequence[str]) -> list[str] | None:
    """Return those of the `listed` beginnings that let the command fail, or None if none does."""

    def matching(text: str) -> str | None:
        words = text.split()
        starts = (
            x for x in (*_ALWAYS, *listed) if x.split() and words[: len(x.split())] == x.split()
        )
        return next(starts, None)

    if (whole := matching(command)) and _BETWEEN_COMMANDS.search(whole):
        return [whole]
    parts = (part.strip() for part in _BETWEEN_COMMANDS.split(command))
    found = [matching(x) for x in parts if x and x[0] != "#" and not _makes_existing_folders(x)]
    return None if None in found else [x for x in found if x and x not in _ALWAYS]


def _statements_of(source: str) -> list[str]:
    return [line.strip() for line in source.splitlines() if line.strip()[:1] not in ("", "#")]


class Shell:
    """Watches the kernel's shell.

    Attributes:
        cell: The notebook's cell that is running.
        tolerated: By cell id, what let a command of that cell fail: the suite's entries, or ""
            for the cell's own option.
    """

    def __init__(self, shell: Any, notebook: Notebook, may_fail: Sequence[str]) -> None:
        self.cell: Cell | None = None
        self.tolerated: dict[str, list[str]] = {}
        self._shell = shell
        self._may_fail = may_fail
        self._waiting = [cell for cell in notebook.cells if cell.is_executed]
        self._failure: LedgerbookError | None = None
        self._system = shell.system
        self._run_cell_magic = shell.run_cell_magic
        self._execute_file = shell.safe_execfile
        shell.events.register("pre_run_cell", self._note_cell)
        shell.system = self.system
        shell.getoutput = self.getoutput
        shell.run_cell_magic = self.run_cell_magic
        shell.safe_execfile = self.execute_file
        shell.safe_execfile_ipy = functools.partial(shell.safe_execfile_ipy, raise_exceptions=True)

    def _note_cell(self, about: Any) -> None:
        running = _statements_of(about.raw_cell)
        for place, cell in enumerate(self._waiting):
            if running and _statements_of(cell.source) == running:
                self.cell, self._waiting = cell, self._waiting[place + 1 :]
                return

    def _is_tolerated(self, command: str) -> bool:
        found = allowances(command, self._may_fail)
        if found is None and self.cell and self.cell.may_fail:
            found = [""]
        if found and self.cell:
            self.tolerated[self.cell.id] = sorted({*self.tolerated.get(self.cell.id, ()), *found})
        return found is not None

    def _error(self, command: str, status: int, printed: str = "") -> LedgerbookError:
        shown = command.strip().partition("\n")[0]
        beginning = " ".join(shown.split()[:2])
        last_words = "".join(f" It said: {line}" for line in printed.strip().splitlines()[-1:])
        self._failure = LedgerbookError(
            f"The command `{shown}` failed with status {status}.{last_words}\n  Mend it. If it may "
            f"fail, give the cell `#| error: true`, or the step `may_fail: [{beginning}]` "
            "in params/suite.yml."
        )
        return self._failure

    def _expanded(self, command: str) -> str:
        """Fill in `{name}` and `$name` from the caller of `system` or `getoutput`."""
        return str(self._shell.var_expand(command, depth=2))

    def system(self, command: str) -> None:
        expanded = self._expanded(command)
        self._unexpanded(self._system, expanded)
        if (status := self._shell.user_ns.get("_exit_code")) and not self._is_tolerated(expanded):
            raise self._error(command, status)

    def _unexpanded(self, run: Any, command: str) -> None:
        self._shell.var_expand = lambda text, **_: text
        try:
            run(command)
        finally:
            del self._shell.var_expand

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        """Do what `lines = !command` does, which in IPython drops the status."""
        expanded = str(self._shell.var_expand(cmd, depth=depth + 1))
        printed, status = process_handler(  # type: ignore[misc]
            expanded, lambda child: (child.communicate()[0], child.returncode), subprocess.STDOUT
        )
        text = printed.decode(errors="replace")
        if status and not self._is_tolerated(expanded):
            raise self._error(cmd, status, text)
        return SList(text.splitlines()) if split else LSString(text)

    def run_cell_magic(self, magic: str, line: str, body: str) -> Any:
        self._failure = None
        try:
            result = self._run_cell_magic(magic, line, body)
        except subprocess.CalledProcessError as error:
            if magic not in self._shell.magics_manager.registry["ScriptMagics"].magics["cell"]:
                raise
            if self._is_tolerated(body):
                return None
            raise self._error(body, error.returncode) from None
        if self._failure and magic == "capture":  # It swallows the errors of its body.
            raise self._failure
        return result

    def execute_file(self, *arguments: Any, **options: Any) -> None:
        """Do what `%run` does, which in IPython shows a script's error and goes on."""
        self._execute_file(*arguments, **options | {"raise_exceptions": True})
