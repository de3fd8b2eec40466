"""With its defaults, the multigrid converges on systems that defeat plain smoothed aggregation."""

import numpy as np
import pytest
import scipy.sparse as sp
from multigrid_support import complexity, iterations, level_rows
from tiers import slow_except

import systems
from benchmarks.field import problems as field
from benchmarks.field.bricks import bricks
from mattypes import gallery, solvers
from support import data_file

FINITE_ELEMENTS = {
    "boundary_layer_p2": (solvers.cg, 45),
    "anisotropy": (solvers.cg, 40),
    "steel": (solvers.cg, 17),
    "supg_vortex": (solvers.gmres, 60),
    "upwind_dg0": (solvers.gmres, 20),
    "plate_p2": (solvers.cg, 200),
}


def solve_file(name, on, **options):
    path, (method, most) = data_file(f"fem/{name}.npz"), FINITE_ELEMENTS[name]
    matrix, data = sp.load_npz(path), np.load(path)
    A = on(matrix, block_size=int(data["block_size"]))
    M = solvers.multigrid(A, coordinates=data.get("coordinates"), **options)
    rtol = 1e-6 if name == "plate_p2" else 1e-8  # Rounding allows no less there.
    result = method(A, data["b"], preconditioner=M, rtol=rtol, norm="unpreconditioned")
    assert systems.residual(matrix, result.x, data["b"]) <= rtol
    assert result.steps <= most
    assert complexity(M) <= 4


@pytest.mark.parametrize("name", slow_except(FINITE_ELEMENTS, 0, 1, 2, 3, 4))
def test_finite_element_systems(name, on):
    solve_file(name, on)


def test_steel_with_float32_levels(on):
    solve_file("steel", on, float32=True)


@pytest.mark.parametrize(
    ("system", "method", "reason"),
    [
        (lambda: gallery.poisson(30).rows(), "smoothed aggregation on", "are symmetric"),
        (lambda: systems.vortex(30, 10), "smoothed aggregation on", "are symmetric"),
        (lambda: systems.vortex(30, 1e-2), "with 4 weights; approximate ideal", "and 4% one-sided"),
        (lambda: systems.vortex(30, 1e-6), "with 2 to 4 weights; approx", "100% of the sampled"),
        (
            lambda: systems.stretched_elements(30, 1e-3),
            "with 4 weights) on",
            "% are as of stretched",
        ),
    ],
)
def test_the_view_says_what_was_chosen_and_why(system, method, reason, on):
    lines = solvers.multigrid(on(system())).describe().splitlines()
    assert method in lines[0]
    assert lines[3].startswith("chosen because")
    assert reason in lines[3]


def test_options_override_the_choice(on):
    A = on(systems.vortex(30, 1e-6))
    text = solvers.multigrid(A, coarsening="plain", threshold=0.5, smoother="jacobi").describe()
    assert text.startswith("plain aggregation on")
    assert "2 jacobi sweeps each way\nthreshold 0.5," in text
    assert "the options set coarsening, threshold, smoother" in text
    assert "ideal" not in solvers.multigrid(A, restriction="adjoint").describe()
    symmetric = on(gallery.poisson(30).rows())
    assert "with 3 weights" in solvers.multigrid(symmetric, max_weights=3).describe()


def test_only_constants_allow_classical_levels(on):
    A, ramp = on(systems.vortex(20, 1e-2)), np.linspace(1, 2, 400)
    assert "classical" in solvers.multigrid(A, near_null_space=0.05 + 1e-12 * ramp).describe()
    assert "aggregation" in solvers.multigrid(A, near_null_space=ramp).describe()
    with pytest.raises(ValueError, match="classical coarsening interpolates only constants"):
        solvers.multigrid(A, near_null_space=ramp, coarsening="classical")


@pytest.mark.parametrize("diffusion", slow_except([1e-6, 1e-2, 1, 1e-1, 1e-3, 1e-4], 0, 1))
def test_a_vortex_at_any_peclet_number(diffusion, on):
    A = on(systems.vortex(64, diffusion))
    for view in A, A.T:
        assert iterations(view, "multigrid", solvers.gmres) <= 22


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vortex-2d", "vortex-3d"])
def test_iterations_hardly_grow_with_a_vortex(name, on):
    matrices = (field.make(name, scale, "cpu").matrix for scale in (0.005, 0.08))
    coarse, fine = (iterations(on(matrix), "multigrid", solvers.gmres) for matrix in matrices)
    assert fine <= min(1.5 * coarse, 20)


@pytest.mark.parametrize("diffusion", [1e-6, 1e-2])
@pytest.mark.parametrize("rows", ["all", "few", "identity"])
def test_convection_whose_rows_are_scaled(rows, diffusion, on, rng):
    few = rng.random(4096) < 0.03
    scales = {"all": 10 ** rng.random(4096), "few": 1.0 + 7 * few, "identity": 1.0 * ~few}[rows]
    matrix = sp.diags_array(scales) @ systems.vortex(64, diffusion)
    A = on(matrix + sp.diags_array(1.0 * (scales == 0)))
    assert iterations(A, "multigrid", solvers.gmres, norm="unpreconditioned") <= 30


