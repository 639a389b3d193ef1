"""Answers the extension's questions about one file of a project."""

from functools import lru_cache
from pathlib import Path

from ledgerbook.errors import LedgerbookError
from ledgerbook.lab.completion import completions
from ledgerbook.lab.prose import with_trouble, with_values
from ledgerbook.project.runs import open_results, run_name, runs_with_results
from ledgerbook.project.suite import Project, find_root
from ledgerbook.runner.results import Results, read_results

_WATCHED = (
    "params/*",
    "*.ipynb",
    "*/*.ipynb",
    "report/*.md",
    "notebooks/**/*.ipynb",
    "notebooks/**/*.py",
    "src/**/*.py",
    "runs/{run}/*.json",
    "runs/{run}/*/manifest.json",
    "results/{run}/snapshot.json",
)


@lru_cache(maxsize=4)
def _read(root: Path, name: str, _stamps: object) -> Results | str:
    """Return the run's results, or an error message if they cannot be read."""
    try:
        return read_results(open_results(Project(root), name=name))
    except LedgerbookError as error:
        return str(error)


def _results(root: Path, name: str) -> Results | str:
    """Read again only after a file has changed, since every cell asks every few seconds."""
    files = (path for pattern in _WATCHED for path in root.glob(pattern.format(run=name)))
    return _read(root, name, frozenset((x, x.stat().st_mtime_ns) for x in files if x.exists()))


def answer(question: str, path: Path, run: str | None, text: str) -> dict[str, object] | None:
    """Answer a request from JupyterLab. Return None for a file that lies in no project."""
    if (root := find_root(path)) is None or not (root / "params" / "suite.yml").is_file():
        return None
    name = run_name(None, run)
    if question == "runs":
        return {"items": sorted(runs_with_results(root)), "current": name}
    results = _results(root, name)
    file = path.relative_to(root).as_posix()
    if isinstance(results, str):
        return {"text": with_trouble(text, results)} if question == "prose" else None
    if question == "prose":
        return {"text": with_values(text, results, file)}
    return completions(text, results, file)
