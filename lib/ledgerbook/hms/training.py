"""Trains one fold of one arm. Importing this module loads torch."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from ledgerbook.arrays import Floats, Integers
from ledgerbook.checkpoints import copied, resume_checkpoint, save_checkpoint
from ledgerbook.errors import LedgerbookError
from ledgerbook.formats import FORMAT
from ledgerbook.hms.batches import Augmentation, Batches
from ledgerbook.hms.features import Features
from ledgerbook.hms.layout import Kind
from ledgerbook.hms.network import Network
from ledgerbook.hms.sampling import draw_epoch
from ledgerbook.hms.settings import Arm

Tick = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Data:
    """A row for each window. `stores` has the folder and the windows' digest of each input."""

    stores: Mapping[Kind, tuple[Path, str]]
    targets: Floats
    recordings: Integers
    folds: Integers


def _divergence(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.kl_div(logits.log_softmax(dim=1), targets, reduction="batchmean")


def learning_rate(arm: Arm, epochs_done: int) -> float:
    remaining = (1 + math.cos(math.pi * epochs_done / arm.epochs)) / 2
    return arm.final_learning_rate + (arm.learning_rate - arm.final_learning_rate) * remaining


class Trainer:
    def __init__(
        self, arm: Arm, data: Data, fold: int, weights: Path | None, device: str, mixed: bool
    ) -> None:
        self.arm, self.data, self.fold, self.device, self.mixed = arm, data, fold, device, mixed
        stores = {kind: Features(at, kind, digest) for kind, (at, digest) in data.stores.items()}
        self.batches = Batches(stores, arm, device)
        self._seed(0)
        self.network = Network(arm)
        if weights:
            self.network.load_backbone(weights)
        # Fusing pays on a CPU. CUDA's fused kernel is strict about channels-last strides.
        fused, trained = device == "cpu" or None, self.network.to(device).parameters()
        self.optimiser = torch.optim.AdamW(trained, weight_decay=arm.weight_decay, fused=fused)
        self.scaler = torch.GradScaler(device, enabled=mixed)

    def _seed(self, epoch: int) -> np.random.Generator:
        """Nothing random carries over, so a fold is the same alone, in sequence or resumed."""
        random = np.random.default_rng([self.arm.seed, self.fold, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        return random

    def train_epoch(self, epoch: int, tick: Tick) -> float:
        arm, data, random = self.arm, self.data, self._seed(epoch)
        rows = np.flatnonzero(data.folds != self.fold)
        drawn = rows[
            draw_epoch(data.targets[rows].argmax(axis=1), data.recordings[rows], arm, random)
        ]
        self.optimiser.param_groups[0]["lr"] = learning_rate(arm, epoch - 1)
        self.network.train()
        total, where = 0.0, f"fold {self.fold}, epoch {epoch} of {arm.epochs}"
        for start in range(0, len(drawn), arm.batch_size):
            tick(where, (epoch - 1) * len(drawn) + start, arm.epochs * len(drawn))
            batch = drawn[start : start + arm.batch_size]
            choices = Augmentation.draw(len(batch), arm, random)
            inputs = self.batches.inputs(batch, choices)
            targets = torch.as_tensor(data.targets[batch], dtype=torch.float32, device=self.device)
            with torch.autocast(self.device, torch.float16, enabled=self.mixed):
                logits = self.network(inputs)
            loss = _divergence(logits.float(), choices.mix(targets))
            total += len(batch) * _finite(loss, f"{where}, batch {start // arm.batch_size + 1}")
            self.optimiser.zero_grad()
            self.scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
            self.scaler.step(self.optimiser)
            self.scaler.update()
        return total / len(drawn)

    def validate(self, epoch: int) -> tuple[torch.Tensor, dict[str, float]]:
        rows = np.flatnonzero(self.data.folds == self.fold)
        logits = self.network.logits(self.batches, rows, self.arm.batch_size).double()
        targets = torch.as_tensor(self.data.targets[rows])
        # The floor is the official metric's.
        logs = logits.log_softmax(dim=1).clamp(min=math.log(1e-15))
        loss = torch.nn.functional.kl_div(logs, targets, reduction="batchmean")
        kl = _finite(loss, f"the validation of fold {self.fold}, epoch {epoch}")
        accuracy = float((logits.argmax(dim=1) == targets.argmax(dim=1)).double().mean())
        return logits.softmax(dim=1), {"validation_kl": kl, "validation_accuracy": accuracy}


def _finite(loss: torch.Tensor, where: str) -> float:
    if not math.isfinite(value := loss.item()):
        raise LedgerbookError(f"The loss is {value} in {where}. Lower the learning rate.")
    return value


def train_fold(
    arm: Arm,
    data: Data,
    fold: int,
    weights: Path | None,
    device: str,
    tick: Tick,
    checkpoint: Path,
    folder: Path,
) -> None:
    """Write the last and the best checkpoint, their probabilities for the fold, and the history."""
    # A fixed thread count keeps a CPU's sums, and so its results, the same for any --jobs.
    if device == "cpu":
        torch.set_num_threads(1)
    trainer = Trainer(arm, data, fold, weights, device, mixed=device == "cuda")
    network = trainer.network
    history: list[dict[str, Any]] = []
    if saved := resume_checkpoint(checkpoint, network, trainer.optimiser):
        best, history = saved[0], saved[1]["history"]
        if saved[1]["scaler"]:
            trainer.scaler.load_state_dict(saved[1]["scaler"])
    probabilities = {}
    for epoch in range(len(history) + 1, arm.epochs + 1):
        loss = trainer.train_epoch(epoch, tick)
        probabilities["last"], scores = trainer.validate(epoch)
        if all(scores["validation_kl"] < earlier["validation_kl"] for earlier in history):
            best, probabilities["best"] = (
                copied(network.state_dict()),
                probabilities["last"].clone(),
            )
        history.append({"epoch": epoch, "training_loss": loss, **scores})
        notes = {"history": history, "scaler": trainer.scaler.state_dict()}
        save_checkpoint(checkpoint, epoch, network.state_dict(), best, trainer.optimiser, notes)

    for name, state in {"last": copied(network.state_dict()), "best": best}.items():
        save_file(state, folder / f"{name}.safetensors")
        if name not in probabilities:  # That epoch ended before training was resumed.
            network.load_state_dict(state)
            probabilities[name] = trainer.validate(arm.epochs)[0]
    save_file(probabilities, folder / "probabilities.safetensors")
    record = {
        "format": FORMAT,
        "history": history,
        "n_parameters": sum(weight.numel() for weight in network.parameters()),
        "device": torch.cuda.get_device_name() if device == "cuda" else "CPU",
    }
    (folder / "fold.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
