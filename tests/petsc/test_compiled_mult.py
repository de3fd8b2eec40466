"""The MatMult in machine code: its logic with a stand-in for the driver, and its results."""

import ctypes
import types
from ctypes import c_int, c_int64, c_uint, c_void_p

import numpy as np
import pytest
import scipy.sparse

PETSc = pytest.importorskip("petsc4py.PETSc")

import mattypes  # noqa: E402
from mattypes.backend import graphs, launch_table  # noqa: E402
from mattypes.petsc import capi, compiled_mult, mat_types, operations  # noqa: E402

CONTEXT, FUNCTION = 77, 88


def named(type_name, rows):
    arrays = rows.indptr, rows.indices, rows.data.astype(PETSc.ScalarType)
    return PETSc.Mat().createAIJ(rows.shape, csr=arrays, comm=PETSc.COMM_SELF).convert(type_name)


class StandIn:
    """A matrix with the compiled MatMult, over a driver that notes its launches."""

    def __init__(self, monkeypatch):
        self.A = named("csrcuda", scipy.sparse.csr_array(2 * np.eye(3)))
        self.x, self.y = (PETSc.Vec().createSeq(3, comm=PETSc.COMM_SELF) for _ in range(2))
        self.x.set(1)
        self.context, self.on_gpu, self.status, self.launches = CONTEXT, 1, 0, []
        launch_type = ctypes.CFUNCTYPE(c_int, c_void_p, *[c_uint] * 7, *[c_void_p] * 3)
        self.functions = {
            "cuLaunchKernel": launch_type(self.launch),
            "cuCtxGetCurrent": ctypes.CFUNCTYPE(c_int, c_void_p)(self.get_context),
            **{
                name: ctypes.CFUNCTYPE(c_int, *[c_void_p] * 3)(self.getter(name))
                for name in ("VecGetArrayReadAndMemType", "VecGetArrayWriteAndMemType")
            },
        }
        monkeypatch.setattr(graphs, "function_of", lambda context, launch: FUNCTION)
        self.table = launch_table.LaunchTable(types.SimpleNamespace(handle=CONTEXT), self.record)
        context, slot = mat_types.context_of(self.A), operations.slots()["mult"]
        context.compiled_mult.enable(self.A.handle, self.table.header, context.counters, 6)
        monkeypatch.setattr(capi.mult_code, "find", self.address_of)
        compiled = compiled_mult.address.__wrapped__(capi.mat.operation(self.A.handle, slot))
        capi.mat.set_operation(self.A.handle, slot, compiled)

    @staticmethod
    def record(x, y):
        return [
            graphs.Launch(b"", "", blocks, 32, np.array(words, np.int64).tobytes())
            for blocks, words in ((5, [7, x, y, y]), (6, [y, 9]))
        ]

    def address_of(self, name):
        if name in self.functions:
            return ctypes.cast(self.functions[name], c_void_p).value
        return capi.library.address_of(name)

    def launch(self, function, *rest):
        extra = (c_void_p * 5).from_address(rest[-1])
        words = (c_int64 * (c_int64.from_address(extra[3]).value // 8)).from_address(extra[1])
        self.launches.append((function, rest[:8], list(words)))
        return self.status

    def get_context(self, result):
        c_int64.from_address(result).value = self.context
        return 0

    def getter(self, name):
        def get(*arguments):
            code = capi.library.libpetsc[name](*map(c_void_p, arguments))
            c_int.from_address(arguments[2]).value = self.on_gpu
            return code

        return get


@pytest.fixture
def stand_in(monkeypatch, options):
    options(mattypes_device="cpu")
    return StandIn(monkeypatch)


def test_launches_get_the_vectors_and_are_counted(stand_in):
    A, x, y = stand_in.A, stand_in.x, stand_in.y
    before = mattypes.stats()["mults"], PETSc.Log.getFlops(), y.stateGet()
    A.mult(x, y)
    at_x, at_y = (vector.array_r.ctypes.data for vector in (x, y))
    assert stand_in.launches == [
        (FUNCTION, (5, 1, 1, 32, 1, 1, 0, 1), [7, at_x, at_y, at_y]),
        (FUNCTION, (6, 1, 1, 32, 1, 1, 0, 1), [at_y, 9]),
    ]
    assert not y.array_r.any()  # Python did not multiply.
    assert mattypes.stats()["mults"] - before[0] == mattypes.stats(A)["mults"] == 1
    assert PETSc.Log.getFlops() - before[1] == (24 if x.array_r.dtype.kind == "c" else 6)
    assert y.stateGet() > before[2]


@pytest.mark.parametrize("change", [{"context": 0}, {"on_gpu": 0}, {"status": 719}], ids=str)
def test_python_takes_what_cannot_be_launched(stand_in, change):
    vars(stand_in).update(change)
    stand_in.A.mult(stand_in.x, stand_in.y)
    assert stand_in.y.array_r.tolist() == [2, 2, 2]
    assert mattypes.stats(stand_in.A)["mults"] == 1
    assert bool(stand_in.launches) == ("status" in change)


def test_python_takes_an_edited_matrix_and_a_duplicate(stand_in):
    A, x, y = stand_in.A, stand_in.x, stand_in.y
    A.duplicate(copy=True).mult(x, y)
    assert y.array_r.tolist() == [2, 2, 2]
    A.scale(3)
    A.mult(x, y)
    assert y.array_r.tolist() == [6, 6, 6]
    assert not stand_in.launches


def test_a_system_that_forbids_machine_code_keeps_python(monkeypatch, capsys):
    def refuse():
        raise OSError("cannot allocate executable memory")

    monkeypatch.setattr("llvmlite.binding.check_jit_execution", refuse)
    monkeypatch.setattr(capi.mult_code, "find", lambda name: 8)
    assert compiled_mult.address.__wrapped__(1234) == 1234
    assert "cannot allocate executable memory" in capsys.readouterr().err


def test_results_on_cuda_vectors(real_gpu, type_name, options, monkeypatch, rng):
    if not PETSc.Sys.hasExternalPackage("cuda"):
        pytest.skip("needs a PETSc with CUDA")
    options(mattypes_device="cuda")
    monkeypatch.setattr(compiled_mult, "_PRODUCTS_BEFORE_COMPILING", 0)
    rows = scipy.sparse.random_array((3000, 2500), density=0.003, rng=rng).tolil()
    rows[5] = rng.standard_normal(2500)  # A long row takes launches of its own.
    rows = rows.tocsr()
    A, in_python = named(type_name, rows), []
    context = mat_types.context_of(A)
    multiply = context.multiply
    monkeypatch.setattr(context, "multiply", lambda *a: in_python.append(multiply(*a)))

    def check(expected, on_host=False):
        x, y = A.createVecs()
        if on_host:
            x, y = (PETSc.Vec().createSeq(v.size, comm=PETSc.COMM_SELF) for v in (x, y))
        x.setArray(rng.standard_normal(x.size))
        y.set(np.nan)
        A.mult(x, y)
        np.testing.assert_allclose(y.array_r, expected @ x.array_r, atol=1e-11)

    for _ in range(5):
        check(rows)
    assert (len(in_python), mattypes.stats(A)["mults"]) == (2, 5)
    check(rows, on_host=True)
    check(rows)
    A.scale(2)
    for _ in range(4):
        check(2 * rows)
    assert (len(in_python), mattypes.stats(A)["mults"]) == (5, 11)
    A.convert("dense", PETSc.Mat())  # The matrix is plain AIJ for a moment.
    for _ in range(4):
        check(2 * rows)
    assert len(in_python) == 7
