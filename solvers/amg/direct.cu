// The twin of direct.py's inversion, for one block of threads.
#include "teams.cuh"

constexpr int THREADS = 1024, WARPS = THREADS / WARP;

extern "C" __global__ void __launch_bounds__(THREADS)
    invert(int size, double noise, Scalar* __restrict__ matrix, Scalar* __restrict__ lines, bool* is_done) {
    __shared__ unsigned long long best_of_warps[WARPS];
    const Team warp(WARP, WARPS);
    Scalar *row = lines, *column = lines + size;
    double sign = 0;
    for (int step = 0; step < size; ++step) {
        // The low bits of the magnitude make way for the index.
        unsigned long long best = 0;
        for (int i = threadIdx.x; i < size; i += THREADS)
            if (!is_done[i])
                best = max(best, (__double_as_longlong(magnitude(matrix[i * size + i])) | 0xfffull) - i);
        best = warp.largest(best);
        if (warp.leads()) best_of_warps[warp.row] = best;
        __syncthreads();
        const int k = 0xfff - (warp.largest(best_of_warps[warp.member]) & 0xfff);
        Wide pivot = widen(matrix[k * size + k]);
        if (!sign) sign = real_part(pivot) < -noise ? -1 : 1;
        if (!(magnitude(pivot) > noise)) pivot = Wide{sign};
        const Scalar inverse = Scalar(Wide{1} / pivot);
        for (int i = threadIdx.x; i < size; i += THREADS) {
            row[i] = i == k ? inverse : matrix[k * size + i] * inverse;
            column[i] = matrix[i * size + k];
        }
        if (threadIdx.x == 0) is_done[k] = true;
        __syncthreads();
        for (int j = warp.member; j < size; j += WARP) {
            const Scalar factor = row[j];
#pragma unroll 4
            for (int i = warp.row; i < size; i += WARPS) {
                const Scalar old = matrix[i * size + j];
                matrix[i * size + j] = i == k ? factor : (j == k ? Scalar{} : old) - column[i] * factor;
            }
        }
        __syncthreads();
    }
}
