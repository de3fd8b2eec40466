"""`solve` and `matmul`: their arguments and their scalar types."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .autograd import Apply
from .systems import SolveSettings, system_for
from .triplets import Triplets, triplets_of


@torch.compiler.disable
def solve(
    A: Tensor | Triplets,
    b: Tensor,
    *,
    rtol: float | None = None,
    near_null_space: Any = None,
    coordinates: Any = None,
) -> Tensor:
    """Solve A x = b by the method that `solvers.solve` chooses. x is differentiable in A and b.

    The backward pass is one adjoint solve with the same preconditioner or factors. A later call
    with the same pattern repeats no analysis. Errors and warnings are those of `solvers.solve`.

    Parameters
    ----------
    A : sparse tensor or Triplets
        A square matrix. Its gradient has its pattern.
    b : tensor, shape (n,) or (n, k)
        On the device of A, where the solve runs.
    rtol : float, optional
        The tolerance of an iteration, in both passes. The default is 1e-8, or 1e-5 in float32.
    near_null_space, coordinates : tensor or array, optional
        For multigrid, as in `solvers.solve`.

    Examples
    --------
    >>> import torch
    >>> b = torch.tensor([2.0, 2.0], requires_grad=True)
    >>> x = mattypes.torch.solve(torch.tensor([[2.0, 0.0], [0.0, 4.0]]).to_sparse(), b)
    >>> x.sum().backward()
    >>> x.detach(), b.grad
    (tensor([1.0000, 0.5000]), tensor([0.5000, 0.2500]))
    """
    A = triplets_of(A)
    if A.shape[0] != A.shape[1]:
        raise ValueError(f"A is {A.shape[0]} x {A.shape[1]}, and must be square")
    return _apply(A, b, "b", SolveSettings(rtol, _on_host(near_null_space), _on_host(coordinates)))


@torch.compiler.disable
def matmul(A: Tensor | Triplets, x: Tensor) -> Tensor:
    """The product A x, which is differentiable in A and x.

    Parameters
    ----------
    A : sparse tensor or Triplets
        An m x n matrix. Its gradient has its pattern.
    x : tensor, shape (n,) or (n, k)
        On the device of A, where the product runs.

    Examples
    --------
    >>> import torch
    >>> A = torch.tensor([[2.0, 0.0], [1.0, 4.0]]).to_sparse().requires_grad_()
    >>> mattypes.torch.matmul(A, torch.tensor([3.0, 5.0])).sum().backward()
    >>> A.grad.to_dense()
    tensor([[3., 0.],
            [3., 5.]])
    """
    return _apply(triplets_of(A), x, "x", None)


def _apply(A: Triplets, x: Any, name: str, settings: SolveSettings | None) -> Tensor:
    _check_operand(A, x, name)
    dtype = torch.promote_types(A.values.dtype, x.dtype)
    if not (dtype.is_floating_point or dtype.is_complex):
        dtype = torch.float64
    # A `Matrix` has neither half precision nor complex64.
    real = torch.float32 if dtype.is_floating_point and dtype != torch.float64 else torch.float64
    A = dataclasses.replace(A, values=A.values.to(torch.cdouble if A.values.is_complex() else real))
    x = x.to(torch.cdouble if dtype.is_complex else real)
    system = system_for(A, settings)
    return Apply.apply(A.values, x, system, system.snapshot(A.values), False).to(dtype)


def _check_operand(A: Triplets, x: Any, name: str) -> None:
    if not isinstance(x, Tensor) or x.layout != torch.strided:
        kind = "a sparse one" if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"{name} must be a dense tensor, and is {kind}")
    if x.ndim not in (1, 2) or len(x) != A.shape[1]:
        size = A.shape[1]
        raise ValueError(f"{name} has shape {tuple(x.shape)}, not ({size},) or ({size}, k)")
    if x.device != A.values.device or x.device.type not in ("cpu", "cuda"):
        raise ValueError(
            f"A is on {A.values.device} and {name} on {x.device}: "
            "both must be on the CPU, or on one CUDA GPU"
        )


def _on_host(array: Any) -> np.ndarray | None:
    """A copy, as the kept system is recognised by it."""
    if array is None:
        return None
    return np.array(array.numpy(force=True) if isinstance(array, Tensor) else array)
