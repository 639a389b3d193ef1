"""Trains one fold of one arm. Importing this module loads torch."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from safetensors.torch import save_file

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import LedgerbookError
from ledgerbook.files import write_json
from ledgerbook.hms.batches import Augmentation, Batches, Inputs
from ledgerbook.hms.features import Features
from ledgerbook.hms.layout import Kind
from ledgerbook.hms.network import Network
from ledgerbook.hms.sampling import draw_epoch
from ledgerbook.hms.settings import Arm
from ledgerbook.store.checkpoints import copied, resume_checkpoint, save_checkpoint

if TYPE_CHECKING:
    from ledgerbook.cache import Progress

# The scaler halves its scale at each skipped step, from 2**16. So many have another cause.
MOST_SKIPPED_IN_A_ROW = 25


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
        self.arm = arm
        self.data = data
        self.fold = fold
        self.device = device
        self.mixed = mixed
        stores = {kind: Features(at, kind, digest) for kind, (at, digest) in data.stores.items()}
        self.batches = Batches(stores, arm, device)
        self._seed(0)
        self.network = Network(arm)
        if weights:
            self.network.load_backbone(weights)
        self.network.to(device)
        # Fusing pays on a CPU. CUDA's fused kernel is strict about channels-last strides.
        fused = True if device == "cpu" and not mixed else None
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), weight_decay=arm.weight_decay, fused=fused
        )
        self.scaler = torch.GradScaler(device, enabled=mixed)
        self.skipped = 0
        self.skipped_in_a_row = 0
        # The scaler skips a step by not calling the optimiser. Asking it would wait for the device.
        self._has_stepped = False
        self.optimiser.register_step_post_hook(self._note_step)
        self._statistics = [x for x in self.network.buffers() if x.is_floating_point()]
        self._statistics_before = [x.clone() for x in self._statistics]

    def _note_step(self, *_: object) -> None:
        self._has_stepped = True

    def _seed(self, epoch: int) -> np.random.Generator:
        """Nothing random carries over, so a fold is the same alone, in sequence or resumed."""
        random = np.random.default_rng([self.arm.seed, self.fold, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        return random

    def _loss(self, inputs: Inputs, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device, torch.float16) if self.mixed else contextlib.nullcontext():
            logits = self.network(inputs)
        self.optimiser.zero_grad()
        return _divergence(logits.float(), targets)

    def _full_precision_step(
        self, inputs: Inputs, targets: torch.Tensor, where: str
    ) -> torch.Tensor:
        loss = self._loss(inputs, targets)
        _finite(loss, where)
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimiser.step()
        return loss.detach()

    def _mixed_precision_step(
        self, inputs: Inputs, targets: torch.Tensor, where: str
    ) -> torch.Tensor:
        """A step whose loss or gradients overflow float16 leaves the network as it was."""
        torch._foreach_copy_(self._statistics_before, self._statistics)
        loss = self._loss(inputs, targets)
        self._has_stepped = False
        self.scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self.scaler.step(self.optimiser)
        self.scaler.update()
        if self._has_stepped:
            self.skipped_in_a_row = 0
            return loss.detach()
        # The forward pass may have left infinities in the running statistics of batch norm.
        torch._foreach_copy_(self._statistics, self._statistics_before)
        self.skipped += 1
        self.skipped_in_a_row += 1
        if self.skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW:
            raise LedgerbookError(
                f"The loss or its gradients were not finite in {self.skipped_in_a_row} steps in a "
                f"row, up to {where}. Lower the learning rate."
            )
        return loss.detach()

    def train_epoch(self, epoch: int, progress: "Progress") -> float:
        """Returns the mean loss, over the batches in which that was finite."""
        arm = self.arm
        data = self.data
        random = self._seed(epoch)
        rows = np.flatnonzero(data.folds != self.fold)
        labels = data.targets[rows].argmax(axis=1)
        drawn = rows[draw_epoch(labels, data.recordings[rows], arm, random)]
        self.optimiser.param_groups[0]["lr"] = learning_rate(arm, epoch - 1)
        self.network.train()
        self.skipped = 0
        step = self._mixed_precision_step if self.mixed else self._full_precision_step
        where = f"fold {self.fold}, epoch {epoch} of {arm.epochs}"
        losses = []
        sizes = []
        for number, start in enumerate(range(0, len(drawn), arm.batch_size), start=1):
            progress(where, (epoch - 1) * len(drawn) + start, arm.epochs * len(drawn))
            batch = drawn[start : start + arm.batch_size]
            choices = Augmentation.draw(len(batch), arm, random)
            inputs, targets = self.batches.make(batch, choices, data.targets[batch])
            losses.append(step(inputs, targets, f"{where}, batch {number}"))
            sizes.append(len(batch))
        total = 0.0
        counted = 0
        for loss, size in zip(torch.stack(losses).cpu().tolist(), sizes, strict=True):
            if math.isfinite(loss):
                total += size * loss
                counted += size
        if not counted:
            raise LedgerbookError(f"No loss was finite in {where}. Lower the learning rate.")
        return total / counted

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
    progress: "Progress",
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
        best, notes = saved
        history = notes["history"]
        trainer.skipped_in_a_row = notes.get("skipped_in_a_row", 0)
        if notes["scaler"]:
            trainer.scaler.load_state_dict(notes["scaler"])
    probabilities = {}
    for epoch in range(len(history) + 1, arm.epochs + 1):
        loss = trainer.train_epoch(epoch, progress)
        probabilities["last"], scores = trainer.validate(epoch)
        if all(scores["validation_kl"] < earlier["validation_kl"] for earlier in history):
            best = copied(network.state_dict())
            probabilities["best"] = probabilities["last"].clone()
        history.append({"epoch": epoch, "training_loss": loss, **scores})
        if trainer.mixed:
            history[-1]["skipped_steps"] = trainer.skipped
        notes = {
            "history": history,
            "scaler": trainer.scaler.state_dict(),
            "skipped_in_a_row": trainer.skipped_in_a_row,
        }
        save_checkpoint(checkpoint, epoch, network.state_dict(), best, trainer.optimiser, notes)

    for name, state in {"last": copied(network.state_dict()), "best": best}.items():
        save_file(state, folder / f"{name}.safetensors")
        if name not in probabilities:  # That epoch ended before training was resumed.
            network.load_state_dict(state)
            probabilities[name] = trainer.validate(arm.epochs)[0]
    save_file(probabilities, folder / "probabilities.safetensors")
    record = {
        "history": history,
        "n_parameters": sum(weight.numel() for weight in network.parameters()),
        "device": torch.cuda.get_device_name() if device == "cuda" else "CPU",
    }
    write_json(folder / "fold.json", record, indent=1)
