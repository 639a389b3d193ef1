"""The command line. Commands import their work late, so that each starts quickly."""

import gc
from collections.abc import Callable

import typer

from ledgerbook import importing, terminal
from ledgerbook.cli import models, projects, reading, running, sharing

app = typer.Typer(
    help="Run notebooks, and render them as a report whose numbers come from a checked ledger.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

_GROUPS: dict[str, list[Callable[..., None]]] = {
    "Set up": [projects.init, projects.add, projects.upgrade, projects.strip, projects.doctor],
    "Run": [running.report, running.run, running.accept, running.reproduce, models.predict],
    "Read": [
        reading.render,
        reading.export,
        reading.check,
        reading.values,
        reading.diff,
        reading.preview,
    ],
    "Share": [sharing.snapshot, sharing.pack, sharing.merge, sharing.kaggle, sharing.prune],
}
for title, commands in _GROUPS.items():
    for command in commands:
        app.command(rich_help_panel=title)(command)


def main() -> None:
    # Planning builds many syntax trees, and each collection would rescan all that was imported.
    gc.freeze()
    gc.set_threshold(50_000)
    importing.skip_address_parser()
    terminal.guarded(lambda: app(prog_name="ledgerbook"))
