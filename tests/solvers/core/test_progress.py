"""The progress line, on a pseudo-terminal. The work waits for the line, so nothing is timed."""

import contextlib
import os
import pty
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
from scipy import sparse

from mattypes import create, linalg, solvers
from mattypes.solvers.amg.coarsener import Coarsener
from mattypes.solvers.core import progress
from mattypes.solvers.core.workspace import Workspace
from mattypes.solvers.direct.lu.solver import LuSolver
from mattypes.solvers.direct.multifrontal import numeric, ordering
from mattypes.solvers.eigen.basis import Basis
from mattypes.solvers.krylov.batch import Batch
from mattypes.solvers.krylov.driver import Driver
from mattypes.solvers.preconditioners.incomplete import IncompleteLu
from support import python_command

LINE = re.compile(r"\x1b7\x1b\[\?7l\x1b\[K\[\d+:\d\d\] ([^\x1b]*)\x1b\[\?7h\x1b8")
POSITION = r": iteration [1-9]\d*, residual \d\.\de[-+]\d\d"
ROD = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(12, 12))
A, B = sparse.csr_array(sparse.kronsum(ROD, ROD)), np.arange(144.0)


class Terminal:
    def __init__(self):
        self._screen, device = pty.openpty()
        self.file, self.text = os.fdopen(device, "w", buffering=1), ""
        self._arrival = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError), os.fdopen(self._screen, "rb", 0) as screen:
            while piece := screen.read(1 << 16):
                with self._arrival:
                    self.text += piece.decode()
                    self._arrival.notify_all()

    def wait_for_line(self):
        """Return one that is drawn after this call has begun."""
        start = len(self.text)
        os.write(self.file.fileno(), b"\0")
        with self._arrival:
            found = self._arrival.wait_for(
                lambda: LINE.search(self.text[start:].partition("\0")[2]), timeout=60
            )
        assert found
        return found[1]

    def close(self):
        """The lines that were shown, and what is left on the screen."""
        self.file.close()
        self._reader.join()
        text = self.text.replace("\0", "")
        # Whatever follows a line must begin by erasing it.
        left = re.sub(f"(?:{LINE.pattern})+\x1b\\[K", "", text)
        return LINE.findall(text), left


@pytest.fixture
def terminal(monkeypatch):
    """Standard error is this while `with terminal.in_use()`, as pytest replaces it for a test."""
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress, "_PERIOD", 0.001)
    monkeypatch.setattr(progress, "_may_draw", lambda: True)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    made = Terminal()
    made.in_use = lambda: contextlib.redirect_stderr(made.file)
    yield made
    made.close()


@pytest.fixture
def watch(terminal, monkeypatch):
    """Runs `work`, which waits for a line in the first calls of `owner.name`.

    It returns only those lines, since any other is drawn by chance.
    """

    def run(owner, name, work, calls=8):
        lines = []

        def after_a_line(original):
            def wait_and_call(*arguments, **keywords):
                if threading.get_ident() in progress._LINE._stacks and len(lines) < calls:
                    lines.append(terminal.wait_for_line())
                return original(*arguments, **keywords)

            return wait_and_call

        for each in owner, *(child for child in owner.__subclasses__() if name in vars(child)):
            monkeypatch.setattr(each, name, after_a_line(getattr(each, name)))
        with terminal.in_use():
            work()
        assert not terminal.close()[1]
        return lines

    return run


def has(pattern, lines):
    return any(re.fullmatch(pattern, line) for line in lines)


@pytest.mark.parametrize(
    ("owner", "name", "work", "expected"),
    [
        (Driver, "launch", lambda A: solvers.cg(A, B), f"cg{POSITION}, target .*"),
        (Workspace, "read", lambda A: linalg.lsqr(A, B), f"lsqr{POSITION}"),
        (Workspace, "read", lambda A: linalg.lsmr(A, B), f"lsmr{POSITION}"),
        (Basis, "expand", lambda A: solvers.lobpcg(A, 2), f"lobpcg, 0 of 2 converged{POSITION}"),
        (IncompleteLu, "_factorize", solvers.ilu, r"ILU\(0\) factorisation"),
        (
            Coarsener,
            "coarsen",
            lambda A: solvers.multigrid(A, coarse_rows=20),
            "multigrid set-up, coarsening 144 rows",
        ),
    ],
    ids=["cg", "lsqr", "lsmr", "lobpcg", "ilu", "multigrid"],
)
def test_the_line_names_the_work_and_is_erased(watch, on, owner, name, work, expected):
    assert has(expected, watch(owner, name, lambda: work(on(A))))


@pytest.mark.parametrize(("factor", "name"), [(solvers.lu, "LU"), (solvers.cholesky, "Cholesky")])
def test_the_line_is_drawn_while_a_library_factors(watch, terminal, factor, name):
    matrix = create("csrcuda", A, device="cpu")
    assert watch(LuSolver, "factorize", lambda: factor(matrix))
    assert set(terminal.close()[0]) == {f"{name} factorisation"}


