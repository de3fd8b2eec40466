"""Every call into PETSc's C interface, for what petsc4py does not offer.

Objects are passed as handles: the integers that `PETSc.Mat.handle` gives.
"""

from __future__ import annotations

import contextlib
import ctypes
import dis
import functools
import itertools
import traceback
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from types import CodeType
from typing import Any

import numpy as np
from petsc4py import PETSc

# Symbols are looked up in the extension's dependencies too, so this is petsc4py's own libpetsc.
# PyDLL keeps the interpreter's lock, which callbacks would otherwise have to win back.
_lib = ctypes.PyDLL(PETSc.__file__)
_Int: Any = np.ctypeslib.as_ctypes_type(PETSc.IntType)
_Handle = c_void_p
_HandleOut = POINTER(c_void_p)
_INDEX, _SCALAR = np.dtype(PETSc.IntType), np.dtype(PETSc.ScalarType)
_memory_at = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_ssize_t, c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)
_WRITABLE = 0x200  # PyBUF_WRITE

POINTER_SIZE = ctypes.sizeof(c_void_p)
INITIAL_MATRIX, REUSE_MATRIX, INPLACE_MATRIX = 0, 1, 3
_ERROR_CODES = {MemoryError: 55, ValueError: 62, TypeError: 62}
_ERROR_IN_LIBRARY = 76
_DEVICE_CUDA = 1
_PRODUCT_TYPES = "unspecified", "AB", "AtB", "ABt", "PtAP", "RARt", "ABC"


class _NativeError(PETSc.Error):
    """A failure that PETSc has already reported, and that only needs passing on."""


def _check(code: int, *context: object) -> None:
    if code:
        raise _NativeError(code)


def _function(name: str, *argument_types: Any) -> Callable[..., None]:
    function = _lib[name]
    function.argtypes = argument_types
    function.errcheck = _check  # type: ignore[assignment]
    return function


def _getter(name: str, result_type: Any, *argument_types: Any) -> Callable[..., Any]:
    """A function that returns what the C function leaves in its last argument."""
    function = _lib[name]
    function.argtypes = [*argument_types, POINTER(result_type)]

    def get(*arguments: Any) -> Any:
        result = result_type()
        if code := function(*arguments, result):
            raise _NativeError(code)
        return result.value

    return get


