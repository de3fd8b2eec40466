"""What a user sees after a slip, on a machine that lacks something, and at Ctrl-C."""

import _thread
import contextlib
import ctypes
import functools
import os
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from tiers import slow_except

from mattypes.backend import driver
from support import python_command, run_python

PETSc = pytest.importorskip("petsc4py.PETSc")

from mattypes.cli.errors import explain  # noqa: E402
from mattypes.cli.stopping import STOPPED  # noqa: E402
from mattypes.petsc import capi  # noqa: E402

SCRIPT = Path(__file__).resolve().parent.parent / "examples" / "plain_petsc4py.py"
COMMANDS = {"solve": ["solve", "-problem", "poisson"], "run": ["run", SCRIPT]}


@pytest.mark.parametrize(
    ("kind", "given", "meant", "theirs"),
    [
        ("Mat", "selcuda", "sellcuda", "baij"),
        ("Mat", "seqaijselcuda", "seqaijsellcuda", "seqaij"),
        ("KSP", "CGCUDA", "cgcuda", "minres"),
        ("PC", "amgcda", "amgcuda", "jacobi"),
    ],
)
def test_a_misspelt_type_lists_the_choices(kind, given, meant, theirs):
    with pytest.raises(PETSc.Error) as caught:
        getattr(PETSc, kind)().create(PETSc.COMM_SELF).setType(given)
    guess, choices = explain(caught.value).split("The choices are ")
    assert guess == f"mattypes: unknown {kind} type '{given}'; is it {meant}? "
    assert {meant, theirs} <= set(choices.replace(",", "").split())
    assert "viennacl" not in choices


@pytest.mark.parametrize("command", slow_except(COMMANDS, 0))
@pytest.mark.parametrize(
    ("options", "message"),
    slow_except(
        [
            ("-mat_type selcuda", "The choices are autocuda, bsr"),
            ("-mat_type aij -mat_seqaij_type sellcuda", "is it seqaijsellcuda?"),
            (
                "-mat_type python -mat_python_type mattypes.petsc.bcsr",
                "The choices are autocuda, bsr",
            ),
            ("-mat_type sellcuda -mat_sell_kernel tilde", "the choices are auto, row, tiled"),
            ("-mat_type sellcuda -mattypes_device cuda", ", or use -mattypes_device cpu"),
        ],
        0,
    ),
    ids=["type", "subtype", "shell", "value", "no GPU"],
)
def test_a_job_ends_with_one_message(command, options, message):
    arguments = "-m", "mattypes", *COMMANDS[command], *options.split()
    if "-mattypes_device" not in options:
        arguments += "-mattypes_device", "cpu"
    result = run_python(*arguments, ranks=2, check=False, CUDA_VISIBLE_DEVICES="")
    assert result.returncode
    assert result.stderr.count(message) == 1


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("command", COMMANDS)
def test_a_wrong_device_number(gpu, command):
    options = "-mat_type", "sellcuda", "-mattypes_device", "cuda:99"
    result = run_python("-m", "mattypes", *COMMANDS[command], *options, ranks=2, check=False)
    assert result.returncode
    assert result.stderr.count("there is no GPU 99: choose from cuda:0") == 1


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["pycuda", "runtime", "pool"])
def test_every_librarys_full_gpu_is_a_memory_error(gpu, library):
    allocate = {
        "pycuda": driver.load().mem_alloc,
        "runtime": gpu.xp.cuda.runtime.malloc,
        "pool": gpu.xp.cuda.alloc,
    }
    with pytest.raises(MemoryError, match="free some of its memory"), gpu.active():
        allocate[library](2**45)


@pytest.mark.parametrize("command", slow_except(COMMANDS, 0))
def test_no_petsc4py_is_named_with_its_remedy(command):
    program = """
import sys, mattypes.cli
class Hide:
    def find_spec(name, *_):
        if name == "petsc4py":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Hide)
for name in [name for name in sys.modules if name.startswith("petsc4py")]:
    del sys.modules[name]
sys.exit(mattypes.cli.main())
"""
    result = run_python("-c", program, *COMMANDS[command], check=False)
    assert result.returncode == 2
    assert "needs petsc4py; install it" in result.stderr


