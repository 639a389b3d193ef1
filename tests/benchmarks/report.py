"""`render` and `check` on the `laptop` report after a prose edit, beside an empty Quarto page.

The results are those in the repository's runs/, which are made first if they are not there.
"""

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import timed
from helpers import REPOSITORY, call, copy_project, edit_cell, ledgerbook
from ledgerbook.report.quarto import get_quarto

MOST_TIMES = 5
N_ROUNDS = 5


def main(folder):
    ledgerbook(REPOSITORY, "run", "-p", "laptop")
    root = copy_project(folder / "project")
    shutil.copytree(REPOSITORY / "runs/laptop", root / "runs/laptop")
    (root / "runs/_store").symlink_to(REPOSITORY / "runs/_store")
    ledgerbook(root, "report", "-p", "laptop")
    (folder / "empty.qmd").write_text("---\ntitle: Empty\n---\n")
    empty_page = [get_quarto().path, "render", "empty.qmd", "--to", "html"]
    call(empty_page, folder)

    rounds = []
    for _ in range(N_ROUNDS):
        edit_cell(root / "notebooks/topics/01-problem.ipynb", "heading", "\n\n", "\n\nAn edit. ")
        commands = (timed(ledgerbook, root, name, "-p", "laptop") for name in ("render", "check"))
        rounds.append([timed(call, empty_page, folder)[0], *(seconds for seconds, _ in commands)])
    empty, render, check = map(statistics.median, zip(*rounds, strict=True))
    ratio = (render + check) / empty
    verdict = "met" if ratio <= MOST_TIMES else "MISSED"
    print(
        f"Report: render {render:.1f} s and check {check:.1f} s, an empty page {empty:.1f} s, "
        f"{ratio:.1f} times (target at most {MOST_TIMES}: {verdict})"
    )
    sys.exit(ratio > MOST_TIMES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
