// Loops and reductions for fused kernels: the device's side of workspace.py.
//
// The grid depends only on the size of the vectors and on the card, and it fixes the order of every
// sum. A sum therefore has the same bits on each run.
#pragma once
#include "state.cuh"

// With several columns, a vector is a block that is stored by rows. Each thread stays in one column,
// which has its own state.
#ifndef COLUMN_COUNT
#define COLUMN_COUNT 1
#endif

constexpr int THREADS = 512 / COLUMN_COUNT * COLUMN_COUNT, WARPS = THREADS / WARP;
constexpr int RESIDENT_BLOCKS = sizeof(Scalar) > 8 || __CUDA_ARCH__ == 750 ? 2
                                : __CUDA_ARCH__ % 100 || __CUDA_ARCH__ >= 1200 ? 3 : 4;
#define FUSED_KERNEL extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
// For a kernel that needs twice the registers.
#define WIDE_FUSED_KERNEL extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Scalar) > 8 ? 1 : 2)

// On several ranks a reduction is launched twice. The first launch leaves the local sums in
// `rank_sums`, MPI or NCCL adds those up, and the second launch updates the state.
enum Phase { WHOLE, LOCAL_SUMS, FINISH };

struct Workspace {
    State* state;
    Wide *block_sums, *rank_sums;
    int size, phase;
};

__device__ inline int own_column() { return threadIdx.x % COLUMN_COUNT; }
__device__ inline State& own_state(const Workspace& workspace) { return workspace.state[own_column()]; }
__device__ inline int row_of(int element) { return COLUMN_COUNT == 1 ? element : unsigned(element) / COLUMN_COUNT; }

// Whether a reduction may return at once. A stopped column's threads must still meet the others.
__device__ inline bool is_over(const Workspace& workspace) { return COLUMN_COUNT == 1 && workspace.state->reason; }

// A kernel that runs in the opposite direction to the previous one starts on data in the L2 cache.
enum Direction { FORWARDS, BACKWARDS };

template <Direction DIRECTION, int UNROLL = 1, typename Visit>
__device__ void for_each(const Workspace& workspace, Visit visit) {
    const unsigned size = workspace.size, stride = gridDim.x * THREADS;
    // A backward loop starts at a multiple of the warp size, so that its loads stay aligned.
    const unsigned end = DIRECTION == FORWARDS || COLUMN_COUNT > 1 ? size : (size + WARP - 1) / WARP * WARP;
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
#pragma unroll UNROLL
    for (unsigned k = thread < end - size ? thread + stride : thread; k < end; k += stride)
        visit(DIRECTION == FORWARDS ? k : end - COLUMN_COUNT + 2 * own_column() - k);
}

// Loads what another block has written, which this multiprocessor's L1 cache may not have seen.
__device__ inline double load_from_l2(const double* address) { return __ldcg(address); }

__device__ inline Complex load_from_l2(const Complex* address) {
    return {load_from_l2(&address->re), load_from_l2(&address->im)};
}

// True in the block that arrives last. That block sees what the first warp of every block wrote.
__device__ inline bool is_last_block(State& state) {
    __shared__ bool is_last;
    if (threadIdx.x < WARP) {
        __threadfence();
        __syncwarp();
        unsigned* counter = reinterpret_cast<unsigned*>(&state.finished_blocks);
        if (threadIdx.x == 0) is_last = atomicInc(counter, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    return is_last;
}

// Leaves the sums over the block in its first warp.
template <int COUNT>
__device__ void reduce_block(Wide (&sums)[COUNT]) {
    __shared__ Wide warp_sums[COUNT][WARPS];
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
        sums[k] = warp_sum(sums[k]);
        if (own_lane() == 0) warp_sums[k][threadIdx.x / WARP] = sums[k];
    }
    __syncthreads();
    if (threadIdx.x >= WARP) return;
#pragma unroll
    for (int k = 0; k < COUNT; ++k)
        sums[k] = warp_sum(threadIdx.x < WARPS ? warp_sums[k][threadIdx.x] : Wide{});
}

// Leaves each column's sums over the block in the first thread of that column.
template <int COUNT>
__device__ void reduce_columns_of_block(Wide (&sums)[COUNT]) {
    __shared__ Wide of_threads[COUNT][THREADS];
#pragma unroll
    for (int k = 0; k < COUNT; ++k) of_threads[k][threadIdx.x] = sums[k];
    __syncthreads();
    if (threadIdx.x >= COLUMN_COUNT) return;
#pragma unroll 4
    for (int other = COLUMN_COUNT; other < THREADS; other += COLUMN_COUNT)
#pragma unroll
        for (int k = 0; k < COUNT; ++k) sums[k] = sums[k] + of_threads[k][other + threadIdx.x];
}

// As `reduce`, on one rank. It returns true in one thread of each column that has not stopped.
template <Direction DIRECTION, int UNROLL, int COUNT, typename Visit>
__device__ bool reduce_columns(const Workspace& workspace, Wide (&sums)[COUNT], Visit visit) {
    const bool is_running = !own_state(workspace).reason, is_first = threadIdx.x < COLUMN_COUNT;
    const unsigned terms = gridDim.x * COLUMN_COUNT;
    if (is_running) for_each<DIRECTION, UNROLL>(workspace, visit);
    reduce_columns_of_block(sums);
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
        if (is_first) workspace.block_sums[k * terms + blockIdx.x * COLUMN_COUNT + threadIdx.x] = sums[k];
        sums[k] = Wide{};
    }
    if (!is_last_block(*workspace.state)) return false;
#pragma unroll 4
    for (unsigned term = threadIdx.x; term < terms; term += THREADS)
#pragma unroll
        for (int k = 0; k < COUNT; ++k) sums[k] = sums[k] + load_from_l2(workspace.block_sums + k * terms + term);
    reduce_columns_of_block(sums);
    return is_first && is_running;
}

// `visit(i)` adds the terms of element i to `sums`. Returns true in the one thread that holds the
// totals. That thread may update the state, since every block has finished reading it.
template <Direction DIRECTION, int UNROLL = 1, int COUNT, typename Visit>
__device__ bool reduce(const Workspace& workspace, Wide (&sums)[COUNT], Visit visit) {
    if constexpr (COLUMN_COUNT > 1) return reduce_columns<DIRECTION, UNROLL>(workspace, sums, visit);
    const bool is_first = threadIdx.x == 0;
    if (workspace.phase == FINISH) {
        __syncthreads();
#pragma unroll
        for (int k = 0; k < COUNT; ++k)
            if (is_first) sums[k] = workspace.rank_sums[k];
        return is_first;
    }
    for_each<DIRECTION, UNROLL>(workspace, visit);
    reduce_block(sums);
    if (gridDim.x > 1) {
#pragma unroll
        for (int k = 0; k < COUNT; ++k) {
            if (is_first) workspace.block_sums[k * gridDim.x + blockIdx.x] = sums[k];
            sums[k] = Wide{};
        }
        if (!is_last_block(*workspace.state)) return false;
        for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS)
#pragma unroll
            for (int k = 0; k < COUNT; ++k)
                sums[k] = sums[k] + load_from_l2(workspace.block_sums + k * gridDim.x + block);
        reduce_block(sums);
    }
#pragma unroll
    for (int k = 0; k < COUNT; ++k)
        if (is_first && workspace.phase == LOCAL_SUMS) workspace.rank_sums[k] = sums[k];
    return is_first && workspace.phase == WHOLE;
}
