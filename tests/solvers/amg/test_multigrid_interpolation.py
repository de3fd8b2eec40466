"""The coarse nodes and the prolongators, beside their definitions."""

import numpy as np
import pytest
import scipy.sparse as sp
from multigrid_support import rigid_body_modes
from numpy.testing import assert_allclose

import systems
from benchmarks.problems import on_host
from mattypes import solvers
from mattypes.solvers.amg import extended_interpolation
from mattypes.solvers.amg.method import Multigrid
from mattypes.solvers.amg.prolongator_filter import ProlongatorFilter

THRESHOLD = 0.25


def to_dense(A):
    pattern, values = A.blocks.pattern, on_host(A.blocks.values)
    arrays = values, on_host(pattern.columns), on_host(pattern.offsets)
    return sp.bsr_array(arrays, np.multiply(pattern.shape, values.shape[1:])).toarray()


def first_level(A, **options):
    """Which nodes are coarse, and the prolongator."""
    found = []

    class Watched(Multigrid):
        def parts(self, choice):
            parts = super().parts(choice)

            def interpolation(level, strength, aggregates):
                made = parts.schemes[0].interpolation(level, strength, aggregates)
                P = made.prolongator(level, level.space.backend.xp.empty)
                found.append((on_host(aggregates.of_node) >= 0, to_dense(P)))
                return made

            return parts._replace(schemes=[parts.schemes[0]._replace(interpolation=interpolation)])

    solvers.Preconditioner(A, Watched, coarsening="classical", coarse_rows=20, **options)
    return found[0]


def random_matrix(rng, dtype):
    """With weak, one-way and positive entries."""
    others = sp.csr_array(systems.stretched_elements(11, 1) - 16 * sp.identity(121)).toarray()
    others = others * rng.choice([1, 0.1, 0, -0.2], others.shape, p=[0.6, 0.2, 0.1, 0.1])
    others = others * rng.uniform(0.5, 1, others.shape)
    if dtype.kind == "c":
        others = others * np.exp(0.3j * rng.random(others.shape))
    return (others + np.diag(abs(others).sum(axis=1))).astype(dtype)


def strong_entries(dense):
    weights = np.maximum(-(dense / dense.diagonal()[:, None]).real, 0)
    return weights >= THRESHOLD * weights.max(axis=1, keepdims=True)


def extended_plus_i(a, is_strong, is_coarse):
    P = np.diag(is_coarse).astype(a.dtype)
    for i in np.flatnonzero(~is_coarse):
        row, diagonal = a[i] * is_strong[i] * is_coarse, a[i] @ ~is_strong[i]
        for k in np.flatnonzero(is_strong[i] & ~is_coarse):
            sources = a[k] * is_strong[k] * is_coarse
            back = a[k, i] if a[k, i].real < 0 else 0
            total = sources.sum() + back
            row += a[i, k] * sources / total if sources.any() else 0
            diagonal += a[i, k] * back / total if sources.any() else a[i, k]
        P[i] = -row / diagonal
    return P[:, is_coarse]


@pytest.mark.parametrize("distance", [1, 2])
def test_each_fine_node_is_near_a_coarse_one(distance, on):
    matrix = systems.free_grid(15) + 1e-3 * sp.identity(225)
    is_coarse, _ = first_level(on(matrix), aggressive_levels=distance - 1)
    steps = sp.csgraph.shortest_path(abs(matrix), unweighted=True)[:, is_coarse]
    assert steps.min(axis=1).max() == distance
    assert np.sort(steps[is_coarse])[:, 1].min() == distance + 1


def test_the_weights_are_those_of_extended_plus_i(on, dtype, rng, monkeypatch):
    monkeypatch.setattr(extended_interpolation, "_SMALLEST_WEIGHT", 0.0)
    dense = random_matrix(rng, dtype)
    is_coarse, P = first_level(on(sp.csr_array(dense)), max_weights=100, threshold=THRESHOLD)
    expected = extended_plus_i(dense, strong_entries(dense), is_coarse)
    assert (np.count_nonzero(expected, axis=1) > 4).any()
    assert_allclose(P, expected, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("most", [1, 3])
def test_truncation_keeps_the_largest_weights_and_the_sum(most, on, dtype, rng):
    dense = random_matrix(rng, dtype)
    is_coarse, P = first_level(on(sp.csr_array(dense)), max_weights=most, threshold=THRESHOLD)
    whole = extended_plus_i(dense, strong_entries(dense), is_coarse)
    sizes = np.sort(abs(whole))
    stays = abs(whole) >= np.maximum(sizes[:, -most], 0.3 * sizes[:, -1])[:, None]
    factors = whole.sum(axis=1) / (whole * stays).sum(axis=1)
    assert_allclose(P, whole * stays * factors[:, None], atol=100 * np.finfo(dtype).eps)


def test_a_filtered_prolongator_keeps_the_image_of_the_modes(on, dtype, monkeypatch):
    found, call, start = [], ProlongatorFilter.__call__, ProlongatorFilter.__init__

    def watched_start(self, P, sparser, vectors):
        found.append(on_host(vectors).reshape(-1, 6))
        start(self, P, sparser, vectors)

    def watched_call(self, P, allocate):
        filtered = call(self, P, allocate)
        found.extend(map(to_dense, (P, filtered)))
        return filtered

    monkeypatch.setattr(ProlongatorFilter, "__init__", watched_start)
    monkeypatch.setattr(ProlongatorFilter, "__call__", watched_call)
    matrix, points = systems.plate(5)
    modes = rigid_body_modes(points) @ (np.identity(6) + np.tri(6) * 0.3j * (dtype.kind == "c"))
    modes = modes if dtype.kind == "c" else modes.real
    solvers.multigrid(on(matrix.astype(dtype), block_size=3), near_null_space=modes.astype(dtype))
    vectors, whole, filtered = found[:3]
    # Beside the wall the image is not rigid, and one line of nodes cannot give it.
    is_free = np.repeat(points[:, 0] > 1, 3)
    assert np.count_nonzero(filtered) < 0.3 * np.count_nonzero(whole)
    tolerance = np.finfo(dtype).eps ** 0.5  # The filter solves normal equations.
    assert_allclose((filtered @ vectors)[is_free], (whole @ vectors)[is_free], atol=tolerance)
