"""What plain `quarto render` does before and after it renders, by way of report/hook.py.

Quarto is given a page to pass the time, and the report then takes the place of what it made.
"""

import os
import shutil
import sys

from ledgerbook.project.runs import open_results
from ledgerbook.project.suite import Project
from ledgerbook.report.render import render_run, show_paths
from ledgerbook.report.rendered import USUAL, report_path
from ledgerbook.report.stitch import stitch
from ledgerbook.runner.results import read_results
from ledgerbook.terminal import guarded

_STAND_IN = "---\nengine: markdown\n---\n\nThe report could not be made. See Quarto's messages.\n"


def _hook(moment: str) -> None:
    run = open_results(Project())
    root = run.project.root
    if moment == "before":
        stitch(read_results(run))
        (root / "report.qmd").write_text(_STAND_IN)
        return
    outputs = [root / name for name in os.environ["QUARTO_PROJECT_OUTPUT_FILES"].splitlines()]
    wanted = {path.suffix[1:]: path for path in outputs if path.suffix[1:] in USUAL}
    show_paths(render_run(run, next(iter(wanted)) if len(wanted) == 1 else None))
    for suffix, path in wanted.items():
        shutil.copyfile(report_path(run, suffix), path)


if __name__ == "__main__":
    guarded(lambda: _hook(sys.argv[1]))
