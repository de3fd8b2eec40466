"""Programs are written against these names. A name may be added here, and never taken away."""

import inspect
import pkgutil
import re

import pytest

import mattypes
import mattypes.io
from support import ROOT

SOLVER_KEYWORDS = "preconditioner rtol atol dtol max_steps norm null_space monitor device"
PUBLIC = {
    "create": "type source dtype device block_size options",
    "from_triplets": "type shape rows columns values blocks drop_zeros dtype device "
    "block_size options",
    "matmul": "A B workspace",
    "ptap": "A P workspace",
    "read": "path comm triangle scalars",
    "register": "entry",
    "stats": "matrix",
    "Matrix": "shape dtype ndim nnz type T set_values assemble scale zero_entries mult mult_add "
    "mult_transpose mult_transpose_add matvec rmatvec diagonal duplicate transpose convert "
    "permutation mult_permuted to_scipy to_petsc describe destroy "
    "H copy conj astype toarray",
    "Plan": "update",
    "Layout": "name options size index_bytes mirrored check propose positions pattern "
    "cuda_product host_product cuda_product_with_dot cuda_product_with_update own_order describe "
    "cuda_product_of_columns own_order_with_dot type_for_columns",
    "Option": "name flag help accepts",
    "Pattern": "shape offsets columns longest_row entries lengths",
    "Proposal": "cost reason",
    "SolverType": "kind name context help least_squares",
    "Source": "backend pattern dtype settings block mirror counters memo",
    "io.read_matrix": "path triangle scalars",
    "io.read_vector": "path scalars",
    "io.write_vector": "path values",
    "solvers.cg": f"A b x0 {SOLVER_KEYWORDS}",
    "solvers.bicgstab": f"A b x0 {SOLVER_KEYWORDS}",
    "solvers.minres": f"A b x0 {SOLVER_KEYWORDS}",
    "solvers.pipecg": f"A b x0 {SOLVER_KEYWORDS}",
    "solvers.pgmres": f"A b x0 {SOLVER_KEYWORDS} restart",
    "solvers.gmres": f"A b x0 {SOLVER_KEYWORDS} restart flexible reorthogonalize "
    "breakdown_tolerance",
    "solvers.Solver": "solve",
    "solvers.LinearOperator": "shape dtype matvec rmatvec H",
    "solvers.PreconditionerMethod": "name pc_type options least_squares setup view",
    "solvers.Problem": "space operator local_matrix block near_null_space coordinates",
    "solvers.DeviceOperator": "space description capturable apply adjoint residual row_norms "
    "diagonal diagonal_blocks",
    "solvers.Diagonal": "apply adjoint",
    "solvers.jacobi": "A block_size",
    "solvers.ilu": "A levels ordering shift_type shift_amount zero_pivot",
    "solvers.icc": "A levels ordering shift_type shift_amount zero_pivot hermitian",
    "solvers.sor": "A omega direction sweeps diagonal_shift inode_limit ordering",
    "solvers.chebyshev": "A sweeps",
    "solvers.multigrid": "A near_null_space coordinates coarsening threshold smoother sweeps "
    "cycle restriction max_weights aggressive_levels max_complexity coarse_solver coarse_rows "
    "levels float32 reuse",
    "solvers.qr": "A order tolerance",
    "solvers.lstsq": "A b order tolerance",
    "solvers.lu": "A",
    "solvers.solve": "A b rtol near_null_space coordinates device",
    "solvers.SolveError": "failures",
    "solvers.lobpcg": "A k mass preconditioner x0 constraints largest rtol atol max_steps device "
    "on_device",
    "solvers.Eigenpairs": "values vectors steps residuals converged value_history residual_history",
    "solvers.cholesky": "A hermitian check_symmetry",
    "solvers.Factorization": "solve",
    "solvers.SingularMatrixError": "",
    "solvers.ConvergenceWarning": "",
    "solvers.Fit": "x rank",
    "solvers.Preconditioner": "describe",
    "solvers.QR": "rank order R of_adjoint row_weights solve describe",
    "solvers.Result": "x reason steps norms converged true_residual relative_residual columns",
    "solvers.Reason": "ITERATING CONVERGED_RTOL CONVERGED_ATOL CONVERGED_ITS DIVERGED_MAX_IT "
    "CONVERGED_HAPPY_BREAKDOWN DIVERGED_DTOL DIVERGED_BREAKDOWN DIVERGED_NANORINF "
    "DIVERGED_INDEFINITE_PC DIVERGED_INDEFINITE_MAT",
}
# These classes also have members for the solvers' own use, which the manual does not show.
WITH_INTERNAL_MEMBERS = tuple(
    getattr(mattypes.solvers, name)
    for name in ("LinearOperator", "PreconditionerMethod", "Problem", "DeviceOperator")
)


def exported(module, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value, f"{name}.")
        else:
            yield prefix + name, value


def test_the_names_members_and_parameters():
    found = dict([*exported(mattypes), *exported(mattypes.io, "io.")])
    assert set(found) == set(PUBLIC)
    for name, value in found.items():
        if inspect.isclass(value):
            members = {*vars(value), *inspect.get_annotations(value)}
            own = {member for member in members if member[0] != "_" and not hasattr(int, member)}
            listed = set(PUBLIC[name].split())
            internal = {"solvers.Solver": {"solve_quietly"}, "solvers.Diagonal": {"permuted"}}
            bases = [base for base in WITH_INTERNAL_MEMBERS if issubclass(value, base)]
            inherited = {m for base in bases for m in (*vars(base), *inspect.get_annotations(base))}
            assert listed <= own <= listed | inherited | internal.get(name, set()), name
        else:
            assert list(inspect.signature(value).parameters) == PUBLIC[name].split(), name


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_an_example_and_documented_parameters(name):
    value = pkgutil.resolve_name(f"mattypes:{name}")
    assert ">>> " in value.__doc__
    members = [getattr(value, member, None) for member in PUBLIC[name].split()]
    for function in value, *members:
        if inspect.isfunction(function) or inspect.ismethod(function):
            section = (inspect.getdoc(function) or "").partition("Parameters\n")[2]
            for parameter in inspect.signature(function).parameters.keys() - {"self"}:
                assert re.search(rf"\b{parameter}\b[\w, ]*( :|$)", section, re.M), function


def test_the_examples_import_only_what_is_public():
    for path in (ROOT / "examples").rglob("*.py"):
        assert not re.findall(
            r"(?:from|import) mattypes\.(?!io\b|torch\b|solvers |backend )\S*", path.read_text()
        ), path
