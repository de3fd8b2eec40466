import numpy as np
import pytest

from mattypes import backend
from mattypes.core.operands import on_gpu


class Side:
    """The side of the bus on which a test keeps its vectors."""

    def __init__(self, device, xp):
        self.device, self.put, self._on_gpu = device, xp.asarray, xp is not np

    def get(self, result):
        """A result, which must be on this side, as NumPy's array."""
        assert on_gpu(result) == self._on_gpu
        return result.get() if self._on_gpu else result


@pytest.fixture
def default_device(device, monkeypatch):
    """SciPy's signatures have no `device`, so this makes each device the one that is found."""
    if device == "cpu":
        monkeypatch.setattr(backend, "_has_gpu", lambda: False)
    return device


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("cuda-numpy", marks=pytest.mark.gpu),
        pytest.param("cuda-cupy", marks=pytest.mark.gpu),
    ]
)
def side(request, monkeypatch):
    """Each device as the one that is found, with each kind of vector that it takes."""
    if request.param == "cpu":
        monkeypatch.setattr(backend, "_has_gpu", lambda: False)
        return Side("cpu", np)
    gpu = request.getfixturevalue("gpu")
    return Side("cuda", gpu.xp if request.param == "cuda-cupy" else np)
