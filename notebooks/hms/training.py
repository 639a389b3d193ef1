"""Trains one fold of one arm. Importing this module loads torch."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from safetensors.torch import save_file

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.files import write_json
from ledgerbook.store.checkpoints import copied, resume_checkpoint, save_checkpoint, saved_epoch

from hms.batches import Batches
from hms.design import Design
from hms.features import Features
from hms.layout import Kind
from hms.network import Network, logits_of
from hms.parts import parts_of
from hms.stages import Batch, Stage, Windows

if TYPE_CHECKING:
    from ledgerbook.cache import Progress, Work

# The scaler halves its scale at each skipped step, from 2**16. So many have another cause.
MOST_SKIPPED_IN_A_ROW = 25


@dataclass(frozen=True)
class Data:
    """A row for each window. `stores` has the folder and the windows' digest of each input."""

    stores: Mapping[Kind, tuple[Path, str]]
    windows: Windows
    folds: Integers
    is_scored: Integers

    def scored_rows(self, fold: int) -> Integers:
        return np.flatnonzero((self.folds == fold) & self.is_scored)


@dataclass(frozen=True)
class Start:
    """By the kind of branch: the file of its backbone's `weights`, or a fold that `trained` it."""

    weights: Mapping[Kind, Path] = field(default_factory=dict)
    trained: Mapping[Kind, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class _Epoch:
    """`place` counts the stage's epochs from 0, and `stage_number` the stages from 1."""

    stage: Stage
    stage_number: int
    place: int


class Trainer:
    """Its epochs are numbered from 1, through all the stages."""

    def __init__(
        self, arm: Design, data: Data, fold: int, start: Start, device: str, mixed: bool
    ) -> None:
        self.parts = parts = parts_of(arm)
        self.data = data
        self.fold = fold
        self.device = device
        self.mixed = mixed
        self.epochs = [
            _Epoch(stage, number, place)
            for number, stage in enumerate(parts.stages(parts.settings), start=1)
            for place in range(len(stage.rates))
        ]
        if not self.epochs:
            raise InputError("The recipe has no epochs. Give one of its stages a rate.")
        stores = {kind: Features(at, kind, digest) for kind, (at, digest) in data.stores.items()}
        self.batches = Batches(stores, parts.settings, device)
        self._seed(0)
        self.network = Network(parts)
        for kind, path in start.weights.items():
            self.network.load_backbone(path, kind)
        for kind, path in start.trained.items():
            self.network.load_branch(path, kind)
        self.network.to(device)
        self._constrained: list[Any] = [
            layer for layer in self.network.modules() if hasattr(layer, "constrain")
        ]
        # Fusing pays on a CPU. CUDA's fused kernel is strict about channels-last strides.
        fused = True if device == "cpu" and not mixed else None
        self.optimiser = torch.optim.AdamW(self.network.parameters(), fused=fused)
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
        with torch.no_grad():
            for layer in self._constrained:
                layer.constrain()

    def _seed(self, epoch: int) -> np.random.Generator:
        # Nothing random carries over, so a fold is the same alone, in sequence or resumed.
        random = np.random.default_rng([self.parts.settings.seed, self.fold, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        return random

    def _loss(self, batch: Batch) -> torch.Tensor:
        with torch.autocast(self.device, torch.float16) if self.mixed else contextlib.nullcontext():
            logits = self.network(batch.inputs)
        self.optimiser.zero_grad()
        return torch.as_tensor(self.parts.loss(logits.float(), batch))

    def _full_precision_step(self, batch: Batch, where: str) -> torch.Tensor:
        loss = self._loss(batch)
        _finite(loss, where)
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimiser.step()
        return loss.detach()

    def _mixed_precision_step(self, batch: Batch, where: str) -> torch.Tensor:
        # A step whose loss or gradients overflow float16 leaves the network as it was.
        _copy(self._statistics_before, self._statistics)
        loss = self._loss(batch)
        self._has_stepped = False
        self.scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self.scaler.step(self.optimiser)
        self.scaler.update()
        if self._has_stepped:
            self.skipped_in_a_row = 0
            return loss.detach()
        # The forward pass may have left infinities in the running statistics of batch norm.
        _copy(self._statistics, self._statistics_before)
        self.skipped += 1
        self.skipped_in_a_row += 1
        if self.skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW:
            raise LedgerbookError(
                f"The loss or its gradients were not finite in {self.skipped_in_a_row} steps in a "
                f"row, up to {where}. Lower the learning rate."
            )
        return loss.detach()

    def _set_optimiser(self, epoch: _Epoch) -> None:
        if epoch.place == 0:
            self.optimiser.state.clear()  # It is then as good as new.
        [group] = self.optimiser.param_groups
        group["lr"] = epoch.stage.rates[epoch.place]
        group["weight_decay"] = epoch.stage.weight_decay

    def train_epoch(self, epoch: int, progress: "Progress") -> float:
        """Train one epoch, and return the mean loss over the batches in which that was finite."""
        stage = self.epochs[epoch - 1].stage
        n_epochs = len(self.epochs)
        where = f"fold {self.fold}, epoch {epoch} of {n_epochs}"
        random = self._seed(epoch)
        # A recipe never gets the windows of the fold's own patients.
        drawn = stage.draw(self.data.windows[self.data.folds != self.fold], random)
        if not len(drawn):
            raise InputError(f"The recipe drew no window for {where}. Ask for fewer votes.")
        self._set_optimiser(self.epochs[epoch - 1])
        self.network.train()
        self.skipped = 0
        step = self._mixed_precision_step if self.mixed else self._full_precision_step
        losses = []
        sizes = []
        for number, start in enumerate(range(0, len(drawn), stage.batch_size), start=1):
            # In thousandths of an epoch, since the stages differ in size.
            progress(where, 1000 * (epoch - 1) + 1000 * start // len(drawn), 1000 * n_epochs)
            windows = drawn[start : start + stage.batch_size]
            batch = stage.batch(self.batches, windows, random)
            losses.append(step(batch, f"{where}, batch {number}"))
            sizes.append(len(windows))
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
        rows = self.data.scored_rows(self.fold)
        batch_size = self.epochs[-1].stage.batch_size
        logits = logits_of([self.network], self.batches, rows, batch_size)[0].double()
        targets = torch.as_tensor(self.data.windows.targets[rows])
        # The floor is the official metric's.
        logs = logits.log_softmax(dim=1).clamp(min=math.log(1e-15))
        loss = torch.nn.functional.kl_div(logs, targets, reduction="batchmean")
        kl = _finite(loss, f"the validation of fold {self.fold}, epoch {epoch}")
        accuracy = float((logits.argmax(dim=1) == targets.argmax(dim=1)).double().mean())
        return logits.softmax(dim=1), {"validation_kl": kl, "validation_accuracy": accuracy}


def _copy(targets: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
    if targets:  # A network may have no running statistics.
        torch._foreach_copy_(targets, sources)


def _finite(loss: torch.Tensor, where: str) -> float:
    if not math.isfinite(value := loss.item()):
        raise LedgerbookError(f"The loss is {value} in {where}. Lower the learning rate.")
    return value


def train_fold(work: "Work", arm: Design, data: Data, fold: int, start: Start, device: str) -> None:
    """Write the last and the best checkpoint with their probabilities, and log each epoch."""
    # A fixed thread count keeps a CPU's sums, and so its results, the same for any --jobs.
    if device == "cpu":
        torch.set_num_threads(1)
    trainer = Trainer(arm, data, fold, start, device, mixed=device == "cuda")
    network = trainer.network
    done = saved_epoch(work.checkpoint)
    kls = [row["validation_kl"] for row in work.rows[:done]]
    if len(kls) == done and (
        saved := resume_checkpoint(work.checkpoint, network, trainer.optimiser)
    ):
        best, notes = saved
        trainer.skipped_in_a_row = notes.get("skipped_in_a_row", 0)
        if notes["scaler"]:
            trainer.scaler.load_state_dict(notes["scaler"])
    else:
        kls = []
    probabilities = {}
    for epoch, planned in enumerate(trainer.epochs[len(kls) :], start=len(kls) + 1):
        with work.epoch_of(planned.stage.counted_by):
            loss = trainer.train_epoch(epoch, work.progress)
            probabilities["last"], scores = trainer.validate(epoch)
        if all(scores["validation_kl"] < earlier for earlier in kls):
            best = copied(network.state_dict())
            probabilities["best"] = probabilities["last"].clone()
        kls.append(scores["validation_kl"])
        row = {"epoch": epoch, "training_loss": loss, **scores}
        if trainer.epochs[-1].stage_number > 1:
            row["stage"] = planned.stage_number
        if trainer.mixed:
            row["skipped_steps"] = trainer.skipped
        work.log(**row)
        notes = {
            "scaler": trainer.scaler.state_dict(),
            "skipped_in_a_row": trainer.skipped_in_a_row,
        }
        save_checkpoint(
            work.checkpoint, epoch, network.state_dict(), best, trainer.optimiser, notes
        )

    for name, state in {"last": copied(network.state_dict()), "best": best}.items():
        save_file(state, work.folder / f"{name}.safetensors")
        if name not in probabilities:  # That epoch ended before training was resumed.
            network.load_state_dict(state)
            probabilities[name] = trainer.validate(len(kls))[0]
    save_file(probabilities, work.folder / "probabilities.safetensors")
    record = {
        "n_parameters": sum(weight.numel() for weight in network.parameters()),
        "device": torch.cuda.get_device_name() if device == "cuda" else "CPU",
    }
    write_json(work.folder / "fold.json", record, indent=1)
