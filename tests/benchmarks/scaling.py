"""A user's file of 10,000 and of 100,000 generated rows: the baseline step, and a whole report."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.zipf import zipf_corpus
from helpers import COMMAND, ledgerbook, values

from intents.sample import generate_texts

SIZES, N_CLASSES = (10_000, 100_000), 50
MOST_SECONDS, MOST_MEGABYTES = 60, (1500, 6000)


def project(folder, rows):
    root = Path(tempfile.mkdtemp(dir=folder))
    rows.to_csv(folder / "generated.csv", index=False)
    ledgerbook(folder, "init", root, "--data", "generated.csv")
    return root


def measure(root, *arguments):
    """The seconds of a command, and the peak megabytes of all its processes together."""
    began, peak = time.perf_counter(), 0
    command = psutil.Popen([*COMMAND, *arguments], cwd=root)
    while command.poll() is None:
        with suppress(psutil.Error):
            family = [command, *command.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family))
        time.sleep(0.1)
    assert command.returncode == 0
    return time.perf_counter() - began, peak / 1e6


def baseline(folder, n_rows):
    root = project(folder, zipf_corpus(n_rows))
    ledgerbook(root, "run", "intents.data")
    costs = measure(root, "run", "intents.baseline")
    print("Validation macro F1:", values(root)["intents.baseline.validation.macro_f1"]["text"])
    return costs


def whole_report(folder, n_rows):
    parts = generate_texts(n_rows, N_CLASSES, seed=0)
    rows = [
        (text, x.label_names[y]) for x in parts for text, y in zip(x.texts, x.labels, strict=True)
    ]
    root = project(folder, pd.DataFrame(rows, columns=["text", "label"]))
    return measure(root, "report", "-p", "smoke")


def grows_no_faster_than_the_rows(title, small, large):
    ratios = [after / before for before, after in zip(small, large, strict=True)]
    for name, *figures in zip(["seconds", "peak MB"], small, large, ratios, strict=True):
        print("{}, {}: {:,.0f} and {:,.0f}, a ratio of {:.1f}".format(title, name, *figures))
    return max(ratios) <= SIZES[1] / SIZES[0]


def main(folder):
    small, large = (baseline(folder, n_rows) for n_rows in SIZES)
    met = [grows_no_faster_than_the_rows("Baseline", small, large), small[0] <= MOST_SECONDS]
    met += [x[1] <= most for x, most in zip((small, large), MOST_MEGABYTES, strict=True)]
    small, large = (whole_report(folder, n_rows) for n_rows in SIZES)
    met.append(grows_no_faster_than_the_rows("Report", small, large))
    sys.exit(not all(met))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
