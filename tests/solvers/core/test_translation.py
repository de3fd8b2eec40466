"""A state's methods compute on the GPU what they do on the host."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pytest

from mattypes.backend import Kernel, select
from mattypes.backend.counters import Counters
from mattypes.backend.kernel import DECLARED
from mattypes.solvers.core import translation
from mattypes.solvers.core.space import VectorSpace
from mattypes.solvers.core.state import Reason, State, Wide, WideArray, wide_type
from mattypes.solvers.core.workspace import headers_of, make_workspace

HALF = 0.5
SOURCE = """#include "workspace.cuh"
FUSED_KERNEL probe(Workspace workspace, Wide* array) {
    if (threadIdx.x == 0) workspace.state->mix(array[0], array, nullptr, 7);
}"""


@dataclass
class Mixed(State):
    odd: int = 0
    z: Wide = 0
    ratio: float = 0.0

    def mix(self, a: Wide, array: WideArray, missing: WideArray, n: int) -> None:
        self.ratio, self.odd = n / 2, n // 2 + n % 2
        first, second = a, 2 - a
        first, second = second, first
        for k in range(n - 4):
            array[k + 1] = -first / (k + HALF) + 1 / second if k != 1 else 3
        self.z = np.conj(a) * abs(a) if missing is None and a != 0 else 0
        self.z += np.hypot(a.real, max(np.sqrt(2.0), 1.0))
        if np.isrealobj(a) or not self.check_finite(1.0):
            self.stop(Reason.CONVERGED_ITS)


def kernel_of(state_type, folder):
    (folder / "probe.cu").write_text(SOURCE)
    kernel = Kernel(folder / "probe.cu", "probe", headers=headers_of(state_type))
    DECLARED.remove(kernel)
    return kernel


@pytest.mark.quick_gpu
def test_both_devices_agree(gpu, dtype, tmp_path):
    values = np.full(4, 1.5 - 2j if dtype.kind == "c" else 1.5, wide_type(dtype))
    space = VectorSpace(select("cuda"), 1, dtype, Counters())
    with gpu.active():
        workspace, array = make_workspace(space, Mixed, 1), space.upload(values)
        workspace.reset()
        workspace.run(kernel_of(Mixed, tmp_path), array)
        found, array = workspace.read(), array.get()
    (expected := Mixed()).mix(values[0], values, None, 7)
    np.testing.assert_allclose(array, values, rtol=1e-15)
    for name in ("odd", "z", "ratio", "reason"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-15)


def test_states_that_lie_side_by_side_are_aligned(dtype):
    """A GPU faults on a misaligned field. The simulated one does not."""

    @dataclass
    class EndsShort(Mixed):
        last: int = 0

    record = translation.record_type(EndsShort, dtype)
    for kind, offset in record.fields.values():
        assert offset % kind.base.itemsize == record.itemsize % kind.base.itemsize == 0


def test_python_that_has_no_translation_is_refused():
    @dataclass
    class Chained(State):
        def mix(self, a: float) -> bool:
            return 0 < a < 1

    with pytest.raises(TypeError, match=r"Chained.mix: cannot translate `0 < a < 1`"):
        translation.struct_source(Chained)


@pytest.mark.parametrize("mistake", ["truncates", "drops the imaginary part", "or"])
def test_an_assignment_that_would_change_its_value_does_not_compile(mistake, nvrtc, tmp_path):
    @dataclass
    class Truncates(Mixed):
        def wrong(self) -> None:
            total = 0
            total += 0.5

    @dataclass
    class Drops(Mixed):
        def wrong(self) -> None:
            self.ratio = self.z

    @dataclass
    class Or(Mixed):
        def wrong(self) -> None:
            self.reason = self.reason or 3

    state_type = {"truncates": Truncates, "or": Or}.get(mistake, Drops)
    nvrtc.build(kernel_of(Mixed, tmp_path).program(complex), "sm_90")
    with pytest.raises(RuntimeError, match="assign"):
        nvrtc.build(kernel_of(state_type, tmp_path).program(complex), "sm_90")
