"""What PyTorch's array interface omits: the stream, lazy flags and sparse layouts.

This never imports PyTorch.
"""

from __future__ import annotations

import sys
from typing import Any

from .base import Array


def is_tensor(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_sparse(tensor: Any) -> bool:
    return str(tensor.layout).startswith("torch.sparse_")


def sparse_arrays(tensor: Any) -> tuple[str, Any, tuple[Any, ...]]:
    """The layout's name, the values and the two index arrays of a 2-D sparse tensor.

    They are detached from autograd. Those on the host are NumPy's, and those on a GPU are tensors.
    """
    if tensor.dense_dim():
        raise TypeError("the tensor is hybrid: both axes of a matrix must be sparse")
    tensor, name = tensor.detach(), str(tensor.layout).removeprefix("torch.sparse_")
    if name == "coo":
        # The public accessors need `coalesce`, which would trust the indices.
        values, indices = tensor._values(), tensor._indices().unbind()
    elif name in ("csr", "bsr"):
        values, indices = tensor.values(), (tensor.crow_indices(), tensor.col_indices())
    else:
        values, indices = tensor.values(), (tensor.ccol_indices(), tensor.row_indices())
    if values.dtype == sys.modules["torch"].bfloat16:  # NumPy has no such type.
        values = values.float()
    if tensor.is_cuda:
        return name, values, indices
    return name, values.numpy(force=True), tuple(each.numpy(force=True) for each in indices)


def current_stream(gpu: int) -> int:
    """The handle of this thread's stream in PyTorch; 0, the default stream's, with no PyTorch."""
    torch: Any = sys.modules.get("torch")
    if not (hasattr(torch, "cuda") and torch.cuda.is_initialized()):
        return 0
    # The public call takes as long as a small product.
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return int(quick(gpu) if quick else torch.cuda.current_stream(gpu).cuda_stream)


def apply_lazy_flags(xp: Any, given: Any, array: Array, out: Array | None = None) -> Array:
    """`array`, conjugated and negated if the tensor `given` is marked to be read so.

    This converts the tensor's memory to its values, and also values to what its memory must hold.
    """
    if is_tensor(given):
        if given.is_conj():
            array = xp.conjugate(array, out=out)
        if given.is_neg():
            array = xp.negative(array, out=out)
    return array
