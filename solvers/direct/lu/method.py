"""LU and Cholesky as preconditioners: `-pc_type lucuda` and `-pc_type choleskycuda`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mattypes.backend import Array, cudss
from mattypes.core.options import Option
from mattypes.sparse.csr import Pattern

from ...core import progress
from ...core.preconditioner_method import Problem
from ..checked_method import CheckedMethod
from ..multifrontal import LeastSquaresSolver, default_tolerance
from .matrix import EquilibratedMatrix, SingularMatrixError, SymmetricMatrix
from .pinned import PinnedSolver
from .pins import MAX_PINS
from .solver import LuSolver

_ALLOW_SINGULAR = "Solve with a singular matrix, and fail only for a b outside its range"


class SparseLu(CheckedMethod):
    """Sparse LU, by cuDSS on a GPU."""

    name, pc_type = "lu", "lucuda"
    options: ClassVar[Sequence[Option]] = (
        Option("allow_singular", "-pc_lucuda_allow_singular", _ALLOW_SINGULAR, bool),
    )
    _description = "a sparse LU factorisation"

    def __init__(self, allow_singular: bool = False) -> None:
        self._allow_singular = allow_singular
        self._matrix: EquilibratedMatrix | None = None
        self._lu: LuSolver | None = None
        self._pinned: PinnedSolver | None = None
        self._qr: LeastSquaresSolver | None = None
        self._uses_qr = False
        self._role: tuple[bool, bool] | None = None

    def _make_matrix(self, problem: Problem, stored: Pattern) -> EquilibratedMatrix:
        return EquilibratedMatrix(problem.space, stored, problem.transposed)

    def factorize(self, problem: Problem) -> PinnedSolver | LeastSquaresSolver:
        (offload,), space = problem.offloads, problem.space
        if space.on_gpu:
            cudss.load()
        if self._matrix is None:
            self._matrix = self._make_matrix(problem, offload.read_device_csr().pattern)
        with np.errstate(all="ignore"):
            values = self._matrix.complete(offload.read_device_values())
        with progress.task(self._description.removeprefix("a sparse ")):
            return self._factorize(problem, self._matrix, values)

    def _factorize(
        self, problem: Problem, matrix: EquilibratedMatrix, values: Array
    ) -> PinnedSolver | LeastSquaresSolver:
        space, shape = problem.space, (matrix.size, matrix.size)
        # Cancellation can make a singular matrix look only ill-conditioned.
        expects_singular = problem.is_coarse_solver or problem.has_null_space
        allows_singular = expects_singular or self._allow_singular
        rank_tolerance = default_tolerance(shape, space.dtype)
        epsilon = float(np.finfo(space.dtype).eps)
        rounding = max(4 * float(np.finfo(float).eps), epsilon / 2)
        if not (self._lu and self._pinned) or self._role != (
            problem.is_coarse_solver,
            expects_singular,
        ):
            self._role, self._uses_qr = (problem.is_coarse_solver, expects_singular), False
            self._lu = LuSolver(
                matrix,
                self._description,
                tries_qr=not allows_singular,
                is_coarse_solver=problem.is_coarse_solver,
            )
            self._pinned = PinnedSolver(matrix, self._lu, epsilon)
        if not allows_singular:
            self._lu.factorize(values, rounding, (), is_hasty=False)
            return self._pinned
        # A null space that was large is likely to be so again, and then goes straight to the QR.
        if not (self._uses_qr and self._qr and self._qr.rank < matrix.size - MAX_PINS):
            self._uses_qr = False
            with contextlib.suppress(SingularMatrixError):
                self._pinned.factorize(values, rank_tolerance if expects_singular else rounding)
                self._qr = None
                return self._pinned
        self._lu.release()
        self._qr = self._qr or LeastSquaresSolver(
            space.backend, space.counters, matrix.host_pattern
        )
        self._qr.factorize(values.astype(space.dtype, copy=False), rank_tolerance)
        self._uses_qr = True
        return self._qr

    def describe(self) -> list[str]:
        if self._uses_qr and self._qr:
            return ["QR, as the matrix is singular or nearly so", *self._qr.describe()]
        return self._pinned.describe() if self._pinned else []


class SparseCholesky(SparseLu):
    """Sparse Cholesky, definite or not, by cuDSS on a GPU."""

    name, pc_type = "cholesky", "choleskycuda"
    options = tuple(
        Option(name, f"-pc_choleskycuda_{name}", text, bool)
        for name, text in (
            ("allow_singular", _ALLOW_SINGULAR),
            ("hermitian", "A complex matrix is Hermitian, not symmetric; auto: its entries tell"),
            ("check_symmetry", "Warn if a stored lower triangle does not mirror the upper one"),
        )
    )
    _description = "a sparse Cholesky factorisation"

    def __init__(
        self,
        allow_singular: bool = False,
        hermitian: bool | None = None,
        check_symmetry: bool = True,
    ) -> None:
        super().__init__(allow_singular)
        self._hermitian, self._check_symmetry = hermitian, check_symmetry

    def _make_matrix(self, problem: Problem, stored: Pattern) -> EquilibratedMatrix:
        check = self._check_symmetry and not problem.is_coarse_solver
        return SymmetricMatrix(problem.space, stored, problem.transposed, self._hermitian, check)
