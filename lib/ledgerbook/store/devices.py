"""Chooses where torch works, and says why a GPU was passed over."""

import os
import shutil
import subprocess
import sys
import warnings

__all__ = ["choose_device"]

_rejection: str | None = None


def _first_line(problem: object) -> str:
    return str(problem).strip().partition("\n")[0]


def _failure(device: str) -> str | None:
    """Return why the GPU cannot work.

    One too old for this build is "available" until it is used.
    """
    import torch

    try:
        square = torch.ones(8, 8, device=device)
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:
        return _first_line(error)
    return None


def _unavailability(warned: list[warnings.WarningMessage]) -> str | None:
    """Return why torch finds no GPU, if there is more to it than that the machine has none."""
    import torch

    if warned:  # This is how torch reports a driver that is too old.
        return _first_line(warned[0].message)
    if not shutil.which("nvidia-smi"):
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is '{visible}'"
    return f"torch, built for CUDA {torch.version.cuda}, finds no device"


def _is_available() -> bool:
    global _rejection
    import torch

    with warnings.catch_warnings(record=True, action="always") as warned:
        if torch.cuda.is_available():
            return True
    # torch warns only the first time that it is asked.
    if warned or _rejection is None:
        _rejection = _unavailability(warned or [])
    return False


def choose_device() -> tuple[str, str]:
    """Return the device's name for torch, and a description that says why a GPU was rejected.

    >>> choose_device()
    ('cuda', 'Tesla T4')
    """
    import torch
    from joblib import cpu_count

    # In a container, torch counts the host's cores.
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    if not _is_available():
        return "cpu", f"CPU (the GPU cannot be used: {_rejection})" if _rejection else "CPU"
    with warnings.catch_warnings(action="ignore"):
        if (cause := _failure("cuda")) is not None:
            return "cpu", f"CPU (the GPU failed a trial operation: {cause})"
    return "cuda", torch.cuda.get_device_name()


def working_gpus() -> list[str]:
    """Return the visible GPUs that pass a trial, as CUDA_VISIBLE_DEVICES would name each."""
    import torch

    count = torch.cuda.device_count() if _is_available() else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(count))
    with warnings.catch_warnings(action="ignore"):
        numbered = zip(range(count), names, strict=False)
        return [name.strip() for index, name in numbered if _failure(f"cuda:{index}") is None]


def probe_gpus() -> tuple[int, str]:
    """Return how many GPUs work, and the description of the device that torch would use.

    The trial has a process of its own, which leaves no memory taken on the cards.
    """
    trial = subprocess.run([sys.executable, "-m", __name__], capture_output=True, text=True)
    if trial.returncode:
        cause = trial.stderr.strip().rpartition("\n")[2]
        return 0, f"CPU (torch does not start: {cause})"
    count, _, described = trial.stdout.strip().splitlines()[-1].partition(" ")
    return int(count), described


if __name__ == "__main__":
    print(len(working_gpus()), choose_device()[1])
