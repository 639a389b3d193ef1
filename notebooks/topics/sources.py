"""Where the documents come from: the project's own file, Reuters, or a generator."""

from typing import TYPE_CHECKING

from ledgerbook.own.saved import load_own

from topics.corpus import Corpus, from_texts
from topics.reuters import load_reuters
from topics.sample import generate_corpus

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["load_documents"]


def load_documents(
    step: "Step", n_words: int, seed: int, generated_rows: int, generated_classes: int
) -> tuple[str, Corpus, Corpus]:
    """Return the name of the source, and its training and test rows."""
    if own := load_own(step, "train"):
        return load_own(step, "source")["name"], *from_texts(own, load_own(step, "test"), n_words)
    if files := step.data("reuters"):
        return "Reuters", *load_reuters(files, n_words, seed)
    return "generated", *generate_corpus(generated_rows, generated_classes, n_words, seed)
