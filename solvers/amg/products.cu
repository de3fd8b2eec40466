// The twin of products.py's kernel: y = alpha A x + beta z over compressed rows of blocks.
//
// A team of threads shares each row of scalars. Neighbouring threads take the rows of one block, so
// that a warp reads consecutive blocks.
#include "scalar.cuh"

constexpr int THREADS = 256;

extern "C" __global__ void __launch_bounds__(THREADS)
    multiply_rows(int count, int team, const int* __restrict__ offsets, const int* __restrict__ columns,
                  const Scalar* __restrict__ values, double alpha, const Scalar* __restrict__ x,
                  double beta, const Scalar* z, Scalar* y) {
    const int group = threadIdx.x / (team * TALL), groups = THREADS / (team * TALL);
    const int r = threadIdx.x % TALL, member = threadIdx.x / TALL & (team - 1);
    const int row = blockIdx.x * groups + group;
    const bool exists = group < groups && row < count;
    const int first = exists ? offsets[row] : 0, end = exists ? offsets[row + 1] : 0;
    constexpr int IN_FLIGHT = WIDE == 1 ? 4 : WIDE <= 3 ? 2 : 1;
    Scalar sum{};
    for (int entry = first + member; entry < end; entry += IN_FLIGHT * team) {
        Scalar terms[IN_FLIGHT]{};
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            // Past the end it reads the last block again, so that no load waits for a branch.
            const int own = min(entry + k * team, end - 1), column = columns[own];
#pragma unroll
            for (int c = 0; c < WIDE; ++c)
                terms[k] = terms[k] + values[(own * TALL + r) * WIDE + c] * x[column * WIDE + c];
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) sum = entry + k * team < end ? sum + terms[k] : sum;
    }
    if constexpr (TALL == 1) {
        for (int distance = team / 2; distance > 0; distance /= 2)
            sum = sum + from_lane(sum, own_lane() ^ distance);
    } else {
        __shared__ Scalar shares[THREADS];
        for (int distance = team / 2; distance > 0; distance /= 2) {
            if (member >= distance && member < 2 * distance) shares[threadIdx.x] = sum;
            __syncthreads();
            if (exists && member < distance) sum = sum + shares[threadIdx.x + distance * TALL];
        }
    }
    if (exists && member == 0) store_row(row * TALL + r, alpha, sum, beta, z, y);
}