def test_qr_counts_its_fronts(watch, on, device):
    fronts = (numeric.cuda if device == "cuda" else numeric.host).Fronts
    lines = watch(fronts, "factor", lambda: solvers.qr(on(A)))
    assert has(r"QR factorisation, [1-9]\d* of \d+ fronts done", lines)


def test_a_slow_ordering_is_shown_before_it_starts(terminal, monkeypatch, on):
    monkeypatch.setattr(progress, "_DELAY", np.inf)
    monkeypatch.setattr(ordering, "_SLOW_EDGES", 1)
    with terminal.in_use():
        solvers.qr(on(A))
    lines, left = terminal.close()
    assert (lines[0], left) == ("QR factorisation, ordering and analysis", "")


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu")
def test_columns_that_are_solved_together(watch):
    # A batch reports its position when the history of norms is full, so it needs many iterations.
    rod = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(400, 400), format="csr")
    columns = np.arange(400.0)[:, None] ** [1, 2, 3]
    lines = watch(Batch, "_take_together", lambda: solvers.cg(rod, columns, device="cuda"))
    assert has(f"from column 1 of 3, 3 columns left, cg{POSITION}, target .*", lines)


def test_an_inner_solve_is_not_shown(watch, terminal, on):
    inner = solvers.Solver("cg", on(A), rtol=1e-12)
    lines = watch(
        Driver, "launch", lambda: solvers.bicgstab(on(A), B, preconditioner=inner), calls=20
    )
    assert has("bicgstab: .*", lines)
    assert not has(".*cg: .*", terminal.close()[0])


def test_the_batches_are_those_of_a_silent_solve(terminal, monkeypatch, on):
    launch, counts = Driver.launch, []
    monkeypatch.setattr(Driver, "launch", lambda self, n: (counts.append(n), launch(self, n)))
    solvers.cg(on(A), B)
    silent, counts[:] = counts[:], []
    with terminal.in_use():
        solvers.cg(on(A), B)
    assert counts == silent


def test_a_monitor_prints_on_clean_lines(terminal, on):
    with terminal.in_use():
        result = solvers.cg(on(A), B, monitor=lambda step, norm: print(step, file=sys.stderr))
    lines, left = terminal.close()
    assert has(f"cg{POSITION}.*", lines)
    assert left == "".join(f"{step}\r\n" for step in range(result.steps + 1))


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_error_erases_the_line(terminal, monkeypatch, error):
    def fail(self, count):
        terminal.wait_for_line()
        raise error

    monkeypatch.setattr(Driver, "launch", fail)
    with terminal.in_use(), pytest.raises(error):
        solvers.cg(A, B, device="cpu")
    assert terminal.close()[1] == ""
    assert not progress._LINE._stacks


def test_threads_take_turns(terminal):
    def other():
        with progress.task("second"):
            terminal.wait_for_line()

    with terminal.in_use(), progress.task("first"):
        (thread := threading.Thread(target=other)).start()
        thread.join()
    lines, left = terminal.close()
    assert (set(lines), left) == ({"first"}, "")


@pytest.mark.parametrize("cause", ["short", "turned off", "no terminal"])
def test_silence(terminal, monkeypatch, capfd, cause):
    if cause == "short":
        monkeypatch.setattr(progress, "_DELAY", np.inf)
    if cause == "turned off":
        monkeypatch.setenv("TQDM_DISABLE", "1")
    with contextlib.nullcontext() if cause == "no terminal" else terminal.in_use():
        solvers.cg(A, B, device="cpu", monitor=lambda step, norm: None)
    assert terminal.close() == ([], "")
    assert capfd.readouterr() == ("", "")


def test_a_solve_that_stays_in_petsc(watch, solver):
    PETSc = pytest.importorskip("petsc4py.PETSc")
    from mattypes.solvers.petsc.watching import solve_with_progress

    matrix = PETSc.Mat().createAIJ(A.shape, csr=(A.indptr, A.indices, A.data), comm=PETSc.COMM_SELF)
    ksp, (x, b) = solver("cg", matrix), matrix.createVecs()
    b.array[:] = B
    ksp.setUp()
    lines = watch(progress.Task, "__setattr__", lambda: solve_with_progress(ksp, b, x))
    assert has(f"cg{POSITION}", lines)
    assert ksp.is_converged
    assert not ksp.getMonitor()


@pytest.mark.slow
def test_only_rank_0_draws(terminal):
    mpi = pytest.importorskip("mpi4py.MPI")
    if mpi.get_vendor()[0] != "Open MPI":
        pytest.skip("other launchers hide the terminal")
    program = """
import os
from mattypes.solvers.core import progress
with progress.task("rank " + os.environ["OMPI_COMM_WORLD_RANK"]):
    progress.show_now()
"""
    command, environment = python_command("-c", program, ranks=2)
    environment = {**environment, "TERM": "xterm", "TQDM_DISABLE": ""}
    subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, stderr=terminal.file, check=True
    )
    lines, left = terminal.close()
    assert (set(lines), left) == ({"rank 0"}, "")
