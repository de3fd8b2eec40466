"""Calls into PETSc's C interface, for what petsc4py does not offer: one module for each class.

Objects are passed as handles, which are the integers that `PETSc.Object.handle` gives. Importing
this package initialises PETSc.
"""

from . import (
    callbacks,
    device,
    errors,
    factor,
    fieldsplit,
    krylov,
    ksp,
    library,
    mat,
    memory,
    mult_code,
    objects,
    options,
    pc,
    registration,
    vec,
    viewer,
)

__all__ = [
    "callbacks",
    "device",
    "errors",
    "factor",
    "fieldsplit",
    "krylov",
    "ksp",
    "library",
    "mat",
    "memory",
    "mult_code",
    "objects",
    "options",
    "pc",
    "registration",
    "vec",
    "viewer",
]
