"""A cold `run` of an adopted project, against plain papermill on the same notebooks."""

import compileall
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import timed
from benchmarks.observing import within
from helpers import REPOSITORY, call, ledgerbook, write_files
from strangers import notebook

N_ROUNDS = 3
PREPARE = """import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
rows = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
rows.to_csv("digits.csv", index=False)
rows["target"].hist()"""
MODEL = """import pandas as pd
from sklearn import {module}, metrics
rows = pd.read_csv("digits.csv")
x, y = rows.drop(columns="target"), rows["target"]
model = {module}.{model}.fit(x[:1200], y[:1200])
print(model.score(x[1200:], y[1200:]), metrics.log_loss(y[1200:], model.predict_proba(x[1200:])))
print(metrics.classification_report(y[1200:], model.predict(x[1200:])))"""
NOTEBOOKS = {
    "1-prepare.ipynb": PREPARE,
    "2-linear.ipynb": MODEL.format(module="linear_model", model="LogisticRegression(max_iter=999)"),
    "3-forest.ipynb": MODEL.format(module="ensemble", model="RandomForestClassifier(300)"),
}
# Has each kernel write down how long its intervals took.
TIMING = """
import sys
if "ipykernel_launcher" in sys.orig_argv:
    import time
    from ledgerbook import importing

    def time_intervals(name):
        module = sys.modules[name]
        untimed = module.bootstrap_interval

        def timed(*arguments, **options):
            began = time.perf_counter()
            interval = untimed(*arguments, **options)
            print(time.perf_counter() - began, file=open({log!r}, "a"), flush=True)
            return interval

        module.bootstrap_interval = timed

    hook = importing.watching("ledgerbook.evaluation.kept_scores", time_intervals)
    hook.__enter__()
"""


def plain(root, paths):
    for path in paths:
        command = [sys.executable, "-m", "papermill", path.name, root / "out.json.ipynb"]
        call([*command, "--kernel", "python3", "--language", "python"], path.parent)


def main(source=None):
    """With a folder as its argument, it takes that project's notebooks in place of its own."""
    from ledgerbook.project.suite import Project

    compileall.compile_dir(REPOSITORY / "lib", quiet=1)
    rounds = []
    for _ in range(N_ROUNDS):
        with tempfile.TemporaryDirectory() as scratch:
            root, log = Path(scratch, "project"), Path(scratch, "intervals")
            if source:
                shutil.copytree(source, root)
            else:
                write_files(root, {name: notebook(code) for name, code in NOTEBOOKS.items()})
            write_files(
                Path(scratch), {"sitecustomize.py": TIMING.format(log=str(log)), log.name: ""}
            )
            ledgerbook(root, "init", ".", "--adopt")
            paths = [step.path for step in Project(root).with_needs()]
            ours = timed(lambda: ledgerbook(root, "run", PYTHONPATH=scratch))[0]  # noqa: B023
            theirs = timed(lambda: plain(root, paths))[0]  # noqa: B023
            intervals = list(map(float, log.read_text().split()))
            rounds.append((ours, theirs, sum(intervals)))
    ours, theirs, seconds = map(statistics.median, zip(*rounds, strict=True))
    print(f"Its {len(intervals)} intervals take {seconds:.2f} s, which the time below includes.")
    return within("A cold run, against papermill", ours, theirs, 1)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
