import numpy as np
import pytest
from scipy import sparse

from mattypes.backend import sliced_ell


def convert(dense, height):
    matrix = sparse.csr_array(dense)
    return sliced_ell.from_csr(np, matrix.indptr, matrix.indices, matrix.data, height)


def test_slices_are_stored_by_columns_and_padded_with_minus_one():
    dense = [[1, 0, 2], [0, 3, 0], [0, 0, 0], [0, 0, 0], [4, 5, 6]]
    offsets, columns, values = convert(np.array(dense, complex), 2)
    assert offsets.tolist() == [0, 4, 4, 10]
    assert columns.tolist() == [0, 1, 2, -1, 0, -1, 1, -1, 2, -1]
    assert values.tolist() == [1, 3, 2, 0, 4, 0, 5, 0, 6, 0]
    assert (offsets.dtype, columns.dtype, values.dtype) == (np.int32, np.int32, complex)


def test_a_matrix_may_have_fewer_rows_than_a_slice():
    assert convert(np.eye(3), 32)[0].tolist() == [0, 32]


def test_one_long_row_is_refused():
    dense = np.eye(64)
    dense[0] = 1
    with pytest.raises(NotImplementedError, match="would pad 127 entries to 2,080"):
        convert(dense, 32)
