"""Solves and products with PyTorch's sparse tensors, differentiable in the vectors and the values.

From the top down: `functions` has the public calls, `autograd` their gradients, `systems` what is
kept from call to call, and `triplets` the forms that a matrix may have.
"""

from .functions import matmul, solve
from .systems import clear_cache
from .triplets import Triplets, from_triplets

__all__ = ["Triplets", "clear_cache", "from_triplets", "matmul", "solve"]
