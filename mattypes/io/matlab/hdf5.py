"""Files from `save -v7.3`, which are HDF5. The collection's largest matrices are saved so."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import numpy as np
from scipy import sparse

from ..containers import is_compressed
from .variables import PROBLEM, Variable, check_size, from_columns, from_dense, to_complex

_NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")
_PARTS = ("real", "imag")


def variables(stream: IO[bytes]) -> Iterator[Variable]:
    if is_compressed(stream):
        raise ValueError("a MATLAB 7.3 file cannot be read in one pass; decompress it first")
    try:
        import h5py
    except ModuleNotFoundError:
        raise ValueError(
            "a MATLAB 7.3 file is HDF5, which needs h5py: run `pip install h5py`, "
            "or save the file again in MATLAB with `save -v7`"
        ) from None
    with _reporting_damage(), h5py.File(stream, "r") as file:
        for name in file:
            if name == PROBLEM and _class_of(file[name]) == "struct":
                yield from (_variable(f"{name}.{field}", file[name][field]) for field in file[name])
            elif not name.startswith("#"):  # Those hold the content of cells and objects.
                yield _variable(name, file[name])


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """h5py raises these for a damaged object, and NumPy for an object that MATLAB never writes."""
    try:
        yield
    except (KeyError, RuntimeError, TypeError, AttributeError) as error:
        raise ValueError(f"the file is damaged, or is not MATLAB's ({error})") from None


def _class_of(node: Any) -> str:
    return str(np.asarray(node.attrs.get("MATLAB_class", "object")).astype(str))


def _variable(name: str, node: Any) -> Variable:
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), node["jc"].size - 1
        return Variable(name, "sparse", shape, partial(_load_sparse, node, shape))
    if node.attrs.get("MATLAB_empty"):
        return Variable(name, "empty")
    if _class_of(node).startswith(_NUMERIC_CLASSES):
        return Variable(name, "dense", node.shape[::-1], partial(_load_dense, node))
    return Variable(name, _class_of(node))


@_reporting_damage()
def _load_dense(node: Any) -> sparse.csc_array:
    check_size(node.shape[::-1], math.prod(node.shape))
    return from_dense(node.shape[::-1], _values(node))


@_reporting_damage()
def _load_sparse(node: Any, shape: tuple[int, int]) -> sparse.csc_array:
    none = np.empty(0, np.int32)  # A zero matrix has neither rows nor values.
    rows, values = node.get("ir", none), node.get("data", none)
    check_size(shape, max(rows.size, values.size))
    return from_columns(shape, np.ravel(rows), np.ravel(node["jc"]), partial(_values, values))


def _values(dataset: Any) -> np.ndarray:
    # HDF5 writes past the end of an array whose damaged type has parts that overlap.
    if dataset.dtype.names and dataset.dtype != [(part, dataset.dtype[0]) for part in _PARTS]:
        raise ValueError(f"the file is damaged: its values have the type {dataset.dtype}")
    values = np.ravel(dataset)
    return to_complex(values["real"], values["imag"]) if values.dtype.names else values
