"""Compiles CUDA C++ to machine code with NVRTC, through the kernel cache. Needs no GPU."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import re
import sys
import threading
from collections.abc import Iterable, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from . import cache, launcher
from .source import SHARED_HEADERS, Program

_FIRST_WITH_PRECOMPILED_HEADERS = 12, 8
_MOST_THREADS = 3
_EXPECTED: dict[tuple[Program, str], bool] = {}
"""The programs to compile ahead, each with whether threads have been started for it."""
_BUILDING: dict[str, threading.Lock] = {}


@functools.cache
def _library() -> ctypes.CDLL:
    """NVRTC from pip, from conda or from the CUDA toolkit, found as CuPy finds it."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (ImportError, RuntimeError) as error:
        raise OSError(str(error).strip().partition("\n")[0]) from error
    library.nvrtcGetErrorString.restype = c_char_p
    return library


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"nvrtc{function}")(*arguments):
        reason = _library().nvrtcGetErrorString(status).decode()
        raise RuntimeError(f"nvrtc{function} failed: {reason}")


def version() -> tuple[int, int]:
    """NVRTC's major and minor CUDA version. Raises OSError if NVRTC cannot be loaded."""
    major, minor = c_int(), c_int()
    _call("Version", byref(major), byref(minor))
    return major.value, minor.value


def capabilities() -> list[tuple[int, int]]:
    """The compute capabilities that this NVRTC compiles for."""
    count = c_int()
    _call("GetNumSupportedArchs", byref(count))
    numbers = (c_int * count.value)()
    _call("GetSupportedArchs", numbers)
    return [divmod(number, 10) for number in numbers]


def build(program: Program, architecture: str) -> bytes:
    """The cubin of `program` for an `architecture` such as "sm_90"."""
    path = program.source.path
    options = ["-std=c++17", "-lineinfo", "-default-device", f"-arch={architecture}"]
    key = cache.key(program.source.texts(), program.definitions(), options, version())
    name = f"{path.parent.name}-{path.stem}-{key}.cubin"
    with _BUILDING.setdefault(name, threading.Lock()):  # A second thread then finds it cached.
        return cache.fetch(name, lambda: _compile(program, options))


def expect(programs: Iterable[Program], architecture: str) -> None:
    """From the next miss of the cache on, other threads compile `programs` ahead of their use.

    The caller meanwhile waits for CuPy's compilations. With a warm cache no thread is started.
    """
    for program in programs:
        _EXPECTED.setdefault((program, architecture), False)


def _start_compiling_ahead() -> None:
    def work() -> None:
        for program, architecture in queue:
            with contextlib.suppress(RuntimeError):  # Its first launch reports the error.
                build(program, architecture)

    if waiting := [key for key, is_started in list(_EXPECTED.items()) if not is_started]:
        _EXPECTED.update(dict.fromkeys(waiting, True))
        queue = iter(waiting)  # Threads may share a list's iterator.
        for _ in range(min(max(launcher.own_cores() - 1, 1), _MOST_THREADS)):
            threading.Thread(target=work, name="mattypes-compile").start()


@functools.cache
def _explain_the_wait() -> None:
    if launcher.local_rank() == 0:
        notice = f"mattypes: compiling GPU kernels; later runs reuse them from {cache.folder()}"
        print(notice, file=sys.stderr, flush=True)


def _compile(program: Program, options: list[str]) -> bytes:
    _explain_the_wait()
    _start_compiling_ahead()
    path, headers = program.source.path.absolute(), program.source.generated()
    options = [*options, f"-I{SHARED_HEADERS}"]
    if headers:  # A generated header has no folder in which to look for what it includes.
        options.insert(-1, f"-I{path.parent}")
    if any(re.search(r"#\s*include\s*<", text) for text in program.source.texts()):
        options += _toolkit_includes()
    # NVRTC parses its built-in header for each program, which is half the time of a small one.
    # It can reuse the result if the options are equal, so the macros are defined in the text.
    if version() >= _FIRST_WITH_PRECOMPILED_HEADERS:
        options.append("-pch")
    text = f'#pragma nv_hdrstop\n{program.definitions()}#include "{path}"\n'
    handle, included = c_void_p(), (_strings([*headers.values()]), _strings([*headers]))
    _call("CreateProgram", byref(handle), text.encode(), b"program.cu", len(headers), *included)
    try:
        try:
            _call("CompileProgram", handle, len(options), _strings(options))
        except RuntimeError as error:
            log = _output(handle, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise RuntimeError(f"NVRTC cannot compile {path}:\n{log}") from error
        return _output(handle, "CUBIN")
    finally:
        _call("DestroyProgram", byref(handle))


def _toolkit_includes() -> list[str]:
    """For a plug-in that includes CUDA's own headers. Our kernels need none."""
    from cuda.pathfinder import find_nvidia_header_directory

    folders = map(find_nvidia_header_directory, ("cudart", "cccl"))
    return [f"-I{folder}" for folder in folders if folder]


def _strings(texts: Sequence[str]) -> Any:
    return (c_char_p * len(texts))(*map(str.encode, texts))


def _output(handle: c_void_p, name: str) -> bytes:
    size = c_size_t()
    _call(f"Get{name}Size", handle, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    _call(f"Get{name}", handle, buffer)
    return buffer.raw
