"""What a first multigrid solve compiles, so that other threads can start on it early."""

from mattypes.sparse.block_csr import gather_transposed
from mattypes.sparse.grouping import count_keys
from mattypes.sparse.row_indices import repeat_rows
from mattypes.sparse.scan import scan_chunks
from mattypes.sparse.selection import compact_entries

from ..core.pseudorandom import draw_vector
from ..core.vector_kernels import axpy
from ..krylov.cg import update_direction
from ..krylov.true_residual import compute_norms
from ..preconditioners.polynomial import relax
from ..preconditioners.spectrum import next_direction
from .aggregates import max_in_aggregates
from .aggregation import join_aggregates
from .diagonal import sum_rows
from .extremes import find_extremes
from .independent_set import propagate_keys
from .near_null_space import write_modes
from .one_launch import run_steps
from .precision import store_values
from .prolongator_smoother import form_jacobi_matrix
from .staleness import record_weights
from .strength import weigh_connections
from .survey import sum_sampled_rows
from .tentative import orthonormalize

FIRST_SOLVE_KERNELS = (
    scan_chunks,
    write_modes,
    sum_rows,
    find_extremes,
    sum_sampled_rows,
    weigh_connections,
    compact_entries,
    draw_vector,
    propagate_keys,
    join_aggregates,
    count_keys,
    orthonormalize,
    record_weights,
    store_values,
    next_direction,
    form_jacobi_matrix,
    repeat_rows,
    gather_transposed,
    max_in_aggregates,
    relax,
    axpy,
    run_steps,
    update_direction,
    compute_norms,
)
"""One kernel of each file that has no macros, in the order of use."""
