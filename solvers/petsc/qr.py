"""The context of the PC type qrcuda."""

from __future__ import annotations

import dataclasses

from petsc4py import PETSc

from mattypes.backend import Array
from mattypes.options import Option
from mattypes.petsc import capi, log, parts, settings

from ..maps import Map
from ..multifrontal import LeastSquares
from ..space import Space
from .from_entries import FromEntries
from .operators import lent

_OPTIONS = (
    Option(
        "tolerance",
        "-pc_qrcuda_tolerance",
        "A column is dependent if no more than this share of its length is left",
        float,
    ),
)


class _Solve(Map):
    only_launches = False
    description = "a sparse QR factorisation, on the solver's device"

    def __init__(self, space: Space, problem: LeastSquares) -> None:
        self.space, self._problem = space, problem

    def apply(self, x: Array, y: Array) -> None:
        with self.space.backend.set_up():
            y[...] = self._problem.solve(x[None])[0]


class Qr(FromEntries):
    def __init__(self) -> None:
        self._tolerance: float | None = None
        self.reset(None)

    def reset(self, pc: PETSc.PC) -> None:
        self.on_device: Map | None = None
        self._problem: LeastSquares | None = None
        self._version: object = None

    destroy = reset

    @capi.explained
    def setFromOptions(self, pc: PETSc.PC) -> None:
        settings.list_options(pc, "Options of the preconditioner qrcuda", _OPTIONS)
        given = settings.given(_OPTIONS, pc.getOptionsPrefix())
        before, self._tolerance = self._tolerance, given.get("tolerance", self._tolerance)
        if self._problem and self._tolerance != before:  # This makes PETSc set it up again.
            capi.advance_state(pc.getOperators()[1].handle)
        if (self._tolerance or 0) >= 1:
            raise ValueError(f"{_OPTIONS[0].flag} is a share, below 1, not {self._tolerance}")

    def build(self, pc: PETSc.PC, matrix: PETSc.Mat, found: parts.Parts) -> None:
        self.on_device = None
        if pc.comm.size > 1:
            raise ValueError(
                f"qrcuda factors a matrix on one rank, and this one is spread over {pc.comm.size}; "
                "use -pc_type redundant -redundant_pc_type qrcuda, or -sub_pc_type qrcuda"
            )
        (offload,), backend = found.offloads(), found.backend
        with backend.set_up():
            if self._problem is None or self._version != (offload, offload.pattern_version):
                self.reset(pc)
                pattern = offload.read_pattern()
                self._problem = LeastSquares(
                    backend, found.counters, pattern, flipped=found.transposed
                )
                self._version = offload, offload.pattern_version
            values = offload.read_device_values()
            self._problem.factorize(values, self._tolerance)
        space = Space(backend, matrix.getSize()[1], values.dtype, found.counters)
        log.flops(int(self._problem.flops), space.on_gpu)
        self.on_device = _Solve(space, self._problem)

    @capi.explained
    def apply(self, pc: PETSc.PC, b: PETSc.Vec, x: PETSc.Vec) -> None:
        self.follow(pc)
        assert self.on_device is not None
        assert self._problem is not None
        of_x = self.on_device.space
        of_b, backend = dataclasses.replace(of_x, size=self._problem.shape[0]), of_x.backend
        with backend.set_up():
            rhs = backend.xp.empty((1, of_b.size), of_b.dtype)
            with lent(of_b, b, "Read") as source:
                backend.copy_in(source, rhs[0], of_b.counters)
            result = self._problem.solve(rhs)[0]
            with lent(of_x, x, "Write") as target:
                backend.copy_out(result, target, of_x.counters)

    @property
    def rank(self) -> int | None:
        return self._problem.rank if self._problem else None

    def view(self, pc: PETSc.PC, viewer: PETSc.Viewer) -> None:
        if viewer.getType() == "ascii" and self.on_device and self._problem:
            for line in self._problem.report():
                viewer.printfASCII(f"  {line}\n")
