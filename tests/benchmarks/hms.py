"""The feature store and its batches against a cache by window, on generated files of real size."""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil

from benchmarks import report, timed
from helpers import protocol_arm, scratch_step, windows_in

from hms import features
from hms.cohort import vote_shares
from hms.generator import generate
from hms.layout import KINDS
from hms.settings import Preprocessing

PATIENTS, DRAWS, ROUNDS = 150, 1024, 3
PROTOCOL = Preprocessing(eeg_seconds=10, band_pass=None)


def build(source, windows, folder):
    for kind in KINDS:
        (folder / kind).mkdir(parents=True)
        features.build(kind, source, "train", windows, PROTOCOL, lambda *_: None, folder / kind)


def build_alone(source, windows, folder, answer):
    answer.put(timed(build, source, windows, folder)[0])


def watched_build(*arguments):
    """The seconds and the peak memory in MB of a build, in a process that does nothing else."""
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=build_alone, args=(*arguments, answer := spawn.Queue()))
    process.start()
    watched, peak = psutil.Process(process.pid), 0
    while process.is_alive():
        peak = max(peak, watched.memory_info().rss)
        time.sleep(0.01)
    return answer.get(timeout=1), peak / 1e6


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def bench_growth(source, windows, scratch):
    recordings = windows["eeg_id"].unique()
    few = windows[windows["eeg_id"].isin(np.sort(recordings)[: len(recordings) // 10])]
    (small, light), (large, heavy) = (
        watched_build(source, each, scratch / f"grown-{len(each)}") for each in (few, windows)
    )
    met = large / small < 12 and heavy / light < 1.25
    print(
        f"From {few['eeg_id'].nunique()} to {len(recordings)} recordings: {small:.2f} to "
        f"{large:.2f} s, and {light:.0f} to {heavy:.0f} MB of memory "
        f"(target under 12 and 1.25 times: {'met' if met else 'MISSED'})"
    )
    return met


def bench_batches(windows, cache, store, modality):
    from reference.windows import Samples, training_batches

    from hms.batches import Batches

    arm, targets = protocol_arm(modality=modality), vote_shares(windows)
    digests = {kind: features.windows_digest(kind, windows) for kind in arm.kinds}
    stores = {kind: features.Features(store / kind, kind, x) for kind, x in digests.items()}
    batches, random = (
        Batches(stores, SimpleNamespace(**arm.settings), "cpu"),
        np.random.default_rng(0),
    )
    order = random.integers(len(windows), size=DRAWS)

    def tuned():
        for rows in order.reshape(-1, 32):
            choices = batches.draw(len(rows), random, 0.15, 0.5, 0.5)
            inputs, mixed, _ = batches.make(rows, choices, targets[rows])
            yield [*(each.contiguous() for each in inputs.values()), mixed]

    def plain(kinds, workers):
        samples = Samples(cache, windows, targets, kinds)
        return training_batches(samples, order.tolist(), arm.kinds, workers)

    def seconds(make, *arguments):
        return min(timed(sum, map(len, make(*arguments)))[0] for _ in range(ROUNDS))

    ours, name = seconds(tuned), f"Batches of {modality}"
    both = min(seconds(plain, KINDS, workers) for workers in (0, 2))
    met = report(name, both, ours, target=10 if modality == "eeg" else None)
    if len(arm.kinds) == 1:
        own = min(seconds(plain, arm.kinds, workers) for workers in (0, 2))
        report(f"{name}, if the plain loader skips the other input", own, ours)
    return met


def main():
    from reference.windows import build_cache

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        source, cache, store = (scratch / each for each in ("source", "cache", "store"))
        generate(source, PATIENTS, seed=0)
        everything = windows_in(scratch_step(scratch / "project", "hms.data"), source)
        met = [bench_growth(source, everything, scratch)]

        windows = everything[everything["patient_id"] % 3 == 0]
        print(f"{len(windows)} windows of {windows['eeg_id'].nunique()} recordings", flush=True)
        cache.mkdir()
        plain, tuned = (
            timed(build_cache, source, windows, cache),
            timed(build, source, windows, store),
        )
        met.append(report("Building the store", plain[0], tuned[0], target=5))
        met.append(report("Size of the store", megabytes(cache), megabytes(store), 3, unit="MB"))
        met += [
            bench_batches(windows, cache, store, x) for x in ("eeg", "spectrogram", "multimodal")
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
