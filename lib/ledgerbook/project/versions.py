"""The version of each part of the library that decides numbers.

Stored work is known by these, and not by the released code itself, so that moving a file or
rewording a message costs nobody a fit. Raise a part's version when its numbers change; the pinned
fits in the tests fail until you do. A module that moves keeps its former name here too, since
stored results list it.
"""

from collections.abc import Iterable
from typing import NamedTuple


class Part(NamedTuple):
    """`modules` are names under `ledgerbook`. A package stands for all that is in it."""

    version: int
    modules: tuple[str, ...]


PARTS = {
    "evaluation": Part(1, ("evaluation",)),
    "own data": Part(1, ("own.dividing", "own.reading", "inputs.tabular", "inputs.words")),
    "topic data": Part(
        1,
        ("topics.reuters", "topics.sample", "topics.sources", "topics.splits", "topics.vectoriser"),
    ),
    "topic networks": Part(
        1, ("topics.job", "topics.network", "topics.optimisers", "topics.training")
    ),
    "topic SVM": Part(1, ("topics.linear",)),
    "intent data": Part(1, ("intents.corpus", "intents.sample", "intents.sources")),
    "intent linear models": Part(1, ("intents.linear", "intents.refits")),
    "intent encoder": Part(1, ("intents.embedding", "intents.network")),
    "intent fine-tuning": Part(1, ("intents.finetuning", "intents.tuning")),
    "EEG cohort": Part(1, ("hms.audit", "hms.cohort")),
    "EEG features": Part(1, ("hms.features", "hms.layout", "hms.preparing")),
    "EEG training": Part(
        1,
        (
            "hms.batches",
            "hms.built_in",
            "hms.job",
            "hms.network",
            "hms.sampling",
            "hms.stages",
            "hms.training",
        ),
    ),
    "EEG generator": Part(2, ("hms.generator", "hms.signals")),
}


def later_versions(modules: Iterable[str]) -> dict[str, int]:
    """The versions of the parts to which the modules belong. Those at version 1 are left out."""
    names = [f"{module}." for module in modules]
    return {
        name: part.version
        for name, part in PARTS.items()
        if part.version > 1
        and any(x.startswith(f"ledgerbook.{member}.") for x in names for member in part.modules)
    }
