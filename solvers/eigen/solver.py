"""`lobpcg`: a few eigenpairs from one end of a Hermitian problem's spectrum."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any, NamedTuple

import numpy as np

from mattypes.backend import Array
from mattypes.core import locking
from mattypes.core.operands import on_gpu, stream_scope

from ..core import counting
from ..core.arguments import tolerance, whole_number
from ..core.space import VectorSpace
from ..krylov.result import ConvergenceWarning
from .basis import Basis
from .definiteness import has_indefinite_preconditioner
from .inputs import Operators, columns_of, eigenproblem_of
from .iteration import basis_shape, iterate
from .result import Eigenpairs, summarize
from .stopping import StopTest

_RTOL, _RTOL_IN_FLOAT32 = 1e-6, 1e-4


class Request(NamedTuple):
    """The arguments of `lobpcg` that are not operators, with no default left open."""

    k: int
    x0: Any
    constraints: Any
    largest: bool
    rtol: float
    atol: float
    max_steps: int
    on_device: bool


def lobpcg(
    A: Any,
    k: int,
    mass: Any = None,
    preconditioner: Any = None,
    *,
    x0: Any = None,
    constraints: Any = None,
    largest: bool = False,
    rtol: float | None = None,
    atol: float = 0.0,
    max_steps: int = 1000,
    device: str | None = None,
    on_device: bool | None = None,
) -> Eigenpairs:
    """The k lowest eigenpairs of A x = λ mass x, by LOBPCG. A failure gives a `ConvergenceWarning`.

    Parameters
    ----------
    A : Matrix, sparse matrix, dense array, linear operator, factorisation or Solver
        A Hermitian operator, which may be singular or indefinite. A SciPy or CuPy sparse matrix,
        or a dense array, is copied.
    k : int
        The number of eigenpairs, up to the size of A.
    mass : function, or anything that A may be, optional
        A Hermitian positive definite operator. The default is the identity.
    preconditioner : str, function, or anything that A may be, optional
        A positive definite approximation to the inverse of A. A name, such as "multigrid", is set
        up for A. A function gets a vector of the solver's device.
    x0 : array, optional
        Up to k columns to start from, on the host or on the GPU.
    constraints : array, optional
        Independent columns to which the vectors must be orthogonal, in the mass's inner product.
    largest : bool
        Whether to find the largest values in place of the lowest.
    rtol, atol : float
        A pair has converged when the norm of A x - λ mass x is at most `rtol` times that of
        λ mass x, or `atol`, or the rounding error of those products. A zero is measured against
        the next value. The default `rtol` is 1e-6, or 1e-4 in float32.
    max_steps : int
        The most iterations.
    device : {"auto", "cpu", "cuda", "cuda:N"}, optional
        Where to solve, if no operator is already on a device.
    on_device : bool, optional
        Whether to leave the vectors on the solver's device. By default they stay on the GPU only
        if `x0` or `constraints` is there.

    Returns
    -------
    Eigenpairs
        It unpacks as `values, vectors`, and is false after a failure.

    Raises
    ------
    ValueError
        If A or the mass is not Hermitian, or if the mass turns out not to be positive definite.

    Examples
    --------
    >>> from mattypes import gallery, solvers
    >>> A = gallery.poisson(30).rows()
    >>> values, vectors = solvers.lobpcg(A, 3, preconditioner="multigrid")
    >>> (values / values[0]).round(2), vectors.shape
    (array([1. , 2.49, 2.49]), (900, 3))
    """
    k, max_steps = whole_number("k", k, 1), whole_number("max_steps", max_steps, 0)
    has_gpu_arrays = on_gpu(x0) or on_gpu(constraints)
    operators = eigenproblem_of(
        A, mass, preconditioner, device or ("cuda" if has_gpu_arrays else None)
    )
    if rtol is None:
        rtol = _RTOL_IN_FLOAT32 if operators.A.dtype == np.float32 else _RTOL
    tolerances = tolerance("rtol", rtol), tolerance("atol", atol)
    stays = has_gpu_arrays if on_device is None else on_device
    request = Request(k, x0, constraints, largest, *tolerances, max_steps, stays)
    result, notice = find_eigenpairs(operators, request)
    if notice:
        warnings.warn(notice, ConvergenceWarning, stacklevel=2)
    return result


def find_eigenpairs(operators: Operators, request: Request) -> tuple[Eigenpairs, str | None]:
    """The work of `lobpcg`. It returns the text of its warning in place of giving it."""
    A, mass, M, backend = operators
    locks = [matrix.lock for each in (A, mass, M) if each for matrix in each.matrices]
    stays_on_gpu = request.on_device and backend.name == "cuda"
    with contextlib.ExitStack() as scopes:
        scopes.enter_context(locking.hold_for_solve(locks))
        scopes.enter_context(stream_scope(backend, request.x0, request.constraints))
        if stays_on_gpu:
            scopes.enter_context(backend.for_user_arrays())
        space = A.space_on(backend)
        with backend.active(), np.errstate(all="ignore"):
            basis = _started_basis(operators, request, space)
            atol = request.atol / basis.pencil.residual_unit
            test = StopTest(request.k, request.rtol, atol, float(np.finfo(space.dtype).eps))
            outcome = iterate(basis, test, request.max_steps, has_guess=request.x0 is not None)
            is_indefinite = has_indefinite_preconditioner(basis, outcome.history[-1])
        counting.take_flops()
        vectors = _vectors_of(basis, request.k, stays_on_gpu)
    with np.errstate(all="ignore"):
        return summarize(outcome, test, basis.pencil, vectors, is_indefinite)


def _started_basis(operators: Operators, request: Request, space: VectorSpace) -> Basis:
    A, mass, M, _ = operators
    guess = columns_of("x0", request.x0, space)
    constraints = columns_of("constraints", request.constraints, space)
    k, fixed = request.k, 0 if constraints is None else constraints.shape[1]
    if k + fixed > space.size:
        less = f", and {fixed} constraints" if fixed else ""
        raise ValueError(f"k is {k}, but the problem has only {space.size} rows{less}")
    if guess is not None and guess.shape[1] > k:
        raise ValueError(f"x0 has {guess.shape[1]} columns, and k is only {k}")
    basis = Basis(space, basis_shape(space.size, k, fixed), has_mass=mass is not None)
    B = mass.on(space) if mass else None
    preconditioner = M.on(space).as_preconditioner() if M else None
    basis.set_operators(A.on(space), B, preconditioner, request.largest)
    basis.start(constraints, guess)
    return basis


def _vectors_of(basis: Basis, k: int, stays_on_gpu: bool) -> Array:
    space, backend = basis.space, basis.space.backend
    result = (backend.result if stays_on_gpu else np.empty)((space.size, k), space.dtype)
    with backend.active():
        if stays_on_gpu:
            basis.vectors(k, out=result)
        else:
            space.copy_out(basis.vectors(k).ravel(), result.ravel())
    return result
