"""Chooses where torch works."""

import os
import warnings


def _trial(device: str) -> str | None:
    """Why the GPU cannot work. One too old for this build is "available" until it is used."""
    import torch

    try:
        square = torch.ones(8, 8, device=device)
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0]
    return None


def choose_device() -> tuple[str, str]:
    """The device's name for torch, and a description that says why a GPU was passed over."""
    import torch
    from joblib import cpu_count

    # In a container, torch counts the host's cores.
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return "cpu", "CPU"
        if (cause := _trial("cuda")) is not None:
            return "cpu", f"CPU (the GPU failed a trial operation: {cause})"
    return "cuda", torch.cuda.get_device_name()


def working_gpus() -> list[str]:
    """The visible GPUs that pass a trial, as CUDA_VISIBLE_DEVICES would name each."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else map(str, range(count))
        numbered = zip(range(count), names, strict=False)
        return [name.strip() for index, name in numbered if _trial(f"cuda:{index}") is None]