def _wrapper(kind: str) -> Callable[[int | None], Any]:
    """A function from a handle to a petsc4py object, out of petsc4py's C interface."""
    capsule = PETSc.__pyx_capi__[f"PyPetsc{kind}_New"]
    python, prototype = ctypes.pythonapi, ctypes.PYFUNCTYPE
    name = prototype(c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))(capsule)
    address_of = prototype(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", python))
    return prototype(ctypes.py_object, _Handle)(address_of(capsule, name))


as_ksp, as_mat, as_pc, as_vec, as_viewer = map(_wrapper, ("KSP", "Mat", "PC", "Vec", "Viewer"))
new_tag = _getter("PetscObjectGetNewTag", c_int, _Handle)
local_length = _getter("VecGetLocalSize", _Int, _Handle)
type_name = _getter("PetscObjectGetType", c_char_p, _Handle)
object_id = _getter("PetscObjectGetId", c_int64, _Handle)
compose_object = _function("PetscObjectCompose", _Handle, c_char_p, _Handle)
operation = _getter("MatGetOperation", c_void_p, _Handle, c_int)
factor_type = _getter("MatGetFactorType", c_int, _Handle)
set_operation = _function("MatSetOperation", _Handle, c_int, c_void_p)
_set_state = _function("PetscObjectStateSet", _Handle, c_int64)
_set_type_name = _function("PetscObjectChangeTypeName", _Handle, c_char_p)
_query_function = _getter("PetscObjectQueryFunction_Private", c_void_p, _Handle, c_char_p)
_compose_function = _function("PetscObjectComposeFunction_Private", _Handle, c_char_p, c_void_p)
_convert = _function("MatConvert", _Handle, c_char_p, c_int, _HandleOut)
_blocks = _function("MatMPIAIJGetSeqAIJ", _Handle, _HandleOut, _HandleOut, c_void_p)
_csr = _function("MatSeqAIJGetCSRAndMemType", _Handle, *[_HandleOut] * 3, c_void_p)
_local_size = _function("MatGetLocalSize", _Handle, POINTER(_Int), POINTER(_Int))


def _comm_of(handle: int) -> c_void_p:
    """Open MPI's communicators are pointers and MPICH's are ints, which a zeroed pointer holds."""
    return c_void_p(_getter("PetscObjectGetComm", c_void_p, _Handle)(handle))


def advance_state(handle: int) -> None:
    """Tell solvers that the object has changed."""
    _set_state(handle, state(handle) + 1)


def set_type_name(handle: int, name: str | None) -> None:
    _set_type_name(handle, name and name.encode())


def composed_function(handle: int, name: str) -> int | None:
    return _query_function(handle, name.encode())


def compose_function(handle: int, name: str, address: int | None) -> None:
    _compose_function(handle, name.encode(), address)


def convert(handle: int, new_type: bytes, reuse: int, result: Any) -> None:
    _convert(handle, new_type, reuse, result)


def block_sizes(handle: int) -> tuple[int, int]:
    tall, wide = _Int(), _Int()
    _function("MatGetBlockSizes", _Handle, POINTER(_Int), POINTER(_Int))(handle, tall, wide)
    return tall.value, wide.value


def row_layout(handle: int) -> int:
    layout = _Handle()
    _function("MatGetLayouts", _Handle, _HandleOut, _HandleOut)(handle, layout, None)
    return layout.value or 0


def transpose_symbolic(handle: int) -> Any:
    result = _Handle()
    _function("MatTransposeSymbolic", _Handle, _HandleOut)(handle, result)
    return _taken_over(result)


def _taken_over(new: c_void_p) -> Any:
    matrix = as_mat(new.value)
    matrix.decRef()
    return matrix


def unformed_square(handle: int) -> Any:
    """The product A A, before any of its phases."""
    result = _Handle()
    _function("MatProductCreate", *[_Handle] * 3, _HandleOut)(handle, handle, None, result)
    _function("MatProductSetType", _Handle, c_int)(result, _PRODUCT_TYPES.index("AB"))
    return _taken_over(result)


def product_type(product: int) -> str:
    return _PRODUCT_TYPES[_getter("MatProductGetType", c_int, _Handle)(product)]


def product_operands(product: int) -> list[Any]:
    handles = [_Handle() for _ in range(3)]
    _function("MatProductGetMats", _Handle, *[_HandleOut] * 3)(product, *handles)
    return [as_mat(handle.value) for handle in handles if handle]


def choose_product(product: int) -> None:
    _function("MatProductSetFromOptions", _Handle)(product)


def blocks(handle: int) -> tuple[int, int]:
    """The diagonal and the off-diagonal block of an MPIAIJ matrix."""
    diagonal, off_diagonal = _Handle(), _Handle()
    _blocks(handle, diagonal, off_diagonal, None)
    return diagonal.value or 0, off_diagonal.value or 0


def ghost_columns(handle: int) -> np.ndarray:
    """The global column of each column of an MPIAIJ matrix's off-diagonal block."""
    off_diagonal, columns = _Handle(), c_void_p()
    _blocks(handle, None, off_diagonal, byref(columns))
    return _array_at(columns, as_mat(off_diagonal.value).getSize()[1], _INDEX).copy()


def csr_arrays(handle: int) -> tuple[tuple[int, int], np.ndarray, np.ndarray, np.ndarray]:
    """The shape, offsets, columns and values of a SeqAIJ matrix, in PETSc's own memory."""
    rows, columns, pointers = _Int(), _Int(), [c_void_p() for _ in range(3)]
    _local_size(handle, rows, columns)
    _csr(handle, *pointers, None)

    offsets = _array_at(pointers[0], rows.value + 1, _INDEX)
    entries = int(offsets[-1])
    if entries and not pointers[2]:
        raise ValueError("the matrix holds a pattern and no values")
    arrays = _array_at(pointers[1], entries, _INDEX), _array_at(pointers[2], entries, _SCALAR)
    return (rows.value, columns.value), offsets, *arrays


def entry_count(handle: int) -> int:
    return int(as_mat(handle).getInfo()["nz_used"])


def values_changed(handle: int) -> None:
    """Tell a SeqAIJ matrix, which may hold on to its inverse diagonal, of an edit of its array."""
    array = c_void_p()
    for name in ("MatSeqAIJGetArray", "MatSeqAIJRestoreArray"):
        _function(name, _Handle, _HandleOut)(handle, array)


def reals_at(address: int, size: int) -> np.ndarray:
    return _array_at(c_void_p(address), size, np.dtype(PETSc.RealType))


def bytes_at(address: int, size: int) -> np.ndarray:
    return _array_at(c_void_p(address), size, np.dtype(np.uint8))


def _array_at(pointer: c_void_p, size: int, dtype: np.dtype) -> np.ndarray:
    if not size:
        return np.zeros(0, dtype)
    return np.frombuffer(_memory_at(pointer, size * dtype.itemsize, _WRITABLE), dtype)


# The path of every product. Declared argument types would triple the cost of these calls.

Loan = tuple[Any, c_void_p, Any]

_state, _query = _lib["PetscObjectStateGet"], _lib["PetscObjectQuery"]
_ACCESSORS = {
    (mode, bool(suffix)): [_lib[f"Vec{verb}Array{mode}{suffix}"] for verb in ("Get", "Restore")]
    for mode in ("Read", "Write", "")
    for suffix in ("", "AndMemType")
}
_get_input, _restore_input = _ACCESSORS["Read", True]
_get_output, _restore_output = _ACCESSORS["Write", True]


def state(handle: int) -> int:
    result = c_int64()
    if code := _state(c_void_p(handle), byref(result)):
        raise _NativeError(code)
    return result.value


def composed_object(handle: int, name: bytes) -> int | None:
    result = c_void_p()
    if code := _query(c_void_p(handle), name, byref(result)):
        raise _NativeError(code)
    return result.value


def borrow(vector: int, mode: str, size: int, anywhere: bool, loans: list[Loan]) -> Any:
    """The vector's array on the host or, if `anywhere` and it lives on the GPU, its address there.

    Only this call knows where it lives: the duplicate of a vector that is bound to the host has a
    CUDA type and is not bound, yet never looks at what is written to its GPU array.
    """
    get, restore = _ACCESSORS[mode, anywhere]
    handle, pointer, memory_type = c_void_p(vector), c_void_p(), c_int()
    _check(get(handle, byref(pointer), byref(memory_type)))  # The plain form ignores the third.
    loans.append((restore, handle, byref(pointer)))
    return (pointer.value or 0) if memory_type else _array_at(pointer, size, _SCALAR)


def give_back(loans: list[Loan]) -> None:
    for restore, handle, pointer in loans:
        _check(restore(handle, pointer))


def on_gpu_arrays(action: Callable[[int, int], None]) -> Callable[[int, int], bool]:
    """A function of two vectors that, if both live on the GPU, has `action` read the first and
    write the second. It does what `borrow` does with nothing allocated, for one caller at a time.
    """
    x, y, x_array, y_array = (c_void_p() for _ in range(4))
    x_on_gpu, y_on_gpu = c_int(), c_int()
    x_out, y_out, x_where, y_where = map(byref, (x_array, y_array, x_on_gpu, y_on_gpu))

    def run(x_handle: int, y_handle: int) -> bool:
        x.value, y.value = x_handle, y_handle
        if code := _get_input(x, x_out, x_where) or _get_output(y, y_out, y_where):
            raise _NativeError(code)
        try:
            if not (x_on_gpu and y_on_gpu):
                return False
            action(x_array.value or 0, y_array.value or 0)
            return True
        finally:
            if code := _restore_input(x, x_out) or _restore_output(y, y_out):
                raise _NativeError(code)

    return run


# Callbacks

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "object": (_Handle,),
    "mult": (_Handle,) * 3,
    "mult_add": (_Handle,) * 4,
    "with_object": (_Handle, c_void_p),
    "with_number": (_Handle, c_int),
    "with_real": (_Handle, np.ctypeslib.as_ctypes_type(PETSc.RealType)),
    "with_points": (_Handle, _Int, _Int, c_void_p),
    "with_result": (_Handle, _HandleOut),
    "with_object_and_result": (_Handle, _Handle, _HandleOut),
    "duplicate": (_Handle, c_int, _HandleOut),
    "convert": (_Handle, c_char_p, c_int, _HandleOut),
}
_last_failure: list[BaseException] = []


