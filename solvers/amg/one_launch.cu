// The kernel of one_launch.py: a single thread block runs a list of steps, with a barrier after each.
#include "block_rows.cuh"

constexpr int THREADS = 1024;

// The arguments of block_spmv. A matrix with no offsets is zero.
struct Step {
    BlockRows A;
    const Scalar* x;
    Update update;
};

template <typename Value>
__device__ Scalar any_partial_sum(const BlockRows& A, int row, int lane, const Scalar* x) {
    if (A.height * A.width == 1) return partial_sum<Value, 1, 1>(A, row, 0, lane, x);
    return partial_sum<Value, 0, 0>(A, row / A.height, row % A.height, lane, x);
}

extern "C" __global__ void __launch_bounds__(THREADS) run_steps(int count, const Step* __restrict__ steps) {
    for (const Step* step = steps; step < steps + count; ++step) {
        BlockRows A = step->A;
        const int rows = A.count * A.height;
        for (A.group_size = WARP; A.group_size > 1 && A.group_size * rows > THREADS;) A.group_size /= 2;
        const int lane = threadIdx.x % A.group_size;
        for (int first = 0; first < rows; first += THREADS / A.group_size) {
            const int row = first + threadIdx.x / A.group_size;
            Scalar sum{};
            if (row < rows && A.offsets)
                sum = A.is_single ? any_partial_sum<Storage<true>::Value>(A, row, lane, step->x)
                                  : any_partial_sum<Scalar>(A, row, lane, step->x);
            for (int distance = A.group_size / 2; distance > 0; distance /= 2)
                sum = sum + from_lane(sum, own_lane() ^ distance);
            if (row < rows && lane == 0) step->update.store(row, sum);
        }
        __syncthreads();
    }
}
