"""A whole `smoke` report on 10,000 and on 100,000 generated rows of a user's file."""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from helpers import COMMAND, ledgerbook
from ledgerbook.intents.sample import generate_texts

SIZES, N_CLASSES = (10_000, 100_000), 50


def measure(folder, n_rows):
    """The seconds of the report, and the peak megabytes of all its processes together."""
    parts = generate_texts(n_rows, N_CLASSES, seed=0)
    rows = [
        (text, x.label_names[y]) for x in parts for text, y in zip(x.texts, x.labels, strict=True)
    ]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(folder / "generated.csv", index=False)
    ledgerbook(folder, "init", str(n_rows), "--data", "generated.csv")
    began, peak = time.perf_counter(), 0
    command = psutil.Popen([*COMMAND, "report", "-p", "smoke"], cwd=folder / str(n_rows))
    while command.poll() is None:
        with suppress(psutil.Error):
            family = [command, *command.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family))
        time.sleep(0.5)
    assert command.returncode == 0
    return time.perf_counter() - began, peak / 1e6


def main(folder):
    small, large = (measure(folder, n_rows) for n_rows in SIZES)
    ratios = [after / before for before, after in zip(small, large, strict=True)]
    for name, *figures in zip(["Seconds", "Peak MB"], small, large, ratios, strict=True):
        print("{}: {:,.0f} and {:,.0f}, a ratio of {:.1f}".format(name, *figures))
    sys.exit(max(ratios) > SIZES[1] / SIZES[0])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
