// The kernels of scan.py. Each block takes `chunk` consecutive elements.
#include "row_group.cuh"

constexpr int THREADS = 256, WARPS = THREADS / WARP, ITEMS = 8;

struct Lengths {
    int count, chunk;
    const int* __restrict__ numbers;
    const bool* __restrict__ flags;

    __device__ int operator[](long long i) const { return i >= count ? 0 : numbers ? numbers[i] : flags[i]; }
};

// As an unsigned number, a negative length is larger than any other.
struct Totals {
    long long sum, largest;

    __device__ void add(long long other_sum, long long other_largest) {
        sum += other_sum, largest = other_largest > largest ? other_largest : largest;
    }

    __device__ void add(int length) { add(max(length, 0), unsigned(length)); }

    // Every thread of the block gets the result.
    __device__ Totals over_block() const {
        const RowGroup block(THREADS, 0);
        return {block.sum(sum), block.largest(largest)};
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) sum_chunks(Lengths lengths, Totals* of_chunks) {
    Totals own{};
#pragma unroll ITEMS
    for (int i = threadIdx.x; i < lengths.chunk; i += THREADS) own.add(lengths[1ll * blockIdx.x * lengths.chunk + i]);
    own = own.over_block();
    if (threadIdx.x == 0) of_chunks[blockIdx.x] = own;
}

// A chunk is a whole number of tiles, and the chunks cover `count` + 1 offsets.
extern "C" __global__ void __launch_bounds__(THREADS)
    scan_chunks(Lengths lengths, const Totals* of_chunks, int* __restrict__ offsets, Totals* result) {
    __shared__ unsigned of_warps[WARPS];
    Totals own{};
    for (int k = threadIdx.x; k < blockIdx.x; k += THREADS) own.add(of_chunks[k].sum, of_chunks[k].largest);
    unsigned carry = own.over_block().sum;
    const int warp = threadIdx.x / WARP;
    for (int tile = 0; tile < lengths.chunk; tile += ITEMS * THREADS) {
        const long long first = 1ll * blockIdx.x * lengths.chunk + tile + warp * ITEMS * WARP + own_lane();
        int loaded[ITEMS];
        unsigned before[ITEMS], in_warp = 0;
#pragma unroll
        for (int k = 0; k < ITEMS; ++k) loaded[k] = lengths[first + k * WARP];
#pragma unroll
        for (int k = 0; k < ITEMS; ++k) {
            own.add(loaded[k]);
            unsigned sum = max(loaded[k], 0);
            for (int distance = 1; distance < WARP; distance *= 2) {
                const unsigned other = from_lane(sum, own_lane() - distance);
                sum += own_lane() >= distance ? other : 0;
            }
            before[k] = in_warp + sum - max(loaded[k], 0);
            in_warp += from_lane(sum, WARP - 1);
        }
        __syncthreads();
        if (own_lane() == 0) of_warps[warp] = in_warp;
        __syncthreads();
        unsigned start = carry;
        for (int k = 0; k < WARPS; ++k) start += k < warp ? of_warps[k] : 0, carry += of_warps[k];
#pragma unroll
        for (int k = 0; k < ITEMS; ++k)
            if (first + k * WARP <= lengths.count) offsets[first + k * WARP] = start + before[k];
    }
    if (blockIdx.x + 1 < gridDim.x) return;
    own = own.over_block();
    if (threadIdx.x == 0) *result = own;
}
