"""The baseline and the frozen encoder's head, fitted again on other rows. No model is kept."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file

from ledgerbook.arrays import Floats, Integers

from intents.bundle import open_bundle
from intents.corpus import Texts
from intents.embedding import embed_more
from intents.fitfile import EMBEDDINGS, save_arrays
from intents.fitted import Fit
from intents.linear import head_weights, ngram_logits
from intents.recommended import HELD_OUT
from intents.settings import Linear

if TYPE_CHECKING:
    from ledgerbook.cache import Work
    from ledgerbook.step import Step

__all__ = ["AllRows", "load_all_rows", "save_embeddings"]

_LOGITS = "logits.safetensors"


def save_embeddings(step: "Step", frozen: Fit) -> None:
    """Hand on the vectors that `fit_frozen` made, for `load_all_rows`."""
    shutil.copyfile(frozen._members[0].folders[0].parent / EMBEDDINGS, step.output(EMBEDDINGS))


def _refit(
    work: "Work",
    texts: Sequence[str],
    labels: Integers,
    vectors: Sequence[Path],
    linear: Linear,
    c: float,
    known: Integers,
    asked: Integers,
) -> None:
    arrays = load_file(vectors[0]) | load_file(vectors[1])
    features = np.vstack([arrays["training"], arrays["validation"], arrays["more"]])
    weight, bias = head_weights(c, features[known], labels[known])
    own, others = ([texts[row] for row in rows] for rows in (known, asked))
    found = {"baseline": ngram_logits(linear, own, labels[known], others)}
    found["frozen"] = features[asked] @ weight.T + bias
    for name, logits in found.items():
        # A class without rows to learn from is as unlikely as any.
        found[name] = np.repeat(logits.min(axis=1, keepdims=True), labels.max() + 1, axis=1)
        found[name][:, np.unique(labels[known])] = logits
    save_arrays(work.folder / _LOGITS, **found)


@dataclass(frozen=True, eq=False)
class AllRows:
    """The study's `rows` in one, with the name of each one's split in `splits`."""

    rows: Texts
    splits: np.ndarray
    _vectors: Sequence[Path]
    _linear: Linear
    _c: float

    def refit(
        self, step: "Step", parts: Sequence[tuple[Integers, Integers]], label: str
    ) -> list[dict[str, Floats]]:
        """Return the logits of "baseline" and of "frozen" for each part.

        A part is the positions of the rows to learn from, and of the rows to answer.
        """
        shared: dict[str, object] = {"texts": self.rows.texts, "labels": self.rows.labels}
        shared |= {"vectors": self._vectors, "linear": self._linear, "c": self._c}
        jobs = [shared | {"known": known, "asked": asked} for known, asked in parts]
        folders = step.cached(_refit, jobs, label=label, kind="refits")
        return [load_file(folder / _LOGITS) for folder in folders]


def _splits(step: "Step", with_calibration: bool) -> dict[str, Texts]:
    def load(file: str) -> Texts:
        return Texts.load(step.input("intents.data", file))

    splits = {name: load(f"{name}.parquet") for name in ("train", "validation")}
    if with_calibration:  # Also those that were left unused, since a group gives only one.
        held_out = load(HELD_OUT)
        is_apart = ~np.isin(list(held_out.row_ids), list(splits["validation"].row_ids))
        splits["calibration"] = held_out.take(np.flatnonzero(is_apart))
    return splits | {"test": load("test.parquet")}


def load_all_rows(step: "Step", with_calibration: bool = False) -> AllRows:
    """Return the rows of all splits, for a step that needs intents.transformer.

    `with_calibration` adds those that `save_apart` kept from validation.
    """
    splits = _splits(step, with_calibration)
    parts = list(splits.values())
    rows = Texts(
        [row_id for part in parts for row_id in part.row_ids],
        [text for part in parts for text in part.texts],
        np.concatenate([part.labels for part in parts]),
        parts[0].label_names,
        [group for part in parts for group in part.groups or ()] or None,
    )
    identity = step.load("intents.data", "identity")
    baseline = open_bundle(step, "intents.baseline", "baseline", identity).fit
    frozen = open_bundle(step, "intents.transformer", "frozen", identity).fit
    unseen = [text for part in parts[2:] for text in part.texts]
    job = {"model": frozen._members[0].folders[0], "texts": unseen}
    [more] = step.cached(
        embed_more, [job], label="frozen encoder", gpu=True, parallel=False, kind="embeddings"
    )
    return AllRows(
        rows,
        np.repeat(list(splits), [len(part) for part in parts]),
        [step.input("intents.transformer", EMBEDDINGS), more / EMBEDDINGS],
        replace(Linear(**baseline.about["settings"]), quick=True),
        frozen.about["settings"]["c"],
    )
