"""A stand-in for CuPy that computes with NumPy.

Like CuPy, it does not mix its arrays with NumPy's, and it returns 0-d arrays in place of scalars.
Unlike CuPy, it has every function and keyword of NumPy.
"""

import contextlib
import functools
import math
import threading
import types

import numpy as np

from . import compilations, memory

_RETURN_HOST_VALUES = {"can_cast", "iscomplexobj", "isscalar", "item", "promote_types", "tolist"}


class NotSimulatedError(AttributeError):
    """The test needs a real GPU."""


class Namespace(types.SimpleNamespace):
    def __getattr__(self, name):
        raise NotSimulatedError(f"the simulated GPU has no {name}")


def _unwrap(value, takes_host_arrays=False):
    if isinstance(value, ndarray):
        return value.values
    if isinstance(value, (tuple, list)):
        items = [_unwrap(item, takes_host_arrays) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, np.ndarray) and value.ndim and not takes_host_arrays:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value


def _wrap(value, given=()):
    """A result that is one of the arrays `given` is returned as that same object."""
    if isinstance(value, (np.ndarray, np.generic)):
        same = (each for each in given if isinstance(each, ndarray) and each.values is value)
        found = next(same, None)
        return ndarray.of(np.asarray(value)) if found is None else found
    if isinstance(value, (tuple, list)):
        return tuple(_wrap(item, given) for item in value)
    return value


def _call(function, name, *arguments, **keywords):
    given = *arguments, keywords.get("out")
    arguments, keywords = _unwrap(arguments), {k: _unwrap(v) for k, v in keywords.items()}
    compilations.note(name, arguments, keywords)
    with np.errstate(all="ignore"):
        result = function(*arguments, **keywords)
    return result if name in _RETURN_HOST_VALUES else _wrap(result, given)


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):  # noqa: N801
    __hash__ = None
    __array_priority__ = 100

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        if memptr is None:
            self.values = _empty(shape, dtype, order).values
        else:
            self.values = np.ndarray(shape, dtype, memptr.bytes, strides=strides, order=order)

    @classmethod
    def of(cls, values):
        array = cls.__new__(cls)
        array.values = values
        return array

    @property
    def data(self):
        return Namespace(ptr=memory.address_of(self.values))

    @property
    def device(self):
        return Namespace(id=0)

    @property
    def __cuda_array_interface__(self):
        return self.values.__array_interface__ | {"data": (self.data.ptr, False), "stream": 1}

    def get(self):
        return self.values.copy()

    def set(self, values):
        self.values[...] = values

    def __getattr__(self, name):
        if name.startswith("_") or name in ("ctypes", "setflags", "values"):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        member = getattr(self.values, name)
        if callable(member):
            return functools.partial(_call, getattr(np.ndarray, name), name, self)
        return _wrap(member, [self])

    def __setattr__(self, name, value):
        if name == "values":
            vars(self)[name] = value
        else:
            setattr(self.values, name, _unwrap(value))

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        result = _call(getattr(ufunc, method), ufunc.__name__, *inputs, **keywords)
        return keywords["out"][0] if len(keywords.get("out", ())) == 1 else result

    def __array_function__(self, function, kinds, arguments, keywords):
        return _call(function, function.__name__, *arguments, **keywords)

    def __getitem__(self, key):
        key = _unwrap(key, takes_host_arrays=True)
        compilations.note_indexing(self.values, key)
        return _wrap(self.values[key, ...] if isinstance(key, int) else self.values[key])

    def __setitem__(self, key, value):
        key, value = _unwrap(key, takes_host_arrays=True), _unwrap(value)
        compilations.note("setitem", (self.values, key, value), {})
        with np.errstate(all="ignore"):
            self.values[key] = value

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __bool__(self):
        return bool(self.values)

    def __int__(self):
        return int(self.values)

    def __float__(self):
        return float(self.values)

    def __complex__(self):
        return complex(self.values)

    def __format__(self, specification):
        return format(self.values, specification)

    def __str__(self):
        return str(self.values)

    def __repr__(self):
        return repr(self.values)


class _Current(threading.local):
    pool = None


_CURRENT = _Current()


