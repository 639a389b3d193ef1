"""The job that fine-tunes a transformer. Only running it loads torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ledgerbook.arrays import Integers
from ledgerbook.store.devices import choose_device

from intents.fitfile import MODEL, write_fit
from intents.settings import FineTuning

if TYPE_CHECKING:
    from ledgerbook.cache import Work


class FittedHead(NamedTuple):
    """A start from a saved encoder, under a head that was fitted on its embeddings."""

    encoder: Path
    head: Path


class StockClassifier(NamedTuple):
    """A start from a pretrained encoder, under the random classifier that transformers gives it."""

    source: Path | None
    max_length: int
    n_classes: int


def tune(
    work: "Work",
    start: FittedHead | StockClassifier,
    settings: FineTuning,
    training: tuple[Sequence[str], Integers],
    validation: tuple[Sequence[str], Integers],
) -> None:
    import torch

    from intents.finetuning import train
    from intents.network import Network

    torch.manual_seed(settings.seed)
    if isinstance(start, FittedHead):
        network = Network.load(start.encoder, start.head)
    else:
        network = Network.new(start.source, training[0], start.max_length, start.n_classes)
    device, described = choose_device()

    def progress(epoch: int, done: int, total: int) -> None:
        where = f"epoch {epoch} of {settings.epochs}, batch {done} of {total}"
        work.progress(f"training on {described}: {where}", done, total)

    tuned = train(network.to(device), settings, training, validation, work, progress)
    network.save(work.folder / MODEL)
    n_parameters = sum(weight.numel() for weight in network.parameters())
    about = {"epoch": tuned.epoch, "device": described}
    write_fit(work.folder, tuned.logits, n_parameters=n_parameters, **about)
