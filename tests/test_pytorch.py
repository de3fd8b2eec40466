"""mattypes.torch: values and gradients, against PyTorch's dense ones and finite differences."""

import functools
import threading

import numpy as np
import pytest
import scipy.sparse
from tiers import slow_except

import mattypes
from mattypes.solvers.amg.method import Multigrid
from mattypes.solvers.direct.lu import SparseLu
from mattypes.sparse.coo_assembly import CooAssemblyPlan
from systems import definite, nonsymmetric

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CSR|CSC|BSR|BSC|invariant)")

LAYOUTS = ["triplets", "block triplets", "coo", "csr", "csc", "bsr", "bsc"]
DENSE = {"solve": torch.linalg.solve, "matmul": torch.matmul}
# Two equal solves on a GPU need not have the same bits.
gradcheck = functools.partial(torch.autograd.gradcheck, nondet_tol=1e-12)
gradgradcheck = functools.partial(torch.autograd.gradgradcheck, nondet_tol=1e-12)


@pytest.fixture(autouse=True)
def on_device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    torch.manual_seed(0)
    with torch.device(device):
        yield
    mattypes.torch.clear_cache()


def pattern(layout, shape=(4, 4), dtype=torch.float64):
    """Values, and a function from them to a sparse matrix. Triplets are unsorted and repeated."""
    side = 2 if layout in ("block triplets", "bsr", "bsc") else 1
    rows, columns = shape[0] // side, shape[1] // side
    mask = scipy.sparse.coo_array(np.eye(rows, columns) + np.eye(rows, columns, 1))
    if layout.endswith("triplets") or layout == "coo":
        where = torch.tensor(np.array(mask.coords)[:, [*reversed(range(mask.nnz)), 0, 0]]).long()
    else:
        form = mask.tocsr() if layout.endswith("r") else mask.tocsc()
        where = torch.tensor(form.indptr), torch.tensor(form.indices)
    values = torch.randn(len(where[1]), *[side, side] * (side > 1), dtype=dtype) / 4
    values += torch.eye(side).squeeze()

    def make(values):
        if layout.endswith("triplets"):
            return mattypes.torch.from_triplets(shape, *where, values)
        indices = [where] if layout == "coo" else where
        return getattr(torch, f"sparse_{layout}_tensor")(*indices, values, shape)

    return values.requires_grad_(), make


def dense(A):
    if torch.is_tensor(A):
        return A.to_dense()
    blocks = A.values if A.values.ndim == 3 else A.values[:, None, None]
    (m, n), (r, c) = A.shape, blocks.shape[1:]
    grid = blocks.new_zeros(m // r, n // c, r, c)
    return (
        grid.index_put((A.rows, A.columns), blocks, accumulate=True).transpose(1, 2).reshape(m, n)
    )


def triplets(matrix):
    matrix = matrix.tocoo()
    indices = [torch.tensor(each) for each in matrix.coords]
    values = torch.tensor(matrix.data, requires_grad=True)
    return values, lambda values: mattypes.torch.from_triplets(matrix.shape, *indices, values)


@pytest.fixture
def calls(monkeypatch):
    """The names of the costly steps that have run."""
    found = []

    def count(owner, name):
        step = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: found.append(name) or step(*a, **k))

    count(CooAssemblyPlan, "assemble")
    count(SparseLu, "factorize")
    count(Multigrid, "setup")
    count(mattypes.solvers.automatic.inverse, "survey")
    return found


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_passes_gradcheck(name, layout):
    function = getattr(mattypes.torch, name)
    values, make = pattern(layout, (4, 4) if name == "solve" else (4, 6))
    x = torch.randn(make(values).shape[1], dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(function(make(values), x), DENSE[name](dense(make(values)), x))
    assert gradcheck(lambda v, x: function(make(v), x), (values, x))


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.parametrize(
    ("layout", "value_type", "x_type"),
    slow_except(
        [
            ("block triplets", torch.cdouble, torch.cdouble),
            ("triplets", torch.double, torch.cdouble),
            ("triplets", torch.cdouble, torch.double),
            ("csr", torch.double, torch.double),
            ("coo", torch.double, torch.double),
        ],
        0,
        1,
    ),
)
def test_complex_columns_and_second_derivatives(name, layout, value_type, x_type):
    values, make = pattern(layout, dtype=value_type)
    inputs = values, torch.randn(4, 2, dtype=x_type, requires_grad=True)

    def function(values, x):
        return getattr(mattypes.torch, name)(make(values), x)

    assert gradcheck(function, inputs, fast_mode=True)
    if layout.endswith("triplets"):
        assert gradgradcheck(function, inputs, fast_mode=True)
    else:
        with pytest.raises(NotImplementedError, match="cannot be differentiated again"):
            torch.autograd.grad(function(*inputs).square().sum(), values, create_graph=True)


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=["coo", "csr"])
def test_a_sparse_leaf_gets_a_gradient_with_its_pattern(name, layout):
    full = torch.tensor([[2.0, 0, 1], [0, 3, 0], [1, 4, 5]], dtype=torch.double).requires_grad_()
    A, x = full.detach().to_sparse(layout=layout).requires_grad_(), torch.randn(3).double()
    getattr(mattypes.torch, name)(A, x).square().sum().backward()
    DENSE[name](full, x).square().sum().backward()
    assert A.grad.layout == layout
    torch.testing.assert_close(A.grad.to_dense(), full.grad * (full != 0))
    assert gradcheck(getattr(mattypes.torch, name), (A, x), masked=True)


