"""The `mattypes` command. Each subcommand is a module with `USAGE` and `main(arguments)`."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

import mattypes

from .arguments import lower_flags
from .errors import ERROR_STATUS, explain
from .stopping import STOPPED

COMMANDS = ("solve", "run", "info", "bench")

USAGE = """\
usage: mattypes solve [FILE] [options]         solve a file's system or a built-in problem
       mattypes run SCRIPT [arguments]         run a petsc4py script with the types registered
       mattypes info [FILE]                    describe this installation, or a matrix
       mattypes bench FILE                     time SpMV with each type and baseline
       mattypes --version

`mattypes COMMAND --help` lists a command's options. For several ranks, start `solve` or `run`
under mpiexec."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("--help", "-help", "-h"):
        print(USAGE)
        return 0
    if command in ("--version", "-version"):
        print(f"mattypes {mattypes.__version__}")
        return 0
    # Numba takes mpiexec for a terminal, and would end each rank's output with a colour code.
    os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")
    try:
        if command not in COMMANDS:
            raise ValueError(f"unknown command {command!r}: choose from {', '.join(COMMANDS)}")
        module = import_module(f"mattypes.cli.{command}")
        if command != "run":  # The script must get its arguments unchanged.
            rest = lower_flags(rest)
        # PETSc answers `solve -help`, and the script answers a help flag after `run SCRIPT`.
        help_flags = {"--help", "-h"} | ({"-help"} if command != "solve" else set())
        if help_flags & set(rest[:1] if command == "run" else rest):
            print(module.USAGE)
            return 0
        if command != "run":  # The script's warnings keep their usual format.
            warnings.formatwarning = lambda message, *place, **more: f"mattypes: {message}\n"
        return module.main(rest)
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        print(explain(error), file=sys.stderr)
        return ERROR_STATUS
