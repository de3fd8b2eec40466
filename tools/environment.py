"""Keeps ./.env up to date: `python3 -m tools.environment [EXTRA_PACKAGE ...]`.

It runs before anything is installed, so it keeps to the standard library of Python 3.8.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tools.installer import SetupError, install

OLDEST_CUDA = 12


def read_environment_file(path: Path) -> dict[str, list[str]]:
    """The channels and dependencies of an environment file, which must be flat lists."""
    lists: dict[str, list[str]] = {"channels": [], "dependencies": []}
    current = None
    for number, raw in enumerate(path.read_text().splitlines(), start=1):
        line = raw.partition("#")[0].strip()
        if not line or line.startswith("name:"):
            continue
        if line.endswith(":") and line[:-1] in lists:
            current = lists[line[:-1]]
        elif current is not None and line.startswith("- ") and not line.endswith(":"):
            current.append(line[2:].strip(" '\""))
        else:
            raise SetupError(
                f"{path.name}:{number}: expected 'channels:', 'dependencies:' or '- item', "
                f"not {line!r}"
            )
    return lists


def driver_cuda() -> int | None:
    """The major CUDA version that the NVIDIA driver runs, or None where there is no driver."""
    override = os.environ.get("CONDA_OVERRIDE_CUDA")
    if override == "":
        return None
    if override is not None:
        if not re.fullmatch(r"\d+(\.\d+)*", override):
            raise SetupError(f"CONDA_OVERRIDE_CUDA must be empty or like 12.9, not {override!r}")
        return int(override.partition(".")[0])
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000 or None


def wanted_packages(root: Path, cuda: int | None) -> tuple[list[str], list[str]]:
    """The channels and packages for a machine whose driver runs this major CUDA version."""
    files = [read_environment_file(root / "environment.yml")]
    if cuda is not None and cuda >= OLDEST_CUDA:
        files.append(read_environment_file(root / "environment-gpu.yml"))
    elif cuda is not None:
        print(
            f"The NVIDIA driver runs CUDA {cuda} and the GPU packages need {OLDEST_CUDA}, "
            "so they are left out. Update the driver to use the GPU.",
            file=sys.stderr,
        )
    channels = dict.fromkeys(channel for file in files for channel in file["channels"])
    return list(channels), [package for file in files for package in file["dependencies"]]


def run_if_changed(stamp: Path, inputs: object, action: Callable[[], None]) -> None:
    """Run `action` unless it last ran to its end with these inputs."""
    text = json.dumps(inputs, indent=1)
    if stamp.is_file():
        if stamp.read_text() == text:
            return
        stamp.unlink()
    action()
    stamp.write_text(text)


def link_checkout(root: Path, prefix: Path) -> None:
    """Install the checkout in editable mode, and write the script that activates `prefix`."""
    pip = [str(prefix / "bin" / "python"), "-I", "-m", "pip", "--isolated", "install", "--quiet"]
    flags = ["--no-deps", "--no-build-isolation", "--no-index", "--root-user-action=ignore"]
    if subprocess.run([*pip, *flags, "--editable", str(root)], check=False).returncode != 0:
        raise SetupError(f"pip could not install {root} in {prefix}")
    settings = (root / "tools" / "activate.sh").read_text()
    (prefix / "activate").write_text(f"export CONDA_PREFIX={shlex.quote(str(prefix))}\n{settings}")


def update(root: Path, extra: list[str]) -> None:
    """Build or mend the environment of the checkout at `root`."""
    prefix = root / ".env"
    if prefix.is_symlink() or prefix.is_file():
        raise SetupError(f"{prefix} is in the way of the environment: move it elsewhere")
    cuda = driver_cuda()
    channels, packages = wanted_packages(root, cuda)
    packages += extra

    def build() -> None:
        print(f"Building the environment in {prefix}", flush=True)
        # Not the system's temporary folder, which may forbid loading code.
        (root / "build").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root / "build") as scratch:
            install(prefix, channels, packages, Path(scratch))

    # The prefix is an input because packages have it written into their files.
    run_if_changed(prefix / "packages.json", [str(prefix), cuda, channels, packages], build)
    sources = [(root / name).read_text() for name in ("setup.cfg", "tools/activate.sh")]
    run_if_changed(prefix / "checkout.json", sources, lambda: link_checkout(root, prefix))


if __name__ == "__main__":
    try:
        update(Path(__file__).resolve().parent.parent, sys.argv[1:])
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")