def test_the_gradient_of_a_large_csr_tensor_is_never_dense():
    n = 400_000  # Dense, it would take over a terabyte.
    values, x = torch.full((n,), 2.0, dtype=torch.double).requires_grad_(), torch.ones(n).double()
    A = torch.sparse_csr_tensor(torch.arange(n + 1), torch.arange(n), values, (n, n))
    mattypes.torch.matmul(A, mattypes.torch.matmul(A, x)).sum().backward()
    assert (values.grad == 4).all()


def test_a_csr_tensor_may_serve_pytorch_too():
    values, make = pattern("csr")
    x, A = torch.randn(4).double(), make(values)
    (mattypes.torch.matmul(A, x).sum() + 3 * A.to_dense().sum()).backward()
    torch.testing.assert_close(values.grad, x[A.col_indices().long()] + 3)


@pytest.mark.parametrize(
    ("make_matrix", "step"),
    slow_except(
        [
            (lambda: nonsymmetric(5), "factorize"),
            (lambda: definite(200), "setup"),
            (lambda: nonsymmetric(200), "setup"),
        ],
        0,
    ),
    ids=["small", "definite", "nonsymmetric"],
)
def test_a_loop_sets_up_once_for_each_set_of_values(make_matrix, step, calls):
    matrix = make_matrix()
    values, make = triplets(matrix)
    b = torch.randn(matrix.shape[0], dtype=torch.double, requires_grad=True)
    for factor in 1, 2, 3:
        b.grad = values.grad = None
        x = mattypes.torch.solve(make(factor * values), b, rtol=1e-10)
        calls_so_far = list(calls)
        x.sum().backward()
        mattypes.torch.solve(make(factor * values), 2 * b, rtol=1e-10)
        assert calls == calls_so_far
        np.testing.assert_allclose(factor * matrix.T @ b.grad.numpy(force=True), 1, rtol=1e-6)
        # x is homogeneous of degree -1 in the values.
        torch.testing.assert_close(values.grad @ values, -x.sum(), rtol=1e-6, atol=0)
    assert (calls.count("assemble"), calls.count("survey")) == (1, 1)
    assert set(calls) - {"assemble", "survey"} <= {step}


