"""`lsqr` and `lsmr` against SciPy's, and against dense algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from numpy.testing import assert_allclose

import mattypes
from mattypes import linalg

pytestmark = pytest.mark.filterwarnings("error")
both = pytest.mark.parametrize("name", ["lsqr", "lsmr"])


def problem(shape, dtype=float):
    rng = np.random.default_rng(shape)

    def draw(size):
        return rng.standard_normal(size) + (dtype is complex and 1j * rng.standard_normal(size))

    A = sp.csr_array(draw(shape) * (rng.random(shape) < 0.3) + 3 * np.eye(*shape))
    return A, draw(shape[0]), draw(shape[1])


def limited(module, name, A, b, limit, **keywords):
    keywords["iter_lim" if name == "lsqr" else "maxiter"] = limit
    return getattr(module, name)(A, b, **keywords)


@both
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("shape", "damp"), [((40, 25), 0), ((25, 40), 0), ((40, 25), 0.7)])
@pytest.mark.parametrize("has_guess", [False, True])
def test_each_result_is_scipys(name, dtype, shape, damp, has_guess, side):
    A, b, x0 = problem(shape, dtype)
    x0 = x0 if has_guess else None
    expected = list(limited(spla, name, A, b, 6, damp=damp, x0=x0))
    x, *found = limited(linalg, name, A, side.put(b), 6, damp=damp, x0=x0)
    assert_allclose(side.get(x), expected[0], rtol=1e-9)
    if name == "lsqr":  # SciPy's leaves out the last term of |x|.
        expected[3] = np.linalg.norm(b - A @ expected[0])
    else:  # SciPy's counts a 1 among the diagonal entries.
        assert 1 <= found[5] <= min(expected[6] * (1 + 1e-9), np.linalg.cond(A.toarray()))
        expected[6] = found[5]
    assert_allclose(found[:8], expected[1:9], rtol=1e-9)


@pytest.mark.quick_gpu
@both
@pytest.mark.parametrize(("shape", "istop"), [((700, 600), 2), ((30, 600), 1)])
def test_it_stops_where_scipys_does(name, shape, istop, default_device):
    rng = np.random.default_rng(3)
    A = sp.random_array(shape, density=0.01, rng=rng) + 3 * sp.eye_array(*shape)
    b = rng.standard_normal(shape[0])
    expected, found = (getattr(module, name)(A, b) for module in (spla, linalg))
    assert found[1] == expected[1] == istop
    assert abs(found[2] - expected[2]) <= 1
    assert_allclose(found[0], expected[0], atol=1e-4)


@both
def test_the_other_stops(name, default_device):
    (A, b, x0), solve = problem((12, 8)), getattr(linalg, name)
    assert solve(A, b, conlim=1.2)[1] == 3
    assert limited(linalg, name, A, A @ x0, 99, atol=0, btol=0, conlim=0)[1] == 4
    assert limited(linalg, name, A, b, 99, atol=0, btol=0, conlim=0)[1] == 5
    for found in solve(A, 0 * b), limited(linalg, name, A, b, 0), solve(0 * A, b):
        assert found[1:3] == (0, 0)
        assert not found[0].any()
    assert solve(np.eye(2), [1, 2], x0=[1, 2])[0].tolist() == [1, 2]
    assert solve(np.zeros((2, 0)), [1, 2])[0].shape == (0,)


@both
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_scale_of_the_matrix_changes_nothing(name, scale, default_device):
    (A, b, _), solve = problem((12, 8)), getattr(linalg, name)
    expected, found = solve(A, b), solve(scale * A, b)
    assert found[1:3] == expected[1:3]
    assert_allclose(scale * found[0], expected[0])


def test_variances(side):
    A, b, _ = problem((9, 4), complex)
    *_, variances = linalg.lsqr(A, side.put(b), damp=0.5, calc_var=True)
    normal = (A.conj().T @ A).toarray() + 0.25 * np.eye(4)
    assert_allclose(side.get(variances), np.linalg.inv(normal).diagonal().real)
    assert side.get(linalg.lsqr(A, side.put(b))[-1]).tolist() == [0] * 4


@both
def test_each_kind_of_operator(name, default_device):
    A, b, _ = problem((12, 8))
    A, b = sp.csr_array(A.toarray().round()), b + 1j * b[::-1]
    expected = np.linalg.lstsq(A.toarray(), b)[0]
    for given in (
        A.astype(int),
        mattypes.create("sellcuda", A.T, device=default_device, dtype="f").T,
        linalg.LinearOperator(A.shape, A.__matmul__, A.T.__matmul__),
    ):
        assert_allclose(limited(linalg, name, given, b, 20, atol=1e-12)[0], expected)


@both
def test_the_log(name, capsys, default_device):
    A, b, _ = problem((12, 8))
    iterations = getattr(linalg, name)(A, b, show=True)[2]
    lines = capsys.readouterr().out.splitlines()
    assert [int(line.split()[0]) for line in lines[2:-1]] == list(range(iterations + 1))


@both
@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"b": [1, 2]}, ValueError, r"b has shape \(2,\), and \(3,\)"),
        ({"x0": [1, 2, 3]}, ValueError, r"x0 has shape \(3,\), and \(2,\)"),
        ({"b": [1, np.nan, 0]}, ValueError, "an infinity or a NaN"),
        ({"A": np.full((3, 2), np.inf)}, ValueError, "an infinity or a NaN"),
        ({"btol": -1}, ValueError, "btol must be at least 0"),
    ],
)
def test_bad_input(name, keywords, error, words, default_device):
    with pytest.raises(error, match=words):
        getattr(linalg, name)(**{"A": np.ones((3, 2)), "b": np.ones(3)} | keywords)
