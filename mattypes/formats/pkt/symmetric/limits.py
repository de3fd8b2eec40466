"""How large a symmetric packet may be. `side` is that of the matrix's square blocks."""

LONGEST_ROW = 255  # A row's counts are bytes.
LARGEST_SIDE = 4

# By side. A thread takes two rows, and three or four packets share a multiprocessor, so that
# some load while others wait at a barrier. 48 KiB is the most that every GPU gives a block unasked.
_MOST_ROWS = {1: 768, 2: 384, 3: 320, 4: 256}
_SHARED_KIB = {1: 36, 2: 48, 3: 48, 4: 48}


def most_rows(side: int) -> int:
    return _MOST_ROWS[side]


def cell_count(side: int, itemsize: int) -> int:
    """How many blocks of x fit in shared memory."""
    return _SHARED_KIB[side] * 1024 // max(side * itemsize, 8)
