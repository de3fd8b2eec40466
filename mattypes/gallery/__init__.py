"""Model problems of any size. Each makes any range of its rows alone, so ranks share no work."""

from mattypes.gallery.elasticity import elasticity
from mattypes.gallery.problem import Problem
from mattypes.gallery.stencils import convection_diffusion, poisson

__all__ = ["Problem", "convection_diffusion", "elasticity", "poisson"]
