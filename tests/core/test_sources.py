"""`create`, the operators and the solvers take CuPy's sparse matrices and PyTorch's tensors."""

import types

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from owners import cuda, hold_up

import mattypes
from mattypes import solvers
from mattypes.core.matrix import state_of
from reference import assert_product, assert_same, laplacian, random_values, with_values

pytestmark = [
    pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta"),
    pytest.mark.filterwarnings("ignore:Sparse invariant checks"),
]

INDICES = {"coo": ("row", "col"), "dia": ("offsets",)}


def index_names(form):
    return INDICES.get(form, ("indptr", "indices"))


class Library:
    """Makes a library's matrix from arrays that nothing has checked."""

    forms = ("csr", "csc", "coo", "dia")
    device, mask = "cuda", "GPU"

    def of(self, matrix, form):
        if form not in self.forms:
            pytest.skip(f"the library has no {form}")
        matrix = matrix.tobsr((2, 3)) if form == "bsr" else matrix.asformat(form)
        indices = [getattr(matrix, name) for name in index_names(form)]
        return self.make(form, matrix.shape, matrix.data, *indices)

    def create(self, source, **options):
        return mattypes.create("csrcuda", source, device=self.device, **options)


class CupyArrays(Library):
    """Only the attributes of CuPy's matrices, which the simulated GPU can hold too."""

    def __init__(self, gpu):
        self.place = lambda array: gpu.xp.asarray(np.asarray(array))

    def empty(self, form, shape):
        return types.SimpleNamespace(format=form, shape=shape, tocoo=None)

    def make(self, form, shape, values, *indices):
        matrix = self.empty(form, shape)
        for name, array in zip(("data", *index_names(form)), (values, *indices), strict=True):
            setattr(matrix, name, self.place(array))
        return matrix


class Cupy(CupyArrays):
    def empty(self, form, shape):
        sparse = pytest.importorskip("cupyx.scipy.sparse")
        if form == "dia":
            return sparse.dia_matrix((self.place([[0.0]]), self.place(np.int32([0]))), shape=shape)
        return getattr(sparse, f"{form}_matrix")(shape)


class Torch(Library):
    forms = ("csr", "csc", "coo", "bsr")

    def __init__(self, device):
        self.torch = pytest.importorskip("torch")
        if device == "cuda" and not self.torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        self.device, self.mask = device, "CPU" if device == "cpu" else "GPU"

    def make(self, form, shape, values, *indices):
        torch = self.torch
        values = torch.tensor(np.asarray(values), device=self.device)
        indices = [torch.tensor(np.asarray(each, np.int64), device=self.device) for each in indices]
        indices = [torch.stack(indices)] if form == "coo" else indices
        make = getattr(torch, f"sparse_{form}_tensor")
        return make(*indices, values, shape, device=self.device, check_invariants=False)


ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("arrays", "cupy", "torch cuda")]


@pytest.fixture(params=["torch cpu", *ON_GPU])
def library(request):
    if request.param == "torch cpu":
        return Torch("cpu")
    if request.param == "arrays":
        return CupyArrays(request.getfixturevalue("gpu"))
    gpu = request.getfixturevalue("real_gpu")
    return Cupy(gpu) if request.param == "cupy" else Torch("cuda")


@pytest.fixture
def tensors(device):
    return Torch(device)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr"])
def test_every_form_is_copied_with_no_transfer(library, rng, form, dtype):
    a = with_values(rng.random((8, 9)) < 0.3, rng, dtype)
    source, before = library.of(a, form), mattypes.stats()
    A = library.create(source)
    for count in "bytes_to_host", "bytes_to_device":
        assert mattypes.stats()[count] == before[count]
    assert mattypes.stats(A)["offload_mask"] == library.mask
    assert state_of(A).block == ((2, 3) if form == "bsr" else None)
    if isinstance(library, Torch):
        (source._values() if form == "coo" else source.values()).zero_()
    else:
        source.data.fill(0)
    assert_same(A.to_scipy(), a.tobsr((2, 3)) if form == "bsr" else a)
    x = random_values(rng, 9, dtype)
    assert_product(A @ x, a, x)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (3, 4)])
def test_no_entries(library, form, shape):
    if type(library) is Cupy and 0 in shape:
        pytest.skip("CuPy's constructors differ on empty shapes")
    A = library.create(library.of(sp.csr_array(shape), form))
    assert_array_equal(A @ np.ones(shape[1]), np.zeros(shape[0]))


@pytest.mark.parametrize(
    ("form", "first"), [("csr", [0, 3, 4]), ("csc", [0, 3, 4]), ("coo", [0, 0, 0, 1])]
)
@pytest.mark.parametrize("second", [[1, 0, 1, 1], [0, 1, 1, 1]], ids=["unsorted", "sorted"])
def test_duplicates_are_summed_and_zeros_kept(library, form, first, second):
    values = np.int8([100 if column else 5 for column in second[:3]] + [0])
    A = library.create(library.make(form, (2, 2), values, first, second))
    expected = sp.csr_array(([5.0, 200, 0], [0, 1, 1], [0, 2, 3]))
    assert A.dtype == np.float64
    assert_same(A.to_scipy(), expected.T if form == "csc" else expected)


