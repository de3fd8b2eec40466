"""The gradients of a product and of a solve. They are differentiable in their turn."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .systems import System

_PRODUCTS_AT_ONCE = 2**24  # This bounds the temporaries of a gradient with many columns.


class Apply(torch.autograd.Function):
    """`system.apply`. The snapshot is what it computes with, and `values` what autograd follows."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, x: Tensor, system: System, snapshot: Tensor, adjoint: bool
    ) -> Tensor:
        y = system.apply(snapshot, x, adjoint=adjoint)
        ctx.system, ctx.adjoint = system, adjoint
        ctx.set_materialize_grads(False)
        vector = (y if system.solves else x) if ctx.needs_input_grad[0] else None
        ctx.save_for_backward(values, snapshot, vector)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        if gradient is None:
            return (None,) * 5
        (values, snapshot, right), system = ctx.saved_tensors, ctx.system
        needs_values, needs_x = ctx.needs_input_grad[:2]
        of_values, of_x, left = None, None, gradient
        if system.solves and not gradient.isfinite().all():
            # A solve would raise, and loss scaling expects to find the overflow in the gradients.
            of_x = left = torch.full_like(gradient, math.nan)
        elif needs_x or system.solves:
            of_x = Apply.apply(values, gradient, system, snapshot, not ctx.adjoint)
            left = -of_x if system.solves else gradient
        if needs_values:
            left, right = (right, left) if ctx.adjoint else (left, right)
            of_values = _sampled_product(system, left, right, values.shape)
            of_values = of_values if values.is_complex() else of_values.real
        return of_values, of_x if needs_x else None, None, None, None


def _sampled_product(system: System, left: Tensor, right: Tensor, shape: torch.Size) -> Tensor:
    """The entries, or blocks, of `left @ right.H` at the system's triplets (SDDMM)."""
    (height, width), count = shape[1:] or (1, 1), math.prod(left.shape[1:])
    left = left.reshape(len(left) // height, height, 1, count)
    right = right.conj().resolve_conj().reshape(len(right) // width, 1, width, count)
    step = max(1, _PRODUCTS_AT_ONCE // max(1, height * width * count))
    chunks = zip(system.rows.split(step), system.columns.split(step), strict=True)
    sums = [(left[rows.long()] * right[columns.long()]).sum(-1) for rows, columns in chunks]
    return torch.cat(sums).reshape(shape)
