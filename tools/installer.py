"""Installs conda packages with a Python that has no conda, and perhaps no pip."""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

RATTLER = "py-rattler>=0.20,<0.31"


class SetupError(Exception):
    """A failure that the user can mend, said in words."""


def succeeds(*command: str | Path, cwd: Path | None = None) -> bool:
    """Whether a command exists and ends well. Its output is dropped."""
    try:
        return subprocess.run(command, cwd=cwd, capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def find_pip(scratch: Path) -> list[str]:
    """A command that runs pip, found or fetched into `scratch` with no need to be root."""
    if find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if succeeds(sys.executable, "-m", "venv", scratch / "venv"):
        return [str(scratch / "venv" / "bin" / "python"), "-m", "pip"]
    # Debian and Ubuntu leave both out of python3, but any user may download and unpack a package.
    if succeeds("apt-get", "download", "python3-pip-whl", cwd=scratch):
        for package in scratch.glob("*.deb"):
            succeeds("dpkg-deb", "--extract", package, scratch / "deb")
        for wheel in scratch.glob("deb/**/pip-*.whl"):
            return [sys.executable, str(wheel / "pip")]
    raise SetupError(
        f"{sys.executable} has neither pip nor a working venv, and pip could not be fetched. "
        "Install your system's python3-pip (Debian, Ubuntu: apt-get update && apt-get install "
        "python3-pip), or name another Python: make PYTHON=/path/to/python3"
    )


def load_rattler(scratch: Path) -> Any:
    """Fetch py-rattler into `scratch` and import it."""
    target = scratch / "rattler"
    # --target leaves the system's packages alone, so an externally managed Python allows it.
    command = [*find_pip(scratch), "install", "--only-binary=:all:", f"--target={target}", RATTLER]
    settings = {**os.environ, "PIP_USER": "0", "PIP_REQUIRE_VIRTUALENV": "0"}
    result = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SetupError(f"pip could not fetch {RATTLER}:\n{result.stderr.strip()}")
    sys.path.insert(0, str(target))
    return import_module("rattler")


def escape_compiler_specs(prefix: Path) -> None:
    """Mend gcc's settings, which hold the prefix unquoted and so break at a space in it."""
    for specs in prefix.glob("lib/gcc/*/*/conda.specs"):
        specs.write_text(specs.read_text().replace(str(prefix), str(prefix).replace(" ", "\\ ")))


def install(prefix: Path, channels: list[str], packages: list[str], scratch: Path) -> None:
    """Replace `prefix` by a new environment. The old one stays if the packages do not resolve."""
    rattler = load_rattler(scratch)
    try:
        machine = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
        records = asyncio.run(rattler.solve(channels, packages, virtual_packages=machine))
        megabytes = sum(record.size or 0 for record in records) // 10**6
        print(f"Installing {len(records)} packages ({megabytes} MB unless cached)", flush=True)
        if prefix.exists():
            shutil.rmtree(prefix)
        asyncio.run(rattler.install(records, prefix, show_progress=sys.stderr.isatty()))
    except Exception as error:  # rattler's errors share no narrower base
        raise SetupError(f"could not install from {', '.join(channels)}: {error}") from error
    escape_compiler_specs(prefix)
