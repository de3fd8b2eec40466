"""The size limits that all readers share."""

MAX_INDEX = 2**31 - 1

# Empty rows and columns cost memory but no bytes of the file, so a wrong header could exhaust it.
_MAX_EMPTY = 10**8


def check_shape(rows: int, columns: int) -> None:
    if min(rows, columns) < 0:
        raise ValueError(f"the size {rows} x {columns} is negative")
    if max(rows, columns) > MAX_INDEX:
        raise ValueError(
            f"the size {rows} x {columns} is beyond 32-bit indices (at most {MAX_INDEX})"
        )


def check_not_too_empty(shape: tuple[int, int], entries: int) -> None:
    for size, name in zip(shape, ("rows", "columns"), strict=True):
        if size - entries > _MAX_EMPTY:
            raise ValueError(
                f"{size} {name} for {entries} entries: "
                f"a matrix may have at most {_MAX_EMPTY} more {name} than entries"
            )


def check_is_vector(shape: tuple[int, ...]) -> None:
    if 1 not in shape:
        raise ValueError(
            f"a vector has one column or one row, and this is a {shape[0]} x {shape[1]} matrix"
        )


def check_entries(entries: int) -> None:
    if entries > MAX_INDEX:
        raise ValueError(
            f"{entries} entries are beyond 32-bit indices (at most {MAX_INDEX}); "
            "a larger matrix can be read from PETSc binary, on several ranks"
        )