@pytest.mark.quick_gpu
def test_convection_in_blocks_of_any_scalar(on, dtype):
    phase = np.exp(2j) if dtype.kind == "c" else -1
    matrix = phase * sp.kron(systems.vortex(16, 1e-4), [[1, 0.1], [-3, 20]])
    A = on(matrix.astype(dtype), block_size=2)
    M = solvers.multigrid(A, coarse_rows=40)
    assert M.describe().count("in 2 x 2 blocks") >= 4
    assert iterations(A, M, solvers.gmres, rtol=1e-4, norm="unpreconditioned") <= 10


@pytest.mark.parametrize("diffusion", [1e-5, 3e-3, 0.1])
def test_blocks_in_which_one_unknown_moves_and_the_others_react(diffusion, on):
    moving = sp.kron(systems.vortex(48, diffusion), np.diag([0, 1.0, 0]))
    reactions = sp.kron(sp.identity(48 * 48), [[1, -0.1, 0], [0, 0, 0], [0, -0.1, 1]])
    assert iterations(on(moving + reactions, block_size=3), "multigrid", solvers.gmres) <= 22


def test_stretched_elements_that_are_slightly_nonsymmetric(on, rng):
    A = on(sp.diags_array(rng.uniform(1, 1.2, 4096)) @ systems.stretched_elements(64, 1e-3))
    assert iterations(A, "multigrid", solvers.gmres) <= 14


def test_a_network_with_a_unit_diagonal(on):
    matrix = systems.network(20_000)
    A = on(sp.diags_array(1 / matrix.diagonal()) @ matrix)
    assert iterations(A, "multigrid", solvers.gmres) <= 30


def test_a_plate_that_is_one_element_thick(on):
    matrix, points = bricks(np, np.ones((12, 12, 1)), sides=(1, 1, 0.3))
    A = on(matrix, block_size=3)
    M = solvers.multigrid(A, coordinates=points)
    assert level_rows(M)[1] >= 0.9 * level_rows(M)[0]
    assert iterations(A, M) <= 25


def test_convection_with_a_null_space(on):
    matrix = systems.vortex(48, 1e-4)
    A = on(matrix - sp.diags_array(matrix.sum(axis=1)))
    assert iterations(A, "multigrid", solvers.gmres, null_space=np.ones(48 * 48)) <= 22


@pytest.mark.quick_gpu
def test_a_plate_gets_a_filtered_prolongator(on):
    matrix, points = systems.plate(6)
    A = on(matrix, block_size=3)
    M = solvers.multigrid(A, coordinates=points + 100)
    assert "filtered prolongator" in M.describe()
    assert complexity(M) < 2.5
    assert iterations(A, M) <= 16


@pytest.mark.parametrize("coarsening", [None, "classical"])
@pytest.mark.parametrize(("bound", "most"), [(4, 25), (2, 110)])
def test_the_complexity_of_a_network_is_bounded(bound, most, coarsening, on):
    A = on(systems.network(20_000))
    M = solvers.multigrid(A, coarsening=coarsening, max_complexity=bound)
    assert complexity(M) <= bound
    assert iterations(A, M) <= most


def test_a_level_that_cannot_meet_the_bound_is_the_coarsest(on):
    A = on(gallery.poisson(60).rows())
    M = solvers.multigrid(A, max_complexity=1.01)
    assert level_rows(M) == [3600]
    assert "any next level would be too dense" in M.describe()
    assert iterations(A, M) <= 100


@pytest.mark.parametrize("smoother", ["multicolor_gs", "multicolor_ilu"])
def test_multicolour_smoothers(smoother, on):
    for matrix, method in (
        (systems.checkerboard(40, 1e3), solvers.cg),
        (systems.vortex(40, 1e-4), solvers.gmres),
    ):
        A = on(matrix)
        M = solvers.multigrid(A, smoother=smoother)
        assert iterations(A, M, method) <= iterations(A, "multigrid", method) + 1


def test_a_w_cycle_helps_plain_aggregation(on):
    A = on(gallery.poisson(100).rows())
    v, w = (solvers.multigrid(A, coarsening="plain", coarse_rows=20, cycle=each) for each in "vw")
    assert w.describe().count("visited twice") == len(level_rows(w)) - 2 > 0
    assert iterations(A, w) <= 0.8 * iterations(A, v)


def test_an_aggressive_level_is_smaller(on):
    A = on(gallery.poisson(20, 3).rows())
    usual, aggressive = (
        solvers.multigrid(A, coarsening="classical", aggressive_levels=count) for count in (0, 1)
    )
    assert 3 * level_rows(aggressive)[1] < level_rows(usual)[1]
    assert iterations(A, usual) <= 9
    assert iterations(A, aggressive) <= 13


def test_a_failure_on_helmholtz_names_what_to_try(on):
    matrix = field.make("helmholtz", 0.02, "cpu").matrix
    A, b = on(matrix), systems.rhs(matrix)
    for method in solvers.cg, solvers.gmres:
        with pytest.warns(solvers.ConvergenceWarning, match="Helmholtz.*solvers.lu.*-pc_type lu"):
            assert not method(A, b, preconditioner="multigrid", rtol=1e-10, max_steps=100)
    with pytest.warns(solvers.ConvergenceWarning, match="Helmholtz"):
        solvers.gmres(A.T, b, preconditioner=solvers.multigrid(A).H, rtol=1e-10, max_steps=100)
    with pytest.warns(solvers.ConvergenceWarning, match=r"of \|b\|$"):
        solvers.gmres(A, b, preconditioner="multigrid", max_steps=3)