@functools.cache
def _uninterrupted_at_entry(code: CodeType) -> CodeType:
    """Python raises a pending Ctrl-C as a function starts, before its `try`. ctypes would drop it,
    and hand PETSc an undefined result. A start marked as after `yield from` has no such check."""
    instructions = bytearray(code.co_code)
    for instruction in dis.get_instructions(code):
        if instruction.opname == "RESUME":
            instructions[instruction.offset + 1] = 2
    return code.replace(co_code=bytes(instructions))


def callback(signature: str, function: Callable[..., None]) -> int:
    """The address of a C function that calls `function` and turns its exceptions into errors."""

    def guarded(*arguments: Any) -> int:
        try:
            function(*arguments)
        except _NativeError as error:
            return int(error.ierr)
        except BaseException as error:
            try:
                return _report(error)
            except BaseException:
                return _ERROR_IN_LIBRARY  # What escapes would leave the result undefined.
        return 0

    guarded.__code__ = _uninterrupted_at_entry(guarded.__code__)
    pointer = ctypes.CFUNCTYPE(c_int, *SIGNATURES[signature])(guarded)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pointer))  # PETSc holds it to the very end.
    return ctypes.cast(pointer, c_void_p).value or 0


def explained(method: Callable[..., Any]) -> Callable[..., Any]:
    """Put the exceptions of a shell's `method` into PETSc's own report too. petsc4py gives them as
    the cause of its error, but now and then loses one on the way."""

    @functools.wraps(method)
    def explain(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except PETSc.Error:
            raise
        except Exception as error:
            _report(error)
            raise

    return explain


def native(signature: str, address: int | None) -> Callable[..., None]:
    """The C function at `address`; where there is none, a function that does nothing."""
    if not address:
        return lambda *arguments: None
    function = ctypes.PYFUNCTYPE(c_int, *SIGNATURES[signature])(address)
    return lambda *arguments: _check(function(*arguments))


def _describe(error: BaseException) -> str:
    return f"mattypes: {type(error).__name__}: {error}"


def _report(error: BaseException) -> int:
    place = traceback.extract_tb(error.__traceback__)[-1]
    traceback.clear_frames(error.__traceback__)  # They hold borrowed arrays and device memory.
    _last_failure[:] = [error]
    kinds = (code for kind, code in _ERROR_CODES.items() if isinstance(error, kind))
    code = next(kinds, _ERROR_IN_LIBRARY)
    where = place.lineno, place.name.encode(), place.filename.encode()
    local = PETSc.Vec().create(PETSc.COMM_SELF)
    _lib.PetscError(_comm_of(local.handle), *where, code, 0, b"%s", _describe(error).encode())
    return code


def cause_of(error: BaseException) -> BaseException | None:
    if isinstance(error, PETSc.Error):
        for failure in _last_failure:
            if _describe(failure).splitlines()[0][:200] in str(error):
                return failure
    return None


# Registration


class _RootName(ctypes.Structure):
    _fields_ = (("root", c_void_p), ("seq", c_char_p), ("mpi", c_char_p), ("next", c_void_p))


def _root_names() -> Iterator[int]:
    """The address of the text of each root name, such as "aij"."""
    address = c_void_p.in_dll(_lib, "MatRootNameList").value
    while address:
        entry = _RootName.from_address(address)
        yield entry.root
        address = entry.next


def constructor(kind: str, name: str) -> int | None:
    find = _getter("PetscFunctionListFind_Private", c_void_p, c_void_p, c_char_p)
    return find(c_void_p.in_dll(_lib, f"{kind}List"), name.encode())


def has_mat_type(name: str) -> bool:
    return name.encode() in map(ctypes.string_at, _root_names()) or bool(constructor("Mat", name))


def register(kind: str, name: str, address: int) -> None:
    _function(f"{kind}Register", c_char_p, c_void_p)(name.encode(), address)


def pointer_at(address: int) -> int:
    return c_void_p.from_address(address).value or 0


def pointers_before(start: int, wanted: int | None) -> int:
    """How many pointers lie between `start` and the first that is `wanted`."""
    return next(k for k in itertools.count() if pointer_at(start + k * POINTER_SIZE) == wanted)


def swap_pointer(address: int, new: int) -> int:
    old = pointer_at(address)
    c_void_p.from_address(address).value = new
    return old


def rename_root(name: str, new_name: str) -> None:
    """Respell a root name in place, so `new_name` must be as long."""
    for text in _root_names():
        if ctypes.string_at(text) == name.encode():
            ctypes.memmove(text, new_name.encode(), len(name))


def register_mat(root: str, constructors: dict[str, int], converter: int) -> None:
    """Register the sequential and the parallel name in `constructors`, and `root` for both."""
    sequential, parallel = (name.encode() for name in constructors)
    _function("MatRegisterRootName", *[c_char_p] * 3)(root.encode(), sequential, parallel)
    for name, address in constructors.items():
        register("Mat", name, address)
    _function("MatSeqAIJRegister", c_char_p, c_void_p)(sequential, converter)


@contextlib.contextmanager
def no_options() -> Iterator[None]:
    """Hide the user's options, -help among them, from the scratch matrices made inside."""
    empty = c_void_p(_getter("PetscOptionsCreate", c_void_p)())
    _function("PetscOptionsPush", c_void_p)(empty)
    try:
        yield
    finally:
        _function("PetscOptionsPop")()
        _function("PetscOptionsDestroy", _HandleOut)(byref(empty))


def list_in_help(handle: int, title: str, options: list[tuple[str, str, str]]) -> None:
    """Under -help, print the flag, text and value of each option, once for the object's prefix."""
    items = (c_int64 * 32)(1)  # A PetscOptionItems, on its first pass.
    prefix = _getter("PetscObjectGetOptionsPrefix", c_char_p, _Handle)(handle)
    _check(_lib.PetscOptionsBegin_Private(items, _comm_of(handle), prefix, title.encode(), b"Mat"))
    for flag, text, current in options:
        value = ctypes.create_string_buffer(256)
        texts = flag.encode(), text.encode(), b"mattypes", current.encode()
        _check(_lib.PetscOptionsString_Private(items, *texts, value, ctypes.c_size_t(256), None))
    _check(_lib.PetscOptionsEnd_Private(items))


# Solvers

set_supported_norm = _function("KSPSetSupportedNorm", _Handle, c_int, c_int, _Int)
minimum_steps = _getter("KSPGetMinimumIterations", _Int, _Handle)
_Bool: Any = c_bool if PETSc.Sys.getVersion() >= (3, 24) else c_int
accepts_negative_curvature = _getter("KSPGetConvergedNegativeCurvature", _Bool, _Handle)
set_shell_pre_solve = _function("PCShellSetPreSolve", _Handle, c_void_p)
reuses_preconditioner = _getter("PCGetReusePreconditioner", _Bool, _Handle)


def _address_of(name: str) -> int | None:
    return ctypes.cast(_lib[name], c_void_p).value


@functools.cache
def _first_monitor_offset() -> int:
    """PETSc has no call that lists a KSP's monitors, so find where it puts one."""
    ksp, marker = PETSc.KSP().create(PETSc.COMM_SELF), _address_of("KSPMonitorResidual")
    _function("KSPMonitorSet", *[c_void_p] * 4)(ksp.handle, marker, None, None)
    return pointers_before(ksp.handle, marker) * POINTER_SIZE


def has_monitors(ksp: int) -> bool:
    """Their count follows three tables of five pointers."""
    return bool(_Int.from_address(ksp + _first_monitor_offset() + 15 * POINTER_SIZE).value)


def convergence_test(ksp: int) -> tuple[str | None, list[bool]]:
    """ "default", "skip", or None for a user's; and the three flags of the default test."""
    test, context = c_void_p(), c_void_p()
    _function("KSPGetConvergenceTest", _Handle, *[_HandleOut] * 3)(ksp, test, context, None)
    if test.value == _address_of("KSPConvergedDefault"):
        return "default", list(map(bool, (_Bool * 3).from_address(context.value)))
    return "skip" if test.value == _address_of("KSPConvergedSkip") else None, []


# Builds with CUDA


def cuda_device_number() -> int:
    """The GPU that holds PETSc's CUDA vectors."""
    device = c_void_p(_getter("PetscDeviceCreate", c_void_p, c_int, _Int)(_DEVICE_CUDA, -1))
    number = _getter("PetscDeviceGetDeviceId", _Int, c_void_p)(device)
    _function("PetscDeviceDestroy", _HandleOut)(byref(device))
    return int(number)


def variable(name: str, kind: str) -> Any:
    """PETSc's global `name`, with its content in `.value`, or None where this build has none."""
    # PetscBool is four bytes before 3.24, of which the first is enough on a little-endian machine.
    c_type: Any = {"bool": c_bool, "double": c_double, "address": c_void_p}[kind]
    return c_type.in_dll(_lib, name) if hasattr(_lib, name) else None


def mpi_takes_cuda() -> bool | None:
    """Whether the MPI library takes GPU buffers; None if it cannot be asked."""
    ask = getattr(_lib, "MPIX_Query_cuda_support", None)
    return ask and bool(ask())


def time_gpu(begin: bool) -> None:
    _function("PetscLogGpuTimeBegin" if begin else "PetscLogGpuTimeEnd")()
