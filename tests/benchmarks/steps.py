"""The twelve steps of the reference Reuters protocol, cold, beside the first release's."""

import compileall
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import pytest

from benchmarks import report, timed
from helpers import REPOSITORY, check_out_first_release, copy_project, executed, ledgerbook, values

LAST_STEPS = [f"topics.{name}" for name in ("overfitting", "splits", "curve", "errors")]
N_ROUNDS = 3


def cold_run(root, library):
    """Its seconds, and its values."""
    shutil.rmtree(root / "runs", ignore_errors=True)
    variables = {"PYTHONPATH": str(library), "LEDGERBOOK_RUN": "full"}
    seconds, said = timed(lambda: ledgerbook(root, "run", *LAST_STEPS, **variables))
    assert len(executed(said)) == 12, said
    return seconds, {key: entry["value"] for key, entry in values(root, **variables).items()}


def main(folder):
    (released := folder / "released").mkdir()
    check_out_first_release(released)
    today = copy_project(folder / "today")
    compileall.compile_dir(REPOSITORY / "lib", quiet=1)
    rounds = []
    for _ in range(N_ROUNDS):
        before, old_values = cold_run(released, released / "lib")
        after, new_values = cold_run(today, REPOSITORY / "lib")
        shared = old_values.keys() & new_values.keys()
        assert len(shared) > 50
        assert {x: new_values[x] for x in shared} == pytest.approx(
            {x: old_values[x] for x in shared}
        )
        print(f"A round: {before:.1f} s and {after:.1f} s", flush=True)
        rounds.append((before, after))
    before, after = map(statistics.median, zip(*rounds, strict=True))
    sys.exit(not report("Twelve steps, against the first release", before, after, 1.4))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
