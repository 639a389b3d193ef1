"""The strong recipe's features and batches, on generated files of real size."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count

from benchmarks import report, timed
from helpers import REPOSITORY, scratch_step, strong_design, windows_in
from ledgerbook.project.helpers import importing_as
from reference import strong as plain

from hms import features
from hms.batches import Batches
from hms.cohort import vote_shares
from hms.folds import as_arrays
from hms.generator import generate
from hms.layout import decode, file_of
from hms.parts import parts_of
from hms.preparing import in_microvolts
from hms.settings import Preprocessing

PATIENTS, RECORDINGS, DRAWS, ROUNDS = 330, 1000, 512, 3
SIGNAL = Preprocessing(eeg_seconds=50, band_pass=(0.5, 45), shift_seconds=5, clip_microvolts=1024)


def least(work, *arguments):
    return min(timed(work, *arguments)[0] for _ in range(ROUNDS))


def bench_building(source, windows, store):
    """The floor has as many threads as the build, and keeps nothing."""

    def decode_and_filter(number):
        content = file_of(source, "train", "eeg", number).read_bytes()
        in_microvolts(decode("eeg", content), 1024, SIGNAL.band_pass)

    def floor():
        with ThreadPoolExecutor(min(cpu_count(), 8)) as pool:
            list(pool.map(decode_and_filter, windows["eeg_id"].unique()))

    bare = least(floor)
    built = least(features.build, "eeg", source, "train", windows, SIGNAL, lambda *_: None, store)
    met = built / bare <= 2
    print(
        f"Features of {windows['eeg_id'].nunique()} recordings: {built:.1f} s, and {bare:.1f} s to "
        f"decode and filter, {built / bare:.2f} times (target 2: {'met' if met else 'MISSED'})",
        flush=True,
    )
    return met


def bench_batches(source, windows, store, cache):
    parts, random = parts_of(strong_design()), np.random.default_rng(0)
    opened = features.Features(store, "eeg", features.windows_digest("eeg", windows))
    batches, arrays = Batches({"eeg": opened}, parts.settings, "cpu"), as_arrays(windows)
    stage = parts.stages(parts.settings)[0]
    order = stage.draw(arrays, random).rows[:DRAWS]
    for number in windows["eeg_id"].iloc[order].unique():
        np.save(cache / f"{number}.npy", plain.microvolts(source, number))

    def tuned():
        for rows in order.reshape(-1, stage.batch_size):
            stage.batch(batches, arrays[rows], random)

    def by_sample(load, workers):
        samples = plain.Samples(load, windows, vote_shares(windows))
        for _ in torch.utils.data.DataLoader(
            samples, 16, sampler=order.tolist(), num_workers=workers
        ):
            pass

    ours = least(tuned)
    from_files, from_cache = (
        min(least(by_sample, load, workers) for workers in (0, 2))
        for load in (partial(plain.microvolts, source), lambda x: np.load(cache / f"{x}.npy"))
    )
    met = report("Batches of the strong EEG arm", from_files, ours, target=10)
    report("The same, if the plain loader has a cache of filtered recordings", from_cache, ours)
    return met


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        importing_as(REPOSITORY, "notebooks/hms/02-arm.ipynb"),
    ):
        source, store, cache = (Path(name, each) for each in ("source", "store", "cache"))
        store.mkdir()
        cache.mkdir()
        generate(source, PATIENTS, seed=0)
        windows = windows_in(scratch_step(Path(name, "project"), "hms.data"), source, 1)
        first = windows["eeg_id"].unique()[:RECORDINGS]
        windows = windows[windows["eeg_id"].isin(first)].reset_index(drop=True)
        met = [bench_building(source, windows, store), bench_batches(source, windows, store, cache)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
