// The fused kernels of true_residual.py.
#include "workspace.cuh"

__device__ inline Wide square(double factor, Scalar a) {
    const Wide product = scaled(factor, widen(a));
    return conjugate(product) * product;
}

FUSED_KERNEL compute_norms(Workspace workspace, const Scalar* b, const Scalar* r, double factor,
                           const Scalar* pinned, const Scalar* weights, const Scalar* u, const Scalar* v) {
    Wide sums[4]{};
    const auto visit = [&](int i) {
        const Scalar weight = weights ? weights[i] : Scalar{1};
        const Wide rr = square(factor, r[i]);
        sums[0] = sums[0] + square(factor, b[i]);
        const bool is_pinned = pinned && !is_zero(widen(pinned[i]));
        sums[1] = sums[1] + (is_pinned ? Wide{} : rr);
        if (u) sums[2] = sums[2] + inner(weight * u[i], weight * v[i]);
        if (is_pinned) sums[3] = sums[3] + rr;
    };
    if (reduce<BACKWARDS>(workspace, sums, visit)) workspace.state->set_norms(sums[0], sums[1], sums[2], sums[3]);
}

// Unlike fmax, it keeps a NaN.
__device__ inline double larger(double a, double b) { return a > b || a != a ? a : b; }

__device__ inline double largest_of_warp(double value) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = larger(value, from_lane(value, own_lane() ^ distance));
    return value;
}

// Leaves the result in the first warp.
__device__ inline double largest_of_block(double value) {
    __shared__ double of_warps[WARPS];
    value = largest_of_warp(value);
    if (own_lane() == 0) of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    return largest_of_warp(threadIdx.x < WARPS ? of_warps[threadIdx.x] : 0);
}

FUSED_KERNEL compute_max_norm(Workspace workspace, const Scalar* x, const Scalar* weights) {
    double largest = 0;
    for_each<BACKWARDS, 4>(workspace, [&](int i) {
        largest = larger(largest, magnitude(widen(weights ? weights[i] * x[i] : x[i])));
    });
    largest = largest_of_block(largest);
    if (threadIdx.x == 0) workspace.block_sums[blockIdx.x] = Wide{largest};
    if (!is_last_block(*workspace.state)) return;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS)
        largest = larger(largest, real_part(load_from_l2(workspace.block_sums + block)));
    largest = largest_of_block(largest);
    if (threadIdx.x == 0) workspace.state->norm = largest;
}

FUSED_KERNEL take_random_fraction(Workspace workspace, Scalar* u, const Scalar* x) {
    for_each<FORWARDS>(workspace, [&](int i) {
        const unsigned bits = (i + 1u) * 0x9E3779B1u;
        u[i] = Scalar(scaled(0.25 + bits / (0x1p33 + 1), widen(x[i])));
    });
}