def test_each_backward_pass_uses_the_values_of_its_own_call():
    values, make = pattern("triplets")
    b = torch.randn(4).double()

    def loss(solve, matmul):
        x = b
        for step in range(3):
            A = make(values + step * x.norm())
            x = matmul(make(values * values), solve(A, x))
        return x.sum()

    ours = loss(mattypes.torch.solve, mattypes.torch.matmul)
    mattypes.torch.clear_cache()
    theirs = loss(lambda A, x: DENSE["solve"](dense(A), x), lambda A, x: dense(A) @ x)
    torch.testing.assert_close(*(torch.autograd.grad(each, values) for each in (ours, theirs)))


def test_edits_that_no_version_counter_shows_are_seen():
    rows, columns, values = torch.tensor([0, 1]), torch.tensor([0, 1]), torch.tensor([2.0, 4.0])
    A, b = mattypes.torch.from_triplets((2, 2), rows, columns, values), torch.tensor([4.0, 8.0])
    first = mattypes.torch.solve(A, b.requires_grad_())
    values.data[0] = 1
    assert mattypes.torch.solve(A, b).tolist() == pytest.approx([4, 2])
    columns.data[:] = torch.tensor([1, 0])
    assert mattypes.torch.solve(A, b).tolist() == pytest.approx([2, 4])
    assert torch.autograd.grad(first.sum(), b)[0].tolist() == pytest.approx([0.5, 0.25])


def test_only_the_last_patterns_are_kept(calls):
    for size in *range(1, 10), 9, 2, 1:
        mattypes.torch.matmul(torch.eye(size).to_sparse(), torch.ones(size))
    assert calls == ["assemble"] * 10


@pytest.mark.slow
def test_a_compiled_function_may_call_them():
    values, make = pattern("triplets")
    b = torch.ones(4).double()

    def loss(values):
        return mattypes.torch.matmul(make(values**2), mattypes.torch.solve(make(values), b)).sum()

    losses = loss(values), torch.compile(loss, backend="eager")(values)
    torch.testing.assert_close(*(torch.autograd.grad(each, values) for each in losses))


def test_training_after_inference_mode():
    values, make = pattern("triplets")
    b = torch.ones(4).double()
    with torch.inference_mode():
        mattypes.torch.solve(make(values), b)
    assert gradgradcheck(lambda v: mattypes.torch.solve(make(v), b), [values])


@pytest.mark.parametrize("name", DENSE)
@pytest.mark.parametrize(
    ("value_type", "x_type", "expected"),
    [
        (torch.float32, torch.float32, torch.float32),
        (torch.float32, torch.float64, torch.float64),
        (torch.bfloat16, torch.bfloat16, torch.bfloat16),
        (torch.float32, torch.complex64, torch.complex64),
        (torch.int64, torch.int32, torch.float64),
    ],
    ids=str,
)
def test_scalar_types_are_promoted(name, value_type, x_type, expected):
    A, x = torch.tensor([[2, 0], [1, 4]]).to(value_type), torch.tensor([8, 4]).to(x_type)
    y = getattr(mattypes.torch, name)(A.to_sparse(), x)
    assert y.dtype == expected
    assert y.tolist() == pytest.approx({"solve": [4, 0], "matmul": [16, 24]}[name], abs=1e-5)


@pytest.mark.parametrize("layout", ["triplets", "coo", "csr"])
def test_the_default_device_moves_nothing(layout):
    values, make = pattern(layout)
    A, b = make(values), torch.ones(4).double()
    expected = DENSE["solve"](dense(A), b)
    with torch.device("meta"):
        x = mattypes.torch.solve(A, b)
    torch.testing.assert_close(x, expected)


@pytest.mark.parametrize("name", DENSE)
def test_a_zero_gradient_that_has_no_memory(name, monkeypatch):
    to_array = mattypes.torch.systems._to_array

    def checked(tensor):
        assert tensor.data_ptr()  # A GPU would not survive the read.
        return to_array(tensor)

    monkeypatch.setattr(mattypes.torch.systems, "_to_array", checked)
    (values, make), x = pattern("triplets"), torch.ones(4).double().requires_grad_()
    getattr(mattypes.torch, name)(make(values), x).sgn().sum().backward()
    assert not values.grad.any()
    assert not x.grad.any()


