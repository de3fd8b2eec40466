"""`mattypes solve`: parse the command line, start PETSc if it is needed, and report the result."""

import re
import signal
from pathlib import Path

from .arguments import FILE_FLAGS_HELP, FORMATS_HELP, pair_up, resolve_option_files
from .errors import ERROR_STATUS, explain
from .job import Job
from .output import json_document
from .routing import why_petsc

USAGE = f"""\
usage: mattypes solve [FILE] [options]

Solves A x = b, with A from FILE or a built-in problem.
One process with FILE and none of PETSc's options chooses its own solver, and needs no PETSc.
Exits with 0 if the solver converged, 1 if it did not, and 2 on an error.

{FORMATS_HELP}
A vector may also be NumPy's .npy, or a column of text.

  -problem <poisson>: a built-in problem instead of FILE: poisson, convdiff or elasticity
  -n <32>: grid points along an edge; for elasticity, elements along an edge (default 8)
  -dim <2>: the problem's dimension, 2 or 3; elasticity is always 3-D
  -rhs <file>: the right-hand side b; by default the vector in FILE, or else A times ones
{FILE_FLAGS_HELP}
  -solution <file>: where to write x: .mtx, .npy, .txt, .csv, or under any other name PETSc binary
  -plot <file>: plot the residual history, as .png, .pdf or .svg
  -json: print the summary as one JSON document, and all other output to stderr
  -mattypes_device <auto>: where to solve: auto, cuda, cuda:N or cpu
  -mat_type <sellcuda>: the matrix type, in PETSc
  -options_file <file>: more options, from a file or a bundled one that `mattypes info` lists

Any other PETSc option applies too; -help lists those of the chosen matrix and solver.
"""

_BUILT_IN_FLAGS = {"-problem", "-n", "-dim"}
_TAKES_FILE = re.compile(r"-(rhs|solution|plot|options_file|options_file_yaml)")
_MATRIX_NAME = re.compile(r"[^:]*\.mtx(\.\w+)?", re.IGNORECASE)
_WRITES_TO_VALUE = re.compile(r"[-_](monitor|view|converged_reason|converged_rate|info)(_|$)")


def main(arguments: list[str]) -> int:
    cause = why_petsc(arguments)
    if cause is None:
        from . import stand_alone

        return stand_alone.main(arguments)
    hint = f"\nmattypes: PETSc is needed for {cause}; `mattypes solve FILE` alone does not need it"
    try:
        job = Job()
    except RuntimeError as error:
        raise RuntimeError(f"{error}{hint}") from error
    database = None
    as_json = "-json" in arguments
    try:
        with json_document(as_json, job.rank) as document:
            file, options = split_file(resolve_option_files(arguments))
            import petsc4py

            petsc4py.init(["mattypes", *options])
            from petsc4py import PETSc

            from .solver import solve
            from .summary import format_summary
            from .system import load_system

            job.stop_on(signal.SIGINT, signal.SIGTERM)
            if job.size == 1:
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # PETSc would call `| head` a crash
            database = PETSc.Options()
            if "-help" in options:
                PETSc.Sys.Print(USAGE)
            summary = solve(load_system(file))
            document.update(vars(summary))
            if not as_json:
                PETSc.Sys.Print(format_summary(summary))
        return 0 if summary.converged else 1
    except Exception as error:
        lacks_petsc = isinstance(error, ModuleNotFoundError) and error.name == "petsc4py"
        message = explain(error) + hint * lacks_petsc
        if database is not None:
            # The error left options unread, and PETSc would report those as misspelt.
            database.setValue("options_left", False)
        return job.fail(message, ERROR_STATUS)


def split_file(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Separate the matrix file, if there is one, from the options.

    PETSc takes the word after `-ksp_monitor` as a file to overwrite, and would then solve the
    default problem. So a Matrix Market name there is FILE, and an ambiguous word is refused.
    """
    files, options, ambiguous = [], [], []
    for given, word in pair_up(arguments):
        flag = None if given == "-json" else given  # -json is our flag, and takes no value.
        if flag is not None:
            if flag.startswith("--"):
                raise ValueError(f"options have one dash: write {flag[1:].replace('=', ' ', 1)}")
            options.append(flag)
        if word is None:
            continue
        if flag is not None and _TAKES_FILE.fullmatch(flag):
            options.append(word)
        elif flag is None or _MATRIX_NAME.fullmatch(word):
            files.append(word)
        else:
            options.append(word)
            if _may_be_file(flag, word):
                ambiguous.append((flag, word))
    if len(files) > 1:
        raise ValueError(f"solve takes one matrix file, but got {' and '.join(files)}")
    if ambiguous and not files and not _BUILT_IN_FLAGS.intersection(options):
        flag, word = ambiguous[0]
        raise ValueError(
            f"is {word} the matrix, or the value of {flag}? "
            "Put the matrix file first, or name a built-in problem with -problem"
        )
    return (files[0] if files else None), options


def _may_be_file(flag: str, word: str) -> bool:
    if ":" in word or flag.endswith("_type"):
        return False
    if Path(word).is_file() or re.search(r"/|\.[a-z]{2}", word, re.IGNORECASE):
        return True
    plain_values = r"[-+.\d][-+.\de]*|true|false|yes|no|on|off|stdout|stderr|ascii|binary|draw"
    return bool(_WRITES_TO_VALUE.search(flag)) and not re.fullmatch(plain_values, word)
