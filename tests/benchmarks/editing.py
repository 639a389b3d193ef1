"""How soon an edit shows: in JupyterLab's prose, and in the preview, beside the last release's.

Both are timed on the topic study of the `smoke` profile.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import urlopen

import nbformat

from helpers import COMMAND, call, check_out, chromium, copy_project, search_path
from lab import Lab, jupyterlab, with_kernel

RELEASE = "cafe494"
MOST_SECONDS = 1
N_ROUNDS = 9
STEP = "topics.baselines"
NOTEBOOK = "notebooks/topics/05-baselines.ipynb"


def after_a_cell(root, home):
    """The times from the keys that run a cell to the new value in the sentence."""
    notebook = nbformat.read(root / NOTEBOOK, 4)
    code = nbformat.v4.new_code_cell("timed = 100")
    notebook.cells += [code, nbformat.v4.new_markdown_cell("It is {{< value timed >}}.")]
    nbformat.write(notebook, root / NOTEBOOK)
    with jupyterlab(root, home) as server, chromium() as browser:
        lab = Lab(browser, server)
        lab.open(with_kernel(root / NOTEBOOK))
        lab.part("step").wait_for()
        lab.command("notebook:run-all-cells")
        for number in range(101, 101 + N_ROUNDS):
            lab.edit("timed = ", f"timed = {number}")
            time.sleep(0.5)
            began = time.perf_counter()
            lab.press("Control+Enter")
            lab.page.wait_for_function(
                "text => document.querySelector('.jp-Notebook').textContent.includes(text)",
                arg=f"It is {number}.",
            )
            yield time.perf_counter() - began


def previewing(root, variables):
    """Yields the time from each saved edit of prose to the page that has it."""
    command = [*COMMAND, "preview", STEP]
    with subprocess.Popen(command, cwd=root, env=variables, stdout=subprocess.PIPE) as preview:
        try:
            serving = next(line for line in preview.stdout if line.startswith(b"Serving"))
            address = re.search(r"http://\S+", serving.decode())[0]
            for number in range(N_ROUNDS):
                notebook = nbformat.read(root / NOTEBOOK, 4)
                notebook.cells[0].source += f" {(word := 'Edit' + 'x' * number + 'z')}."
                nbformat.write(notebook, root / NOTEBOOK)
                began = time.perf_counter()
                while word.encode() not in urlopen(address).read():
                    time.sleep(0.02)
                seconds = time.perf_counter() - began
                time.sleep(0.5)
                yield seconds
        finally:
            preview.terminate()


def main(folder):
    os.environ["LEDGERBOOK_RUN"] = "smoke"
    (released := folder / "released").mkdir()
    projects = {
        copy_project(folder / "today"): {},
        check_out(RELEASE, released): {"PYTHONPATH": search_path(released / "lib")},
    }
    for root, variables in projects.items():
        call([*COMMAND, "run", STEP, "-p", "smoke"], root, **variables)
    rounds = list(zip(*(previewing(x, os.environ | y) for x, y in projects.items()), strict=True))
    today, then = map(statistics.median, zip(*rounds, strict=True))
    times = list(after_a_cell(folder / "today", folder / "home"))
    verdicts = [
        "met" if is_met else "MISSED" for is_met in (today <= then, max(times) <= MOST_SECONDS)
    ]
    print(
        f"Preview: {today:.2f} s after an edit, and {then:.2f} s at {RELEASE}, "
        f"{today / then:.2f} times (target at most 1: {verdicts[0]})\n"
        f"JupyterLab: a value follows its cell in {statistics.median(times):.2f} s, and in "
        f"{max(times):.2f} s at worst (target at most {MOST_SECONDS} s: {verdicts[1]})"
    )
    sys.exit("MISSED" in verdicts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
