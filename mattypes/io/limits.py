"""The sizes that every reader accepts."""

MAX_INDEX = 2**31 - 1

# Rows and columns cost memory even when empty, and only a header vouches for those.
_MAX_EMPTY = 10**8


def check_shape(rows: int, columns: int) -> None:
    if min(rows, columns) < 0:
        raise ValueError(f"the size {rows} x {columns} is negative")
    if max(rows, columns) > MAX_INDEX:
        raise ValueError(
            f"the size {rows} x {columns} is beyond 32-bit indices (at most {MAX_INDEX})"
        )


def check_filled(shape: tuple[int, int], entries: int) -> None:
    for size, name in zip(shape, ("rows", "columns"), strict=True):
        if size - entries > _MAX_EMPTY:
            raise ValueError(
                f"{size} {name} for {entries} entries: "
                f"at most {_MAX_EMPTY} more {name} than entries are read"
            )


def check_entries(entries: int) -> None:
    if entries > MAX_INDEX:
        raise ValueError(
            f"{entries} entries are beyond 32-bit indices (at most {MAX_INDEX}); "
            "a larger matrix can be read from PETSc binary, on several ranks"
        )
