"""`mattypes solve FILE` with no solver options, by `solvers.solve` and with no PETSc or MPI."""

import signal
import sys
import time

import numpy as np

import mattypes

from .. import io
from ..core.matrix import state_of
from ..io.reading import has_vector
from ..io.writing import check_writable
from ..solvers.automatic import Inverse, SolveError
from ..solvers.automatic.sizes import norm
from ..solvers.direct.lu import SingularMatrixError
from . import plots, stopping
from .arguments import file_and_options, file_keywords, refuse_overwriting
from .errors import explain
from .output import json_document
from .routing import STAND_ALONE_FLAGS
from .summary import AutomaticSummary, format_summary


def main(arguments: list[str]) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):  # A factorisation does not return to Python.
        stopping.stop_on(number, 0, None)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        with json_document("-json" in arguments) as document:
            file, options = file_and_options("solve", arguments, *STAND_ALONE_FLAGS)
            assert file is not None
            summary = _solve(file, options)
            document.update(vars(summary))
            if "-json" not in arguments:
                print(format_summary(summary))
    except (SolveError, SingularMatrixError) as error:
        print(explain(error), file=sys.stderr)
        return 1
    return 0


def _solve(file: str, options: dict[str, str]) -> AutomaticSummary:
    rhs_file, solution_file, plot_file = map(options.get, ("-rhs", "-solution", "-plot"))
    if solution_file:
        refuse_overwriting(solution_file, file, rhs_file)
        check_writable(solution_file)
    if plot_file:
        plots.check_ready(plot_file, file, rhs_file, solution_file)

    start, keywords = time.perf_counter(), file_keywords(options)
    matrix, scalars = io.read_matrix(file, **keywords), keywords.get("scalars")
    if rhs_file is None and has_vector(file, scalars):
        rhs_file = file
    rows, columns = matrix.shape
    b = io.read_vector(rhs_file, scalars=scalars) if rhs_file else matrix @ np.ones(columns)
    if len(b) != rows:
        raise ValueError(f"{rhs_file}: the vector has {len(b)} entries where {rows} are needed")
    read = time.perf_counter()
    dtype = np.promote_types(matrix.dtype, np.float64)
    A = mattypes.create("autocuda", matrix, dtype=dtype, device=options.get("-mattypes_device"))
    A.mult(np.zeros(columns))  # The layout, the upload and the compilation count as set-up.
    set_up = time.perf_counter()
    inverse = Inverse(A)
    result, backend = inverse.solve(b), state_of(A).backend
    seconds = {"read": read - start, "set_up": set_up - read, "solve": time.perf_counter() - set_up}
    summary = AutomaticSummary(
        matrix=file,
        rows=rows,
        columns=columns,
        entries=A.nnz,
        type=A.type,
        ranks=1,
        device="cpu" if backend.name == "cpu" else f"cuda ({backend.description})",
        rhs=f"the vector in {rhs_file}" if rhs_file else "A times ones",
        ksp_type=result.method if result.preconditioner else "preonly",
        pc_type=result.preconditioner or result.method,
        rtol=inverse.rtol,
        atol=0.0,
        converged=result.converged,
        reason=result.reason.name,
        pc_failure=None,
        steps=result.steps,
        true_residual=result.true_residual,
        rhs_norm=norm(b),
        matrix_rank=result.rank,
        seconds=seconds,
        norm_type="scaled" if result.preconditioner else "none",
        residual_norms=result.norms.tolist(),
        why=result.why,
        factors=result.factors,
        failures=[{"method": method, "cause": cause} for method, cause in result.failures],
    )
    if solution_file:
        io.write_vector(solution_file, result.x)
    if plot_file:
        from .plots import convergence

        plots.save(convergence.draw(summary), plot_file)
    return summary
