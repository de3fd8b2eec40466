"""The sizes that every reader accepts."""

MAX_INDEX = 2**31 - 1

# Rows cost memory even when empty, and a text file vouches for those with its header alone.
MAX_EMPTY_ROWS = 10**8


def check_shape(rows: int, columns: int) -> None:
    if min(rows, columns) < 0:
        raise ValueError(f"the size {rows} x {columns} is negative")
    if max(rows, columns) > MAX_INDEX:
        raise ValueError(
            f"the size {rows} x {columns} is beyond 32-bit indices (at most {MAX_INDEX})"
        )
