// The kernel of spmv.py: an SpMV with its update, for block CSR with blocks of HEIGHT x WIDTH.
//
// A group of threads shares each scalar row. Neighbouring threads take the rows of one block, so
// that a warp reads consecutive blocks. The first thread blocks take one long row each.
#include "block_rows.cuh"

constexpr int THREADS = 256;

template <typename Value>
__device__ inline Scalar own_sum(const BlockRows& A, int row, int r, int lane, const Scalar* x) {
    if constexpr (WIDTH % 2 == 0 && sizeof(Scalar) <= 8) {
        if (reinterpret_cast<unsigned long long>(x) % sizeof(Pair<Scalar>) == 0)
            return partial_sum<Value, HEIGHT, WIDTH, true>(A, row, r, lane, x);
    }
    return partial_sum<Value, HEIGHT, WIDTH>(A, row, r, lane, x);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    block_spmv(BlockRows A, const Scalar* __restrict__ x, Update update) {
    const int block = int(blockIdx.x) - A.long_rows.number;
    if (block < 0) A.group_size = 1 << (31 - __clz(THREADS / HEIGHT));
    const int group_size = A.group_size, shift = __ffs(group_size) - 1;
    const int slot = threadIdx.x / HEIGHT >> shift, slots = THREADS / HEIGHT >> shift;
    const int r = threadIdx.x % HEIGHT, lane = threadIdx.x / HEIGHT & (group_size - 1);
    const int row = block < 0 ? A.long_rows.rows[blockIdx.x] : block * slots + slot;
    const bool exists = slot < slots && (block < 0 || (row < A.count && !A.long_rows.has(A.offsets, row)));
    Scalar sum{};
    if (exists)
        sum = A.is_single ? own_sum<Storage<true>::Value>(A, row, r, lane, x) : own_sum<Scalar>(A, row, r, lane, x);
    if (HEIGHT == 1 && group_size <= WARP) {
        for (int distance = group_size / 2; distance > 0; distance /= 2)
            sum = sum + from_lane(sum, own_lane() ^ distance);
    } else {
        __shared__ Scalar partial_sums[THREADS];
        for (int distance = group_size / 2; distance > 0; distance /= 2) {
            if (lane >= distance && lane < 2 * distance) partial_sums[threadIdx.x] = sum;
            __syncthreads();
            if (exists && lane < distance) sum = sum + partial_sums[threadIdx.x + distance * HEIGHT];
        }
    }
    if (exists && lane == 0) update.store(row * HEIGHT + r, sum);
}
