# Added to environment.yml where there is an NVIDIA driver. The solver picks a CUDA that it runs.
name: mattypes
channels:
  - conda-forge
dependencies:
  - cupy >=13.6
  - pycuda >=2025.1
  - cuda-nvcc
  - gxx  # the plain names gcc and g++, which nvcc looks for on PATH
