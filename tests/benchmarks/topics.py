"""The topic protocol's fits and bootstraps, tuned and plain, on real Reuters and the same cores."""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import cpu_count
from joblib.externals.loky import get_reusable_executor

from benchmarks import report
from helpers import copy_project
from ledgerbook.evaluation.intervals import bootstrap
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.step import Step
from ledgerbook.terminal import guarded
from reference.resampling import bootstrap_scores

from topics.fits import Trial, fit_all, summarise
from topics.network import log_probabilities
from topics.reuters import load_reuters
from topics.selection import select
from topics.splits import nested_subset, stratified_split
from topics.training import Settings


class Tuned:
    """Fits as a notebook does, and notes the time and each distinct trial."""

    def __init__(self, step):
        self.step, self.seconds, self.trials, self.epochs = step, 0.0, {}, {}

    def __call__(self, trials, new_step=True):
        if new_step:
            # Each notebook has its own kernel, and pays to start its own workers.
            get_reusable_executor().shutdown()
        began = time.perf_counter()
        fits = fit_all(self.step, trials, "benchmark")
        self.seconds += time.perf_counter() - began
        for trial, fit in zip(trials, fits, strict=True):
            key = trial.settings, tuple(trial.training.row_ids)
            self.trials[key], self.epochs[key] = trial, len(fit.history)
        return fits


def run_protocol(fit, train, p):
    """The fits that the notebooks ask for at their defaults `p`. Returns the final one."""
    split = stratified_split(train, p["validation_share"], p["split_seed"])
    shared = {
        name: p[name] for name in ("batch_size", "max_epochs", "patience", "min_delta", "seed")
    }
    chosen = Settings(hidden=[p["baseline_units"]], vocabulary_size=p["n_words"], **shared)
    probe = {"max_epochs": p["probe_epochs"], "patience": None, "track_training": True}
    fit([Trial(chosen, *split)])
    fit([Trial(replace(chosen, hidden=p["probe_layout"], **probe), *split)])

    macro_f1 = {}
    for field, options in [
        ("hidden", p["layouts"]),
        ("dropout", p["dropout_rates"]),
        ("vocabulary_size", [p["small_vocabulary"], p["n_words"]]),
    ]:
        candidates = [replace(chosen, **{field: option}) for option in options]
        scores = summarise(fit([Trial(c, *split) for c in candidates], new_step=field == "hidden"))
        macro_f1.update(zip(candidates, scores["Macro F1"], strict=True))
        chosen = candidates[select(scores, p["tie_margin"])]

    finalists, seeds = sorted(macro_f1, key=macro_f1.get, reverse=True)[:2], p["seeds"]
    fits = fit([Trial(replace(f, seed=seed), *split) for f in finalists for seed in seeds])
    means = summarise(fits).groupby(lambda row: row // len(seeds)).mean(numeric_only=True)
    chosen = finalists[select(means, p["tie_margin"])]
    best_epochs = [f.best_epoch for f in fits if replace(f.settings, seed=chosen.seed) == chosen]

    splits = [stratified_split(train, p["validation_share"], seed) for seed in seeds]
    fit([Trial(f, *other) for f in finalists for other in splits])
    fit(
        [
            Trial(replace(chosen, seed=seed), nested_subset(split[0], share, seed), split[1])
            for share in [*p["shares"], 1]
            for seed in seeds
        ]
    )
    final = replace(chosen, max_epochs=round(np.median(best_epochs)), patience=None)
    return fit([Trial(final, train, None)])[0]


def bench_bootstraps(final, test, p):
    probabilities = np.exp(
        log_probabilities(final.weights, final.vectoriser.transform(test.documents))
    )
    predictions = Predictions("test", test.row_ids, test.labels, probabilities, test.label_names)
    plain = tuned = 0.0
    for stratified in (False, True):
        draws = p["n_resamples"], p["bootstrap_seed"], stratified
        began = time.perf_counter()
        counts = bootstrap(predictions, *draws)
        scores = np.column_stack([counts.accuracy(), counts.macro_f1(), counts.balanced_accuracy()])
        between = time.perf_counter()
        expected = bootstrap_scores(test.labels, predictions.predicted, test.n_classes, *draws)
        tuned, plain = tuned + between - began, plain + time.perf_counter() - between
        np.testing.assert_allclose(scores, expected)
    return report("Bootstraps", plain, tuned, target=30)


def bench_fits(tuned):
    import keras
    import tensorflow

    from reference.fitting import fit_trial

    tensorflow.config.experimental.enable_op_determinism()
    seconds, epochs = 0.0, 0
    for number, trial in enumerate(tuned.trials.values(), start=1):
        keras.backend.clear_session()
        began = time.perf_counter()
        epochs += len(fit_trial(trial)[0]["loss"])
        seconds += time.perf_counter() - began
        print(f"  plain fit {number} of {len(tuned.trials)}, {seconds:.0f} s so far", flush=True)
    print(f"Epochs trained: plain {epochs}, tuned {sum(tuned.epochs.values())}")
    return report(f"{len(tuned.trials)} distinct fits", seconds, tuned.seconds, target=6)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(copy_project(Path(scratch) / "project"))
        step = Step(open_run(project, "full"), project.steps["topics.data"])
        steps = project.with_needs(["topics"])
        p = {key: value for each in steps for key, value in each.defaults().items()}
        train, test = load_reuters(step.data("reuters"), p["n_words"], p["data_seed"])
        print(f"Fitting the protocol the tuned way on {cpu_count()} cores", flush=True)
        tuned = Tuned(step)
        final = run_protocol(tuned, train, p)
    print(f"  {tuned.seconds:.1f} s", flush=True)
    sys.exit(0 if all([bench_bootstraps(final, test, p), bench_fits(tuned)]) else 1)


if __name__ == "__main__":
    guarded(main)
