"""Finds pretrained models: in a folder, in the Hugging Face cache, or by download."""

import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.files import file_digest, json_digest
from ledgerbook.inputs import kaggle
from ledgerbook.inputs.datasets import offline

__all__ = ["Pretrained"]

UNTRAINED = "untrained"
# The commits of the studies' default models, so that an upload to the hub changes no result.
REVISIONS = {
    "distilbert/distilbert-base-uncased": "12040accade4e8a0f71eabdb258fecc2e7e948be",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-MiniLM-L12-v2": "a50ef00143b4d5391434df20ae11632588ac25be",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    "timm/tf_efficientnet_b0.ns_jft_in1k": "625afb926af7ee851c12bdfef4520d7b2ba679d5",
}
_WEIGHTS = "model*.safetensors"
_INDEX = "model.safetensors.index.json"
# Neither code nor pickles, which would run when they are loaded.
_DESCRIPTIONS = [
    _INDEX,
    "config.json",
    "tokenizer*.json",
    "*_tokens*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
]
_WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
_WAITS = (2, 10, 30, 60)
# The hub counts anonymous requests over five minutes.
_LONGEST_WAIT = 300


@dataclass(frozen=True)
class Pretrained:
    """What `step.model` returns.

    Attributes:
        name: Its name on the hub, or that of its folder. It holds no local path.
        path: Its folder or its file of weights. None where an untrained model is to stand in,
            or where stored work was done with a model that is absent.
        recorded: The digest of a model that has no `path`.
    """

    name: str
    path: Path | None
    recorded: str = UNTRAINED

    @property
    def digest(self) -> str:
        """Return a digest of the model's files, wherever they lie.

        It is "untrained" for a stand-in.
        """
        return fingerprint(self.path) if self.path else self.recorded

    @property
    def is_untrained(self) -> bool:
        return self.path is None and self.recorded == UNTRAINED

    @property
    def _fingerprint(self) -> str:
        """Return what stands for the model in a job of `step.cached`."""
        return self.digest


def _is_wanted(name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in (_WEIGHTS, *_DESCRIPTIONS))


def is_local(name: str, root: Path) -> bool:
    is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w.-]+)?", name)
    return not is_hub_name or name.endswith(_WEIGHT_SUFFIXES) or (root / name).exists()


def _on_hub(name: str) -> tuple[str, str | None]:
    """Return the repository and the revision, from NAME or NAME@REVISION."""
    repository, _, revision = name.partition("@")
    return repository, revision or REVISIONS.get(repository)


def _is_whole(folder: Path) -> bool:
    if (folder / _INDEX).is_file():
        shards = json.loads((folder / _INDEX).read_bytes()).get("weight_map", {}).values()
        if not all((folder / shard).is_file() for shard in shards):
            return False
    return (folder / "config.json").is_file() and any(folder.glob(_WEIGHTS))


def _find_local(name: str, root: Path) -> Path | None:
    path = kaggle.locate(name) if kaggle.is_attached(name) else root / Path(name).expanduser()
    if not path.exists():
        return None
    if path.is_file() or _is_whole(path):
        return path
    # A Kaggle model or data set is a folder, which often holds just the weights.
    weights = [file for file in path.iterdir() if file.suffix in _WEIGHT_SUFFIXES]
    if len(weights) == 1:
        return weights[0]
    raise InputError(
        f"{path} is not a folder with config.json and model.safetensors, or with one file of "
        "weights. Name the file, or save the model and its tokenizer with save_pretrained()."
    )


def _find_cached(repository: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, "config.json", revision=revision)
    except ValueError as error:
        raise InputError(f"'{repository}' is neither a folder nor a hub name: {error}") from None
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _is_whole(folder) else None


def find(name: str, root: Path, known: str = UNTRAINED) -> Path | None:
    """Return the model's folder or file of weights, or None. A relative path starts at `root`.

    `known` is the digest with which results were made. A cached copy that has it is preferred to
    the pinned revision, so that a pin costs no fit.
    """
    if is_local(name, root):
        return _find_local(name, root)
    if name in REVISIONS and known != UNTRAINED:
        latest = _find_cached(name, None)
        if latest and fingerprint(latest) == known:
            return latest
    return _find_cached(*_on_hub(name))


def fingerprint(folder: Path) -> str:
    """Return a digest that is the same for the hub's copy of a model and for a folder of the same
    files.
    """

    def digest(path: Path) -> str:
        # The hub's cache names a large file after its SHA-256, which spares planning a long read.
        blob = path.resolve()
        is_named = blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name)
        return blob.name if is_named else file_digest(path)

    if folder.is_file():
        return digest(folder)
    return json_digest({x.name: digest(x) for x in folder.iterdir() if _is_wanted(x.name)})


def _responses(error: BaseException | None) -> Iterator[Any]:
    # The hub's library wraps an HTTP error in others, which vary by its version.
    while error:
        if (response := getattr(error, "response", None)) is not None:
            yield response
        error = error.__cause__ or error.__context__


def _fetch(name: str) -> Path:
    from huggingface_hub import logging, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.set_verbosity_error()
    disable_progress_bars()
    repository, revision = _on_hub(name)
    # Weights come last, so that `find` does not take a download that was cut short. Without
    # force, a refusal by the hub would be hidden behind whatever is in the cache.
    for patterns in (_DESCRIPTIONS, [_WEIGHTS]):
        folder = snapshot_download(
            repository,
            revision=revision,
            allow_patterns=patterns,
            ignore_patterns="*/*",
            force_download=True,
        )
    return Path(folder)


def download(name: str) -> str | None:
    """Fetch the model into the Hugging Face cache. Returns why that could not be done, if so."""
    if offline():
        return "LEDGERBOOK_OFFLINE is set"
    waits = iter(_WAITS)
    while True:
        try:
            return None if _is_whole(_fetch(name)) else "the hub has no safetensors weights for it"
        except Exception as error:
            response = next(_responses(error), None)
            if response is None:
                return f"the download failed with {type(error.__cause__ or error).__name__}"
        status = response.status_code
        if status != 429 and status < 500:
            return f"the hub answers {status}; check the name"
        if (wait := next(waits, None)) is None:
            return f"the hub answered {status} to {len(_WAITS) + 1} tries"
        if (asked := response.headers.get("Retry-After", "")).isdigit():
            wait = min(int(asked), _LONGEST_WAIT)
        terminal.warn(f"The hub answers {status} for {name}. Trying again in {wait} s.")
        time.sleep(wait)


def how_to_get(name: str, root: Path) -> str:
    if kaggle.is_attached(name):
        return (
            f"There is no {name}. It exists only on Kaggle, and only if its model or data set is "
            "attached to the notebook."
        )
    if is_local(name, root):
        return f"There is no folder or file {root / name}. Correct the path, or give a hub name."
    repository, revision = _on_hub(name)
    pin = f" --revision {revision}" if revision else ""
    return (
        f"To supply it, run `hf download {repository}{pin} --local-dir DIR` where the hub can be "
        "reached, and give DIR in place of the name."
    )


def shown_name(name: str, root: Path) -> str:
    if kaggle.is_attached(name):
        return name.removeprefix(kaggle.MOUNT).strip("/").replace("/", " ")
    return Path(os.path.normpath(root / name)).name if is_local(name, root) else name
