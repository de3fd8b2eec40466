import contextlib
import functools
import os
import shutil
import signal
import sys
import types
import weakref

import numpy as np
import pytest

import mattypes
import simulated_gpu
import support  # It takes its copy of the environment before MPI starts.
from mattypes import backend
from mattypes.backend.cuda import CudaBackend
from mattypes.core import registry
from mattypes.sparse.csr import SCALAR_TYPES


def pytest_addoption(parser):
    parser.addoption(
        "--unlaunched",
        action="store_true",
        help="list the declared kernels that no test launched, other than in a child process",
    )
    parser.addoption(
        "--simulate-gpu",
        action="store_true",
        help="run the GPU's tests on a simulated GPU; see tests/simulated_gpu",
    )


def pytest_configure(config):
    if config.getoption("simulate_gpu"):
        simulated_gpu.install()
        support.simulate_gpu_in_children()
    if config.getoption("unlaunched"):
        config.pluginmanager.register(LaunchReport())


@pytest.hookimpl(tryfirst=True)  # The marker must be there before -m selects by it.
def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.gpu)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test that needs what the simulated GPU lacks is skipped."""
    try:
        return (yield)
    except simulated_gpu.arrays.NotSimulatedError as error:
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call


class LaunchReport:
    """Notes each kernel that is launched, and lists the others when the run ends."""

    def __init__(self):
        self.launched = launched = set()
        load = CudaBackend.load

        def load_and_note(self, program, name):
            bind = load(self, program, name)

            def bind_and_note(blocks, *rest):
                launch = bind(blocks, *rest)

                @functools.wraps(launch)
                def note_and_launch(*arguments):
                    if blocks:
                        launched.add((str(program.source.path), name))
                    launch(*arguments)

                return note_and_launch

            return bind_and_note

        CudaBackend.load = load_and_note

    def pytest_sessionfinish(self, session):
        if hasattr(session.config, "workeroutput"):  # A worker of pytest-xdist.
            session.config.workeroutput["launched"] = list(self.launched)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        self.launched.update(getattr(node, "workeroutput", {}).get("launched", ()))

    def pytest_terminal_summary(self, terminalreporter):
        kernels = {
            (str(kernel.source.path), kernel.name): kernel for kernel in support.declared_kernels()
        }
        missed = [kernel for key, kernel in kernels.items() if key not in self.launched]
        terminalreporter.section(f"{len(missed)} of {len(kernels)} kernels were never launched")
        for kernel in missed:
            terminalreporter.line(repr(kernel))


@pytest.fixture(scope="session")
def gpu():
    """The CUDA back end. With MATTYPES_REQUIRE_GPU=1 its absence is a failure, not a skip."""
    try:
        opened = backend.select("cuda")
    except RuntimeError as error:
        if os.environ.get("MATTYPES_REQUIRE_GPU") == "1":
            raise
        pytest.skip(str(error))
    if os.environ.get("MATTYPES_UNPOOLED") == "1":
        # In a pool, compute-sanitizer would take a read past one array for a read of the next.
        cuda, memory = opened.xp.cuda, opened.memory
        memory.sharing_blocks = lambda *sizes: contextlib.nullcontext()
        memory.scratch = memory.transit = memory.small = types.SimpleNamespace(
            malloc=lambda size: cuda.MemoryPointer(cuda.Memory(size), 0), free_bytes=int
        )
    return opened


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and so would its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def real_gpu(request, gpu):
    """`gpu`, for a test that the simulated one cannot run."""
    if request.config.getoption("simulate_gpu"):
        pytest.skip("needs a real GPU")
    return gpu


@pytest.fixture(scope="session")
def nvrtc():
    """The module `nvrtc`. With MATTYPES_REQUIRE_COMPILERS=1, NVRTC's absence is a failure."""
    try:
        backend.nvrtc.version()
    except OSError as error:
        support.skip_for_want_of_compiler(f"NVRTC cannot be loaded: {error}")
    return backend.nvrtc


@pytest.fixture
def simulate():
    """`run_python`, with the simulated GPU as the program's device "cuda"."""
    if not shutil.which("g++"):
        support.skip_for_want_of_compiler("the simulated GPU needs g++")
    path = support.simulated_gpu_path()
    return functools.partial(support.run_python, cwd=support.ROOT, PYTHONPATH=path)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(params=list(registry.types()))
def type_name(request):
    return request.param


@pytest.fixture(params=SCALAR_TYPES, ids=str)
def dtype(request):
    return request.param


@pytest.fixture
def create(type_name, device):
    """`mattypes.create` for each type on each device."""
    return lambda source, **options: mattypes.create(type_name, source, device=device, **options)


@pytest.fixture
def rng():
    return np.random.default_rng(2)


@pytest.fixture
def options():
    """Sets PETSc options until the test ends."""
    from petsc4py import PETSc

    database, added = PETSc.Options(), set()

    def set_options(**values):
        for name, value in values.items():
            database[name] = value
            added.add(name)

    yield set_options
    for name in added:
        del database[name]
    PETSc.garbage_cleanup()


@pytest.fixture
def petsc_type(type_name, device, options):
    """The name of each type, with PETSc's options set to each device."""
    options(mattypes_device=device)
    return type_name


def pytest_runtest_logreport(report):
    """Under mpiexec, a rank that fails alone would leave the others waiting."""
    petsc = sys.modules.get("petsc4py.PETSc")
    if report.failed and petsc is not None and petsc.COMM_WORLD.size > 1:
        os.write(2, f"{report.nodeid}\n{report.longreprtext}\n".encode())
        petsc.COMM_WORLD.tompi4py().Abort(1)


@pytest.fixture
def device_bytes(gpu, monkeypatch):
    """A function for the bytes that matrices made from now on hold on the GPU.

    The card's free memory would also move with every other process on it.
    """
    live = weakref.WeakValueDictionary()
    allocate = gpu.empty

    def allocate_and_count(shape, dtype):
        array = allocate(shape, dtype)
        live[id(array)] = array
        return array

    def beyond_the_cache():
        return max(gpu.memory.scratch.total_bytes() - backend.memory.CACHED_BYTES, 0)

    monkeypatch.setattr(gpu, "empty", allocate_and_count)
    return lambda: sum(array.nbytes for array in live.values()) + beyond_the_cache()


@pytest.fixture
def solver(options):
    """Makes a KSP from a line of options."""
    from petsc4py import PETSc

    def make(kind, A, line="", P=None):
        """Every solver of a test reads the same options."""
        for option in f" -pc_type jacobi -ksp_gmres_restart 6 {line}".split(" -")[1:]:
            flag, _, value = option.strip().partition(" ")
            options(**{flag: value or None})
        ksp = PETSc.KSP().create()
        ksp.setType(kind)
        ksp.setOperators(A, P)
        ksp.setFromOptions()
        ksp.setConvergenceHistory(reset=True)
        return ksp

    return make
