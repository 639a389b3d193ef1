"""A pretend GPU: torch's `meta` device, with a real one's rules and a count of transfers."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

DEVICE = "meta"
aten = torch.ops.aten


class MixUp(RuntimeError):
    pass


class PretendDevice(TorchDispatchMode):
    """Whatever is read back from the device is zero, and counts as one of the `waits`."""

    def __init__(self):
        super().__init__()
        self.uploads = 0
        self.waits = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        tensors = [x for x in tree_leaves([arguments, options]) if isinstance(x, torch.Tensor)]
        if operation.overloadpacket in (aten.to, aten.item, aten.is_nonzero):
            with self:  # In inference mode, these arrive before they are broken down.
                return operation.decompose(*arguments, **options)
        if operation is aten._local_scalar_dense.default and tensors[0].is_meta:
            self.waits += 1
            return torch.zeros((), dtype=tensors[0].dtype).item()
        if operation is aten._to_copy.default:
            source = tensors[0]
            goes_up = torch.device(options.get("device") or source.device).type == DEVICE
            if source.is_meta and not goes_up:
                self.waits += 1
                return torch.zeros(source.shape, dtype=options.get("dtype") or source.dtype)
            self.uploads += goes_up and not source.is_meta
        elif operation is aten.lift_fresh.default:  # As in torch.tensor(rows, device=...).
            self.uploads += tensors[0].is_meta
        elif operation is aten.copy_.default:
            target, source = arguments[:2]
            if source.is_meta and not target.is_meta:
                self.waits += 1
                return target.zero_()
            self.uploads += target.is_meta and not source.is_meta
        elif operation is aten.index.Tensor and tensors[0].is_meta:
            self.uploads += sum(not index.is_meta for index in tensors[1:])
        elif any(x.is_meta for x in tensors) and any(x.ndim and not x.is_meta for x in tensors):
            raise MixUp(f"{operation} has tensors on the CPU and on the device")
        return operation(*arguments, **options)
