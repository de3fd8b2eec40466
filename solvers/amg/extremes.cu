// The kernel of extremes.py. Each block writes its three results, `gridDim.x` apart.
#include "row_group.cuh"

constexpr int THREADS = 256;

extern "C" __global__ void __launch_bounds__(THREADS)
    find_extremes(int count, const double* __restrict__ bounds, const double* __restrict__ highs,
                  const double* __restrict__ lows, double* __restrict__ out) {
    // The least value is found as the largest of the negated ones.
    double found[3] = {0, 0, -__longlong_as_double(0x7ffll << 52)};
    for (long long i = own_element(); i < count; i += gridDim.x * THREADS) {
        const double values[3] = {bounds[i], highs[i], -lows[i]};
        for (int k = 0; k < 3; ++k) found[k] = fmax(found[k], values[k]);
    }
    for (int k = 0; k < 3; ++k) {
        const double largest = RowGroup(THREADS, 0).largest(found[k]);
        if (threadIdx.x == 0) out[k * gridDim.x + blockIdx.x] = k == 2 ? -largest : largest;
    }
}
