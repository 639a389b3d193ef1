"""Fine-tuning and batch prediction, tuned and plain, on real BANKING77 and the same cores."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks import report, timed
from helpers import scratch_step
from ledgerbook.terminal import guarded
from reference import transformer

from intents.finetuning import Trainer
from intents.network import Network
from intents.settings import FineTuning
from intents.sources import load_banking77

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ROWS, ROUNDS = 1024, 3


def tuned_epoch(network, settings, rows):
    Trainer(network, settings).train_epoch(network.tokenise(rows.texts), rows.labels, lambda *_: 0)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        step = scratch_step(Path(scratch), "intents.data", "full")
        train, _ = load_banking77(step.data("banking77"))
        p = step._run.project.steps["intents.transformer"].defaults()
        network = Network.new(step.model(ENCODER).path, [], p["max_length"])
    network.head = torch.nn.Linear(network.body.config.hidden_size, train.n_classes)
    shared = {name: p[name] for name in ("learning_rate", "batch_size", "label_smoothing", "seed")}
    # Both sides train the same weights, so freezing the word embeddings earns no credit.
    settings = FineTuning(epochs=1, group_by_length=True, freeze_words=True, **shared)
    batches = np.arange(ROWS).reshape(-1, settings.batch_size)
    order, seconds = np.random.default_rng(0).permutation(len(train)), np.zeros(4)
    # The sides take turns, so that a machine whose speed drifts treats them alike.
    for start in range(0, ROUNDS * ROWS, ROWS):
        rows = train.take(order[start : start + ROWS])
        seconds[0] += timed(transformer.train, network, settings, rows.texts, rows.labels, batches)[
            0
        ]
        seconds[1] += timed(tuned_epoch, network, settings, rows)[0]
        plain, expected = timed(transformer.predict, network, rows.texts)
        tuned, found = timed(network.outputs, rows.texts)
        np.testing.assert_allclose(found, expected, atol=1e-4)
        seconds[2:] += plain, tuned
    met = [
        report(f"Fine-tuning on {ROUNDS * ROWS} texts", *seconds[:2], target=1.5),
        report(f"Predicting {ROUNDS * ROWS} texts", *seconds[2:], target=1.5),
    ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    guarded(main)
