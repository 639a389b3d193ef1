"""The job that embeds texts with an unchanged encoder. Only running it loads torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ledgerbook.store.devices import choose_device

from intents.fitfile import EMBEDDINGS, MODEL, save_arrays

if TYPE_CHECKING:
    from ledgerbook.cache import Work


def embed(
    work: "Work",
    source: Path | None,
    max_length: int,
    training: Sequence[str],
    validation: Sequence[str],
) -> None:
    import torch

    from intents.network import Network

    torch.manual_seed(0)
    network = Network.new(source, training, max_length)
    network.save(work.folder / MODEL)
    device, described = choose_device()

    def progress(done: int, total: int) -> None:
        work.progress(f"embedding on {described}: {done / total:.0%}", done, total)

    vectors = network.to(device).outputs([*training, *validation], progress)
    parts = {"training": vectors[: len(training)], "validation": vectors[len(training) :]}
    save_arrays(work.folder / EMBEDDINGS, **parts)


def embed_more(work: "Work", model: Path, texts: Sequence[str]) -> None:
    """Embed more texts with the encoder of a saved model, and without its head."""
    from intents.network import Network

    network = Network.load(model)
    network.head = None
    device, described = choose_device()

    def progress(done: int, total: int) -> None:
        work.progress(f"embedding on {described}: {done / total:.0%}", done, total)

    save_arrays(work.folder / EMBEDDINGS, more=network.to(device).outputs(texts, progress))
