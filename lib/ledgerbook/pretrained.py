"""Finds pretrained models: in a folder, in the Hugging Face cache, or by download."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from ledgerbook.datasets import offline
from ledgerbook.errors import InputError
from ledgerbook.formats import file_digest, json_digest

UNTRAINED = "untrained"
_WEIGHTS = "model*.safetensors"
# Neither code nor pickles, which would run when they are loaded.
_FILES = (
    _WEIGHTS,
    "model.safetensors.index.json",
    "config.json",
    "tokenizer*.json",
    "*_tokens*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)


@dataclass(frozen=True)
class Pretrained:
    """`path` is None where an untrained model is to stand in. `name` holds no local path.

    A model that is absent, though stored work was done with it, has only its `recorded` digest.
    """

    name: str
    path: Path | None
    recorded: str = UNTRAINED

    @property
    def digest(self) -> str:
        return fingerprint(self.path) if self.path else self.recorded


def _wanted(name: str) -> bool:
    return "/" not in name and any(fnmatch(name, pattern) for pattern in _FILES)


def is_local(name: str, root: Path) -> bool:
    is_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)
    return (
        not is_name
        or name.endswith((".safetensors", ".pth", ".pt", ".bin"))
        or (root / name).exists()
    )


def find(name: str, root: Path) -> Path | None:
    """The model's folder or file of weights, or None. A relative path starts at `root`."""
    if is_local(name, root):
        folder = root / Path(name).expanduser()
        if folder.is_file():
            return folder
        if folder.exists() and not _is_whole(folder):
            raise InputError(
                f"{folder} is not a folder with config.json and model.safetensors. Save the "
                "model and its tokenizer there with save_pretrained()."
            )
    else:
        from huggingface_hub import try_to_load_from_cache

        try:
            config = try_to_load_from_cache(name, "config.json")
        except ValueError as error:
            raise InputError(f"'{name}' is neither a folder nor a hub name: {error}") from None
        if not isinstance(config, str):
            return None
        folder = Path(config).parent
    return folder if _is_whole(folder) else None


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob(_WEIGHTS))


def fingerprint(folder: Path) -> str:
    """The same for the hub's copy of a model and for a folder of the same files."""

    def digest(path: Path) -> str:
        # The hub's cache names a large file after its SHA-256, which spares planning a long read.
        blob = path.resolve()
        is_named = blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name)
        return blob.name if is_named else file_digest(path)

    if folder.is_file():
        return digest(folder)
    return json_digest({path.name: digest(path) for path in folder.iterdir() if _wanted(path.name)})


def download(name: str) -> str | None:
    """Fetch the model into the Hugging Face cache. Returns why that could not be done, if so."""
    if offline():
        return "LEDGERBOOK_OFFLINE is set"
    from huggingface_hub import constants, hf_hub_download, logging, model_info
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.set_verbosity_error()
    try:
        listed = model_info(name, timeout=constants.HF_HUB_ETAG_TIMEOUT).siblings or []
        files = [file.rfilename for file in listed if _wanted(file.rfilename)]
        if not any(fnmatch(file, _WEIGHTS) for file in files):
            return "the hub has no safetensors weights for it"
        disable_progress_bars()
        # Weights come last, so that `find` does not take a download that was cut short.
        for file in sorted(files, key=lambda file: fnmatch(file, _WEIGHTS)):
            hf_hub_download(name, file)
    except Exception as error:  # The hub's HTTP client, and so its errors, vary by version.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            return f"the hub answers {status}; check the name"
        return f"the download failed with {type(error).__name__}"
    return None


def how_to_get(name: str, root: Path) -> str:
    if is_local(name, root):
        return f"There is no folder or file {root / name}. Correct the path, or give a hub name."
    return (
        f"To supply it, run `hf download {name} --local-dir DIR` where the hub can be reached, "
        "and give DIR in place of the name."
    )


def shown_name(name: str, root: Path) -> str:
    return Path(os.path.normpath(root / name)).name if is_local(name, root) else name
