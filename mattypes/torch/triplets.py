"""A sparse matrix as index tensors, and values that autograd follows."""

from __future__ import annotations

import dataclasses
from typing import Any

import torch
from torch import Tensor

from ..sparse.conversion import parse_shape
from . import compressed


@dataclasses.dataclass(frozen=True, eq=False)
class Triplets:
    """A sparse matrix for `solve` and `matmul`, as `from_triplets` returns it.

    Examples
    --------
    >>> mattypes.torch.from_triplets((2, 3), [0], [2], [5.0]).shape
    (2, 3)
    """

    shape: tuple[int, int]
    rows: Tensor
    columns: Tensor
    values: Tensor


def from_triplets(shape: tuple[int, int], rows: Any, columns: Any, values: Any) -> Triplets:
    """A matrix for `solve` and `matmul` from COO triplets, which is differentiable in `values`.

    It is assembled by `mattypes.from_triplets` at its first use. Later matrices with the same rows
    and columns reuse that plan, so they need no sort, as an uncoalesced sparse tensor does.

    Parameters
    ----------
    shape : (int, int)
        The numbers of scalar rows and columns.
    rows, columns : tensor of int, shape (n,)
        The index of each triplet, in any order. For block triplets they count blocks.
    values : tensor, shape (n,) or (n, r, c)
        A scalar or an r x c block for each triplet. Duplicates are summed. The matrix is on the
        device of the values.

    Examples
    --------
    >>> import torch
    >>> values = torch.tensor([1.0, 5.0, 2.0], requires_grad=True)
    >>> A = mattypes.torch.from_triplets((2, 2), [0, 1, 0], [0, 1, 0], values)
    >>> mattypes.torch.matmul(A, torch.tensor([3.0, 4.0])).sum().backward()
    >>> values.grad
    tensor([3., 4., 3.])
    """
    # `as_tensor` would move a tensor to the default device.
    values = values if isinstance(values, Tensor) else torch.as_tensor(values)
    rows, columns = (torch.as_tensor(each, device=values.device) for each in (rows, columns))
    if values.ndim not in (1, 3) or not rows.shape == columns.shape == values.shape[:1]:
        shapes = ", ".join(str(tuple(each.shape)) for each in (rows, columns, values))
        raise ValueError(
            f"rows, columns and values have the shapes {shapes}, "
            "and need (n,), (n,) and either (n,) or (n, r, c)"
        )
    return Triplets(parse_shape(shape), rows, columns, values)


def triplets_of(A: Any) -> Triplets:
    """Those of a sparse tensor. A gradient in their values flows back to it."""
    if isinstance(A, Triplets):
        return A
    if not isinstance(A, Tensor) or A.layout == torch.strided:
        kind = "a dense tensor" if isinstance(A, Tensor) else type(A).__name__
        raise TypeError(
            f"A must be a sparse tensor or come from mattypes.torch.from_triplets, and is {kind}"
        )
    if A.ndim != 2 or A.dense_dim():
        raise TypeError(
            f"A must have two sparse axes and no others, and has {A.sparse_dim()} of {A.ndim}"
        )
    if A.layout == torch.sparse_coo:
        A = _coalesced(A)
        (rows, columns), values = A.indices(), A.values()
    else:
        (rows, columns), values = compressed.coordinates(A), compressed.values_of(A)
    if values.requires_grad:
        values.register_hook(_refuse_a_graph)
    return from_triplets(A.shape, rows, columns, values)


def _coalesced(A: Tensor) -> Tensor:
    if not A.is_coalesced():
        # This checks the indices, which `coalesce` trusts.
        parts = A._indices(), A._values(), A.shape
        torch.sparse_coo_tensor(*parts, device=A.device, check_invariants=True)
    return A.coalesce()


def _refuse_a_graph(gradient: Tensor | None) -> None:
    """PyTorch would drop it without a word, and give second derivatives of zero."""
    if gradient is not None and gradient.requires_grad:
        raise NotImplementedError(
            "the gradient of a sparse tensor cannot be differentiated again: "
            "make the matrix with mattypes.torch.from_triplets"
        )
