# What `make` installs in ./.env. With an NVIDIA driver it adds environment-gpu.yml.
name: mattypes
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - cuda-nvrtc  # compiles the kernels, which the tests do with no GPU too
  - cuda-pathfinder >=1.3  # finds it
  - numba
  - numpy
  - pyarrow-core >=16  # parses Matrix Market files
  - pymetis >=2025.2
  - scipy
  - threadpoolctl >=3.7
  - tqdm
  # Types are registered through PETSc's ABI, so a new release is admitted once it is tested.
  - petsc >=3.21,<3.27 real_*
  - petsc4py
  - openmpi
  - mpi4py
  - hypothesis
  - matplotlib-base  # for -plot
  - mypy
  - pip
  - pyamg  # a peer in the tests
  - pytest
  - pytest-xdist
  - pyyaml  # for the tests of tools/
  - ruff 0.16.*  # its formatting changes between minor releases
  - scikit-fem  # for an example
  - setuptools >=70.1  # builds wheels with no other package
