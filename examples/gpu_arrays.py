"""Heat in a square, on arrays that never leave the GPU: python gpu_arrays.py [cupy | torch]"""

import importlib
import math
import sys

import scipy.sparse

import mattypes

SIDE, STEPS, RATE = 500, 1000, 0.2

library = sys.argv[1] if sys.argv[1:] else "cupy"
if library not in ("cupy", "torch"):
    sys.exit(f"the library is cupy or torch, not {library!r}")
xp = importlib.import_module(library)
place = {"device": "cuda"} if library == "torch" else {}

wave = xp.sin(xp.arange(1, SIDE + 1, dtype=xp.float64, **place) * (math.pi / (SIDE + 1)))
heat = xp.outer(wave, wave).ravel()
spare = xp.empty_like(heat)
first_total = float(heat.sum())

line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (SIDE, SIDE))
step = scipy.sparse.eye(SIDE**2) - RATE * scipy.sparse.kronsum(line, line)
A = mattypes.create("sellcuda", step, device="cuda")
A.mult(heat, spare)  # The first product sends the matrix.
before = mattypes.stats(A)

# `mult` writes into an array of yours. `A @ heat` would make a new one, which is CuPy's.
for _ in range(STEPS):
    A.mult(heat, spare)
    heat, spare = spare, heat

after = mattypes.stats(A)
moved = sum(after[key] - before[key] for key in ("bytes_to_device", "bytes_to_host"))
print(f"share of the heat left: {float(heat.sum()) / first_total:.12f}")
print(f"products: {after['mults'] - before['mults']}")
print(f"bytes across the bus: {moved}")
