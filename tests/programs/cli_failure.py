"""Fails as its first argument says on the ranks that follow it; the others wait for them."""

import sys

from petsc4py import PETSc

way, *ranks = sys.argv[1:]
rank = PETSc.COMM_WORLD.getRank()
if str(rank) in ranks:
    if way == "exit":
        sys.exit(7)
    if way == "message":
        sys.exit(f"gave up on rank {rank}")
    raise KeyError(f"lost on rank {rank}")
PETSc.COMM_WORLD.barrier()