@pytest.mark.parametrize(
    ("form", "indices", "error", "message"),
    [
        ("csr", ([0, 1, 2], [0, 3]), IndexError, r"\(1, 3, 2.0?\), is outside the 2 x 3"),
        ("csr", ([0, 1, 2], [0, 2**32]), IndexError, "4294967296"),
        ("csc", ([0, 1, 2, 2], [0, 2]), IndexError, r"\(2, 1, 2.0?\), is outside"),
        ("coo", ([0, -1], [0, 0]), IndexError, r"\(-1, 0, 2.0?\), is outside"),
        ("csr", ([0, 3, 2], [0, 1]), ValueError, "row offsets decrease at row 1"),
        ("csr", ([0, 1, 5], [0, 1]), ValueError, "must run from 0 to 2"),
        ("csc", ([1, 1, 1, 2], [0, 1]), ValueError, "column offsets must run from 0 to 2"),
        ("csr", ([0, 2], [0, 1]), ValueError, "needs 3 integer row offsets"),
    ],
)
def test_bad_indices_are_refused(library, form, indices, error, message):
    source = library.make(form, (2, 3), [1.0, 2.0], *indices)
    with pytest.raises(error, match=message):
        library.create(source)


def test_the_scalar_type_may_be_chosen(library):
    source = library.of(sp.eye(2), "csr")
    assert library.create(source, dtype="float32").to_scipy().dtype == np.float32
    with pytest.raises(TypeError, match="the source is complex128"):
        library.create(library.of(1j * sp.eye(2), "csr"), dtype=float)


def test_operators_take_them_on_either_side(library, rng):
    a, b = (with_values(rng.random((5, 5)) < 0.5, rng) for _ in range(2))
    A, B = library.create(a), library.of(b, "csr")
    for C, c in (A + B, a + b), (B - A, b - a), (A @ B, a @ b), (B @ A, b @ a):
        assert_allclose(C.toarray(), c.toarray(), atol=1e-14)


def test_the_solvers_take_them(library):
    a, x = laplacian(4), np.arange(1.0, 17)
    source = library.of(a, "coo")
    assert_allclose(solvers.cg(source, a @ x, preconditioner="jacobi", rtol=1e-12).x, x)
    assert_allclose(solvers.jacobi(source) @ x, x / 4)


def test_diagonals_that_overhang_the_matrix(gpu):
    values, offsets = np.arange(20.0).reshape(4, 5), [0, -2, 3, 9]
    library = CupyArrays(gpu)
    for shape in (3, 4), (6, 7):
        A = library.create(library.make("dia", shape, values, offsets))
        assert_same(A.to_scipy(), sp.dia_array((values, offsets), shape).tocoo())


def test_what_a_gpu_source_cannot_be(gpu):
    library = CupyArrays(gpu)
    with pytest.raises(TypeError, match="on a GPU and the matrix on the host"):
        mattypes.create("csrcuda", library.of(sp.eye(2), "csr"), device="cpu")
    with pytest.raises(TypeError, match="a dense matrix must be on the host"):
        library.create(library.place(np.eye(2)))
    with pytest.raises(ValueError, match=r"indices of shape \(1,\) for values of shape \(2,\)"):
        library.create(library.make("coo", (2, 2), [1.0, 2.0], [0, 1], [0]))


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
def test_tensors_as_pytorch_makes_them(tensors, rng, layout):
    torch, a = tensors.torch, random_values(rng, (4, 6)) * (rng.random((4, 6)) < 0.5)
    blocks = (2, 3) if layout.startswith("b") else None
    dense = torch.tensor(a, device=tensors.device, requires_grad=True)
    source = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
    assert source.requires_grad
    assert_array_equal(tensors.create(source).toarray(), a)
    assert_array_equal(tensors.create(source.detach().t()).toarray(), a.T)


def test_a_tensors_narrow_types_are_widened(tensors):
    torch = tensors.torch
    for given, held in (torch.bfloat16, "f"), (torch.float16, "f"), (torch.complex64, "D"):
        source = torch.eye(2, device=tensors.device).to(given).to_sparse()
        assert_array_equal(tensors.create(source).toarray(), np.eye(2, dtype=held), strict=True)


def test_a_tensor_on_the_host_makes_a_matrix_of_either_device(device):
    A = mattypes.create("sellcuda", Torch("cpu").of(laplacian(2), "csr"), device=device)
    assert_array_equal(A @ np.ones(4), [2, 2, 2, 2])


def test_batched_and_hybrid_tensors_are_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match=r"two axes, and the source has shape \(2, 2, 2\)"):
        mattypes.create("csrcuda", torch.ones(2, 2, 2).to_sparse_csr())
    with pytest.raises(TypeError, match="hybrid"):
        mattypes.create("csrcuda", torch.ones(2, 2).to_sparse(1))


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_the_copy_comes_between_the_owners_work(real_gpu, name):
    a = laplacian(6)
    if name == "cupy":
        library, stream = Cupy(real_gpu), real_gpu.xp.cuda.Stream(non_blocking=True)
        source = library.of(a, "csr")
        scope, handle, values = stream, stream.ptr, source.data
    else:
        library = Torch("cuda")
        source, stream = library.of(a, "csr"), library.torch.cuda.Stream()
        scope, handle = library.torch.cuda.stream(stream), stream.cuda_stream
        values = source.values()
    real_gpu.synchronize()
    with scope:
        # Loading a kernel or allocating waits for the GPU, which would hide a fault.
        values *= 2
        library.create(source)
        cuda("cuStreamSynchronize", handle)
        hold_up(handle)
        values *= 2
        A = library.create(source)
        values *= 2
    assert_same(A.to_scipy(), 4 * a)
    real_gpu.synchronize()
