// The kernel of spmv.py: an SpMV with its update, for block CSR with blocks of HEIGHT x WIDTH.
//
// A group of threads shares each scalar row. Neighbouring threads take the rows of one block, so
// that a warp reads consecutive blocks.
#include "block_rows.cuh"

constexpr int THREADS = 256;

extern "C" __global__ void __launch_bounds__(THREADS)
    block_spmv(BlockRows A, const Scalar* __restrict__ x, Update update) {
    const int group_size = A.group_size;
    const int slot = threadIdx.x / (group_size * HEIGHT), slots = THREADS / (group_size * HEIGHT);
    const int r = threadIdx.x % HEIGHT, lane = threadIdx.x / HEIGHT & (group_size - 1);
    const int row = blockIdx.x * slots + slot;
    const bool exists = slot < slots && row < A.count;
    Scalar sum{};
    if (exists)
        sum = A.is_single ? partial_sum<Storage<true>::Value, HEIGHT, WIDTH>(A, row, r, lane, x)
                          : partial_sum<Scalar, HEIGHT, WIDTH>(A, row, r, lane, x);
    if constexpr (HEIGHT == 1) {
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
