// Sweeps over vectors: the device's side of frame.py.
//
// The grid is fixed by the size of the vectors and the card, and every sum is taken in an order
// that only the grid decides, so it has the same bits on each run.
#pragma once
#include "state.cuh"

constexpr int THREADS = 512, WARPS = THREADS / WARP;
constexpr int RESIDENT_BLOCKS = sizeof(Scalar) > 8 || __CUDA_ARCH__ == 750 ? 2
                                : __CUDA_ARCH__ % 100 || __CUDA_ARCH__ >= 1200 ? 3 : 4;
#define SWEEP extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)

// On several ranks a sweep is launched twice: for this rank's part of the sums, and, once MPI has
// added those up in `totals`, for what follows from them.
enum Phase { WHOLE, OWN_PART, CONCLUSION };

struct Frame {
    State* state;
    Wide *partials, *totals;
    int size, phase;
};

// A sweep that runs against the last one starts on what that left in the cache.
enum Direction { FORWARDS, BACKWARDS };

template <Direction DIRECTION, int UNROLL = 1, typename Visit>
__device__ void for_each(const Frame& frame, Visit visit) {
    const unsigned size = frame.size, stride = gridDim.x * THREADS;
    // Backwards, start from a whole number of warps, so that their loads stay aligned.
    const unsigned end = DIRECTION == FORWARDS ? size : (size + WARP - 1) / WARP * WARP;
    const unsigned own = blockIdx.x * THREADS + threadIdx.x;
#pragma unroll UNROLL
    for (unsigned k = own < end - size ? own + stride : own; k < end; k += stride)
        visit(DIRECTION == FORWARDS ? k : end - 1 - k);
}

// What another block wrote, which this multiprocessor's cache may not have seen.
__device__ inline double load_fresh(const double* address) { return __ldcg(address); }

__device__ inline Complex load_fresh(const Complex* address) {
    return {load_fresh(&address->re), load_fresh(&address->im)};
}

// True in the block that gets here last. All that the first warps wrote before is visible to it.
__device__ inline bool is_last_block(State& state) {
    __shared__ bool is_last;
    if (threadIdx.x < WARP) {
        __threadfence();
        __syncwarp();
        if (threadIdx.x == 0) is_last = atomicInc(&state.arrived, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    return is_last;
}

// Leaves the sums over the block in its first warp.
template <int COUNT>
__device__ void add_up_block(Wide (&sums)[COUNT]) {
    __shared__ Wide of_warps[COUNT][WARPS];
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
        sums[k] = warp_sum(sums[k]);
        if (own_lane() == 0) of_warps[k][threadIdx.x / WARP] = sums[k];
    }
    __syncthreads();
    if (threadIdx.x >= WARP) return;
#pragma unroll
    for (int k = 0; k < COUNT; ++k)
        sums[k] = warp_sum(threadIdx.x < WARPS ? of_warps[k][threadIdx.x] : Wide{});
}

// `visit` adds each element's terms to `sums`. True in the one thread that is left with the totals,
// after every block has done with the state.
template <Direction DIRECTION, int UNROLL = 1, int COUNT, typename Visit>
__device__ bool add_up(const Frame& frame, Wide (&sums)[COUNT], Visit visit) {
    const bool is_first = threadIdx.x == 0;
    if (frame.phase == CONCLUSION) {
        __syncthreads();
#pragma unroll
        for (int k = 0; k < COUNT; ++k)
            if (is_first) sums[k] = frame.totals[k];
        return is_first;
    }
    for_each<DIRECTION, UNROLL>(frame, visit);
    add_up_block(sums);
    if (gridDim.x > 1) {
#pragma unroll
        for (int k = 0; k < COUNT; ++k) {
            if (is_first) frame.partials[k * gridDim.x + blockIdx.x] = sums[k];
            sums[k] = Wide{};
        }
        if (!is_last_block(*frame.state)) return false;
        for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS)
#pragma unroll
            for (int k = 0; k < COUNT; ++k)
                sums[k] = sums[k] + load_fresh(frame.partials + k * gridDim.x + block);
        add_up_block(sums);
    }
#pragma unroll
    for (int k = 0; k < COUNT; ++k)
        if (is_first && frame.phase == OWN_PART) frame.totals[k] = sums[k];
    return is_first && frame.phase == WHOLE;
}
