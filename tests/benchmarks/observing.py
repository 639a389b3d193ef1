"""What it costs to observe a step of many files, and to send many jobs one large array."""

import compileall
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import timed
from helpers import REPOSITORY, executed, ledgerbook, numbers, recording_project

N_FILES = 50_000
N_ROUNDS = 3
PATHS = "paths = sorted(f'../data/{name}' for name in os.listdir('../data'))\n"
READERS = {
    "bytes": PATHS + "n = sum(len(Path(path).read_bytes()) > 0 for path in paths)",
    "pictures": PATHS
    + "import numpy as np\nfrom PIL import Image\n"
    + "n = len([np.asarray(Image.open(path)).mean() for path in paths])",
}
JOBS = """
import time
import numpy as np
shared = np.arange(25_000_000, dtype=float)

def fit(work, shared, row):
    (work.folder / "x").write_text(str(shared[row]))

began = time.perf_counter()
step.cached(fit, [dict(shared=shared, row=row) for row in range(k)])
n = 1000 * (time.perf_counter() - began)
"""
# Runs a command with no observation of any kind, which no setting of the product does.
UNOBSERVED = """
import ledgerbook.tracking.recording as recording, ledgerbook.runner.step_watch as watching
watching.is_supervised = lambda step: False
watching.assuming.assumed_files = lambda *_: {}
recording.Recording.__init__ = recording.Recording.flush = lambda *_, **__: None
recording.install_hook = lambda: None
"""


def within(name, cost, allowed, most):
    ratio = cost / allowed
    verdict = "met" if ratio <= most else "MISSED"
    print(
        f"{name}: {cost:.3g} s against {allowed:.3g} s, {ratio:.2f} times "
        f"(at most {most}: {verdict})"
    )
    return ratio <= most


def median_of(work):
    return statistics.median(timed(work)[0] for _ in range(2 * N_ROUNDS + 1))


def write_pictures(folder):
    folder.mkdir()
    random = np.random.default_rng(0)
    for number in range(N_FILES):
        pixels = random.integers(256, size=(32, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")


def cold_step(root, step, **variables):
    """The seconds of a first run, with no digest in the cache."""
    for name in ("runs", "../cache/stamps", "../cache/unchanged"):
        shutil.rmtree(root / name, ignore_errors=True)
    seconds, _ = timed(lambda: ledgerbook(root, "run", step, **variables))
    assert list(numbers(root).values()) == [N_FILES]
    return seconds


def many_files(folder):
    root = recording_project(folder / "files", READERS)
    write_pictures(root / "data")
    (plain := folder / "plain").mkdir()
    (plain / "sitecustomize.py").write_text(UNOBSERVED)
    ways = [{"PYTHONPATH": str(plain)}, {"LEDGERBOOK_OBSERVE": "0"}, {}]
    met = []
    for name in READERS:
        rounds = [[cold_step(root, f"toy.{name}", **x) for x in ways] for _ in range(N_ROUNDS)]
        unobserved, assumed, observed = map(statistics.median, zip(*rounds, strict=True))
        met.append(within(f"Reading {name}, against no tracking", observed, unobserved, 1.1))
        met.append(within(f"Reading {name}, against observation off", observed, assumed, 1.1))
    assert executed(ledgerbook(root, "run", "toy.pictures")) == []
    small = recording_project(folder / "small", dict.fromkeys(READERS, "n = 1"))
    ledgerbook(small, "run", "toy.pictures")
    paths = list(root.glob("data/*"))
    stat = median_of(lambda: [path.stat() for path in paths])
    start_up, unchanged = (
        median_of(lambda each=each: ledgerbook(each, "run", "toy.pictures"))
        for each in (small, root)
    )
    print(f"A stat of every file takes {stat:.3g} s, and start-up {start_up:.3g} s.")
    return [*met, within("An unchanged run", unchanged, 2 * stat + start_up, 1)]


def shared_array(folder):
    root = recording_project(folder / "jobs", {"jobs": JOBS})

    def seconds(n_jobs):
        shutil.rmtree(root / "runs", ignore_errors=True)
        ledgerbook(root, "run", "--set", f"k={n_jobs}")
        return numbers(root)["jobs"] / 1000

    rounds = [(seconds(1), seconds(50)) for _ in range(N_ROUNDS)]
    one, fifty = map(statistics.median, zip(*rounds, strict=True))
    return within("50 jobs on a 200 MB array, against one", fifty, one, 3)


if __name__ == "__main__":
    compileall.compile_dir(REPOSITORY / "lib", quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LEDGERBOOK_CACHE"] = f"{scratch}/cache"
        sys.exit(not all([shared_array(Path(scratch)), *many_files(Path(scratch))]))