def test_a_matrix_that_ilu_cannot_take_gets_a_way_out():
    A = PETSc.Mat().createAIJ(2, csr=([0, 1, 2], [1, 0], [1, 1]), comm=PETSc.COMM_SELF)
    pc = PETSc.PC().create(PETSc.COMM_SELF)
    pc.setOperators(A)
    pc.setType("ilu")
    with pytest.raises(PETSc.Error) as caught:
        pc.setUp()
    assert "try -options_file preonly-qrcuda" in explain(caught.value)


def test_an_interrupt_while_writing_leaves_nothing(tmp_path, interruptible):
    program = """
import os, signal, sys, mattypes.cli
os.fsync = lambda _: signal.raise_signal(signal.SIGINT)
sys.exit(mattypes.cli.main("solve -n 4 -mattypes_device cpu -solution x.mtx".split()))
"""
    result = run_python("-c", program, cwd=tmp_path, check=False)
    assert (result.returncode, result.stderr.strip()) == (130, STOPPED)
    assert not list(tmp_path.iterdir())


def test_an_interrupt_that_arrives_inside_petsc_is_not_lost(interruptible):
    called = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(capi.callbacks.to_c("object", print))
    # With no bytecode between the two, the signal is pending as the callback starts.
    steps = [_thread.interrupt_main, functools.partial(called, None)]
    _, code = map(functools.partial.__call__, map(functools.partial, steps))
    assert code
    assert isinstance(capi.errors._last_exception[0], KeyboardInterrupt)


def assert_ends_with_one_message(command, options, ranks, number=None):
    """An endless solve on a terminal, at Ctrl-C or else at the signal `number`."""
    options += " -pc_type none -ksp_type richardson -ksp_richardson_scale 0"
    options += " -ksp_max_it 1000000000 -ksp_view_pre"
    arguments, environment = python_command(
        "-m", "mattypes", *COMMANDS[command], *options.split(), ranks=ranks
    )
    keyboard, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    job = subprocess.Popen(["setsid", "--ctty", *arguments], env=environment, **streams)
    os.close(terminal)
    deadline, is_pressed = time.monotonic() + 120, False
    screen = b""
    with contextlib.suppress(OSError):  # A terminal ends in an error.
        while select.select([keyboard], [], [], 120)[0] and time.monotonic() < deadline:
            screen += os.read(keyboard, 1 << 16)
            if not is_pressed and b"rows=" in screen:  # The view's last lines.
                time.sleep(0.5)
                is_pressed = True
                if number:
                    job.send_signal(number)
                else:
                    os.write(keyboard, b"\x03")
    os.close(keyboard)
    assert job.wait(30)
    assert screen.count(STOPPED.encode()) == 1
    assert b"Traceback" not in screen
    assert b"PETSC ERROR" not in screen


@pytest.mark.parametrize("ranks", slow_except([1, 2], 0))
@pytest.mark.parametrize("command", slow_except(COMMANDS, 0))
def test_ctrl_c_ends_the_job_with_one_message(command, ranks, device, interruptible):
    assert_ends_with_one_message(command, f"-mat_type sellcuda -mattypes_device {device}", ranks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "ranks", "number"),
    [
        ("solve", 1, None),
        ("solve", 2, None),
        ("run", 2, signal.SIGTERM),
        ("run", 1, signal.SIGTERM),
    ],
)
def test_a_solve_that_stays_inside_petsc_is_ended(command, ranks, number, interruptible):
    assert_ends_with_one_message(command, "-mat_type aij", ranks, number)


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        (
            "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
            "    pool.apply_async(signal.pause); time.sleep(0.5)"
        ),
        "signal.signal(signal.SIGTERM, lambda *_: None); signal.raise_signal(signal.SIGTERM)",
    ],
    ids=["to its worker", "to its own handler"],
)
def test_a_scripts_own_signals_do_not_end_it(script, tmp_path):
    start = "import multiprocessing, signal, time, warnings\nfrom petsc4py import PETSc"
    end = "time.sleep(0.5); warnings.simplefilter('always'); print('whole')"
    (tmp_path / "script.py").write_text("\n".join([start, script, end]))
    result = run_python("-m", "mattypes", "run", tmp_path / "script.py")
    assert (result.stdout, result.stderr) == ("whole\n", "")
