"""Writes a fixture in tests/fixtures/: a small project as an earlier commit ran and stored it.

PYTHONPATH=tests:notebooks python -m earlier_formats COMMIT
"""

import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pandas as pd

from helpers import REPOSITORY, check_out, ledgerbook, recording_project, write_files

FIXTURES = REPOSITORY / "tests/fixtures"
TABLE = (
    "import pandas as pd\nfrom beside import N\nn = N * len(pd.read_parquet(DATA / 'rows.parquet'))"
)
FITS = """
import pandas as pd
from scipy.linalg import norm

class Model:
    def size(self, name):
        return len(pd.read_parquet(DATA / f"{name}.parquet"))

def fit(work, fold):
    (work.folder / "n").write_text(str(fold * int(norm([Model().size("rows")]))))

n = sum(int((x / "n").read_text()) for x in step.cached(fit, [dict(fold=1), dict(fold=10)]))
"""
# With two workers, that release trained these without the setting.
MISSED = """
import training
training.EPOCHS = 20
n = (step.cached(training.fit, [dict(fold=0), dict(fold=1)])[0] / "n").read_text()
"""
TRAINING = "EPOCHS = 1\ndef fit(work, fold):\n    (work.folder / 'n').write_text(str(EPOCHS))\n"


def write_fixture(commit, folder):
    (release := folder / "release").mkdir()
    then = {"PYTHONPATH": str(check_out(commit, release) / "lib"), "PYTHONDONTWRITEBYTECODE": "1"}
    is_first = commit == "b36d64a"  # It had no step.cached, and no snapshots.
    steps = {"table": TABLE} | ({} if is_first else {"fits": FITS, "missed": MISSED})
    root = recording_project(folder / "project", steps)
    shutil.rmtree(root / "report")
    write_files(root, {"_quarto.yml": "title: Toy\n", "report/abstract.md": "A toy study.\n"})
    write_files(root, {"report/ledger.md": "{{< ledger >}}\n", "notebooks/beside.py": "N = 2\n"})
    write_files(root, {"src/training.py": TRAINING, "data/README": ""})
    pd.DataFrame({"x": range(3)}).to_parquet(root / "data/rows.parquet")
    ledgerbook(root, "run", "--jobs", "2", "--set", "k=4", **then)
    for command in ["pack"] if is_first else ["pack", "snapshot"]:
        ledgerbook(root, command, **then)
    FIXTURES.mkdir(exist_ok=True)
    with zipfile.ZipFile(FIXTURES / f"{commit}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(x for x in root.rglob("*") if x.is_file() and x.suffix != ".lock"):
            archive.write(path, path.relative_to(root))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_fixture(sys.argv[1], Path(scratch))
