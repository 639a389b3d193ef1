"""What plain `quarto render` does before and after it renders, by way of report/hook.py.

Quarto is given a page to pass the time, and the report then takes the place of what it made.
"""

import os
import shutil
import sys

from ledgerbook.keeping import Keeper, replacing_ours, write_ours
from ledgerbook.project.runs import open_results
from ledgerbook.project.suite import Project
from ledgerbook.report.render import render_run, show_paths
from ledgerbook.report.rendered import USUAL, report_path
from ledgerbook.report.stitch import stitch
from ledgerbook.runner.results import read_results
from ledgerbook.terminal import guarded

_LATEST = "report/_output/_latest"
_STAND_IN = "---\nengine: markdown\n---\n\nThe report could not be made. See Quarto's messages.\n"


def _hook(moment: str) -> None:
    run = open_results(Project())
    root = run.project.root
    if moment == "before":
        stitch(read_results(run))
        with Keeper(root) as keeper:  # Quarto is about to overwrite these.
            for suffix in USUAL:
                keeper.keep_unless_written(root / _LATEST / f"report.{suffix}")
        write_ours(root, root / "report.qmd", _STAND_IN)
        return
    outputs = [root / name for name in os.environ["QUARTO_PROJECT_OUTPUT_FILES"].splitlines()]
    wanted = {path.suffix[1:]: path for path in outputs if path.suffix[1:] in USUAL}
    show_paths(render_run(run, next(iter(wanted)) if len(wanted) == 1 else None))
    for suffix, path in wanted.items():
        path.unlink(missing_ok=True)  # It is the page that passed the time.
        with replacing_ours(root, path) as temporary:
            shutil.copyfile(report_path(run, suffix), temporary)


if __name__ == "__main__":
    guarded(lambda: _hook(sys.argv[1]))
