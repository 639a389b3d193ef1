"""What plain `quarto render` does before and after it renders, by way of report/hook.py."""

import os
import sys

from ledgerbook.errors import LedgerbookError
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.report.document import ASSETS
from ledgerbook.report.render import publish, show_paths
from ledgerbook.report.stitch import stitch
from ledgerbook.runner.results import read_results
from ledgerbook.terminal import guarded


def _hook(moment: str) -> None:
    run = open_run(Project())
    root = run.project.root
    stitched = stitch(read_results(run))
    stamp = root / ASSETS / "digest"
    if moment == "before":
        stitched.write(root)
        stamp.write_text(stitched.digest)
    elif stamp.read_text() != stitched.digest:
        raise LedgerbookError(
            "The prose, the results or the stitched document changed while Quarto worked. Render "
            "again; to render two runs at once, use `ledgerbook render`."
        )
    else:
        outputs = os.environ["QUARTO_PROJECT_OUTPUT_FILES"].splitlines()
        with run.exclusive("rendering"):
            show_paths(publish([root / name for name in outputs], stitched))


if __name__ == "__main__":
    guarded(lambda: _hook(sys.argv[1]))
