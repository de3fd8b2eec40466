// A group of threads that shares one row. Its size is a power of two up to a warp, or a whole block.
#pragma once
#include "wide.cuh"

struct LongRows {
    int number, longest_short;
    const int* __restrict__ rows;

    __device__ bool has(const int* offsets, int row) const {
        return number && offsets[row + 1] - offsets[row] > longest_short;
    }
};

struct RowGroups {
    int rows, size, height;
    LongRows long_rows;
};

struct RowGroup {
    int size, lane, row;
    bool exists;

    __device__ RowGroup(int size, int count) : size(size), lane(threadIdx.x % size) {
        const long long number = (1ll * blockIdx.x * blockDim.x + threadIdx.x) / size;
        exists = number < count;
        row = exists ? number : 0;
    }

    // The first blocks take the long rows.
    __device__ RowGroup(const RowGroups& all, const int* offsets) {
        const int long_blocks = all.long_rows.number * all.height;
        size = blockIdx.x < long_blocks ? blockDim.x : all.size;
        lane = threadIdx.x & (size - 1);
        if (blockIdx.x < long_blocks) {
            exists = true;
            row = all.long_rows.rows[blockIdx.x / all.height] * all.height + blockIdx.x % all.height;
            return;
        }
        const long long number = (1ll * (blockIdx.x - long_blocks) * blockDim.x + threadIdx.x) >> (__ffs(size) - 1);
        row = number < all.rows ? number : 0;
        exists = number < all.rows && !(long_blocks && all.long_rows.has(offsets, row / all.height));
    }

    __device__ bool is_leader() const { return exists && lane == 0; }

    // Reduces the values of the group's threads. Every thread gets the result.
    template <typename T, typename Combine>
    __device__ T reduce(T value, Combine combine) const {
        for (int distance = min(size, WARP) / 2; distance > 0; distance /= 2)
            value = combine(value, from_lane(value, own_lane() ^ distance));
        if (size <= WARP) return value;
        __shared__ T of_warps[WARP];
        __syncthreads();
        if (own_lane() == 0) of_warps[lane / WARP] = value;
        __syncthreads();
        value = of_warps[0];
        for (int warp = 1; warp < size / WARP; ++warp) value = combine(value, of_warps[warp]);
        return value;
    }

    template <typename T>
    __device__ T sum(T value) const {
        return reduce(value, [](T a, T b) { return a + b; });
    }

    template <typename T>
    __device__ T largest(T value) const {
        return reduce(value, [](T a, T b) { return a > b ? a : b; });
    }
};
