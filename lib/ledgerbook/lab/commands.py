"""The commands that the toolbar has started: `run` and `preview`, each for one step."""

import atexit
import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

_SECONDS_TO_STOP = 10


class Command:
    def __init__(self, root: Path, arguments: list[str]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("wb") as log:
            # With -P, no file of the project can stand in for the library.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "ledgerbook", *arguments],
                cwd=root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._is_stopped = False

    @property
    def is_going(self) -> bool:
        return self._process.poll() is None

    def _printed(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")

    def state(self) -> dict[str, object]:
        """Return whether it is `going`, its last `line`, any `error`, and a preview's `address`."""
        is_going = self.is_going
        printed = self._printed()
        error = None
        if self._process.returncode and not self._is_stopped:
            _, found, message = f"\n{printed}".rpartition("\nError: ")
            error = (message if found else printed[-2000:]).strip() or "The command was killed."
        address = re.search(r"(?m)^Serving (http://\S+)", printed)
        return {
            "going": is_going,
            "line": "".join(printed.splitlines()[-1:]),
            "error": error,
            "address": address[1] if address and is_going else None,
        }

    def stop(self) -> None:
        """End it as Ctrl-C would, which keeps the finished steps and fits."""
        self._is_stopped = True
        self._process.terminate()

    def close(self) -> None:
        self.stop()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_STOP)
        self._folder.cleanup()


# The latest command of each kind, by the path of the notebook that it is for.
started: dict[tuple[str, Path], Command] = {}


def start(verb: str, notebook: Path, root: Path, arguments: list[str]) -> None:
    """Start the command, in place of any earlier one of its kind for that notebook."""
    if earlier := started.pop((verb, notebook), None):
        earlier.close()
    started[verb, notebook] = Command(root, [verb, *arguments])


@atexit.register
def _close_all() -> None:
    for command in started.values():
        command.close()
