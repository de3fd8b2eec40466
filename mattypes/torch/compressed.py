"""The coordinates and the differentiable values of CSR, CSC, BSR and BSC tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..sparse.foreign import check_offsets

_BY_ROWS = torch.sparse_csr, torch.sparse_bsr
_CONSTRUCTOR = "SparseCompressedTensorBackward0"


def coordinates(A: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the column of each entry, or of each block."""
    (offsets, others), axis = _indices(A), int(A.layout not in _BY_ROWS)
    count = A.shape[axis] // (A.values().shape[1:] or (1, 1))[axis]
    check_offsets(offsets, count, len(others), "column" if axis else "row")
    expanded = torch.repeat_interleave(offsets.diff(), output_size=len(others))
    return (others, expanded) if axis else (expanded, others)


def values_of(A: Tensor) -> Tensor:
    is_constructed = A.grad_fn is not None and A.grad_fn.name() == _CONSTRUCTOR
    return _ConstructedValues.apply(A) if is_constructed else A.values()


def _indices(A: Tensor) -> tuple[Tensor, Tensor]:
    if A.layout in _BY_ROWS:
        return A.crow_indices(), A.col_indices()
    return A.ccol_indices(), A.row_indices()


def _with_values(A: Tensor, values: Tensor) -> Tensor:
    return torch.sparse_compressed_tensor(
        *_indices(A), values, A.shape, layout=A.layout, device=A.device, check_invariants=False
    )


class _ConstructedValues(torch.autograd.Function):
    """`A.values()` for an A that comes straight from `torch.sparse_csr_tensor` or its kin.

    Their backward is `gradient.to_dense().sparse_mask(A).values()`, which would take 8 TB for a
    million rows. A gradient that passes for dense gets through it in its sparse form.
    """

    @staticmethod
    def forward(ctx: Any, A: Tensor) -> Tensor:
        ctx.A = A.detach()
        return ctx.A.values().detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _PassesForDense(_with_values(ctx.A, gradient.contiguous()))


class _PassesForDense(Tensor):
    """It stays sparse when masked by its own pattern, or added to its like."""

    sparse: Tensor

    @staticmethod
    def __new__(cls, sparse: Tensor) -> _PassesForDense:
        self = Tensor._make_wrapper_subclass(
            cls, sparse.shape, dtype=sparse.dtype, device=sparse.device
        )
        self.sparse = sparse
        return self

    @classmethod
    def __torch_dispatch__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        aten, (first, *rest) = torch.ops.aten, args
        if isinstance(first, cls) and len(rest) == 1 and not kwargs:
            other = getattr(rest[0], "sparse", rest[0])
            if function is aten.sparse_mask.default and _share_indices(first.sparse, other):
                return first.sparse
            if function is aten.add.Tensor and _share_indices(first.sparse, other):
                return cls(_with_values(other, first.sparse.values() + other.values()))
        args, kwargs = tree_map_only(cls, lambda each: each.sparse.to_dense(), (args, kwargs or {}))
        return function(*args, **kwargs)


def _share_indices(A: Tensor, B: Any) -> bool:
    if getattr(B, "layout", None) != A.layout or A.values().shape != B.values().shape:
        return False
    return all(map(torch.equal, _indices(A), _indices(B)))
