"""The multigrid's memory and work, in bytes and launches, beside the size of the matrix."""

import gc
import itertools

import numpy as np
import pytest
from multigrid_support import complexity, iterations

import mattypes
import systems
from benchmarks.field import problems as field
from benchmarks.problems import csr_bytes
from mattypes import solvers
from mattypes.backend import Kernel, memory
from mattypes.solvers.amg import budget, lumping
from simulated_gpu import memory as simulated_memory

MOST = 6
"""The peak, over the matrix's bytes in CSR."""


def method_for(system):
    return solvers.cg if system.kind == "definite" else solvers.gmres


def peak_over_csr(system, gpu, monkeypatch, bytes_now, **options):
    """Of three set-ups, with the matrix, b and x, as `bytes_now` gives it before each launch."""
    gc.collect()
    samples, run = [bytes_now()], Kernel.run
    with monkeypatch.context() as patch:
        patch.setattr(Kernel, "run", lambda *a, **k: (samples.append(bytes_now()), run(*a, **k)))
        b = gpu.xp.asarray(systems.rhs(system.matrix))
        with mattypes.create("autocuda", system.matrix, device="cuda") as A:
            A.mult(b)
            M = solvers.multigrid(A, **options)
            for _ in range(2):
                M @ b
                A.scale(2)
            M @ b
    return (max(samples) - samples[0]) / csr_bytes(system.matrix)


@pytest.mark.quick_gpu
@pytest.mark.parametrize(
    ("name", "scale"),
    [("poisson-small", 0.04), ("vortex-2d", 0.002), ("vortex-3d", 0.002), ("network", 0.004)],
)
def test_the_arrays_leave_room_for_the_pools(name, scale, gpu, request, monkeypatch):
    def live_bytes():
        if request.config.getoption("simulate_gpu"):
            return simulated_memory.live_bytes()
        kept = sum(array.nbytes for array in gpu.memory.kept.values())
        return kept + gpu.memory.scratch.used_bytes()

    # What has a fixed size shrinks with the problem.
    monkeypatch.setattr(lumping, "LEAST_ENTRIES", 0)
    monkeypatch.setattr(budget, "_SMALL_MATRIX", 0)
    system = field.make(name, scale, "cpu")
    assert 2 < peak_over_csr(system, gpu, monkeypatch, live_bytes, coarse_rows=20) <= MOST - 0.4


@pytest.mark.parametrize("name", ["poisson-small", "vortex-2d", "vortex-3d", "network"])
def test_the_memory_that_is_held(name, real_gpu, monkeypatch):
    pools, alone = real_gpu.memory, {}
    malloc, free = real_gpu.xp.cuda.runtime.malloc, real_gpu.xp.cuda.runtime.free

    def counted_malloc(size):
        alone[address := malloc(size)] = size
        return address

    def held_bytes():
        return sum(alone.values()) + pools.scratch.total_bytes() + pools.small.total_bytes()

    monkeypatch.setattr(real_gpu.xp.cuda.runtime, "malloc", counted_malloc)
    monkeypatch.setattr(real_gpu.xp.cuda.runtime, "free", lambda at: (alone.pop(at, 0), free(at)))
    system = field.make(name, 1, "cuda")
    assert 2 < peak_over_csr(system, real_gpu, monkeypatch, held_bytes) <= MOST


def test_kept_arrays_fill_whole_pages():
    taken, sizes = [], np.random.default_rng(0).integers(1 << 18, 1 << 22, 40).tolist()

    def allocate(size):
        taken.append(size)
        return len(taken) << 30

    slabs = memory._Slabs(allocate, 3 << 20)
    starts = [slabs.malloc(size) for size in sizes]
    blocks = sorted(zip(starts, sizes, strict=True))
    assert all(start + size <= after for (start, size), (after, _) in itertools.pairwise(blocks))
    assert all(start % (1 << 30) + size <= taken[(start >> 30) - 1] for start, size in blocks)
    assert not any(start % memory.ALIGNMENT for start in starts)
    assert not any(size % memory.PAGE_BYTES for size in taken)
    assert sum(taken) <= 1.3 * sum(sizes)


@pytest.mark.parametrize("name", ["poisson-3d", "vortex-2d", "network"])
def test_work_grows_in_step_with_the_size(name, on, monkeypatch):
    """The threads for each entry hardly grow, and the launches only with the number of levels."""
    threads, run, found = [], Kernel.run, []
    monkeypatch.setattr(Kernel, "run", lambda *a, **k: (threads.append(a[3]), run(*a, **k)))
    for rows in 4_000, 16_000, 64_000:
        system = field.make(
            name, rows / {"poisson-3d": 8e6, "vortex-2d": 2e6}.get(name, 1e6), "cpu"
        )
        A = on(system.matrix)
        threads.clear()
        M = solvers.multigrid(A)
        work = len(threads), sum(threads) / system.matrix.nnz, complexity(M)
        found.append((*work, iterations(A, M, method_for(system))))
    launches, per_entry, complexities, steps = np.transpose(found)
    assert launches[-1] <= 2.5 * launches[0]
    for counts in per_entry, complexities, steps:
        assert (counts[1:] <= 1.35 * counts[:-1]).all()
