"""Runs the script that is its first argument, and prints what mattypes did meanwhile."""

import runpy
import sys

from mpi4py import MPI

import mattypes

del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
products = MPI.COMM_WORLD.allreduce(mattypes.stats()["mults"], MPI.MIN)
if MPI.COMM_WORLD.rank == 0:
    print(f"fewest products of a rank: {products}")
    print(f"device: {mattypes.stats()['device']}")
