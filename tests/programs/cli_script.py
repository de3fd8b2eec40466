"""Starts PETSc in the way that its first argument names, and prints what it then sees."""

import argparse
import json
import os
import sys

import petsc4py

way = sys.argv[1]
if way == "argv":
    petsc4py.init(sys.argv)
elif way == "list":
    os.environ["PETSC_OPTIONS"] = "-from_environment 1"
    petsc4py.init(["-from_list", "1", "-mat_type", "dense"])
elif way == "comm":
    import mpi4py

    mpi4py.rc.initialize = False
    from mpi4py import MPI

    MPI.Init()
    petsc4py.init(comm=MPI.COMM_SELF)
elif way == "argparse":
    parser = argparse.ArgumentParser()
    parser.add_argument("way")
    parser.add_argument("--size")
    parser.parse_args()

from petsc4py import PETSc  # noqa: E402

A = PETSc.Mat().create()
A.setSizes([4, 4])
A.setFromOptions()
A.setUp()
A.assemble()
A.shift(1)
A.mult(*A.createVecs())
seen = {
    "name": __name__,
    "is_main": vars(sys.modules["__main__"]) is globals(),
    "argv": sys.argv,
    "path": sys.path[0],
    "type": A.getType(),
    "options": {name: PETSc.Options().getString(name, "") for name in PETSc.Options().getAll()},
}
sys.stdout.write(json.dumps(seen) + "\n")
