"""Signs that the values of a PETSc binary file are not of the type that their size suggests.

The format records no type. Each test looks for bits that a matrix of the suggested type does not
have in practice, so a few short values, such as a stencil's 4 and -1, pass as anything.
"""

import numpy as np

_EVIDENCE = 24  # distinct values, each of which has a chance of a quarter to mislead
_REMEDY = "save it from a double-precision PETSc, or as Matrix Market"


@np.errstate(invalid="ignore")  # the bits may spell a signalling NaN
def check_type(sample: np.ndarray) -> None:
    """Refuse the first values of a matrix or a vector if they are evidently of another type."""
    if sample.dtype == np.float32 and _is_half_of_float64(sample):
        raise ValueError("the file is truncated halfway through its float64 values")
    if sample.dtype == np.float64 and _is_complex64(sample):
        raise ValueError(f"the values are single-precision complex, which is not read; {_REMEDY}")
    if sample.dtype == np.complex128 and _is_float128(sample):
        raise ValueError(f"the values are of quadruple precision, which is not read; {_REMEDY}")


def _is_half_of_float64(sample: np.ndarray) -> bool:
    """A double's first half is a float of modest size; its second is zero or of any size."""
    heads, tails = sample[::2], sample[1::2]
    if len(tails) < _EVIDENCE or not heads.any() or not _within(heads, 10).all():
        return False
    return not tails.any() or bool((np.abs(tails) > 1e20).any() and _is_tiny(tails).any())


def _is_complex64(sample: np.ndarray) -> bool:
    bits = sample.view(np.uint64)
    heads, tails = (bits >> np.uint64(32)).astype(np.uint32), bits.astype(np.uint32)
    if not tails.any():
        # No imaginary parts: as doubles, values of several sizes would all end at bit 20.
        return len(np.unique(heads[heads % 2 == 1] << 1 >> 21)) >= 4
    # As the last digits of doubles, the imaginary parts would be of any size.
    varied = min(len(np.unique(part >> 16)) for part in (heads, tails)) >= _EVIDENCE
    return varied and bool(_within(tails.view(np.float32), 32).all())


def _is_float128(sample: np.ndarray) -> bool:
    """A quadruple's first half is a double of modest size; its second is of any size."""
    return bool(_within(sample.real, 8).all() and (np.abs(sample.imag) > 1e70).any())


def _is_tiny(values: np.ndarray) -> np.ndarray:
    return (values != 0) & (np.abs(values) < 1e-20)


def _within(values: np.ndarray, exponent: int) -> np.ndarray:
    sizes = np.abs(values)
    return (sizes == 0) | ((sizes > 2.0**-exponent) & (sizes < 2.0**exponent))