def test_an_overflow_in_the_backward_pass_reaches_the_loss_scaler(device):
    (values, make), b = pattern("triplets", dtype=torch.float32), torch.ones(4, requires_grad=True)
    before, scaler = values.detach().clone(), torch.amp.GradScaler(device, init_scale=2.0**120)
    scaler.scale(1e10 * mattypes.torch.solve(make(values), b).sum()).backward()
    scaler.step(torch.optim.SGD([values, b], lr=1))
    assert b.grad.isnan().all()
    assert values.grad.isnan().all()
    assert torch.equal(values, before)


def test_no_entries_and_no_columns():
    values = torch.zeros(0, requires_grad=True)
    A = mattypes.torch.from_triplets((2, 3), *torch.zeros(2, 0, dtype=int), values)
    y = mattypes.torch.matmul(A, torch.ones(3))
    y.sum().backward()
    assert (y.tolist(), values.grad.shape) == ([0, 0], (0,))
    values, make = pattern("triplets")
    mattypes.torch.solve(make(values), torch.ones(4, 0)).sum().backward()
    assert not values.grad.any()


def test_threads_with_one_pattern_get_their_own_values(device):
    values, make = pattern("triplets")
    b, found = torch.ones(4).double(), {}

    def run(factor):
        found[factor] = [factor * mattypes.torch.solve(make(factor * values), b) for _ in range(5)]

    threads = [threading.Thread(target=run, args=[factor]) for factor in (1, 2, 4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    expected = [DENSE["solve"](dense(make(values)), b)] * 5
    torch.testing.assert_close(found, dict.fromkeys((1, 2, 4), expected))


def test_nothing_crosses_to_the_host_on_a_side_stream(device, real_gpu):
    if device == "cpu":
        pytest.skip("needs tensors on a GPU")
    values, make = triplets(definite(200))
    before = mattypes.stats()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
        torch.cuda._sleep(50_000_000)
        b = torch.randn(200**2, 2, dtype=torch.double)
        x = mattypes.torch.solve(make(2 * values), b, rtol=1e-11)
        torch.testing.assert_close(mattypes.torch.matmul(make(values), x), b / 2, rtol=0, atol=1e-6)
    assert mattypes.stats()["bytes_to_host"] - before["bytes_to_host"] < b.nbytes / 2


def test_mistakes_are_named():
    solve, eye, b = mattypes.torch.solve, torch.eye(2), torch.ones(2)
    A, singular = eye.to_sparse(), torch.tensor([[1.0, 1], [2, 2]]).to_sparse()

    def of_triplets(rows, values):
        return solve(mattypes.torch.from_triplets((2, 2), rows, [0, 1], values), b)

    for call, error, message in [
        (lambda: solve(eye, b), TypeError, "must be a sparse tensor.*is a dense tensor"),
        (lambda: solve(eye.to_sparse(1), b), TypeError, "two sparse axes and no others"),
        (lambda: solve(A, np.ones(2)), TypeError, "b must be a dense tensor, and is ndarray"),
        (lambda: solve(A, torch.ones(3)), ValueError, r"b has shape \(3,\), not \(2,\)"),
        (lambda: solve(A, b.to("meta")), ValueError, "and b on meta"),
        (lambda: solve(torch.eye(3, 2).to_sparse(), b), ValueError, "3 x 2, and must be square"),
        (lambda: solve(singular, b), mattypes.solvers.SingularMatrixError, "no solution"),
        (lambda: of_triplets([0], b), ValueError, r"the shapes \(1,\), \(2,\), \(2,\)"),
        (lambda: of_triplets([0, 2], b), (IndexError, ValueError), "outside"),
        (lambda: of_triplets([0, 1], b) + of_triplets([0, 1], b / 0), ValueError, "infinity"),
        (
            lambda: solve(torch.sparse_csr_tensor([0, 3, 2], [0, 1], b, (2, 2)), b),
            ValueError,
            "row offsets decrease at row 1",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert of_triplets([0, 1], 2 * b).tolist() == pytest.approx([0.5, 0.5])
