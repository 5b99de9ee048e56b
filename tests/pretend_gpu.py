"""A stand-in for CUDA. Its tensors are the CPU's, but marked, and kept apart by CUDA's rules."""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA, aten = torch.device("cuda", 0), torch.ops.aten
MAY_MIX = {aten.copy_.default, aten.set_.source_Storage_storage_offset}
TAKE_CPU_INDICES = {aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default}


def is_there(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_gpu = True
    return result


class Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        given = tensors_in(args[:1] if func in TAKE_CPU_INDICES else (args, kwargs))
        result = func(*args, **kwargs or {})
        if not given and torch._C._current_graph_task_id() >= 0:  # Zeros, for a gradient.
            return marked(result)
        if func in MAY_MIX or not any(map(is_there, given)):
            return result
        if any(each.ndim and not is_there(each) for each in given):
            raise RuntimeError(f"{func} got tensors on two devices.")
        return marked(result)


class Transfers(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.copies = Counter()  # To the GPU, by whether the host has to wait.

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        there = bool(args) and isinstance(args[0], Tensor) and is_there(args[0])
        if there and name == "__get__":
            answers = {"device": CUDA, "is_cpu": False, "is_cuda": True}
            if func.__self__.__name__ in answers:
                return answers[func.__self__.__name__]
        if there and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("NumPy cannot read a tensor on the GPU.")
        if there and name in ("cpu", "numpy"):
            return func(self.moved(args[0], False), **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if name == "to":
            device, dtype, unwaited, _ = torch._C._nn._parse_to(*args[1:], **without_copy(kwargs))
            if isinstance(args[-1], Tensor) and len(args) > 1:
                device = CUDA if is_there(args[-1]) else torch.device("cpu")
            result = args[0].to(dtype or args[0].dtype, copy=kwargs.get("copy", False))
            return self.moved(result, device.type == "cuda", unwaited) if device else result
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "cuda":
            result = func(*args, **kwargs | {"device": "cpu"})
            return self.moved(result, True) if "tensor" in name else marked(result)
        return func(*args, **kwargs)

    def moved(self, tensor, to_gpu, unwaited=False):
        if is_there(tensor) == to_gpu:
            return tensor
        self.copies["unwaited" if unwaited else "waited"] += to_gpu
        empty = torch.empty(tensor.shape, dtype=tensor.dtype)
        return (marked(empty) if to_gpu else empty).copy_(tensor)


def without_copy(options):
    return {key: value for key, value in options.items() if key != "copy"}


@contextmanager
def pretend_gpu():
    """For this thread alone. It gives the count of copies."""
    found = {"is_available": lambda: True, "device_count": lambda: 1}
    found |= {"default_stream": lambda device: None}
    with patch.multiple(torch.cuda, **found), Kernels(), Transfers() as transfers:
        yield transfers.copies
