"""Chooses where torch works."""

import warnings


def choose_device() -> tuple[str, str]:
    """The device's name for torch, and a description that says why a GPU was passed over."""
    import torch
    from joblib import cpu_count

    # In a container, torch counts the host's cores.
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return "cpu", "CPU"
        try:
            # A card that is too old for this build is "available" until its first operation.
            square = torch.ones(8, 8, device="cuda")
            (square @ square).sum().item()
        except (RuntimeError, AssertionError) as error:
            cause = str(error).strip().partition("\n")[0]
            return "cpu", f"CPU (the GPU failed a trial operation: {cause})"
    return "cuda", torch.cuda.get_device_name()