@contextlib.contextmanager
def _using_allocator(allocator):
    outer, _CURRENT.pool = _CURRENT.pool, getattr(allocator, "__self__", None)
    try:
        yield
    finally:
        _CURRENT.pool = outer


def _empty(shape, dtype=float, order="C"):
    shape = tuple(map(int, shape)) if isinstance(shape, (tuple, list)) else (int(shape),)
    block = memory.allocate(math.prod(shape) * np.dtype(dtype).itemsize)
    if getattr(_CURRENT.pool, "blocks", None) is not None:
        _CURRENT.pool.blocks.append(block)
    return ndarray.of(np.ndarray(shape, dtype, block, order=order))


def _asarray(given, dtype=None, order=None):
    if isinstance(given, ndarray):
        return _wrap(np.asarray(given.values, dtype, order), [given])
    interface = getattr(given, "__cuda_array_interface__", None)
    if interface is None:
        return ndarray.of(np.array(_unwrap(given, takes_host_arrays=True), dtype, order=order))
    holder = types.SimpleNamespace(__array_interface__=interface | {"version": 3}, owner=given)
    return ndarray.of(np.asarray(holder, dtype, order))


class _Function:
    """A function of NumPy, or a ufunc with its methods, on the simulated arrays."""

    def __init__(self, function, name):
        self._function, self._name = function, name

    def __call__(self, *arguments, **keywords):
        return _call(self._function, self._name, *arguments, **keywords)

    def __getattr__(self, method):
        return _Function(getattr(self._function, method), f"{self._name}.{method}")


class _Module(types.ModuleType):
    def __init__(self, name, original, **members):
        super().__init__(name)
        vars(self).update(members, _original=original)

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(self._original, name):
            raise NotSimulatedError(f"the simulated GPU has no {self.__name__}.{name}")
        member = getattr(self._original, name)
        is_function = callable(member) and not isinstance(member, type)
        return _Function(member, name) if is_function else member


class _Memory:
    def __init__(self, size):
        self.bytes = memory.allocate(size)
        self.ptr = memory.address_of(self.bytes)


def _unowned_memory(address, size, owner, device):
    interface = memory.view(address, size).__array_interface__
    holder = types.SimpleNamespace(__array_interface__=interface, owner=owner)
    return Namespace(bytes=np.asarray(holder))


class _Pool:
    """It caches nothing."""

    def __init__(self, allocator=None):
        pass

    def malloc(self, size):
        return _Memory(size)

    def free_bytes(self):
        return 0

    total_bytes = used_bytes = free_all_blocks = free_bytes


class _Stream(contextlib.nullcontext):
    ptr = 0

    def __init__(self, *arguments, **keywords):
        raise NotSimulatedError("the simulated GPU has only the default stream")

    def __enter__(self):
        return self

    def use(self):
        return self

    def synchronize(self):
        pass


class _StatusError(RuntimeError):
    pass


_Stream.null = _Stream.__new__(_Stream)
cupy = _Module(
    "cupy",
    np,
    __version__="simulated",
    ndarray=ndarray,
    empty=_empty,
    empty_like=lambda like, dtype=None: _empty(like.shape, dtype or like.dtype),
    asarray=_asarray,
    array=lambda *arguments, **keywords: _asarray(*arguments, **keywords).copy(),
    asnumpy=lambda array: np.array(_unwrap(array, takes_host_arrays=True)),
    from_dlpack=_asarray,
    get_default_memory_pool=_Pool,
    linalg=_Module("cupy.linalg", np.linalg),
    random=Namespace(),
    cuda=Namespace(
        MemoryPointer=lambda memory, offset: memory,
        MemoryPool=_Pool,
        Stream=_Stream,
        UnownedMemory=_unowned_memory,
        alloc=_Memory,
        get_current_stream=lambda: _Stream.null,
        using_allocator=_using_allocator,
        memory=Namespace(OutOfMemoryError=memory.OutOfMemoryError),
        driver=Namespace(CUDADriverError=_StatusError),
        runtime=Namespace(
            CUDARuntimeError=_StatusError,
            deviceSynchronize=lambda: None,
            memGetInfo=lambda: (memory.CAPACITY, memory.CAPACITY),
        ),
    ),
)
