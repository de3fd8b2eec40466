"""From a .cu file to machine code, through the cache. Needs no GPU."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from . import cache

WHEN_MISSING = "install the CUDA toolkit, and put its nvcc on PATH or its folder in CUDA_HOME"
_HEADERS = Path(__file__).parent
_SCALARS = {"float32": "float", "float64": "double", "complex128": "Complex"}


def find() -> str | None:
    """nvcc from PATH, from beside this Python, or from the CUDA toolkit's folder."""
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [os.environ.get("PATH", ""), str(Path(sys.executable).parent)]
    folders += [str(Path(toolkit, "bin")) for toolkit in toolkits if toolkit]
    return shutil.which("nvcc", path=os.pathsep.join(folders))


def _with_includes(source: Path) -> list[Path]:
    """`source`, and every header of ours that it includes."""
    files = [source]
    for name in re.findall(r'#include "(.+)"', source.read_text()):
        found = [path for path in (source.parent / name, _HEADERS / name) if path.is_file()]
        files += _with_includes(found[0]) if found else []
    return files


def build(source: Path, architecture: str, dtype: np.dtype, defines: Mapping[str, int]) -> bytes:
    """The cubin of `source` with `Scalar` as `dtype` and each of `defines` as a macro."""
    compiler = find()
    if compiler is None:
        raise RuntimeError(f"nvcc was not found; {WHEN_MISSING}")
    flags = ["-cubin", "-std=c++17", "-lineinfo", f"-arch={architecture}"]
    flags.append(f"-DSCALAR={_SCALARS[dtype.name]}")
    flags += [f"-D{name}={int(value)}" for name, value in sorted(defines.items())]
    files = _with_includes(source)
    # The compiler's path and date stand for its version, which costs a process to ask for.
    version = os.path.realpath(compiler), Path(compiler).stat().st_mtime
    key = cache.key([file.read_bytes() for file in files], flags, version)

    def compile_source() -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            cubin = Path(scratch, "kernels.cubin")
            command = [compiler, *flags, f"-I{_HEADERS}", "-o", str(cubin), str(source)]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode:
                raise RuntimeError(f"nvcc failed on {source}:\n{result.stdout}{result.stderr}")
            return cubin.read_bytes()

    return cache.fetch(f"{source.parent.name}-{source.stem}-{key}.cubin", compile_source)
