// The twins of basis.py's sweeps.
#include "basis.cuh"

constexpr int DEPTH = TILE / WARP;

// A warp holds a tile of w in registers while it goes through 32 vectors, and lane k keeps the sum
// for the kth of them. So w is read once, however long the basis of GMRES(30) has grown.
__device__ inline Wide own_sum(const Frame& frame, const Scalar* __restrict__ vectors, int count,
                               Scalar* w, const Scalar* d) {
    const long long stride = stride_of(frame), step = 1ll * gridDim.x * WARPS * TILE;
    Wide own{};
    for (long long tile = (threadIdx.x / WARP * gridDim.x + blockIdx.x) * TILE; tile < stride; tile += step) {
        const int first = stride - TILE - tile + own_lane();
        Scalar held[DEPTH];
#pragma unroll
        for (int e = 0; e < DEPTH; ++e) {
            const int i = first + e * WARP;
            held[e] = i >= frame.size ? Scalar{} : d ? d[i] * w[i] : w[i];
        }
#pragma unroll
        for (int e = 0; e < DEPTH; ++e)
            if (d && first + e * WARP < frame.size) w[first + e * WARP] = held[e];
#pragma unroll 1
        for (int k = 0; k < count; ++k) {
            Wide sum{};
#pragma unroll
            for (int e = 0; e < DEPTH; ++e) sum = sum + inner(vectors[k * stride + first + e * WARP], held[e]);
            sum = warp_sum(sum);
            if (own_lane() == k) own = own + sum;
        }
    }
    return own;
}

extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Scalar) > 8 ? 1 : 2)
    project(Frame frame, const Scalar* basis, Scalar* w, const Scalar* d, Wide* parts) {
    __shared__ Wide of_warps[WARPS][WARP];
    const int count = frame.state->column + 1, warp = threadIdx.x / WARP, lane = own_lane();
    if (frame.state->reason) return;
    if (frame.phase == CONCLUSION) {
        for (int k = threadIdx.x; k < count; k += THREADS) parts[k] = frame.totals[k];
        return;
    }
    for (int first = 0; first < count; first += WARP) {
        const Scalar* vectors = basis + first * stride_of(frame);
        of_warps[warp][lane] = own_sum(frame, vectors, min(count - first, WARP), w, first ? nullptr : d);
        __syncthreads();
        if (warp == 0 && first + lane < count) {
            Wide sum{};
            for (int k = 0; k < WARPS; ++k) sum = sum + of_warps[k][lane];
            frame.partials[(first + lane) * gridDim.x + blockIdx.x] = sum;
        }
        __syncthreads();
    }
    if (!is_last_block(*frame.state)) return;
    for (int k = warp; k < count; k += WARPS) {
        Wide sum{};
#pragma unroll 4
        for (unsigned block = lane; block < gridDim.x; block += WARP)
            sum = sum + load_fresh(frame.partials + k * gridDim.x + block);
        sum = warp_sum(sum);
        if (lane == 0) (frame.phase == WHOLE ? parts : frame.totals)[k] = sum;
    }
}

SWEEP subtract(Frame frame, const Scalar* basis, Scalar* w, const Wide* parts) {
    const int count = frame.state->column + 1;
    if (frame.state->reason) return;
    for_each<FORWARDS>(frame, [&](int i) { w[i] = w[i] - combination(frame, basis, count, parts, i); });
}
