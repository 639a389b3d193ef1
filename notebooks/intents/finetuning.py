"""The training loop of a transformer. Importing this module loads torch."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.store.checkpoints import copied, resume_checkpoint, save_checkpoint, saved_epoch

from intents.network import Network
from intents.settings import FineTuning

if TYPE_CHECKING:
    from ledgerbook.cache import Work

# Lengths are sorted within this many batches, so that a text's neighbours change every epoch.
_POOL_BATCHES = 32

Examples = tuple[Sequence[str], Integers]
# Called with the epoch, the batches done in all, and the batches of the whole training.
EpochProgress = Callable[[int, int, int], None]


class Tuned(NamedTuple):
    epoch: int
    logits: Floats


def batches(lengths: Integers, settings: FineTuning, random: np.random.Generator) -> list[Integers]:
    """Return one epoch's rows, each exactly once."""
    order = random.permutation(len(lengths))
    size = settings.batch_size
    if settings.group_by_length:
        pools = np.arange(len(order)) // (_POOL_BATCHES * size)
        order = order[np.lexsort((lengths[order], pools))]
    cut: list[Integers] = [order[start : start + size] for start in range(0, len(order), size)]
    return [cut[i] for i in random.permutation(len(cut))] if settings.group_by_length else cut


def rate_factor(step: int, n_steps: int, warm_up: float) -> float:
    rising = int(np.ceil(warm_up * n_steps))
    return step / rising if step < rising else (n_steps - step) / (n_steps - rising)


class Trainer:
    """All that changes in training, and that a checkpoint must therefore hold."""

    def __init__(self, network: Network, settings: FineTuning) -> None:
        self.network = network
        self.settings = settings
        network.body.get_input_embeddings().requires_grad_(not settings.freeze_words)
        if settings.top_layers:
            network.freeze_under(settings.top_layers)
        self.weights: dict[str, torch.Tensor] = {
            name: x for name, x in network.named_parameters() if x.requires_grad
        }
        # Biases and LayerNorm's parameters, which do not decay, are the vectors.
        groups = [
            {"params": [x for x in self.weights.values() if (x.ndim > 1) == decays]}
            | {"weight_decay": settings.weight_decay if decays else 0.0}
            for decays in (True, False)
        ]
        self.optimiser = torch.optim.AdamW(
            groups, fused=network.body.device.type in ("cpu", "cuda")
        )
        self.best: dict[str, torch.Tensor] = {}

    def train_epoch(
        self, done: int, rows: list[list[int]], labels: Integers, progress: EpochProgress
    ) -> float:
        """Train the epoch that follows those that are `done`, and return its mean loss."""
        settings = self.settings
        # Each epoch draws from its own seed, so a resumed one needs no saved random state.
        random = np.random.default_rng([settings.seed, done])
        torch.manual_seed(int(random.integers(2**63)))
        epoch = batches(np.array([len(row) for row in rows]), settings, random)
        n_steps = settings.epochs * len(epoch)
        device = self.network.body.device
        total = torch.zeros((), device=device)
        self.network.train()
        for step, batch in enumerate(epoch, start=done * len(epoch)):
            for group in self.optimiser.param_groups:
                group["lr"] = settings.learning_rate * rate_factor(step, n_steps, settings.warm_up)
            loss = torch.nn.functional.cross_entropy(
                self.network([rows[row] for row in batch]),
                torch.as_tensor(labels[batch], dtype=torch.long, device=device),
                label_smoothing=settings.label_smoothing,
            )
            self.optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(self.weights.values(), settings.clip)
            self.optimiser.step()
            total += loss.detach() * len(batch)
            progress(done + 1, step + 1, n_steps)
        return float(total) / len(rows)


def _scores(logits: Floats, labels: Integers) -> dict[str, float]:
    counts = Counts.of(labels, logits.argmax(axis=1), logits.shape[1])
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(labels).long())
    return {
        "validation_loss": float(loss),
        "validation_accuracy": float(counts.accuracy()),
        "validation_macro_f1": float(counts.macro_f1()),
    }


def train(
    network: Network,
    settings: FineTuning,
    training: Examples,
    validation: Examples,
    work: "Work",
    progress: EpochProgress,
) -> Tuned:
    """Leave the network at its epoch of highest validation macro F1, the earliest on a tie."""
    trainer = Trainer(network, settings)
    rows = network.tokenise(training[0])
    done = saved_epoch(work.checkpoint)
    f1s = [row["validation_macro_f1"] for row in work.rows[:done]]
    if len(f1s) == done and (
        saved := resume_checkpoint(work.checkpoint, network, trainer.optimiser)
    ):
        trainer.best = saved[0]
    else:
        f1s = []
    logits = None
    for epoch in range(len(f1s) + 1, settings.epochs + 1):
        loss = trainer.train_epoch(epoch - 1, rows, training[1], progress)
        latest = network.outputs(validation[0])
        if not np.isfinite(latest).all():
            raise InputError(f"Training diverged in epoch {epoch}. Lower the learning rate.")
        scores = _scores(latest, validation[1])
        if all(scores["validation_macro_f1"] > earlier for earlier in f1s):
            logits = latest
            trainer.best = copied(trainer.weights)
        f1s.append(scores["validation_macro_f1"])
        work.log(epoch=epoch, training_loss=loss, **scores)
        save_checkpoint(
            work.checkpoint, epoch, trainer.weights, trainer.best, trainer.optimiser, {}
        )
    network.load_state_dict(trainer.best, strict=False)
    if logits is None:
        logits = network.outputs(validation[0])
    return Tuned(1 + int(np.argmax(f1s)), logits)
