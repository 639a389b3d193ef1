"""The stored work that needs torch: embedding texts, and fine-tuning."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from ledgerbook.devices import choose_device
from ledgerbook.intents.finetuning import Examples, train
from ledgerbook.intents.fitfile import MODEL, save_arrays, write_fit
from ledgerbook.intents.network import Network
from ledgerbook.intents.settings import FineTuning

Tick = Callable[[str, int, int], None]


def embed(
    source: Path | None,
    max_length: int,
    training: Sequence[str],
    validation: Sequence[str],
    tick: Tick,
    folder: Path,
) -> None:
    torch.manual_seed(0)
    network = Network.new(source, training, max_length)
    network.save(folder / MODEL)
    device, described = choose_device()
    texts = [*training, *validation]

    def tell(done: int, total: int) -> None:
        tick(f"embedding on {described}: {done / total:.0%}", done, total)

    vectors = network.to(device).outputs(texts, tell)
    parts = {"training": vectors[: len(training)], "validation": vectors[len(training) :]}
    save_arrays(folder / "embeddings.safetensors", **parts)


def _tune(
    network: Network,
    settings: FineTuning,
    examples: tuple[Examples, Examples],
    tick: Tick,
    checkpoint: Path,
    folder: Path,
) -> None:
    device, described = choose_device()

    def tell(epoch: int, done: int, total: int) -> None:
        where = f"epoch {epoch} of {settings.epochs}, batch {done} of {total}"
        tick(f"training on {described}: {where}", done, total)

    tuned = train(network.to(device), settings, *examples, checkpoint, tell)
    network.save(folder / MODEL)
    n_parameters = sum(weight.numel() for weight in network.parameters())
    about = {"epoch": tuned.epoch, "history": tuned.history, "device": described}
    write_fit(folder, tuned.logits, n_parameters=n_parameters, **about)


def tune_from_head(
    encoder: Path,
    head: Path,
    settings: FineTuning,
    examples: tuple[Examples, Examples],
    tick: Tick,
    checkpoint: Path,
    folder: Path,
) -> None:
    torch.manual_seed(settings.seed)
    _tune(Network.load(encoder, head), settings, examples, tick, checkpoint, folder)


def tune_stock(
    source: Path | None,
    max_length: int,
    n_classes: int,
    settings: FineTuning,
    examples: tuple[Examples, Examples],
    tick: Tick,
    checkpoint: Path,
    folder: Path,
) -> None:
    torch.manual_seed(settings.seed)
    network = Network.new(source, examples[0][0], max_length, n_classes)
    _tune(network, settings, examples, tick, checkpoint, folder)
