"""The stiffest 3-D cantilever for a given amount of material, with gradients from PyTorch.

    python examples/topology_optimisation.py --side 24 --picture cantilever.png

A box of cubic elements is clamped at one end, and loaded along the lower edge of the other. Each
element has a density, and a stiffness that goes with its cube (SIMP). Autograd differentiates the
compliance through the filter, the assembly and the solve. It runs on the GPU if PyTorch has one.
"""

import argparse
import itertools

import numpy as np
import scipy.spatial
import torch

import mattypes.torch

VOLUME, VOID_STIFFNESS, POISSON_RATIO, FILTER_RADIUS, MOVE_LIMIT = 0.15, 1e-4, 0.3, 1.8, 0.15
CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


def element_stiffness() -> np.ndarray:
    """A 3 x 3 block for each pair of corners of a unit cube, by Gauss's rule of eight points."""
    shear = 1 / (2 + 2 * POISSON_RATIO)
    lame = 2 * shear * POISSON_RATIO / (1 - 2 * POISSON_RATIO)
    points = 0.5 + (CORNERS - 0.5) / np.sqrt(3)
    hats = np.where(CORNERS, points[:, None], 1 - points[:, None])
    slopes = (2 * CORNERS - 1) * hats.prod(axis=2, keepdims=True) / hats
    products = np.einsum("pai,pbj->abij", slopes, slopes) / 8
    traces = np.einsum("abkk,ij->abij", products, np.identity(3))
    return lame * products + shear * (products.swapaxes(2, 3) + traces)


class Cantilever:
    """The unknowns are the displacements of the nodes that are not clamped."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        self.cells = np.indices(shape).reshape(3, -1).T
        grid = shape[0], shape[1] + 1, shape[2] + 1
        self.points = np.indices(grid).reshape(3, -1).T + np.array([1.0, 0, 0])
        corners = self.cells[:, None] + CORNERS - [1, 0, 0]
        nodes = corners @ [grid[1] * grid[2], grid[2], 1]  # Negative where clamped.
        element, a, b = np.nonzero((nodes[:, :, None] >= 0) & (nodes[:, None, :] >= 0))
        self.rows, self.columns = torch.tensor(nodes[element, a]), torch.tensor(nodes[element, b])
        self.element, self.blocks = torch.tensor(element), torch.tensor(element_stiffness()[a, b])
        load = np.zeros((*grid, 3))
        load[-1, :, 0, 2] = -1 / grid[1]
        self.load = torch.tensor(load.ravel())

    def compliance(self, density: torch.Tensor) -> torch.Tensor:
        stiffness = VOID_STIFFNESS + (1 - VOID_STIFFNESS) * density**3
        values, size = stiffness[self.element, None, None] * self.blocks, len(self.load)
        K = mattypes.torch.from_triplets((size, size), self.rows, self.columns, values)
        return self.load @ mattypes.torch.solve(K, self.load, rtol=1e-5, coordinates=self.points)


def density_filter(cells: np.ndarray) -> torch.Tensor:
    """A weighted mean over each element's neighbours, which keeps checkerboards out."""
    tree = scipy.spatial.KDTree(cells)
    pairs = tree.sparse_distance_matrix(tree, FILTER_RADIUS, output_type="ndarray")
    weights = FILTER_RADIUS - pairs["v"]
    weights /= np.bincount(pairs["i"], weights)[pairs["i"]]
    indices = np.stack([pairs["i"], pairs["j"]])
    return torch.sparse_coo_tensor(indices, weights, check_invariants=True).coalesce()


def next_design(design: torch.Tensor, gain: torch.Tensor, cost: torch.Tensor) -> torch.Tensor:
    """The optimality criteria: material moves to where it gains most, and the volume is kept."""
    least, most = (design - MOVE_LIMIT).clamp(min=1e-3), (design + MOVE_LIMIT).clamp(max=1)
    wanted, low, high = design * (gain / cost).clamp(min=0).sqrt(), -30.0, 30.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        moved = (wanted * 2**middle).clamp(least, most)
        low, high = (low, middle) if cost @ moved > VOLUME else (middle, high)
    return moved


def draw(density: np.ndarray, path: str) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(8, 6)).add_subplot(projection="3d")
    axes.voxels(density > 0.5, facecolors="#7fb0dc", edgecolors="#00000018", linewidth=0.3)
    axes.set_box_aspect(density.shape, zoom=1.2)
    axes.view_init(elev=20, azim=-58)
    axes.set_axis_off()
    axes.figure.savefig(path, bbox_inches="tight")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=24, help="elements across the box")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--picture", help="a file for a picture of the result")
    arguments = parser.parse_args()
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")

    shape = 2 * arguments.side, arguments.side, arguments.side
    body = Cantilever(shape)
    smooth = density_filter(body.cells)
    design = torch.full((len(body.cells),), VOLUME, dtype=torch.float64)
    for step in range(arguments.steps):
        density = mattypes.torch.matmul(smooth, design.requires_grad_())
        compliance, volume = body.compliance(density), density.mean()
        (gain,) = torch.autograd.grad(-compliance, design, retain_graph=True)
        (cost,) = torch.autograd.grad(volume, design)
        print(f"step {step}: compliance {compliance.item():.4f}, volume {volume.item():.4f}")
        design = next_design(design.detach(), gain, cost)
    if arguments.picture:
        draw(density.numpy(force=True).reshape(shape), arguments.picture)


if __name__ == "__main__":
    main()
