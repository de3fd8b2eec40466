"""`solvers.solve`, which chooses its own method.

From the top down:

- `function` is `solve`, and `inverse` the operator that keeps a choice and its set-up.
- `survey` looks at the matrix, and `plan` lists the methods to try for it, by the model of `costs`.
- `iterative` and `direct` each make one attempt, and check its x. `probe` estimates the error of
  an iteration, and `rounding` what no residual can show. `kept_solver` runs the iterations.
"""

from .function import solve
from .inverse import Inverse
from .result import AutomaticResult, Failure, SolveError

__all__ = ["AutomaticResult", "Failure", "Inverse", "SolveError", "solve"]
