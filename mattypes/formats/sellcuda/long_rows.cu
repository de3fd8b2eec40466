// Rows too long for a slice: a warp sums each piece, then a warp adds each row's pieces to y.
// Two launches and no atomics keep the order of the sum, and so its bits, the same on each run.
#include "scalar.cuh"

__device__ inline long long warp_number() {
    return (1ll * blockIdx.x * blockDim.x + threadIdx.x) / WARP;
}

extern "C" __global__ void sum_pieces(int piece_count, const int* __restrict__ offsets,
                                      const int* __restrict__ columns,
                                      const Scalar* __restrict__ values,
                                      const Scalar* __restrict__ x, Scalar* __restrict__ sums) {
    const long long piece = warp_number();
    const int lane = threadIdx.x % WARP;
    if (piece >= piece_count) return;
    const int end = offsets[piece + 1];
    Scalar sum{};
#pragma unroll 8
    for (int entry = offsets[piece] + lane; entry < end; entry += WARP)
        sum = sum + load_once(values + entry) * x[load_once(columns + entry)];
    sum = warp_sum(sum);
    if (lane == 0) sums[piece] = sum;
}

extern "C" __global__ void add_pieces(int row_count, const int* __restrict__ rows,
                                      const int* __restrict__ first_pieces,
                                      const Scalar* __restrict__ sums, double alpha, Scalar* y) {
    const long long k = warp_number();
    const int lane = threadIdx.x % WARP;
    if (k >= row_count) return;
    Scalar sum{};
    for (int piece = first_pieces[k] + lane; piece < first_pieces[k + 1]; piece += WARP)
        sum = sum + sums[piece];
    sum = warp_sum(sum);
    if (lane == 0) store_row(rows[k], alpha, sum, 1, y, y);
}
